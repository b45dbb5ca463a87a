//! The orchard, and all that it needs but drawing.

use std::collections::{BTreeMap, HashMap};
use std::fs::File;
use std::hint::black_box;
use std::io::{Read, Seek, SeekFrom, Write};
use std::sync::Mutex;
use std::time::Duration;

use crate::common::{Point, Random, cheapest, distance, stir, turbulence};

const SOIL_SIDE: usize = 64;
const CRATE_BYTES: usize = 32 << 10;
const CRATES: u32 = 256;

#[derive(Clone, Copy)]
struct Tree {
    place: Point,
    water: f32,
    lean: f32,
}

pub struct Trees {
    all: Vec<Tree>,
    best_first: Vec<usize>,
}

impl Trees {
    pub fn plant() -> Self {
        let mut random = Random::new(1);
        let all = (0..300).map(|_| Tree { place: random.point(), water: 0.0, lean: 0.0 }).collect();
        Self { all, best_first: Vec::new() }
    }

    pub fn drink(&mut self, soil: &Mutex<Soil>) {
        let soil = soil.lock().unwrap();
        for tree in &mut self.all {
            tree.water = tree.water * 0.9 + soil.moisture(tree.place);
        }
    }

    pub fn sway(&mut self, wind: &[f32]) {
        self.all.iter_mut().zip(wind).for_each(|(tree, gust)| tree.lean = tree.lean * 0.8 + gust);
    }

    pub fn rank_harvest(&mut self, seasons: usize) {
        for season in 0..seasons {
            let yields: Vec<f32> = self.all.iter().map(|tree| self.expected_yield(tree, season)).collect();
            self.best_first = (0..yields.len()).collect();
            self.best_first.sort_by(|a, b| yields[*b].total_cmp(&yields[*a]));
        }
    }

    fn expected_yield(&self, tree: &Tree, season: usize) -> f32 {
        let shade: f32 = self.all.iter().map(|other| (-distance(tree.place, other.place) * 9.0).exp()).sum();
        tree.water * turbulence([season as f32, tree.lean]) / shade
    }
}

pub struct Swarm {
    bees: Vec<Point>,
    scent: usize,
}

impl Swarm {
    pub fn hatch() -> Self {
        let mut random = Random::new(2);
        Self { bees: (0..700).map(|_| random.point()).collect(), scent: 0 }
    }

    pub fn places(&self) -> &[Point] {
        &self.bees
    }

    pub fn fly(&mut self, trees: &Trees) {
        for bee in &mut self.bees {
            let goal =
                cheapest(&trees.all, |tree| distance(*bee, tree.place) - tree.lean * 0.1).unwrap().place;
            let gust = turbulence(*bee) * 0.01;
            *bee = [0, 1].map(|axis| bee[axis] + (goal[axis] - bee[axis]) * 0.02 + gust);
        }
    }

    /// The maps are fresh memory, of which each page is touched once.
    pub fn map_scents(&mut self, mib: usize) {
        let mut maps = vec![0u8; (mib + 64) << 20];
        for (page, bee) in maps[..mib << 20].chunks_mut(4096).zip(self.bees.iter().cycle()) {
            page[(bee[0].abs() * 999.0) as usize % 4096] = 1;
        }
        self.scent += black_box(&maps).len();
    }
}

pub struct Soil(Vec<f32>);

impl Soil {
    pub fn new() -> Self {
        Self((0..SOIL_SIDE * SOIL_SIDE).map(|cell| (stir(cell as u32) % 100) as f32 / 100.0).collect())
    }

    fn moisture(&self, place: Point) -> f32 {
        let [x, y] = place.map(|it| ((it + 1.0) * 31.0) as usize % SOIL_SIDE);
        self.0[y * SOIL_SIDE + x]
    }

