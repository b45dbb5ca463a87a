//! The tree of calls of two builds together.

use std::collections::BTreeMap;

use itertools::Itertools;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::growth::{Counted, GrownFunction};
use super::profile::{Profile, Stack};
use super::profiles::Profiles;
use crate::figures::sums;
use crate::shift::Direction;

const MAX_CALLS: usize = 300;
/// Beneath other callers than those with this much of its growth, a function has only noise.
const LEAST_SHARE_OF_GROWTH: f64 = 0.05;
/// A call with less of either picture is too narrow to see.
const LEAST_WIDTH: f64 = 0.002;
const FRAME_THREAD: &str = "The frame's thread";

/// A thread, one of the game's functions beneath its callers, or what such a function called last.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct FlameCall {
    pub name: String,
    /// It is 0 for a thread. A call follows its caller.
    pub depth: usize,
    /// In a mean frame, with all that it calls.
    pub before_ms: f64,
    pub after_ms: f64,
    /// How much of the listed functions' growth lies in it.
    pub added_ms: f64,
    /// It is `same` for a change within noise.
    pub direction: Direction,
}

/// A thread, and the names from its outermost call inwards.
type Path<'p> = (Option<&'p str>, Vec<&'p str>);

pub(super) fn flame(profiles: &Profiles, counted: &Counted, grown: &[GrownFunction]) -> Vec<FlameCall> {
    let times = profiles.times_by(|run, stack| {
        counted.has(run, stack).then(|| with_callers(path_of(run, stack))).into_iter().flatten()
    });
    let added = grown.iter().flat_map(|function| growth_by_path(profiles, counted, function));
    let added = sums(added.flat_map(|(path, ms)| with_callers(path).map(move |path| (path, ms))));
    let added_ms = |path: &Path| added.get(path).copied().unwrap_or(0.0);

    let threads = || times.iter().filter(|(path, _)| path.1.is_empty());
    let all_ms = threads().map(|it| it.1.after()).sum::<f64>().max(f64::MIN_POSITIVE);
    let all_added_ms = threads().map(|it| added_ms(it.0)).sum::<f64>().max(f64::MIN_POSITIVE);
    // A caller is at least as wide as its callees and sorts before them, so none is kept without its caller.
    let kept = times
        .iter()
        .map(|(path, times)| (path, times, f64::max(times.after() / all_ms, added_ms(path) / all_added_ms)))
        .filter(|it| it.2 >= LEAST_WIDTH)
        .sorted_by(|a, b| b.2.total_cmp(&a.2))
        .take(MAX_CALLS)
        .sorted_by_key(|it| it.0)
        .collect_vec();
    let tested = profiles.count_testable(kept.iter().map(|it| it.1));
    let calls = kept.into_iter().map(|(path, times, _)| FlameCall {
        name: match (path.1.last(), path.0) {
            (Some(&name), _) => name.to_owned(),
            (None, thread) => thread.map_or(FRAME_THREAD.to_owned(), |name| format!("Thread {name}")),
        },
        depth: path.1.len(),
        before_ms: times.before(),
        after_ms: times.after(),
        added_ms: added_ms(path),
        direction: profiles.direction(times, tested),
    });
    calls.collect()
}

/// Shares out a function's growth among the paths on which it grew.
fn growth_by_path<'p>(
    profiles: &Profiles<'p>,
    counted: &Counted,
    function: &GrownFunction,
) -> BTreeMap<Path<'p>, f64> {
    let is_its =
        |run: &Profile, stack: &Stack| run.owner(stack) == function.place.function && counted.has(run, stack);
    let times = profiles.times_by(|run, stack| is_its(run, stack).then(|| path_of(run, stack)));
    let mut growths: BTreeMap<_, _> = times.into_iter().map(|(path, times)| (path, times.growth())).collect();
    let least_ms = LEAST_SHARE_OF_GROWTH * growths.values().fold(0.0, |most, &ms| ms.max(most));
    growths.retain(|_, ms| *ms > least_ms);
    let scale = function.growth_ms() / growths.values().sum::<f64>();
    growths.values_mut().for_each(|ms| *ms *= scale);
    growths
}

fn path_of<'p>(run: &'p Profile, stack: &'p Stack) -> Path<'p> {
    (stack.thread.as_deref(), run.path(stack).chain(run.callee(stack)).collect())
}

fn with_callers((thread, names): Path) -> impl Iterator<Item = Path> {
    (0..=names.len()).map(move |depth| (thread, names[..depth].to_vec()))
}
