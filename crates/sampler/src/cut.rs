//! Chooses the frames whose stacks are kept whole, and sums up the others.

use std::ops::Range;

use itertools::Itertools;
use pacegate_frames::stacks::{Cost, Slice, State};
use pacegate_frames::statistics::percentile;
use rustc_hash::FxHashMap;

use crate::spool::Span;

/// The longest few slow frames get this many neighbours on each side, and the others two.
pub(crate) const NEIGHBOURS: usize = 6;
const FRAMES_WITH_ALL_NEIGHBOURS: usize = 30;
const STRETCH_FRAMES: usize = 120;

/// A run's frames, on the sampler's clock.
pub struct Frames {
    /// `CLOCK_MONOTONIC` at the start of the first.
    pub origin_ns: u64,
    /// Otherwise it is good only for telling the load from the play.
    pub is_origin_exact: bool,
    pub intervals_ms: Vec<f64>,
    pub judged: Range<usize>,
    /// The time that the budget gives a frame.
    pub target_ms: f64,
    /// The thread that ends them, by the number that it knows itself by.
    pub own_tid: Option<u32>,
}

/// The start of each frame, and then the last one's end, in microseconds from the first.
pub(crate) struct Clock {
    pub starts_us: Vec<i64>,
    pub judged: Range<usize>,
    origin_ns: u64,
}

/// Slices, sorted into those that are kept and the rest.
#[derive(Default)]
pub(crate) struct Cut {
    pub kept: Vec<Range<usize>>,
    pub slices: Vec<Slice>,
    pub rest: FxHashMap<(u32, u32, State), u64>,
}

impl Frames {
    pub(crate) fn clock(&self) -> Clock {
        let ends = self.intervals_ms.iter().scan(0.0, |clock_ms, ms| {
            *clock_ms += ms;
            Some((*clock_ms * 1000.0) as i64)
        });
        Clock {
            starts_us: [0].into_iter().chain(ends).collect(),
            judged: self.judged.clone(),
            origin_ns: self.origin_ns,
        }
    }

    /// The slow frames that a player would feel, if stacks can be placed in them.
    pub fn hitches(&self) -> impl Iterator<Item = usize> {
        self.slow()
            .into_iter()
            .filter(|&frame| self.is_origin_exact && self.intervals_ms[frame] > 1.5 * self.target_ms)
    }

    /// The longest first. A finding can call no other frame slow, whatever the budget's limits are.
    pub(crate) fn slow(&self) -> Vec<usize> {
        let judged = &self.intervals_ms[self.judged.clone()];
        let usual_of = |intervals: &[f64]| percentile(&mut intervals.to_vec(), 50).unwrap_or(0.0);
        let (overall_ms, mut slow) = (usual_of(judged), Vec::new());
        for (stretch, first) in judged.chunks(STRETCH_FRAMES).zip(self.judged.clone().step_by(STRETCH_FRAMES))
        {
            let usual_ms = usual_of(stretch).min(overall_ms);
            let least_ms =
                (2.0 * usual_ms).clamp(self.target_ms / 2.0, 1.15 * self.target_ms).max(1.15 * usual_ms);
            slow.extend(stretch.iter().positions(|&ms| ms > least_ms).map(|place| first + place));
        }
        slow.sort_by(|&a, &b| self.intervals_ms[b].total_cmp(&self.intervals_ms[a]));
        slow
    }
}

impl Clock {
    pub(crate) fn place(&self, time_ns: &Range<u64>) -> Range<i64> {
        let us = |ns: u64| (i128::from(ns) - i128::from(self.origin_ns)).div_euclid(1000) as i64;
        let judged = self.time_of(&self.judged);
        us(time_ns.start).clamp(judged.start, judged.end)..us(time_ns.end).clamp(judged.start, judged.end)
    }

    /// The part of a span that lies in the judged frames.
    pub(crate) fn slice(&self, span: Span) -> Option<Slice> {
        let (time, Span { thread, stack, state, .. }) = (self.place(&span.time_ns), span);
        (!time.is_empty())
            .then(|| Slice(time.start, Cost { thread, stack, state, us: (time.end - time.start) as u64 }))
    }

    pub(crate) fn time_of(&self, frames: &Range<usize>) -> Range<i64> {
        self.starts_us[frames.start]..self.starts_us[frames.end]
    }

    pub(crate) fn frame_at(&self, time_us: i64) -> usize {
        self.starts_us.partition_point(|&start| start <= time_us) - 1
    }