    pub fn erode(&mut self, steps: usize) {
        for _ in 0..steps {
            for cell in SOIL_SIDE..self.0.len() - SOIL_SIDE {
                let around = [cell - 1, cell + 1, cell - SOIL_SIDE, cell + SOIL_SIDE];
                let lowest = cheapest(around, |it| self.0[it]).unwrap();
                let washed = (self.0[cell] - self.0[lowest] + 0.1).tanh() * 0.01;
                self.0[cell] -= washed;
                self.0[lowest] += washed;
            }
        }
    }
}

#[derive(Default)]
pub struct Almanac {
    entries: HashMap<String, f32>,
    pages: BTreeMap<u32, Vec<String>>,
    undone: usize,
}

impl Almanac {
    pub fn observe(&mut self, frame: u32, trees: &Trees) {
        for (index, tree) in trees.all.iter().enumerate() {
            *self.entries.entry(format!("tree {index}")).or_default() += tree.water;
        }
        self.pages.insert(frame % 8, self.entries.keys().take(40).cloned().collect());
    }

    pub fn snapshot_for_undo(&mut self, copies: usize) {
        for _ in 0..copies {
            let snapshot = black_box((self.entries.clone(), self.pages.clone()));
            self.undone += snapshot.0.len();
        }
    }
}

/// A file that the kernel has in its cache.
pub struct Cellar {
    file: File,
    random: Random,
    contents: Vec<u8>,
}

impl Cellar {
    pub fn stock() -> Self {
        let path = std::env::temp_dir().join(format!("orchard-{}", std::process::id()));
        let mut file = File::create_new(&path).unwrap();
        std::fs::remove_file(path).unwrap();
        let contents = vec![7; CRATE_BYTES];
        (0..CRATES).for_each(|_| file.write_all(&contents).unwrap());
        Self { file, random: Random::new(3), contents }
    }

    pub fn fetch_crates(&mut self, count: usize) {
        for _ in 0..count {
            let start = u64::from(self.random.between(0, CRATES - 1)) * CRATE_BYTES as u64;
            self.file.seek(SeekFrom::Start(start)).unwrap();
            self.file.read_exact(&mut self.contents).unwrap();
        }
    }
}

#[derive(Default)]
pub struct Market {
    polls: usize,
}

impl Market {
    pub fn poll_prices(&mut self, times: usize) {
        for _ in 0..times {
            self.polls += 1;
            std::thread::sleep(Duration::from_millis(2));
        }
    }
}

pub fn blow_wind(frame: u32, layer: u32) -> Vec<f32> {
    (0..3000).map(|cell| turbulence([cell as f32 * 0.01, (frame + layer) as f32 * 0.1]) * 0.1).collect()
}

/// Each new twig grows from the nearest of the last few.
pub fn grow_crown(branches: usize) -> Vec<f32> {
    let mut random = Random::new(4);
    let mut twigs = vec![[0.0; 2]; 256];
    for branch in 0..branches * 16 {
        let light = random.point();
        let parent = cheapest(&twigs, |twig| distance(*twig, light)).unwrap();
        twigs[branch % 256] = [0, 1].map(|axis| parent[axis].midpoint(light[axis]));
    }
    twigs.iter().map(|twig| twig[0]).collect()
}

pub fn pack_save(blocks: usize) -> Vec<usize> {
    let block: Vec<u8> = (0..1024).map(|at| (stir(at) % 4) as u8).collect();
    let packed_size = |_| (64..block.len()).map(|at| longest_match(black_box(&block), at)).sum();
    (0..blocks).map(packed_size).collect()
}

fn longest_match(block: &[u8], at: usize) -> usize {
    let length = |from: usize| block[from..].iter().zip(&block[at..]).take_while(|(a, b)| a == b).count();
    (at - 64..at).map(length).max().unwrap_or(0)
}

pub fn synthesise_song() -> Vec<f32> {
    (0..2000).map(|at| turbulence([at as f32 * 0.3, 1.0])).collect()
}

pub fn forecast_weather() -> Vec<f32> {
    (0..100).flat_map(|day| blow_wind(day, 2)).collect()
}
