//! Names the game's own function behind slow frames, by setting their stacks against their neighbours'.
//!
//! Each frame is read by itself first. Frames that agree are then read together, which gives more samples.

mod added;
mod owner;
mod plumbing;
mod reading;
mod steady;
mod telling;
mod threads;

use itertools::Itertools;

use self::added::Samples;
pub(crate) use self::plumbing::{is_plumbing, may_own};
use self::reading::read;
pub(super) use self::reading::{Named, Reading};
pub(super) use self::steady::hottest;
pub(super) use self::telling::{name_in, unnamed};
use crate::Trace;
use crate::trace::SlowFrame;

/// Slow frames, and what their stacks say together.
pub(super) struct Culprit {
    /// In order.
    pub frames: Vec<SlowFrame>,
    pub reading: Reading,
}

/// Each slow frame is in one of them. Those that lose most time come first.
pub(super) fn culprits(trace: &Trace) -> Vec<Culprit> {
    let Some(samples) = Samples::of(trace).filter(|_| !trace.slow.is_empty()) else { return Vec::new() };
    let alone =
        trace.slow.iter().map(|&slow| Culprit { frames: vec![slow], reading: read(&samples, &[slow]) });
    let mut groups: Vec<Culprit> = Vec::new();
    for next in alone.sorted_by(|a, b| b.lost_ms().total_cmp(&a.lost_ms())) {
        match groups.iter_mut().find(|group| group.reading.agrees_with(&next.reading)) {
            Some(group) => group.frames.extend(next.frames),
            None => groups.push(next),
        }
    }
    let together = |mut group: Culprit| {
        group.frames.sort_by_key(|slow| slow.frame);
        if matches!(group.reading, Reading::Named(_) | Reading::Preempted(_)) {
            group.reading = read(&samples, &group.frames).if_it_stands(group.frames.len());
        }
        group
    };
    groups.into_iter().map(together).sorted_by(|a, b| b.lost_ms().total_cmp(&a.lost_ms())).collect()
}

impl Culprit {
    pub(super) fn lost_ms(&self) -> f64 {
        self.frames.iter().map(|slow| slow.excess_ms).sum()
    }

    pub(super) fn has(&self, frame: usize) -> bool {
        self.frames.binary_search_by_key(&frame, |slow| slow.frame).is_ok()
    }

    pub(super) fn named(&self) -> Option<&Named> {
        if let Reading::Named(named) = &self.reading { Some(named) } else { None }
    }
}
