//! What every part of the game uses.

pub type Point = [f32; 2];

pub struct Random(u32);

impl Random {
    pub fn new(seed: u32) -> Self {
        Self(stir(seed ^ 0x9e37_79b9))
    }

    pub fn between(&mut self, least: u32, most: u32) -> u32 {
        self.0 = self.0.wrapping_add(1);
        least + stir(self.0) % (most - least + 1)
    }

    /// Each coordinate is from -1 to 1.
    pub fn point(&mut self) -> Point {
        [(); 2].map(|()| self.between(0, 2000) as f32 / 1000.0 - 1.0)
    }
}

pub fn stir(bits: u32) -> u32 {
    let bits = (bits ^ bits >> 16).wrapping_mul(0x7feb_352d);
    let bits = (bits ^ bits >> 15).wrapping_mul(0x846c_a68b);
    bits ^ bits >> 16
}

pub fn distance(a: Point, b: Point) -> f32 {
    (a[0] - b[0]).hypot(a[1] - b[1])
}

pub fn turbulence([x, y]: Point) -> f32 {
    (1..5).map(|octave| octave as f32).map(|it| (x * it * 3.1 + (y * it).cos()).sin() / it).sum()
}

/// The item with the least cost.
pub fn cheapest<T: Copy>(items: impl IntoIterator<Item = T>, cost: impl Fn(T) -> f32) -> Option<T> {
    items.into_iter().map(|it| (cost(it), it)).min_by(|a, b| a.0.total_cmp(&b.0)).map(|it| it.1)
}
