//! What got worse or better within a span: the steps that its series show, and what else differs between its ends.

use std::collections::BTreeSet;

use pacegate_analysis::changes::LEAST_POINTS;
use pacegate_analysis::diff::{self, Method};
use pacegate_analysis::shift::Direction;
use pacegate_analysis::{Traits, rank};
use pacegate_plan::git::Sha;

use super::facts::{Ends, Facts, Step};
use super::report::{Cause, Change, Move, Row};

pub(super) fn decide(facts: &Facts, rows: &[Row]) -> Vec<Change> {
    let mut changes = Vec::new();
    for change in facts.steps.iter().filter_map(|step| of_step(facts, step)) {
        join(&mut changes, change);
    }
    let unexplained = Vec::from_iter(rows.iter().flat_map(|row| between_ends(facts, row, &changes)));
    let mut differences = Vec::new();
    unexplained.into_iter().for_each(|change| join(&mut differences, change));
    changes.sort_by_cached_key(|change| facts.place(&change.commit.sha));
    changes.extend(differences);
    // A regression's are in order already, with what its bisection has proven first.
    for change in changes.iter_mut().filter(|change| change.regression_id.is_none()) {
        let rank = |it: &Move| rank(&it.definition(), it.before, it.after);
        change.moves.sort_by(|a, b| rank(a).total_cmp(&rank(b)));
    }
    changes
}

/// Nothing if it lies outside the span.
fn of_step(facts: &Facts, step: &Step) -> Option<Change> {
    let place = |sha: &Sha| facts.place(sha);
    let narrowed = step.narrowed.as_ref().and_then(|[first, last]| place(first).zip(place(last)));
    let [good, bad] = &step.between;
    let (since, last) = match narrowed {
        Some((first, last)) => (Some(first + 1), last),
        None => (place(good), place(bad)?),
    };
    if last >= facts.span.commits {
        return None;
    }
    // A fix on another branch, or after the span's end, is none here.
    let returns = step.moves.iter().map(|(_, back)| back.as_ref().and_then(place));
    let undone = returns.collect::<Option<Vec<usize>>>().and_then(|places| places.into_iter().min());
    let is_proven = step.is_proven && narrowed.is_some();
    let with_target = |(it, _): &(Move, _)| Move { targets: targets_of(facts, &it.host), ..it.clone() };
    Some(Change {
        is_worse: step.regression_id.is_some(),
        cause: if step.has_new_tools && !is_proven { Cause::Tools } else { Cause::Code },
        commit: facts.line[last].clone(),
        since: since.and_then(|place| facts.line.get(place)).map_or(good, |commit| &commit.sha).clone(),
        suspects: since.map(|since| since.saturating_sub(last)),
        is_proven,
        regression_id: step.regression_id,
        is_expected: step.is_expected,
        undone_at: undone.map(|place| facts.line[place].clone()),
        moves: step.moves.iter().map(with_target).collect(),
    })
}

fn targets_of(facts: &Facts, host: &str) -> Vec<String> {
    let jobs = facts.checks.iter().chain(&facts.baselines);
    let on_host = jobs.filter(|job| job.runs.iter().any(|run| run.setting.host == host));
    Vec::from_iter(BTreeSet::from_iter(on_host.filter_map(|job| job.target.clone())))
}

/// A slow creep, a change of host, and two tags with nothing measured between them all leave no step.
fn between_ends(facts: &Facts, row: &Row, steps: &[Change]) -> Vec<Change> {
    let job = facts.checks.iter().find(|job| Some(job.id) == row.job_id);
    let Some(ends) = job.and_then(|job| Ends::of(facts, job, &row.part)) else { return Vec::new() };
    let ([before, after], [start, end]) = (&ends.figures, ends.commits);
    let suspects = facts.place(&start.sha).zip(facts.place(&end.sha)).map(|(start, end)| start - end);
    // A job's repeats agree better than commits do. Where the series has had its say, only a large difference counts.
    let was_searched = suspects.is_some()
        && facts.measured_commits.get(&row.part.target).is_some_and(|&count| count >= LEAST_POINTS);
    let change = |compared: diff::Row| {
        let (metric, shift) = (compared.metric?, compared.shift);
        let moved = Move {
            scenario: row.part.scenario.clone(),
            preset: row.part.preset.clone(),
            host: ends.host.to_owned(),
            targets: vec![row.part.target.clone()],
            metric,
            defined_as: row.own_metrics.get(metric).cloned(),
            before: shift.before,
            after: shift.after,
        };
        let definition = moved.definition();
        let (better, traits) = (definition.better, Traits::of(&definition, shift.before, f64::INFINITY));
        let is_large = (shift.after - shift.before).abs() >= traits.large_change(shift.before);
        let is_worse = !better.meets(shift.after, shift.before);
        let limit = row.checks.get(&metric).and_then(|check| check.budget);
        let is_told = match shift.direction {
            Direction::Worse | Direction::Better => is_large || !was_searched,
            // Lone runs prove little, but one that crosses its limit by much must not go unmentioned.
            Direction::Inconclusive => {
                is_large
                    && limit.is_some_and(|it| better.meets(shift.before, it) != better.meets(shift.after, it))
            }
            Direction::Same => false,
        };
        let standing = steps.iter().filter(|it| it.is_worse == is_worse && it.undone_at.is_none());
        let is_explained = standing.flat_map(|it| &it.moves).any(|it| {
            (&it.scenario, &it.preset, it.metric) == (&moved.scenario, &moved.preset, metric)
                && (it.host == moved.host || it.targets.contains(&row.part.target))
        });
        (is_told && !is_explained).then(|| Change {
            is_worse,
            cause: ends.cause.clone(),
            commit: end.clone(),
            since: start.sha.clone(),
            suspects,
            is_proven: false,
            regression_id: None,
            is_expected: false,
            undone_at: None,
            moves: vec![moved],
        })
    };
    diff::metric_rows(before, after, Method::Once).into_iter().filter_map(change).collect()
}

/// Figures that moved the same way in the same commits, for the same cause, are one change.
fn join(changes: &mut Vec<Change>, new: Change) {
    let is_same = |it: &&mut Change| {
        (it.is_worse, it.is_expected, &it.cause, &it.since, &it.commit, &it.undone_at)
            == (new.is_worse, new.is_expected, &new.cause, &new.since, &new.commit, &new.undone_at)
    };
    match changes.iter_mut().find(is_same) {
        Some(known) => known.moves.extend(new.moves),
        None => changes.push(new),
    }
}
