//! The cheapest way from every cell to a goal, so that a walker who strays still knows where to go.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use crate::forest::{Forest, SIDE};

/// A cost and a cell.
type Candidate = (u32, usize);

/// Both give the same paths.
pub enum OpenList {
    /// Cost and cell are packed into one number, which compares without a branch.
    Heap(BinaryHeap<Reverse<u64>>),
    Resorted(Vec<Candidate>),
}

impl OpenList {
    fn push(&mut self, candidate: Candidate) {
        match self {
            Self::Heap(heap) => heap.push(Reverse(u64::from(candidate.0) << 32 | candidate.1 as u64)),
            Self::Resorted(list) => list.push(candidate),
        }
    }

    fn pop_cheapest(&mut self) -> Option<Candidate> {
        match self {
            Self::Heap(heap) => {
                heap.pop().map(|Reverse(packed)| ((packed >> 32) as u32, packed as u32 as usize))
            }
            Self::Resorted(list) => {
                list.sort_unstable_by_key(|&candidate| Reverse(candidate));
                list.pop()
            }
        }
    }
}

/// For each cell the next one on the way, and how many cells were searched.
pub fn search(forest: &Forest, goal: usize, mut open: OpenList) -> (Vec<Option<u32>>, usize) {
    let (mut next, mut searched) = (vec![None; SIDE * SIDE], 0);
    next[goal] = Some(goal as u32);
    open.push((0, goal));
    while let Some((cost, cell)) = open.pop_cheapest() {
        searched += 1;
        for (neighbour, step) in forest.steps_from(cell) {
            if next[neighbour].is_none() {
                next[neighbour] = Some(cell as u32);
                open.push((cost + step, neighbour));
            }
        }
    }
    (next, searched)
}
