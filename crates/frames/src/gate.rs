//! The gate: one engine that judges every capture, whoever asks.

mod checks;
mod display;
mod headroom;
mod measure;
mod sections;
#[cfg(test)]
mod tests;
mod verdict;

use std::collections::BTreeMap;

pub use checks::{Check, check};
pub use measure::{Absent, measure};
pub use sections::{SectionTerms, SectionVerdict};
pub use verdict::{Cluster, FrameEvidence, Summary, Verdict};

use crate::budget::Budget;
use crate::capture::Capture;
use crate::measurements::{HitchRun, Measurements};
use crate::metric::{Metric, PerFrame, Source};
use crate::outcome::RunOutcome;
use crate::reason::Reason;
use crate::require::Require;
use crate::text::{offer_nearest, quoted_list};

/// Raise it whenever the same capture and budget could get another verdict.
const ENGINE_VERSION: u32 = 2;
const DEBUG_BUILD: &str =
    "it is over budget in a debug build, which is slower than what ships; measure a release build";
const MAX_CLUSTERS_KEPT: usize = 100;

/// What a capture is judged against.
#[derive(Debug, Clone)]
pub struct Terms<'a> {
    pub budget: &'a Budget,
    /// Frames before this one are warm-up.
    pub first_frame: usize,
    pub require: Require,
    /// Reasons against the run that its frames cannot show, such as a crash.
    pub objections: Vec<Reason>,
    /// The run's figures that its frames do not hold, such as its memory.
    pub beside: BTreeMap<Metric, f64>,
    pub sections: Vec<SectionTerms<'a>>,
}

impl<'a> Terms<'a> {
    pub fn new(budget: &'a Budget) -> Self {
        Self {
            budget,
            first_frame: 0,
            require: Require::default(),
            objections: Vec::new(),
            beside: BTreeMap::new(),
            sections: Vec::new(),
        }
    }
}

