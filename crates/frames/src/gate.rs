//! The gate: one engine that judges every capture, whoever asks.

mod checks;
mod display;
mod measure;
mod reported;
#[cfg(test)]
mod tests;
mod verdict;

use std::collections::BTreeMap;

pub use checks::{Breach, Check, check};

pub use measure::{Absent, HitchRun, Measurements, TimedFrame, Window, measure};
pub use reported::Reported;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;
pub use verdict::{Cluster, FrameEvidence, Summary, Verdict};

use crate::budget::{Budget, MAX_MISSING_SAMPLE_FRACTION};
use crate::capture::Capture;
use crate::metric::Metric;
use crate::outcome::RunOutcome;

/// Raised whenever the same capture and budget could get another verdict.
const ENGINE_VERSION: u32 = 2;
pub const UNKNOWN_PRESET: &str = "unknown graphics preset";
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
    pub objections: Vec<(RunOutcome, String)>,
}

/// What must be seen, so that an empty scene cannot pass.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Require {
    /// Each must happen at least once after the warm-up.
    pub events: Vec<String>,
    /// Each must reach its number in some frame after the warm-up.
    pub counts: BTreeMap<String, f64>,
    /// Each must be in some line of the game's output, whenever that was printed.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub log: Vec<String>,
}

impl<'a> Terms<'a> {
    pub fn new(budget: &'a Budget) -> Self {
        Self { budget, first_frame: 0, require: Require::default(), objections: Vec::new() }
    }
}

pub fn judge(capture: &Capture, terms: Terms) -> Verdict {
    let budget = terms.budget;
    let reported = capture.reported.as_ref();
    let measured = match reported {
        Some(reported) => reported.measured.clone(),
        None => measure(capture, terms.first_frame, budget.hitch_ms, Absent::IsUnmeasured),
    };
    let (checks, breaches) = check(&measured, budget);

    let mut doubts = sample_doubts(&measured, budget);
    doubts.extend(reported.and_then(|reported| reported.doubt(budget)));
    let differences = reported.into_iter().flat_map(|reported| reported.differences(budget));
    let mut reasons = terms.objections;
    if measured.frames > 0 {
        doubts.extend(terms.require.unmet(capture, terms.first_frame));
    } else if reasons.is_empty() || terms.first_frame > 0 {
        doubts.push("the capture has no frames to judge".to_owned());
    }
    let mut of_frames: Vec<_> = doubts.into_iter().map(|doubt| (RunOutcome::Invalid, doubt)).collect();
    let presents_fail = breaches.iter().any(|breach| breach.of_pacing().is_some());
    // Without frames every limit is unmet, and listing them would bury the cause.
    if measured.frames > 0 {
        // Frames that fill the time and are too slow are few for that very reason.
        let is_slow =
            measured.elapsed_ms >= budget.min_seconds * 1000.0 && presents_fail && reported.is_none();
        let telling =
            breaches.iter().filter(|breach| !(is_slow && matches!(breach, Breach::TooShort { .. })));
        of_frames.extend(telling.map(|breach| (breach.outcome(), breach.to_string())));
    }
    let mut notes = capture.notes.clone();
    match display::breaches(capture, terms.first_frame, budget) {
        Some(on_display) if presents_fail && on_display.is_empty() => notes.push(
            "the display is even, and only the presents are not, as with frame generation; `--interval display` \
             judges the display alone"
                .to_owned(),
        ),
        Some(on_display) if !presents_fail => of_frames.extend(on_display.into_iter().map(|it| (RunOutcome::Fail, it))),
        _ => {}
    }
    if capture.is_debug_build && of_frames.iter().any(|&(outcome, _)| outcome == RunOutcome::Fail) {
        of_frames.insert(0, (RunOutcome::Invalid, DEBUG_BUILD.to_owned()));
    } else if capture.is_debug_build {
        notes.push("it was recorded in a debug build, which is slower than what ships".to_owned());
    }
    // A game that froze has failed, and the frames that it then did not draw are no lack of evidence.
    if reasons.iter().any(|&(outcome, _)| outcome == RunOutcome::Fail) {
        of_frames.retain(|&(outcome, _)| outcome == RunOutcome::Fail);
    }
    reasons.extend(capture.flaws.iter().map(|flaw| (RunOutcome::Invalid, flaw.clone())));
    reasons.extend(of_frames);
    reasons.sort_by_key(|&(outcome, _)| outcome);

    Verdict {
        outcome: reasons.first().map_or(RunOutcome::Pass, |&(outcome, _)| outcome),
        failures: reasons.into_iter().map(|(_, reason)| reason).collect(),
        notes: notes.into_iter().chain(differences).collect(),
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
        budget: budget.clone(),
        engine_version: ENGINE_VERSION,
    }
}

fn sample_doubts(measured: &Measurements, budget: &Budget) -> Vec<String> {
    let mut doubts = Vec::new();
    if let Some(first) = measured.invalid_frames.first() {
        let count = measured.invalid_frames.len();
        doubts.push(format!("invalid frame sample at frame {first} ({count} in all)"));
    }
    let judges_cpu =
        budget.limit(Metric::CpuP95Ms).is_some() && measured.metrics.contains_key(&Metric::CpuP95Ms);
    if judges_cpu && measured.missing_cpu_fraction > MAX_MISSING_SAMPLE_FRACTION {
        let percent = measured.missing_cpu_fraction * 100.0;
        doubts.push(format!("cpu_ms is missing from {percent:.1}% of the frames"));
    }
    doubts
}

fn summarise(measured: &Measurements, warmup_frames: usize) -> Summary {
    let metric = |metric| measured.metrics.get(&metric).copied();
    Summary {
        frames: measured.frames,
        warmup_frames,
        end_frame: None,
        elapsed_seconds: measured.elapsed_ms / 1000.0,
        interval_p50_ms: measured.interval_p50_ms,
        interval_p95_ms: metric(Metric::IntervalP95Ms),
        interval_p99_ms: metric(Metric::IntervalP99Ms),
        interval_max_ms: metric(Metric::IntervalMaxMs),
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

impl Require {
    pub fn is_empty(&self) -> bool {
        self.events.is_empty() && self.counts.is_empty() && self.log.is_empty()
    }

    /// All that either demands.
    pub fn and(&self, other: &Self) -> Self {
        let mut both = self.clone();
        both.events.extend(other.events.iter().filter(|event| !self.events.contains(event)).cloned());
        both.log.extend(other.log.iter().filter(|text| !self.log.contains(text)).cloned());
        for (name, &needed) in &other.counts {
            both.counts.entry(name.clone()).and_modify(|own| *own = own.max(needed)).or_insert(needed);
        }
        both
    }

    fn unmet(&self, capture: &Capture, first_frame: usize) -> Vec<String> {
        let unseen = self
            .events
            .iter()
            .filter(|event| !capture.events.named(event, first_frame).any(|times| times > 0.0))
            .map(|event| format!("required behaviour was never observed: {event}"));
        let too_few = self.counts.iter().filter_map(|(name, &needed)| {
            match capture.counts.named(name, first_frame).reduce(f64::max) {
                Some(most) if most >= needed => None,
                Some(most) => Some(format!("the scene must have {needed} {name}, and had at most {most}")),
                None => Some(format!("the scene must have {needed} {name}, which were not counted")),
            }
        });
        unseen.chain(too_few).collect()
    }
}
