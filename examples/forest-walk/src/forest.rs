//! The ground: a square of cells, some of which hold a tree.

use fastrand::Rng;

pub const SIDE: usize = 256;
const ONE_TREE_IN: u32 = 9;

/// In cells.
pub type Point = [f32; 2];

pub struct Forest {
    /// What it costs to enter each cell. Nothing, for a tree.
    costs: Vec<Option<u32>>,
}

impl Forest {
    pub fn grow(random: &mut Rng) -> Self {
        Self {
            costs: (0..SIDE * SIDE)
                .map(|_| (random.u32(..ONE_TREE_IN) > 0).then(|| random.u32(1..20)))
                .collect(),
        }
    }

    pub fn has_tree(&self, cell: usize) -> bool {
        self.costs[cell].is_none()
    }

    /// The free cells beside one, with what they cost.
    pub fn steps_from(&self, cell: usize) -> impl Iterator<Item = (usize, u32)> {
        let (x, y) = (cell % SIDE, cell / SIDE);
        let beside = [
            (x > 0).then(|| cell - 1),
            (x + 1 < SIDE).then_some(cell + 1),
            (y > 0).then(|| cell - SIDE),
            (y + 1 < SIDE).then_some(cell + SIDE),
        ];
        beside.into_iter().flatten().filter_map(|cell| Some((cell, self.costs[cell]?)))
    }
}

pub fn cell_at(point: Point) -> usize {
    let [x, y] = point.map(|it| (it as usize).min(SIDE - 1));
    y * SIDE + x
}

pub fn middle_of(cell: usize) -> Point {
    [(cell % SIDE) as f32 + 0.5, (cell / SIDE) as f32 + 0.5]
}

pub fn distance(a: Point, b: Point) -> f32 {
    ((a[0] - b[0]) * (a[0] - b[0]) + (a[1] - b[1]) * (a[1] - b[1])).sqrt()
}

/// Moves by `step` towards `goal`, or away from it if that is negative, and stays in the forest.
pub fn towards(from: Point, goal: Point, step: f32) -> Point {
    let share = (step / distance(from, goal).max(1e-3)).min(1.0);
    [0, 1].map(|axis| (from[axis] + (goal[axis] - from[axis]) * share).clamp(0.0, SIDE as f32 - 0.01))
}
