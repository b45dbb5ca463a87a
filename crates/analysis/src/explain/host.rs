//! Which slow frames line up with a disturbance of the host.

use std::collections::HashSet;
use std::ops::Range;

use itertools::Itertools;
use pacegate_frames::detail::nanoseconds;
use pacegate_hardware::timeline::{Cause, Clock, Disturbance};

use super::owners::Suspect;
use crate::Trace;

/// How far a capture that states no origin can be off the host's clock.
const SLACK_SECONDS: f64 = 0.5;

pub(super) struct Overlap {
    /// In order.
    pub frames: Vec<usize>,
    pub culprit: String,
    pub account: String,
    pub remedy: &'static str,
    pub is_approximate: bool,
}

/// Returns `None` unless slow frames are much denser while the host is disturbed. A frame stays the game's if it is
/// on a beat, if its owner also stalls in quiet times, or if it was computing while another program was not
/// in its way.
pub(super) fn overlap(
    trace: &Trace,
    suspects: &[Suspect],
    on_beat: impl Fn(usize) -> bool,
) -> Option<Overlap> {
    let timeline = trace.timeline.as_ref()?;
    let mut disturbed = vec![None; trace.frames()];
    for disturbance in timeline.disturbances.iter().filter(|it| it.cause != Cause::Unwatched) {
        disturbed[trace.disturbed_frames(disturbance)].fill(Some(disturbance));
    }
    let (inside, outside): (Vec<_>, Vec<_>) =
        suspects.iter().filter(|it| !on_beat(it.frame)).partition(|it| disturbed[it.frame].is_some());
    let inside_frames = disturbed[trace.judged()].iter().flatten().count();
    let outside_frames = trace.judged().len() - inside_frames;
    if inside.len() * outside_frames < 3 * outside.len() * inside_frames {
        return None;
    }
    let computes = |it: &Suspect| it.on_cpu == Some(true);
    let own_stallers: HashSet<u32> =
        outside.iter().filter(|it| it.on_cpu != Some(false)).filter_map(|it| Some(it.growth?.job)).collect();
    // Without an exact clock and quiet frames to compare with, nothing shows that a job's growth is not its own.
    let is_telling = timeline.clock == Clock::Capture && outside_frames * 10 >= inside_frames;
    let is_hosts = |it: &&Suspect| {
        // These slow a thread down while it still seems to run.
        let hides = disturbed[it.frame]
            .is_some_and(|it| matches!(it.cause, Cause::Steal | Cause::Throttling | Cause::Power));
        (hides || !computes(it))
            && it.growth.is_none_or(|growth| {
                it.on_cpu == Some(false) || (is_telling && !own_stallers.contains(&growth.job))
            })
    };
    let hosts = inside.into_iter().filter(is_hosts).collect_vec();
    let main = disturbed[hosts.iter().max_by(|a, b| a.excess_ms.total_cmp(&b.excess_ms))?.frame]?;
    Some(Overlap {
        frames: hosts.iter().map(|it| it.frame).collect(),
        culprit: main.culprits.first().map_or(main.cause.to_string(), |culprit| culprit.program().to_owned()),
        account: format!("The host's timeline has `{}`.", timeline.tell(main).replace('`', "'")),
        remedy: main.cause.remedy(),
        is_approximate: !is_telling,
    })
}

impl Trace {
    pub(crate) fn disturbed_frames(&self, disturbance: &Disturbance) -> Range<usize> {
        let is_exact = self.timeline.as_ref().is_some_and(|timeline| timeline.clock == Clock::Capture);
        let slack = if is_exact { 0.0 } else { SLACK_SECONDS };
        let [from, to] = [disturbance.from_seconds - slack, disturbance.to_seconds + slack]
            .map(|at| nanoseconds(at * 1000.0));
        let all = self.time_of(0..self.frames());
        if all.is_empty() || to <= all.start.max(from) || from >= all.end {
            0..0
        } else {
            self.frame_at(from)..self.frame_at(to) + 1
        }
    }
}
