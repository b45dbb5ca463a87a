//! Where to look, for each check that failed.

use std::collections::BTreeMap;

use itertools::Itertools;
use pacegate_frames::category::Category;
use pacegate_frames::metric::Metric;

use super::FRAMES_SHOWN;
use super::usual::Usual;
use crate::figures::{frame_list, ms, quoted};
use crate::{Pointer, Trace};

/// How the gate, and Standard of Iron's reports, begin a reason that is about the scene.
const SCENE_FAILURES: [&str; 4] =
    ["required behaviour", "the scene must have", "the game ran preset", "no visible soldiers"];

pub(super) fn of(trace: &Trace, usual: Option<&Usual>) -> Vec<Pointer> {
    let verdict = &trace.verdict;
    let failed =
        verdict.checks.iter().filter(|(_, check)| check.passed == Some(false) && verdict.summary.frames > 0);
    let mut pointers = failed
        .map(|(&metric, check)| {
            let (look_at, frames) = match check.measured.zip(check.budget) {
                Some((_, limit)) => advice(trace, usual, metric, limit),
                None => ("The instrumentation: the capture does not have it.".to_owned(), Vec::new()),
            };
            Pointer { check: Some(metric), look_at, frames }
        })
        .collect_vec();
    if verdict.failures.iter().any(|failure| SCENE_FAILURES.iter().any(|part| failure.contains(part))) {
        let look_at =
            "The launch or the fixture: the game did not play what the scenario asks for.".to_owned();
        pointers.push(Pointer { check: None, look_at, frames: Vec::new() });
    }
    pointers
}

fn advice(trace: &Trace, usual: Option<&Usual>, metric: Metric, limit: f64) -> (String, Vec<usize>) {
    let (capture, verdict) = (&trace.capture, &trace.verdict);
    // The worst first.
    let above = |limit: f64, value: &dyn Fn(usize) -> Option<f64>| -> Vec<usize> {
        let over = trace.judged().filter_map(|frame| Some((frame, value(frame).filter(|&it| it > limit)?)));
        over.sorted_by(|a, b| b.1.total_cmp(&a.1)).map(|(frame, _)| frame).collect()
    };
    let is_over = |metric| trace.exceeded_limit(metric).is_some();
    let (text, frames) = match metric {
        Metric::CpuP95Ms => {
            let frames = above(limit, &|frame| capture.cpu_ms.get(frame));
            let work = frames
                .iter()
                .flat_map(|&frame| trace.costs(frame))
                .filter(|it| trace.category(it.0) != Category::Wait);
            (
                format!("The phases of the frames that are over{}.", main_parts(trace, work, frames.len())),
                frames,
            )
        }
        Metric::GpuP95Ms => {
            let frames = above(limit, &|frame| trace.gpu_ms(frame));
            let passes = frames.iter().flat_map(|&frame| trace.gpu_passes(frame..frame + 1));
            (format!("The GPU's passes{}.", main_parts(trace, passes, frames.len())), frames)
        }
        Metric::UploadMaxBytes => (
            "The frames that upload too much.".to_owned(),
            above(limit, &|frame| capture.upload_bytes.get(frame)),
        ),
        Metric::PostPlayableAssetWork => (
            "The creation sites: what makes assets after the game is playable.".to_owned(),
            above(0.0, &|frame| capture.asset_work.get(frame)),
        ),
        Metric::LongestClusterFrames => {
            let cluster = verdict.clusters.iter().max_by_key(|cluster| cluster.frames);
            let frames =
                cluster.map(|it| (it.first_frame..it.first_frame + it.frames).collect()).unwrap_or_default();
            (
                "An event that lasts for several frames, such as a load, a spawn or a change of scene."
                    .to_owned(),
                frames,
            )
        }
        Metric::MissingGpuSampleFraction => {
            ("The instrumentation: GPU timers that are off, sampled or read too late.".to_owned(), Vec::new())
        }
        Metric::UntimedPresentationFrames => (
            "The instrumentation: no presentation was seen.".to_owned(),
            capture.untimed_frames.iter().copied().filter(|frame| trace.judged().contains(frame)).collect(),
        ),
        Metric::DrawsP95 => {
            ("What the scene holds, and how it is batched and culled.".to_owned(), Vec::new())
        }
        Metric::LoadSeconds => ("What runs before the game is playable.".to_owned(), Vec::new()),
        Metric::IntervalP95Ms | Metric::IntervalP99Ms | Metric::IntervalMaxMs | Metric::HitchesPerMinute => {
            let limit = if metric == Metric::HitchesPerMinute { verdict.budget.hitch_ms } else { limit };
            let text = match (is_over(Metric::CpuP95Ms), is_over(Metric::GpuP95Ms)) {
                (true, _) => "The CPU time first, which is over its own budget.",
                (_, true) => "The GPU time first, which is over its own budget.",
                _ if usual.is_some_and(|usual| usual.is_over_budget) => {
                    "The usual frame, which is itself too long."
                }
                _ => "The worst frames, the ten-second windows and the host.",
            };
            (text.to_owned(), above(limit, &|frame| Some(trace.interval_ms(frame))))
        }
    };
    let see = if frames.is_empty() {
        String::new()
    } else {
        format!(" See {}.", frame_list(&frames, frames.len()))
    };
    (text + &see, frames.into_iter().take(FRAMES_SHOWN).collect())
}

/// The three largest, with their means, to follow a noun.
fn main_parts(trace: &Trace, times: impl Iterator<Item = (u32, f64)>, frames: usize) -> String {
    let mut means = BTreeMap::new();
    times.for_each(|(name, ms)| *means.entry(name).or_insert(0.0) += ms / frames as f64);
    let main = means.into_iter().sorted_by(|a, b| b.1.total_cmp(&a.1)).take(3);
    let parts = main.map(|(name, mean)| format!("{} {}", quoted(trace.name(name)), ms(mean))).join(", ");
    if parts.is_empty() { parts } else { format!(": {parts}") }
}
