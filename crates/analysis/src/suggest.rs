//! A first budget, from what a game has measured so far.

use std::collections::BTreeMap;

use pacegate_frames::budget::{Budget, MIN_FPS};
use pacegate_frames::gate::Verdict;
use pacegate_frames::metric::{Definition, Metric, Source, Statistic};
use serde::Serialize;

use crate::figures::{median, percentile};

const LEAST_RUNS: usize = 5;
const USUAL_RATES: [f64; 9] = [240.0, 144.0, 120.0, 90.0, 72.0, 60.0, 40.0, 30.0, 20.0];
/// One run shows no noise, so its limits leave this share of room. Half again as much is still caught.
const ROOM: f64 = 0.25;

/// What a `[budget.NAME]` table could say.
#[derive(Debug, PartialEq, Serialize)]
pub struct FirstBudget {
    pub fps: f64,
    #[serde(flatten)]
    pub limits: BTreeMap<Metric, f64>,
}

/// A limit that ordinary runs pass and a real regression does not: the median, and the larger of four robust
/// deviations or twice the least change. Spikes and a short bad spell do not loosen it.
pub fn limit(definition: &Definition, values: &[f64]) -> Option<f64> {
    let sign = definition.better.sign();
    let values = || values.iter().map(|value| sign * value);
    let typical = median(values()).filter(|_| values().len() >= LEAST_RUNS)?;
    let deviation = 1.4826 * median(values().map(|value| (value - typical).abs()))?;
    let often = percentile(values(), 80)?;
    let limit = match definition.source {
        // One stray hitch must not fail a run.
        Source::LongestCluster => often.max(1.0),
        Source::HitchRate => (typical + 4.0 * deviation).max(1.5 * typical).max(2.0),
        Source::Frames(_, Statistic::Sum) if definition.metric.is_built_in() => often,
        _ => typical + f64::max(4.0 * deviation, 2.0 * definition.least_change(typical)),
    };
    Some((sign * rounded_up(limit)).max(0.0))
}

/// A budget of up to `most_fps` that a run meets with room to spare. A run that is no evidence gives none.
pub fn first_budget(judge: impl Fn(&Budget) -> Verdict, most_fps: f64, has_gpu: bool) -> Option<FirstBudget> {
    let of_rate = |fps| Budget { min_seconds: 0.0, ..Budget::for_fps("", fps) };
    let verdict = judge(&of_rate(most_fps));
    let p95_ms = verdict.summary.interval_p95_ms.filter(|_| verdict.outcome.is_trustworthy())?;
    let is_kept = |&fps: &f64| fps <= most_fps && of_rate(fps).limit(Metric::INTERVAL_P95_MS) >= Some(p95_ms);
    let fps = [most_fps].into_iter().chain(USUAL_RATES).find(is_kept);
    let fps = fps.unwrap_or((1000.0 / p95_ms).floor().max(MIN_FPS));
    // A hitch is another thing at another rate.
    let verdict = if fps == most_fps { verdict } else { judge(&of_rate(fps)) };
    let limit = |(&metric, &value): (&Metric, &f64)| {
        let definition = verdict.definition(metric);
        let is_wanted = match verdict.budget.limit(metric) {
            Some(limit) => value > limit,
            None if metric == Metric::GPU_P95_MS => has_gpu,
            // A total or a maximum would grow with the length of the run.
            None => matches!(definition.source, Source::Frames(_, Statistic::Percentile(_)) | Source::Run),
        };
        let room = f64::max(ROOM * value, 3.0 * definition.least_change(value));
        (is_wanted && !metric.judges_evidence()).then(|| (metric, rounded_up(value.max(0.0) + room)))
    };
    Some(FirstBudget { fps, limits: verdict.metrics.iter().filter_map(limit).collect() })
}

/// The table's lines, without its heading.
impl std::fmt::Display for FirstBudget {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        writeln!(f, "fps = {}", self.fps)?;
        self.limits.iter().try_for_each(|(metric, limit)| writeln!(f, "{metric} = {limit}"))
    }
}

/// Rounds up to three significant digits.
fn rounded_up(value: f64) -> f64 {
    let scale = 10f64.powi(2 - value.abs().max(1.0).log10().floor() as i32);
    ((value * scale - 1e-9).ceil() / scale * 100.0).round() / 100.0 + 0.0
}

#[cfg(test)]
mod tests {
    use pacegate_frames::capture::Capture;
    use pacegate_frames::gate::{Terms, judge};

    use super::*;

    fn suggested(interval_ms: Vec<f64>) -> Option<String> {
        let mut capture = Capture { interval_ms, ..Capture::default() };
        (0..capture.interval_ms.len()).for_each(|frame| capture.cpu_ms.set(frame, 8.0));
        let beside = BTreeMap::from([(Metric::MEMORY_PEAK_MIB, 1001.0)]);
        let judge = |budget: &Budget| judge(&capture, Terms { beside: beside.clone(), ..Terms::new(budget) });
        first_budget(judge, 60.0, false).map(|budget| budget.to_string().replace('\n', "; "))
    }

    #[test]
    fn a_first_budget_is_one_that_the_run_meets() {
        let rest = "cpu_p95_ms = 10; memory_peak_mib = 1260; ";
        assert_eq!(suggested(vec![16.7; 2000]), Some(format!("fps = 60; {rest}")));
        assert_eq!(suggested(vec![33.3; 2000]), Some(format!("fps = 30; {rest}")));
        assert_eq!(
            suggested([vec![16.7; 2000], vec![80.0]].concat()),
            Some(format!("fps = 60; interval_max_ms = 104; {rest}"))
        );
        let hitchy = suggested([vec![25.0; 399], vec![55.0]].concat());
        assert_eq!(
            hitchy.unwrap(),
            "fps = 40; cpu_p95_ms = 10; hitches_per_minute = 7.78; memory_peak_mib = 1260; "
        );
        assert_eq!(suggested(vec![16.7; 20]), None);
    }

    #[test]
    fn a_floor_lies_below_the_usual_value() {
        assert_eq!(limit(&Metric::CPU_HEADROOM.defined_by(None), &[0.5; 5]), Some(0.4));
    }
}