    /// Takes slow frames and their neighbours, in the order given, while they have at most `max_slices`.
    /// `slices_in` gives each frame's. The first is always taken.
    pub(crate) fn windows(&self, slow: &[usize], slices_in: &[u32], max_slices: usize) -> Vec<Range<usize>> {
        let (mut is_kept, mut slices) = (vec![false; self.starts_us.len()], 0);
        for (rank, &frame) in slow.iter().enumerate() {
            let reach = if rank < FRAMES_WITH_ALL_NEIGHBOURS { NEIGHBOURS } else { 2 };
            let window =
                frame.saturating_sub(reach).max(self.judged.start)..self.judged.end.min(frame + reach + 1);
            slices +=
                window.clone().filter(|&it| !is_kept[it]).map(|it| slices_in[it] as usize).sum::<usize>();
            if slices > max_slices && rank > 0 {
                break;
            }
            is_kept[window].fill(true);
        }
        let frames = is_kept.iter().positions(|&it| it).map(|frame| frame..frame + 1);
        frames.coalesce(|a, b| if a.end == b.start { Ok(a.start..b.end) } else { Err((a, b)) }).collect()
    }
}

impl Cut {
    pub(crate) fn new(clock: &Clock, kept: Vec<Range<usize>>, slices: impl Iterator<Item = Slice>) -> Self {
        let mut cut = Self::default();
        for slice in slices {
            let (time, Slice(_, cost)) = (slice.time_us(), slice);
            let first = kept.partition_point(|it| clock.starts_us[it.end] <= time.start);
            let mut rest_us = cost.us;
            for window in
                kept[first..].iter().map(|it| clock.time_of(it)).take_while(|it| it.start < time.end)
            {
                // A thread that is idle throughout says nothing of these frames.
                if cost.state == State::Blocked && time.start <= window.start && window.end <= time.end {
                    continue;
                }
                let (mut start, end) = (time.start.max(window.start), time.end.min(window.end));
                rest_us -= (end - start) as u64;
                while start < end {
                    let stop = end.min(clock.starts_us[clock.frame_at(start) + 1]);
                    cut.slices.push(Slice(start, Cost { us: (stop - start) as u64, ..cost }));
                    start = stop;
                }
            }
            cut.add_to_rest(Cost { us: rest_us, ..cost });
        }
        cut.slices.sort_unstable_by_key(|slice| (slice.1.thread, slice.0));
        // Records that were lost can leave a thread doing two things at once.
        cut.slices.dedup_by(|next, last| next.1.thread == last.1.thread && next.0 < last.time_us().end);
        Self { kept, ..cut }
    }

    pub(crate) fn add_to_rest(&mut self, Cost { thread, stack, state, us }: Cost) {
        if us > 0 {
            *self.rest.entry((thread, stack, state)).or_default() += us;
        }
    }

    pub(crate) fn rest(&self) -> Vec<Cost> {
        let costs = self.rest.iter().map(|(&(thread, stack, state), &us)| Cost { thread, stack, state, us });
        costs.sorted_unstable_by_key(|it| (it.thread, it.stack, it.state)).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn frames(intervals_ms: Vec<f64>) -> Frames {
        let judged = 2..intervals_ms.len();
        Frames { origin_ns: 0, is_origin_exact: true, intervals_ms, judged, target_ms: 10.0, own_tid: None }
    }

    #[test]
    fn the_longest_frames_keep_their_neighbours_while_there_is_room() {
        let mut intervals = vec![10.0; 100];
        (intervals[0], intervals[4], intervals[50], intervals[90]) = (900.0, 40.0, 60.0, 20.0);
        let frames = frames(intervals);
        assert_eq!(frames.slow(), [50, 4, 90]);
        let windows = |max_slices| frames.clock().windows(&frames.slow(), &[1; 100], max_slices);
        assert_eq!(windows(100), [2..11, 44..57, 84..97]);
        assert_eq!(windows(25), [2..11, 44..57]);
    }

    #[test]
    fn a_slice_is_split_at_frames_and_loses_no_time() {
        let cost = |thread, state, us| Cost { thread, stack: 1, state, us };
        let slices =
            [Slice(25_000, cost(0, State::Running, 20_000)), Slice(20_000, cost(1, State::Blocked, 50_000))];
        let cut = Cut::new(&frames(vec![10.0; 9]).clock(), vec![3..5, 8..9], slices.into_iter());
        let running = |us| cost(0, State::Running, us);
        assert_eq!(cut.slices, [Slice(30_000, running(10_000)), Slice(40_000, running(5000))]);
        assert_eq!(cut.rest(), [running(5000), cost(1, State::Blocked, 50_000)]);
    }
}
