//! From observations to disturbances.

use super::{Cause, Disturbance, ForeignProgram, Observation, Sample, thousandths};
use crate::profile::Rules;

/// A load above half its limit disturbs a run once it lasts this long.
const SUSTAINED_SECONDS: f64 = 4.5;
/// The kernel counts in hundredths of a second, so a rate over less than this is mostly rounding.
const SHORTEST_SECONDS: f64 = 0.5;
const MAX_CULPRITS: usize = 3;
/// A process with less of the load than this is a bystander.
const CULPRIT_SHARE: f64 = 0.15;
const MAX_DISTURBANCES: usize = 50;

/// A reading that disturbs a run when it is too high.
pub(super) struct Load {
    cause: Cause,
    limit: f64,
    read: fn(&Sample) -> Option<f64>,
    users: fn(&Observation) -> &[ForeignProgram],
    describe: fn(f64) -> String,
}

pub(super) fn loads(rules: &Rules) -> [Load; 3] {
    [
        Load {
            cause: Cause::ForeignCpu,
            limit: rules.max_foreign_cores,
            read: |sample| sample.foreign_cores,
            users: |seen| &seen.cpu_users,
            describe: |peak| format!("other programs used up to {peak:.2} CPU cores"),
        },
        Load {
            cause: Cause::Steal,
            limit: rules.max_steal_cores,
            read: |sample| sample.steal_cores,
            users: |_| &[],
            describe: |peak| format!("the hypervisor took up to {peak:.2} CPU cores for other machines"),
        },
        Load {
            cause: Cause::ForeignGpu,
            limit: rules.max_foreign_gpu_percent,
            read: |sample| sample.foreign_gpu_percent,
            users: |seen| &seen.gpu_users,
            describe: |peak| format!("other programs used up to {peak:.0}% of the GPU"),
        },
    ]
}

/// Finds every disturbance, in order of time.
pub(super) fn disturbances(observations: &[Observation], rules: &Rules) -> Vec<Disturbance> {
    let mut found = conditions(observations);
    for load in loads(rules) {
        let stretches = observations.chunk_by(|a, b| load.is_raised(a) == load.is_raised(b));
        found.extend(stretches.filter(|stretch| load.disturbs(stretch)).map(|stretch| load.over(stretch)));
    }
    found.extend(unseen_gpu(observations).filter(|_| rules.require_gpu_watch));
    found.sort_by(|a, b| a.from_seconds.total_cmp(&b.from_seconds));
    found.truncate(MAX_DISTURBANCES);
    found
}

/// Finds long stretches without a GPU reading. Short ones are allowed, as a source may skip a sample.
fn unseen_gpu(observations: &[Observation]) -> impl Iterator<Item = Disturbance> {
    let is_unseen = |seen: &Observation| seen.sample.foreign_gpu_percent.is_none();
    let stretches = observations.chunk_by(move |a, b| is_unseen(a) == is_unseen(b));
    let detail = "other programs' use of the GPU could not be seen";
    let unseen = stretches.filter(move |stretch| is_unseen(&stretch[0]));
    let unseen = unseen.map(move |stretch| during(stretch, Cause::Unwatched, detail.to_owned()));
    unseen.filter(|it| it.to_seconds - it.from_seconds >= SUSTAINED_SECONDS)
}

/// A condition that lasts from one observation to the next is one disturbance.
pub(super) fn conditions(observations: &[Observation]) -> Vec<Disturbance> {
    let mut found: Vec<Disturbance> = Vec::new();
    for seen @ Observation { sample, conditions, .. } in observations {
        for condition in conditions {
            let goes_on =
                |it: &Disturbance| it.detail == condition.detail && it.to_seconds >= sample.from_seconds;
            let place = found.iter().position(goes_on).unwrap_or(found.len());
            if place == MAX_DISTURBANCES {
                continue;
            }
            if place == found.len() {
                found.push(during(std::slice::from_ref(seen), condition.cause, condition.detail.clone()));
            }
            found[place].to_seconds = sample.to_seconds;
            found[place].culprits = heaviest(found[place].culprits.iter().chain(&condition.culprit));
        }
    }
    found
}

/// Takes out the mode changes of a game that goes full screen: any before its last `playing_seconds`,
/// and then the last one, with which it leaves.
pub fn excuse_own_mode_changes(observations: &mut [Observation], playing_seconds: f64) {
    let playing_from = observations.last().map_or(0.0, |last| last.sample.to_seconds) - playing_seconds;
    let mut changes: Vec<&mut Observation> = (observations.iter_mut())
        .filter(|seen| seen.conditions.iter().any(|condition| condition.cause == Cause::ModeChange))
        .collect();
    let while_loading = changes.partition_point(|seen| seen.sample.from_seconds <= playing_from);
    let last = changes.len().saturating_sub(1);
    for (place, seen) in changes.iter_mut().enumerate() {
        if place < while_loading || (while_loading > 0 && place == last) {
            seen.conditions.retain(|condition| condition.cause != Cause::ModeChange);
        }
    }
}

impl Load {
    fn level(&self, seen: &Observation) -> f64 {
        (self.read)(&seen.sample).unwrap_or(0.0) * (seen.sample.seconds() / SHORTEST_SECONDS).min(1.0)
    }

    pub(super) fn is_raised(&self, seen: &Observation) -> bool {
        self.level(seen) > self.limit / 2.0
    }

    fn disturbs(&self, stretch: &[Observation]) -> bool {
        let seconds: f64 = stretch.iter().map(|seen| seen.sample.seconds()).sum();
        self.is_raised(&stretch[0])
            && (seconds >= SUSTAINED_SECONDS || stretch.iter().any(|seen| self.level(seen) > self.limit))
    }

    pub(super) fn over(&self, stretch: &[Observation]) -> Disturbance {
        let detail = (self.describe)(stretch.iter().map(|seen| self.level(seen)).fold(0.0, f64::max));
        let culprits = heaviest(stretch.iter().flat_map(self.users));
        Disturbance { culprits, ..during(stretch, self.cause, detail) }
    }
}

/// A disturbance that lasts as long as `stretch`, which must not be empty.
fn during(stretch: &[Observation], cause: Cause, detail: String) -> Disturbance {
    let (from_seconds, to_seconds) =
        (stretch[0].sample.from_seconds, stretch[stretch.len() - 1].sample.to_seconds);
    Disturbance { cause, detail, from_seconds, to_seconds, culprits: Vec::new() }
}

fn heaviest<'a>(sightings: impl Iterator<Item = &'a ForeignProgram>) -> Vec<ForeignProgram> {
    let mut by_process = std::collections::BTreeMap::new();
    for seen in sightings {
        let sum = (by_process.entry((seen.pid, seen.through_children)))
            .or_insert_with(|| ForeignProgram { busy_seconds: 0.0, ..seen.clone() });
        sum.busy_seconds = thousandths(sum.busy_seconds + seen.busy_seconds);
        sum.child = sum.child.take().or_else(|| seen.child.clone());
    }
    let mut culprits: Vec<ForeignProgram> = by_process.into_values().collect();
    culprits.sort_by(|a, b| b.busy_seconds.total_cmp(&a.busy_seconds));
    let most = culprits.first().map_or(0.0, |culprit| culprit.busy_seconds);
    culprits.retain(|culprit| culprit.busy_seconds >= most * CULPRIT_SHARE);
    culprits.truncate(MAX_CULPRITS);
    culprits
}
