//! A lasting change of pace. Averaged over, it would describe a frame that never happened.

use std::ops::Range;

use itertools::Itertools;

use crate::Trace;
use crate::figures::{largest, median, ms};

const LEAST_FRAMES: usize = 60;
const LEAST_RATIO: f64 = 1.2;

pub(super) struct PaceChange {
    /// The first at the new pace.
    frame: usize,
    before_ms: f64,
    after_ms: f64,
    /// The longer of the two parts.
    pub main_part: Range<usize>,
}

impl PaceChange {
    pub(super) fn find(trace: &Trace) -> Option<Self> {
        let Range { start, end } = Some(trace.judged()).filter(|all| all.len() >= 2 * LEAST_FRAMES)?;
        let pace = |frames: Range<usize>| median(frames.map(|frame| trace.interval_ms(frame)));
        let (first_ms, last_ms) = (pace(start..start + LEAST_FRAMES)?, pace(end - LEAST_FRAMES..end)?);
        let is_early = |frame: usize| {
            let interval_ms = trace.interval_ms(frame);
            (interval_ms - first_ms).abs() < (interval_ms - last_ms).abs()
        };
        let leads = (start..end).scan(0.0, |lead, frame| {
            *lead += if is_early(frame) { 1.0 } else { -1.0 };
            Some((frame + 1, *lead))
        });
        let frame = largest(leads)?.0;
        let parts = [(start..frame, true), (frame..end, false)];
        let is_clean = parts.iter().all(|(part, early)| {
            part.len() >= LEAST_FRAMES
                && part.clone().filter(|&frame| is_early(frame) != *early).count() * 10 <= part.len()
        });
        let (before_ms, after_ms) = (pace(start..frame)?, pace(frame..end)?);
        let main_part = parts.into_iter().map(|it| it.0).sorted_by_key(Range::len).next_back()?;
        let is_large = before_ms.max(after_ms) > LEAST_RATIO * before_ms.min(after_ms);
        (is_clean && is_large).then_some(Self { frame, before_ms, after_ms, main_part })
    }

    pub(super) fn note(&self) -> String {
        format!(
            "The pace changes at frame {}, from {} to {}. Costs are those of the {} part, which is the longer.",
            self.frame,
            ms(self.before_ms),
            ms(self.after_ms),
            if self.main_part.start == self.frame { "later" } else { "earlier" }
        )
    }
}