pub fn judge(capture: &Capture, terms: Terms) -> Verdict {
    let budget = terms.budget;
    let reported = capture.reported.as_ref();
    let judged = terms.first_frame..usize::MAX;
    let mut measured = match reported {
        Some(reported) => reported.measured.clone(),
        None => measure(capture, judged.clone(), budget, Absent::IsUnmeasured),
    };
    measured.metrics.extend(&terms.beside);
    headroom::add(&mut measured.metrics, budget);
    let mut notes = capture.notes.clone();
    let (mut checks, mut broken) = check(&measured, budget);
    let left_to_sections = leave_to_sections(capture, &terms, &mut checks, &mut broken, &mut notes);
    let sections = Vec::from_iter(terms.sections.iter().map(|it| sections::judge(capture, it, budget)));
    let fails = |reason: &Reason| reason.outcome() == RunOutcome::Fail;
    let presents_fail = broken.iter().any(Reason::is_about_pacing);

    let mut reasons = terms.objections;
    let mut of_frames = sample_doubts(&measured, budget);
    of_frames.extend(reported.and_then(|reported| reported.doubt(budget)));
    // Without frames every limit is unmet, and listing them would bury the cause.
    if measured.frames > 0 {
        of_frames.extend(unmet(&terms.require, capture, terms.first_frame));
        // Frames that fill the time and are too slow are few for that very reason.
        let is_slow =
            measured.elapsed_ms >= budget.min_seconds * 1000.0 && presents_fail && reported.is_none();
        of_frames.extend(broken.into_iter().filter(|it| !(is_slow && matches!(it, Reason::TooShort { .. }))));
        of_frames.extend(sections.iter().flat_map(|section| section.reasons.clone()));
        explain_unmeasured(capture, budget, &mut of_frames, &mut notes);
    } else if reasons.is_empty() || terms.first_frame > 0 {
        of_frames.push(Reason::bad_evidence("the capture has no frames to judge"));
    }
    let on_display = display::shown(capture, judged).map(|shown| {
        let mut broken =
            display::broken(&measure(&shown, 0..usize::MAX, budget, Absent::IsUnmeasured), budget);
        broken.retain(|it| it.exceeded_check().is_none_or(|metric| !left_to_sections.contains(&metric)));
        broken
    });
    match on_display {
        Some(on_display) if presents_fail && on_display.is_empty() => notes.push(
            "the display is even, and only the presents are not, as with frame generation; `--interval display` \
             judges the display alone"
                .to_owned(),
        ),
        Some(on_display) if !presents_fail => of_frames.extend(on_display),
        _ => {}
    }
    if capture.is_debug_build && of_frames.iter().any(fails) {
        of_frames.insert(0, Reason::bad_evidence(DEBUG_BUILD));
    } else if capture.is_debug_build {
        notes.push("it was recorded in a debug build, which is slower than what ships".to_owned());
    }
    // A game that froze has failed, and the frames that it then did not draw are no lack of evidence.
    if reasons.iter().any(fails) {
        of_frames.retain(fails);
    }
    reasons.extend(reported.into_iter().flat_map(|reported| reported.objections.clone()));
    reasons.extend(capture.flaws.iter().map(Reason::bad_evidence));
    reasons.extend(of_frames);
    reasons.sort_by_key(Reason::outcome);
    notes.extend(reported.into_iter().flat_map(|reported| reported.differences(budget)));
    let mut budget = budget.clone();
    for section in &sections {
        measured.metrics.extend(&section.metrics);
        budget.limits.extend(section.checks.iter().map(|(&metric, check)| (metric, check.budget)));
        checks.extend(&section.checks);
    }
    if reasons.is_empty() {
        notes.extend(headroom::notes(&measured.metrics));
    }

    Verdict {
        sections: sections.into_iter().map(|section| section.verdict).collect(),
        outcome: reasons.first().map_or(RunOutcome::Pass, Reason::outcome),
        failures: reasons.iter().map(Reason::to_string).collect(),
        reasons,
        notes,
        screenshot_notes: Vec::new(),
        checks,
        summary: summarise(&measured, terms.first_frame),
        worst_frame: measured.worst_frame.map(|worst| FrameEvidence::of(capture, worst)),
        clusters: worst_clusters(capture, measured.clusters),
        metrics: measured.metrics,
        ten_second_windows: measured.windows,
        interval_source: capture.interval_source.clone(),
        format: capture.format.map(String::from),
        details: capture.details.clone(),
        from_report: reported.is_some(),
        budget,
        engine_version: ENGINE_VERSION,
    }
}

/// Lets off each check that the run misses only in sections with a limit of their own, and returns those.
fn leave_to_sections(
    capture: &Capture,
    terms: &Terms,
    checks: &mut BTreeMap<Metric, Check>,
    broken: &mut Vec<Reason>,
    notes: &mut Vec<String>,
) -> Vec<Metric> {
    let mut let_off = Vec::new();
    for (&metric, check) in checks.iter_mut().filter(|(_, check)| check.exceeded_limit().is_some()) {
        let outside =
            sections::check_outside(capture, terms.first_frame, &terms.sections, terms.budget, metric);
        if let Some((outside, names)) = outside.filter(|(outside, _)| outside.passed != Some(false)) {
            *check = outside;
            let_off.push(metric);
            let names = quoted_list(names.iter().map(|name| &**name));
            notes.push(format!("the run's check of {metric} leaves out {names}, where another budget holds"));
        }
    }
    broken.retain(|reason| reason.exceeded_check().is_none_or(|metric| !let_off.contains(&metric)));
    let_off
}

