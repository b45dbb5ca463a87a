//! What a bisection's jobs showed.

use itertools::Itertools;
use pacegate_analysis::bisect::{self, Outcome, Step};
use pacegate_analysis::shift::{self, Samples};
use pacegate_analysis::{diff, rank};
use pacegate_api::Side;
use pacegate_frames::metric::{Definition, Metric};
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

/// The metric that the opening jobs show best, and how many it was chosen among. Their `runs` are of the same two commits.
pub(super) fn choose_metric<'r>(
    runs: impl Iterator<Item = &'r JudgedRun> + Clone,
    is_wanted: impl Fn(Metric) -> bool,
) -> Option<(Metric, usize)> {
    let [before, after] = comparison::sides(runs);
    let rank_of = |(definition, samples): &(Definition, Samples)| {
        let shift = shift::once(samples);
        rank(definition, shift.before, shift.after)
    };
    let wanted = diff::shared_samples(&before, &after).into_iter().filter(|it| is_wanted(it.0.metric));
    let ranked = wanted.map(|it| (rank_of(&it), it)).sorted_by(|a, b| a.0.total_cmp(&b.0));
    let (definitions, samples): (Vec<_>, Vec<_>) = ranked.map(|it| it.1).unzip();
    Some((definitions[bisect::choose(&samples)?].metric, samples.iter().filter(|it| it.can_differ()).count()))
}

/// Those in which every run of the commit is worse than every run of its baseline.
pub(super) fn worse_metrics(runs: &[JudgedRun]) -> Vec<Metric> {
    let [before, after] = comparison::sides(runs.iter());
    let is_worse = |Samples { before, after, traits }: &Samples| {
        let mut pairs = before.iter().cartesian_product(after);
        pairs.all(|(base, own)| traits.better.sign() * (own - base) >= traits.least_change)
    };
    diff::shared_samples(&before, &after).iter().filter(|it| is_worse(&it.1)).map(|it| it.0.metric).collect()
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
