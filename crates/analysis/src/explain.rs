//! From a trace to a headline and ranked findings.

mod host;
mod notes;
mod other_launch;
mod owners;
mod pointers;
mod rhythm;
mod rhythms;
mod stacks;
mod step;
mod stutter;
mod sustained;
mod usual;
mod workers;

use std::ops::Range;

use itertools::Itertools;
use pacegate_frames::metric::Metric;
use pacegate_frames::text::counted;

pub(crate) use self::stacks::{is_plumbing, may_own};
use self::step::PaceChange;
use self::usual::{Bound, Usual};
use crate::explanation::WorstFrame;
use crate::figures::{largest, ms, quoted};
use crate::{Explanation, Finding, FindingId, Trace};

const MAX_FINDINGS: usize = 10;
const FRAMES_SHOWN: usize = 10;

/// Findings are ordered by this, and then by the time that they account for.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Urgency {
    /// The usual frame misses the budget.
    OverBudget,
    Stutter,
    /// A job sets the pace, fills much of the frame or spikes now and then, but stays within the budget.
    Cost,
    /// Frames ran slightly over because a steady cost had used up the budget, or asset work slowed none.
    Minor,
    Ownerless,
    NothingToFix,
}

struct Ranked {
    urgency: Urgency,
    total_ms: f64,
    finding: Finding,
}

pub fn explain(trace: &Trace) -> Explanation {
    let step = PaceChange::find(trace);
    let usual = Usual::of(trace, step.as_ref().map_or(trace.judged(), |step| step.main_part.clone()));
    let summary = &trace.verdict.summary;
    let mut explanation = Explanation {
        where_to_look: pointers::of(trace, usual.as_ref()),
        notes: step.iter().map(PaceChange::note).chain(notes::of(trace)).collect(),
        frame_ms: summary.interval_p50_ms,
        p95_ms: summary.interval_p95_ms,
        slow_frames: trace.slow.len(),
        worst_frames: worst_frames(trace, trace.judged()),
        ..Explanation::default()
    };
    let pace = summary.interval_p50_ms.zip(summary.interval_p95_ms).filter(|_| summary.frames > 0);
    let Some(pace) = pace.map(|(p50, p95)| format!("frame {}, p95 {}", ms(p50), ms(p95))) else {
        return Explanation { headline: "There are no frames to explain".to_owned(), ..explanation };
    };
    let Some(usual) = usual else { return of_report(trace, &pace, explanation) };

    let mut ranked = sustained::findings(trace, &usual);
    let has_cpu_cost =
        ranked.iter().any(|it| it.finding.subject.is_some() && it.finding.id != FindingId::GpuPassHot);
    explanation.not_bound_by = usual.not_bound_by(trace, has_cpu_cost);
    if usual.is_over_budget
        && usual.bound != Bound::Display
        && !ranked.iter().any(|it| it.finding.subject.is_some())
    {
        let hottest = stacks::hottest(trace, usual.interval_ms);
        let frames = trace.judged().len() as f64;
        ranked.extend(hottest.map(|(finding, ms)| Ranked {
            urgency: Urgency::OverBudget,
            total_ms: ms * frames,
            finding,
        }));
    }
    for mut stutter in stutter::findings(trace, &usual) {
        stutter.finding.lost_ms = Some(stutter.total_ms);
        ranked.push(stutter);
    }
    let lost_ms = trace.slow.iter().map(|slow| slow.excess_ms).sum();
    let elsewhere = other_launch::of(trace).map(|other| explain(&other).findings);
    let elsewhere = elsewhere.into_iter().flatten().filter_map(other_launch::retold);
    // They lead, since the judged launch's own findings can name nobody.
    ranked.splice(
        0..0,
        elsewhere.map(|finding| Ranked { urgency: Urgency::Stutter, total_ms: lost_ms, finding }),
    );
    ranked.sort_by(|a, b| a.urgency.cmp(&b.urgency).then(b.total_ms.total_cmp(&a.total_ms)));
    explanation.headline =
        format!("{}, {pace}{}", usual.describe_bound(trace), stutter_in_brief(trace, &ranked));
    explanation.findings = ranked.into_iter().take(MAX_FINDINGS).map(|ranked| ranked.finding).collect();
    Explanation { cpu_ms: usual.cpu_ms, gpu_ms: usual.gpu_ms, ..explanation }
}

fn stutter_in_brief(trace: &Trace, ranked: &[Ranked]) -> String {
    if trace.slow.is_empty() {
        return String::new();
    }
    let all_ms: f64 = trace.slow.iter().map(|slow| slow.excess_ms).sum();
    let main = ranked.iter().find(|it| {
        it.urgency == Urgency::Stutter && it.finding.subject.is_some() && it.total_ms >= all_ms / 2.0
    });
    let owner = main.and_then(|main| match (&main.finding.subject, main.finding.id) {
        (_, FindingId::HostContention) => Some(", most time lost to the host".to_owned()),
        (subject, _) => {
            let owner = main.finding.place().map_or(quoted(subject.as_ref()?), |place| place.to_string());
            Some(format!(", most time lost to {owner}"))
        }
    });
    format!("; {}{}", counted(trace.slow.len(), "slow frame"), owner.unwrap_or_default())
}

/// A game's report has its worst frames and no ordinary ones, so nothing can be said to have grown.
fn of_report(trace: &Trace, pace: &str, mut explanation: Explanation) -> Explanation {
    let verdict = &trace.verdict;
    let worst =
        verdict.clusters.iter().map(|cluster| &cluster.worst_frame_evidence).chain(&verdict.worst_frame);
    let worst = worst.unique_by(|it| it.frame).sorted_by(|a, b| b.interval_ms.total_cmp(&a.interval_ms));
    explanation.worst_frames = worst
        .take(FRAMES_SHOWN)
        .map(|it| WorstFrame {
            frame: it.frame,
            interval_ms: it.interval_ms,
            cpu_ms: it.cpu_ms,
            gpu_ms: it.gpu_ms,
            largest_job: it.largest_phase.clone(),
        })
        .collect();
    let asset_work =
        verdict.metrics.get(&Metric::POST_PLAYABLE_ASSET_WORK).copied().filter(|&work| work > 0.0);
    explanation.findings.extend(asset_work.map(|work| stutter::asset_work(work, None, &[])));
    Explanation {
        headline: format!("A report without frames, so the bound is unknown, {pace}"),
        slow_frames: verdict.summary.hitch_frames,
        ..explanation
    }
}

/// The longest first.
fn longest(trace: &Trace, frames: impl IntoIterator<Item = usize>) -> Vec<usize> {
    let order = |a: &usize, b: &usize| trace.interval_ms(*b).total_cmp(&trace.interval_ms(*a)).then(a.cmp(b));
    frames.into_iter().k_smallest_by(FRAMES_SHOWN, order).collect()
}

pub(crate) fn worst_frames(trace: &Trace, frames: Range<usize>) -> Vec<WorstFrame> {
    let describe = |frame: usize| {
        let is_stall = |ms: f64| trace.is_slow(frame) && ms > trace.target_ms();
        let work = trace.costs(frame).filter(|&(job, ms)| !trace.is_wait(job) || is_stall(ms));
        WorstFrame {
            frame,
            interval_ms: trace.interval_ms(frame),
            cpu_ms: trace.capture.cpu_ms.get(frame),
            gpu_ms: trace.gpu_ms(frame),
            largest_job: largest(work).map(|(job, _)| trace.name(job).to_owned()),
        }
    };
    longest(trace, frames).into_iter().map(describe).collect()
}
