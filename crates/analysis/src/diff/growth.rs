//! The functions that take more of a frame than they did.

use std::collections::BTreeSet;

use itertools::Itertools;
use pacegate_frames::stacks::Activity;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::profile::{Profile, Stack, Usage};
use super::profiles::{Profiles, Times};
use crate::SourcePlace;
use crate::figures::{largest, sums};
use crate::shift::Direction;

const MAX_FUNCTIONS: usize = 10;
const MAX_CALLERS: usize = 8;
/// A function is new if it had at most this share of its time before.
const HARDLY: f64 = 0.1;
/// A function that grew by so much of the frame's growth is not merely keeping step with it.
const SHARE_OF_ITS_OWN: f64 = 0.25;
/// How much more than the frame a time can grow, and still only be keeping step with it.
const IN_STEP: f64 = 1.1;

/// Its time includes that of the libraries and drivers that it calls. A new function's includes the game's older ones.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct GrownFunction {
    /// In the second build, with the line that grew most.
    #[serde(flatten)]
    pub place: SourcePlace,
    /// False for a name in brackets, which stands for code without symbols or for a thread without the game's code.
    pub has_symbol: bool,
    /// In a mean frame, averaged over the side's runs.
    pub before_ms: f64,
    pub after_ms: f64,
    /// What it does for most of the added time.
    pub activity: Activity,
    /// What it calls for that time.
    pub callee: Option<String>,
    /// Null for the frame's own.
    pub thread: Option<String>,
    /// The game's functions beneath which it grew most, the nearest first.
    pub callers: Vec<SourcePlace>,
    /// Whether its file differs between the two commits. Null where that is not known.
    pub is_touched: Option<bool>,
}

/// What became of the frames themselves, in milliseconds a frame.
pub(super) struct FrameChange {
    /// The mean interval, before and after.
    pub mean_ms: [f64; 2],
    /// How much more is lost to slow frames. A limiter that catches up hides this from the mean.
    pub lost_ms: f64,
}

/// Says which stacks are compared: all work, and only those waits that are news.
pub(super) struct Counted<'p>(BTreeSet<(&'p str, Usage)>);

impl<'p> Counted<'p> {
    /// The waits of a frame's thread fill whatever its work leaves over, so they grow when the game gets faster.
    pub(super) fn of(profiles: &Profiles<'p>, frames: &FrameChange) -> Self {
        let work = profiles.times(|_, stack| stack.thread.is_none() && stack.usage == Usage::Work);
        let (saved_ms, worse_ms) = (f64::max(-work.growth(), 0.0), frames.growth().max(frames.lost_ms));
        let waits = profiles
            .times_by(|run, stack| (stack.usage != Usage::Work).then(|| (run.owner(stack), stack.usage)));
        let tested = profiles.count_testable(waits.values());
        let is_news = |((_, usage), times): &((&str, Usage), Times)| {
            let half_ms = times.growth() / 2.0;
            let is_limiter = *usage == Usage::Slack && times.before() > 0.0;
            profiles.direction(times, tested) == Direction::Worse
                && (worse_ms >= half_ms || !is_limiter && saved_ms < half_ms)
        };
        Self(waits.into_iter().filter(is_news).map(|it| it.0).collect())
    }

    pub(super) fn has(&self, run: &Profile, stack: &Stack) -> bool {
        stack.usage == Usage::Work || self.0.contains(&(run.owner(stack), stack.usage))
    }
}

impl FrameChange {
    fn growth(&self) -> f64 {
        self.mean_ms[1] - self.mean_ms[0]
    }

    /// Work that goes by the clock, as audio and fixed ticks do, is more in a frame just because frames are fewer.
    fn explains(&self, times: &Times) -> bool {
        times.growth() < SHARE_OF_ITS_OWN * self.growth()
            && times.after() * self.mean_ms[0] <= IN_STEP * times.before() * self.mean_ms[1]
    }
}

impl GrownFunction {
    pub fn growth_ms(&self) -> f64 {
        self.after_ms - self.before_ms
    }
}

