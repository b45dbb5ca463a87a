//! What is to be drawn, with or without a window.

use pacegate_recorder::{Category, asset_work, count, name, span, upload};

use crate::creatures::Species;
use crate::faults::Fault;
use crate::forest::{Point, SIDE, cell_at};
use crate::world::World;

/// Half the view's size, in cells.
pub const VIEW: Point = [16.0, 9.0];
pub const GROUND_SIDE: usize = 1024;
pub const REGIONS: usize = 4;
const REGION_TICKS: u64 = 150;
const BLADES: u32 = 12_000;

/// Laid out as the shader's uniforms.
#[repr(C)]
pub struct Sprite {
    /// The middle and half the size, on a screen from -1 to 1.
    pub place: [f32; 4],
    pub colour: [f32; 4],
}

#[derive(Default)]
pub struct Scene {
    pub region: usize,
    pub sprites: Vec<Sprite>,
    /// Grounds that have been painted, and not yet taken by a renderer.
    pub new_grounds: Vec<(usize, Vec<u8>)>,
    is_painted: [bool; REGIONS],
}

impl Scene {
    pub fn load(world: &World) -> Self {
        let mut scene = Self::default();
        let ahead = if world.faults.has(Fault::LazyTexture) { 1 } else { REGIONS };
        (0..ahead).for_each(|region| scene.paint(region));
        scene
    }

    pub fn update(&mut self, world: &World) {
        self.region = (world.tick / REGION_TICKS) as usize % REGIONS;
        if !self.is_painted[self.region] {
            self.paint(self.region);
        }
        let _span = span!("gather sprites", Category::Render);
        self.sprites.clear();
        let mut add = |at: Point, size: f32, [red, green, blue]: [f32; 3]| {
            let [x, y] = [0, 1].map(|axis| (at[axis] - world.walker[axis]) / VIEW[axis]);
            if x.abs() < 1.1 && y.abs() < 1.1 {
                self.sprites.push(Sprite {
                    place: [x, y, size / VIEW[0], size / VIEW[1]],
                    colour: [red, green, blue, 1.0],
                });
            }
        };
        let [left, bottom] = [0, 1].map(|axis| (world.walker[axis] - VIEW[axis] - 1.0).max(0.0).floor());
        let in_view = (0..2 * VIEW[1] as u8 + 3).flat_map(|y| {
            (0..2 * VIEW[0] as u8 + 3).map(move |x| [left + f32::from(x) + 0.5, bottom + f32::from(y) + 0.5])
        });
        for at in
            in_view.filter(|at| at.iter().all(|&it| it < SIDE as f32) && world.forest.has_tree(cell_at(*at)))
        {
            add(at, 0.45, [0.05, 0.25, 0.1]);
        }
        for blade in (0..BLADES).filter(|_| world.faults.has(Fault::ManyDraws)) {
            add(
                [left + (blade % 100) as f32 * 0.33, bottom + (blade / 100) as f32 * 0.16],
                0.04,
                [0.5, 0.8, 0.3],
            );
        }
        for creature in &world.creatures {
            match creature.species {
                Species::Deer => add(creature.at, 0.25, [0.65, 0.4, 0.2]),
                Species::Owl => add(creature.at, 0.3, [0.9, 0.9, 0.85]),
                // Too small and too many to be worth a draw each.
                Species::Firefly | Species::Leaf => {}
            }
        }
        add(world.walker, 0.3, [0.9, 0.2, 0.2]);
        count(name!("draws"), (self.sprites.len() + 1) as f64);
        count(name!("triangles"), 2.0 * (self.sprites.len() + 1) as f64);
    }

    /// Moss, as waves upon waves.
    fn paint(&mut self, region: usize) {
        let _span = span!("paint ground", Category::Render);
        let pixel = |index: usize| {
            let (x, y) = ((index % GROUND_SIDE) as f32, (index / GROUND_SIDE) as f32);
            let moss: f32 = (1..4u8)
                .map(f32::from)
                .map(|wave| ((x * 0.02 * wave).sin() * 2.0 + y * 0.03 * wave).cos() / wave)
                .sum();
            [(50.0 + moss * 8.0) as u8 + region as u8 * 15, (105.0 + moss * 12.0) as u8, 55, 255]
        };
        let pixels: Vec<u8> = (0..GROUND_SIDE * GROUND_SIDE).flat_map(pixel).collect();
        asset_work(name!("texture"));
        upload(name!("texture"), pixels.len() as u64);
        self.new_grounds.push((region, pixels));
        self.is_painted[region] = true;
    }
}