/// Says which count or job the capture lacks, for each of the project's metrics that it cannot give.
fn explain_unmeasured(capture: &Capture, budget: &Budget, reasons: &mut [Reason], notes: &mut Vec<String>) {
    let lack = |metric| {
        let Source::Frames(per_frame, _) = budget.metrics.definition(metric).source else { return None };
        let (kind, name, known) = match &per_frame {
            _ if capture.measures(&per_frame) => return None,
            PerFrame::Count(name) => ("count", &**name, [&capture.counts, &capture.events]),
            PerFrame::Job(name) => ("job", &**name, [&capture.phases, &capture.job_totals]),
            _ => return None,
        };
        let offer = offer_nearest(name, known.into_iter().flat_map(|table| table.names()));
        Some(format!("the capture has no {kind} `{name}`{offer}"))
    };
    for reason in reasons {
        if let Reason::Unmeasured { metric, why } = reason {
            *why = lack(*metric);
        }
    }
    let unlimited = budget.metrics.iter().map(|it| it.0).filter(|&metric| budget.limit(metric).is_none());
    notes
        .extend(unlimited.filter_map(|metric| Some(format!("{metric} was not measured: {}", lack(metric)?))));
}

fn sample_doubts(measured: &Measurements, budget: &Budget) -> Vec<Reason> {
    let mut doubts = Vec::new();
    if let Some(first) = measured.invalid_frames.first() {
        let count = measured.invalid_frames.len();
        doubts.push(format!("invalid frame sample at frame {first} ({count} in all)"));
    }
    doubts.extend(checks::missing_cpu(measured, budget, Metric::CPU_P95_MS));
    doubts.into_iter().map(Reason::bad_evidence).collect()
}

fn summarise(measured: &Measurements, warmup_frames: usize) -> Summary {
    let metric = |metric| measured.metrics.get(&metric).copied();
    Summary {
        frames: measured.frames,
        warmup_frames,
        end_frame: None,
        elapsed_seconds: measured.elapsed_ms / 1000.0,
        interval_p50_ms: measured.interval_p50_ms,
        interval_p95_ms: metric(Metric::INTERVAL_P95_MS),
        interval_p99_ms: metric(Metric::INTERVAL_P99_MS),
        interval_max_ms: metric(Metric::INTERVAL_MAX_MS),
        hitch_frames: measured.hitch_frames,
        cluster_count: measured.clusters.len(),
        mean_fps: Some(measured.frames as f64 * 1000.0 / measured.elapsed_ms).filter(|fps| fps.is_finite()),
        one_percent_low_fps: measured.slowest_percent_ms.map(|ms| 1000.0 / ms).filter(|fps| fps.is_finite()),
    }
}

fn worst_clusters(capture: &Capture, mut clusters: Vec<HitchRun>) -> Vec<Cluster> {
    clusters.sort_by(|a, b| b.worst.interval_ms.total_cmp(&a.worst.interval_ms));
    clusters.truncate(MAX_CLUSTERS_KEPT);
    clusters.sort_by_key(|cluster| cluster.first_frame);
    let describe = |cluster: HitchRun| Cluster {
        first_frame: cluster.first_frame,
        frames: cluster.frames,
        max_ms: cluster.worst.interval_ms,
        worst_frame_evidence: FrameEvidence::of(capture, cluster.worst),
    };
    clusters.into_iter().map(describe).collect()
}

fn unmet(require: &Require, capture: &Capture, first_frame: usize) -> Vec<Reason> {
    let unseen = require
        .events
        .iter()
        .filter(|event| !capture.events.named(event, first_frame).any(|times| times > 0.0))
        .map(|event| format!("required behaviour was never observed: {event}"));
    let too_few = require.counts.iter().filter_map(|(name, &needed)| {
        match capture.counts.named(name, first_frame).reduce(f64::max) {
            Some(most) if most >= needed => None,
            Some(most) => Some(format!("the scene must have {needed} {name}, and had at most {most}")),
            None => Some(format!("the scene must have {needed} {name}, which were not counted")),
        }
    });
    unseen.chain(too_few).map(Reason::wrong_scene).collect()
}