/// Those that the first build hardly ran. What they call is their doing: its time would otherwise be scattered
/// over helpers that did not change.
pub(super) fn new_functions<'p>(profiles: &Profiles<'p>) -> BTreeSet<&'p str> {
    let times = profiles.times_by(|run, stack| run.path(stack).unique());
    let tested = profiles.count_testable(times.values());
    let is_new = |times: &Times| {
        times.before() <= HARDLY * times.after() && profiles.direction(times, tested) == Direction::Worse
    };
    times.into_iter().filter(|it| is_new(&it.1)).map(|it| it.0).collect()
}

/// The game's own functions come first, and then the largest growth.
pub(super) fn grown_functions(
    profiles: &Profiles,
    counted: &Counted,
    frames: &FrameChange,
) -> Vec<GrownFunction> {
    let owners = profiles.times_by(|run, stack| counted.has(run, stack).then(|| run.owner(stack)));
    let tested = profiles.count_testable(owners.values());
    let grown = owners
        .iter()
        .filter(|(_, times)| profiles.direction(times, tested) == Direction::Worse && !frames.explains(times))
        .k_largest_by(MAX_FUNCTIONS, |a, b| a.1.growth().total_cmp(&b.1.growth()));
    let described = grown.filter_map(|(&name, times)| {
        let stacks = [0, 1].map(|side| {
            let is_its = |&(run, stack, _): &Owned| run.owner(stack) == name && counted.has(run, stack);
            profiles.stacks(side).filter(is_its).collect_vec()
        });
        describe(stacks, times)
    });
    described.sorted_by_key(|it| !it.has_symbol).collect()
}

/// A stack of one function, with its run and its time.
type Owned<'p> = (&'p Profile, &'p Stack, f64);

fn describe(stacks: [Vec<Owned>; 2], times: &Times) -> Option<GrownFunction> {
    let stacks = most_grown(stacks, |run, stack| (stack.thread.as_deref(), run.path(stack).collect_vec()));
    let [before, after] = most_grown(stacks, |run, stack| (stack.activity, run.callee(stack)));
    let [lines_before, lines_after] =
        [&before, &after].map(|side| sums(side.iter().map(|&(run, stack, ms)| (run.place(stack).line, ms))));
    let line = grown_line(lines_before.into_iter().collect(), lines_after.into_iter().collect())?;
    let at_line = after.iter().filter(|(run, stack, _)| run.place(stack).line == line);
    let ((run, stack), _) = largest(at_line.map(|&(run, stack, ms)| ((run, stack), ms)))?;
    Some(GrownFunction {
        place: run.place(stack),
        has_symbol: run.has_symbol(stack),
        before_ms: times.before(),
        after_ms: times.after(),
        activity: stack.activity,
        callee: run.callee(stack).map(String::from),
        thread: stack.thread.clone(),
        callers: run.callers(stack).take(MAX_CALLERS).collect(),
        is_touched: None,
    })
}

/// Keeps the stacks of the key whose time grew most.
fn most_grown<'p, K: Ord>(
    mut sides: [Vec<Owned<'p>>; 2],
    key: impl Fn(&'p Profile, &'p Stack) -> K,
) -> [Vec<Owned<'p>>; 2] {
    let signed = sides.iter().zip([-1.0, 1.0]).flat_map(|(side, sign)| side.iter().map(move |it| (it, sign)));
    let most =
        largest(sums(signed.map(|(&(run, stack, ms), sign)| (key(run, stack), sign * ms)))).map(|it| it.0);
    sides.iter_mut().for_each(|side| side.retain(|&(run, stack, _)| Some(key(run, stack)) == most));
    sides
}

type LineTime = (Option<u32>, f64);

/// An edit renumbers lines. So each line before, the heaviest first, is taken to have become the line that is
/// most like it in time, and one that has its number counts as nearer than it is.
fn grown_line(before: Vec<LineTime>, mut after: Vec<LineTime>) -> Option<Option<u32>> {
    let mut paired = Vec::new();
    for (line, ms) in before.into_iter().sorted_by(|a, b| b.1.total_cmp(&a.1)) {
        let distance = |it: &LineTime| (it.1 - ms).abs() * if it.0 == line { 0.25 } else { 1.0 };
        let Some(nearest) = after.iter().position_min_by(|a, b| distance(a).total_cmp(&distance(b))) else {
            break;
        };
        let (line, after_ms) = after.remove(nearest);
        paired.push((line, after_ms - ms));
    }
    largest(paired.into_iter().chain(after)).map(|it| it.0)
}
