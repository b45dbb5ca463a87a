//! What a bisection's jobs showed.

use pacegate_analysis::bisect::{Outcome, Step};
use pacegate_analysis::diff::{self, Method, Row};
use pacegate_api::Side;
use pacegate_frames::metric::Metric;
use pacegate_lab::comparison;
use pacegate_lab::judged_run::JudgedRun;
use pacegate_store::regressions::bisections::StepJob;

/// Numbers compare only inside an epoch, so a host that changes makes the search begin again.
pub(super) fn since_last_epoch(steps: &[StepJob], suspects: usize) -> &[StepJob] {
    let epoch = steps.iter().rev().find_map(|step| step.epoch_id);
    let Some(last_old) = steps.iter().rposition(|step| step.epoch_id.is_some() && step.epoch_id != epoch)
    else {
        return steps;
    };
    let newer = &steps[last_old + 1..];
    // A lone suspect is verified at once.
    let is_opening = |it: &StepJob| suspects == 1 || matches!(*it.step, Step::Reproduce { .. });
    &newer[newer.iter().position(is_opening).unwrap_or(newer.len())..]
}

/// By its change beyond the least that matters, against its noise.
pub(super) fn most_clearly_worse(runs: &[JudgedRun], is_wanted: impl Fn(Metric) -> bool) -> Option<Metric> {
    let [before, after] = comparison::sides(runs.iter());
    let clarity = |row: &Row| {
        let ([low, high], least) =
            row.shift.band.zip(row.metric.map(|metric| metric.least_change(row.shift.before)))?;
        Some((row.change() - least) / (high - low + least))
    };
    let rows = diff::metric_rows(&before, &after, Method::Once);
    rows.iter()
        .filter_map(|row| row.metric.filter(|&it| is_wanted(it)).zip(clarity(row)))
        .max_by(|a, b| a.1.total_cmp(&b.1))
        .map(|it| it.0)
}

/// Those in which every run of the commit is worse than every run of its baseline.
pub(super) fn worse_metrics(runs: &[JudgedRun]) -> Vec<Metric> {
    let [before, after] = comparison::sides(runs.iter());
    let rows = diff::metric_rows(&before, &after, Method::Once);
    let is_worse = |&metric: &Metric| {
        let samples = diff::samples_of(metric, &before, &after);
        samples.after.iter().all(|own| samples.before.iter().all(|base| own - base >= samples.least_change))
    };
    rows.iter().filter_map(|row| row.metric).filter(is_worse).collect()
}

/// A commit is unusable if it does not build, gives only invalid runs, or plays another workload than `manner`.
pub(super) fn outcome(
    taken: &StepJob,
    runs: &[JudgedRun],
    metric: Metric,
    manner: Option<&String>,
) -> Outcome {
    let [base, own] = taken.step.commits();
    if let Some(side) = taken.failed_side {
        return Outcome::Unusable { commit: if side == Side::Baseline { base } else { own } };
    }
    let is_unusable = |&(_, is_baseline): &(usize, bool)| {
        let mut side = runs.iter().filter(|run| run.is_baseline == is_baseline).peekable();
        side.peek().is_some() && side.all(|run| !run.outcome.is_trustworthy() || Some(&run.manner) != manner)
    };
    if let Some((commit, _)) = [(base, true), (own, false)].into_iter().find(is_unusable) {
        return Outcome::Unusable { commit };
    }
    let [good, bad] = comparison::sides(runs.iter());
    let samples = diff::samples_of(metric, &good, &bad);
    Outcome::Measured { good: samples.before, bad: samples.after }
}
