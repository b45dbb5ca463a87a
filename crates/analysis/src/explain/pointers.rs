//! Where to look, for each check that failed.

use itertools::Itertools;
use pacegate_frames::gate::SectionVerdict;
use pacegate_frames::metric::{Definition, Metric, PerFrame, Source, Statistic};
use pacegate_frames::reason::Reason;

use super::FRAMES_SHOWN;
use super::usual::Usual;
use crate::figures::{frame_list, ms, sums};
use crate::{Pointer, Trace};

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
    if verdict.reasons.iter().any(|reason| matches!(reason, Reason::WrongScene { .. })) {
        let look_at =
            "The launch or the fixture: the game did not play what the scenario asks for.".to_owned();
        pointers.push(Pointer { check: None, look_at, frames: Vec::new() });
    }
    pointers
}

fn advice(trace: &Trace, usual: Option<&Usual>, metric: Metric, limit: f64) -> (String, Vec<usize>) {
    let (capture, verdict) = (&trace.capture, &trace.verdict);
    let Definition { source, better, look_at, .. } = verdict.definition(metric);
    let section = verdict.sections.iter().find(|it| Some(it.name) == metric.section());
    let judged = section.map_or(trace.judged(), SectionVerdict::frames);
    // The worst first.
    let above = |limit: f64, value: &dyn Fn(usize) -> Option<f64>| -> Vec<usize> {
        let over = judged.clone().filter_map(|frame| Some((frame, value(frame).filter(|&it| it > limit)?)));
        over.sorted_by(|a, b| b.1.total_cmp(&a.1)).map(|(frame, _)| frame).collect()
    };
    let is_over =
        |whole: Metric| trace.exceeded_limit(section.map_or(whole, |it| whole.in_section(it.name))).is_some();
    let frames = match &source {
        Source::Frames(per_frame, statistic) => {
            // Any frame that has a part in a sum is to blame for it.
            let limit = if *statistic == Statistic::Sum { 0.0 } else { limit };
            above(better.sign() * limit, &|frame| Some(better.sign() * capture.value(per_frame, frame)?))
        }
        Source::Headroom(per_frame) => {
            above((1.0 - limit) * verdict.budget.frame_ms(), &|frame| capture.value(per_frame, frame))
        }
        Source::HitchRate => above(verdict.budget.hitch_ms, &|frame| Some(trace.interval_ms(frame))),
        Source::LongestCluster => {
            let cluster = verdict
                .clusters
                .iter()
                .filter(|it| judged.contains(&it.first_frame))
                .max_by_key(|cluster| cluster.frames);
            cluster.map(|it| (it.first_frame..it.first_frame + it.frames).collect()).unwrap_or_default()
        }
        Source::UntimedFrames => {
            capture.untimed_frames.iter().copied().filter(|frame| judged.contains(frame)).collect()
        }
        Source::MissingGpuSamples | Source::Run => Vec::new(),
    };
    let is_about_pace = matches!(source, Source::Frames(PerFrame::Interval, _) | Source::HitchRate);
    let mut text = match source {
        Source::Frames(PerFrame::Cpu, _) | Source::Headroom(PerFrame::Cpu) => {
            let work = frames.iter().flat_map(|&frame| trace.costs(frame)).filter(|it| !trace.is_wait(it.0));
            format!("{look_at}{}.", main_parts(trace, work, frames.len()))
        }
        Source::Frames(PerFrame::Gpu, _) | Source::Headroom(PerFrame::Gpu) => {
            let passes = frames.iter().flat_map(|&frame| trace.gpu_passes(frame..frame + 1));
            format!("{look_at}{}.", main_parts(trace, passes, frames.len()))
        }
        _ if !is_about_pace => format!("{look_at}."),
        _ if is_over(Metric::CPU_P95_MS) => "The CPU time first, which is over its own budget.".to_owned(),
        _ if is_over(Metric::GPU_P95_MS) => "The GPU time first, which is over its own budget.".to_owned(),
        _ if usual.is_some_and(|it| it.is_over_budget) => {
            "The usual frame, which is itself too long.".to_owned()
        }
        _ => format!("{look_at}."),
    };
    text.extend((!frames.is_empty()).then(|| format!(" See {}.", frame_list(&frames, frames.len()))));
    (text, frames.into_iter().take(FRAMES_SHOWN).collect())
}

/// Lists the three largest parts with their means, worded to follow a noun.
fn main_parts(trace: &Trace, times: impl Iterator<Item = (u32, f64)>, frames: usize) -> String {
    let means = sums(times.map(|(name, ms)| (name, ms / frames as f64)));
    let main = means.into_iter().sorted_by(|a, b| b.1.total_cmp(&a.1)).take(3);
    let parts = main.map(|(name, mean)| format!("{} {}", trace.quoted(name), ms(mean))).join(", ");
    if parts.is_empty() { parts } else { format!(": {parts}") }
}
