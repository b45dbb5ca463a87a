//! Stretches of a run that are judged by themselves. Their figures become metrics of the run, such as
//! `breach.interval_p95_ms`, so that all which follows from a metric follows for a section.

use std::collections::BTreeMap;
use std::ops::Range;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::checks::{Check, check, missing_cpu};
use super::measure::{Absent, measure};
use super::{display, headroom};
use crate::budget::Budget;
use crate::capture::Capture;
use crate::measurements::Measurements;
use crate::metric::{Metric, Source, Word};
use crate::outcome::RunOutcome;
use crate::reason::Reason;

/// Fewer frames than this are no evidence, unless they fail.
const LEAST_FRAMES: usize = 10;

#[derive(Debug, Clone)]
pub struct SectionTerms<'a> {
    pub name: Word,
    pub markers: String,
    /// Among the judged frames, or else why it has none.
    pub frames: Result<Range<usize>, String>,
    /// Without one, it has the run's limits on frames.
    pub budget: Option<&'a Budget>,
    /// Its figures that the frames do not hold.
    pub beside: BTreeMap<Metric, f64>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct SectionVerdict {
    pub name: Word,
    /// Where it starts and ends, in words. Its figures compare only while this is the same.
    pub markers: String,
    /// The name of the budget that judged it.
    pub budget: String,
    pub outcome: RunOutcome,
    /// The main reason for the outcome. The run's reasons have them all.
    pub headline: String,
    pub first_frame: usize,
    /// The first frame past it. It equals `first_frame` if the section was not played.
    pub end_frame: usize,
    /// On the capture's clock.
    pub from_seconds: f64,
    pub to_seconds: f64,
}

/// What a section adds to its run's verdict.
pub(super) struct Judged {
    pub verdict: SectionVerdict,
    pub metrics: BTreeMap<Metric, f64>,
    pub checks: BTreeMap<Metric, Check>,
    pub reasons: Vec<Reason>,
}

impl SectionVerdict {
    pub fn frames(&self) -> Range<usize> {
        self.first_frame..self.end_frame
    }
}

pub(super) fn judge(capture: &Capture, section: &SectionTerms, run: &Budget) -> Judged {
    let (name, budget, frames) =
        (section.name, budget_of(section, run), section.frames.clone().unwrap_or_default());
    let measure_as_section = |capture: &Capture, frames| {
        let mut measured = measure(capture, frames, &budget, Absent::IsUnmeasured);
        measured.metrics.extend(&section.beside);
        headroom::add(&mut measured.metrics, &budget);
        let metrics =
            measured.metrics.iter().map(|(metric, &value)| (metric.in_section(name), value)).collect();
        Measurements { metrics, ..measured }
    };
    let mut measured = measure_as_section(capture, frames.clone());
    let (checks, mut reasons) = check(&measured, &budget);
    if !reasons.iter().any(Reason::is_about_pacing) {
        let shown = display::shown(capture, frames.clone());
        reasons.extend(
            shown.iter().flat_map(|it| display::broken(&measure_as_section(it, 0..usize::MAX), &budget)),
        );
    }
    let doubt = missing_cpu(&measured, &budget, Metric::CPU_P95_MS.in_section(name));
    reasons.extend(doubt.map(|doubt| Reason::bad_evidence(format!("{doubt} of section `{name}`"))));
    if let Err(why) = &section.frames {
        reasons = vec![Reason::wrong_scene(format!("section `{name}` {why}"))];
    } else if measured.frames < LEAST_FRAMES && !reasons.iter().any(|it| it.outcome() == RunOutcome::Fail) {
        let frames = measured.frames;
        reasons = vec![Reason::bad_evidence(format!(
            "section `{name}` needs {LEAST_FRAMES} frames, and has {frames}"
        ))];
    }
    reasons.sort_by_key(Reason::outcome);
    measured.metrics.retain(|metric, _| !metric.judges_evidence());
    let seconds_at = |frame| capture.start_ms(frame).round() / 1000.0 + 0.0;
    let verdict = SectionVerdict {
        name,
        markers: section.markers.clone(),
        budget: budget.name,
        outcome: reasons.first().map_or(RunOutcome::Pass, Reason::outcome),
        headline: reasons.first().map_or("Within budget".to_owned(), Reason::in_figures),
        first_frame: frames.start,
        end_frame: frames.end,
        from_seconds: seconds_at(frames.start),
        to_seconds: seconds_at(frames.end),
    };
    Judged { verdict, metrics: measured.metrics, checks, reasons }
}

/// The limits are on the section's own metrics. A least length is the run's concern, and so is the load.
fn budget_of(section: &SectionTerms, run: &Budget) -> Budget {
    let applies = |metric: Metric| match section.budget {
        Some(_) => metric != Metric::LOAD_SECONDS,
        // The run's other limits may be totals, or levels that only some part of it has to reach.
        None => metric.is_built_in() && metric.defined_by(None).source != Source::Run,
    };
    let budget = section.budget.unwrap_or(run);
    let limits = budget.limits.iter().filter(|it| applies(*it.0));
    Budget {
        limits: limits.map(|(metric, &limit)| (metric.in_section(section.name), limit)).collect(),
        min_seconds: 0.0,
        min_frames: 0,
        metrics: run.metrics.clone(),
        ..budget.clone()
    }
}

/// A section's own limit on a metric takes the place of the run's. So if the run misses one, this checks it
/// again without the frames of such sections, and returns that check with their names.
pub(super) fn check_outside(
    capture: &Capture,
    first_frame: usize,
    sections: &[SectionTerms],
    budget: &Budget,
    metric: Metric,
) -> Option<(Check, Vec<Word>)> {
    let definition = budget.metrics.definition(metric);
    let has_own_limit = |section: &&SectionTerms| {
        section.budget.is_some_and(|own| own.name != budget.name && own.limits.contains_key(&metric))
    };
    let own = Vec::from_iter(sections.iter().filter(has_own_limit));
    if own.is_empty() || definition.source == Source::Run || metric.judges_evidence() {
        return None;
    }
    let mut rest = capture.clone();
    // Measuring passes over a frame without an interval.
    own.iter()
        .flat_map(|it| it.frames.clone())
        .flatten()
        .for_each(|frame| rest.interval_ms[frame] = f64::NAN);
    let mut measured = measure(&rest, first_frame..usize::MAX, budget, Absent::IsUnmeasured);
    headroom::add(&mut measured.metrics, budget);
    let value = measured.metrics.get(&metric).copied();
    let check = Check::new(value, value.and(budget.limit(metric)), definition.better);
    Some((check, own.iter().map(|it| it.name).collect()))
}
