//! The state of the game. It depends on the seed, the faults and the keys, and never on time.

use std::collections::BinaryHeap;

use fastrand::Rng;
use pacegate_recorder::{Category, event, name, span};

use crate::creatures::{self, Creature};
use crate::faults::{Fault, Faults};
use crate::forest::{Forest, Point, SIDE, cell_at, middle_of, towards};
use crate::path::{OpenList, search};

const REPLAN_TICKS: u64 = 40;
const GOAL_TICKS: u64 = 600;
const WALKING_SPEED: f32 = 0.07;

/// Bits for left, right, up and down.
pub type Keys = u8;
pub const DIRECTIONS: [Point; 4] = [[-1.0, 0.0], [1.0, 0.0], [0.0, 1.0], [0.0, -1.0]];

pub struct World {
    pub tick: u64,
    pub forest: Forest,
    pub walker: Point,
    pub creatures: Vec<Creature>,
    pub faults: Faults,
    goal: usize,
    ways: Vec<Option<u32>>,
    random: Rng,
}

impl World {
    pub fn new(seed: u64, faults: Faults) -> Self {
        let (mut random, walker) = (Rng::with_seed(seed), [SIDE as f32 / 2.0; 2]);
        let forest = Forest::grow(&mut random);
        let creatures = creatures::spawn(&mut random, walker, &faults);
        Self { tick: 0, forest, walker, creatures, faults, goal: 0, ways: Vec::new(), random }
    }

    pub fn advance(&mut self, keys: Keys) {
        if self.tick.is_multiple_of(GOAL_TICKS) {
            self.goal = self.random.u32(..(SIDE * SIDE) as u32) as usize;
        }
        if self.tick.is_multiple_of(REPLAN_TICKS) {
            self.replan();
        }
        let pressed = DIRECTIONS.iter().enumerate().filter(|(bit, _)| keys & 1 << bit != 0);
        let steered = pressed.fold(self.walker, |[x, y], (_, step)| [x + step[0], y + step[1]]);
        let way =
            self.ways[cell_at(self.walker)].map_or(middle_of(self.goal), |next| middle_of(next as usize));
        self.walker = towards(self.walker, if keys == 0 { way } else { steered }, WALKING_SPEED);
        creatures::run_scripts(&mut self.creatures, &self.forest, self.walker, &mut self.random);
        creatures::collide(&mut self.creatures);
        self.tick += 1;
    }

    fn replan(&mut self) {
        let span = span!("path search", Category::Script);
        let open = if self.faults.has(Fault::PathSearch) {
            OpenList::Resorted(Vec::new())
        } else {
            OpenList::Heap(BinaryHeap::new())
        };
        let searched;
        (self.ways, searched) = search(&self.forest, self.goal, open);
        drop(span.args(searched as f64, self.goal as f64));
        event(name!("replanned"));
    }

    /// What a saved game holds.
    pub fn positions(&self) -> impl Iterator<Item = u32> {
        self.creatures.iter().flat_map(|creature| creature.at).chain(self.walker).map(f32::to_bits)
    }

    /// FNV-1a, which unlike the standard hasher stays the same from one compiler to the next.
    pub fn hash(&self) -> u64 {
        self.positions()
            .fold(0xcbf2_9ce4_8422_2325, |hash, word| (hash ^ u64::from(word)).wrapping_mul(0x100_0000_01b3))
    }
}
