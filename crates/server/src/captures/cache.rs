//! What is kept of reading captures: workers that have loaded a run and wait for the next question, the runs that none
//! could load, and diffs.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use pacegate_analysis::diff::Method;
use pacegate_api::RunId;
use pacegate_frames::mutex::lock;

use super::process::Process;
use super::tasks::Limits;

const KEPT_FOR: Duration = Duration::from_secs(600);
const MAX_REFUSALS: usize = 1000;
const MAX_DIFF_BYTES: usize = 8 << 20;

/// The ids of the runs before and after, and how they were compared.
pub(crate) type DiffKey = ([Vec<RunId>; 2], Method);

#[derive(Default)]
pub(crate) struct Cache {
    /// The last to be used is last.
    kept: Mutex<VecDeque<Kept>>,
    /// By run, so that asking again costs nothing.
    refusals: Mutex<VecDeque<(RunId, String)>>,
    /// As JSON, the newest first.
    diffs: Mutex<VecDeque<(DiffKey, Vec<u8>)>>,
}

struct Kept {
    run_id: RunId,
    process: Process,
    until: Instant,
}

impl Cache {
    /// Forgets all that was read, for when something has been deleted.
    pub(crate) fn clear(&self) {
        lock(&self.kept).clear();
        lock(&self.refusals).clear();
        lock(&self.diffs).clear();
    }

    pub(crate) fn diff(&self, key: &DiffKey) -> Option<Vec<u8>> {
        lock(&self.diffs).iter().find(|(own, _)| own == key).map(|(_, json)| json.clone())
    }

    pub(crate) fn note_diff(&self, key: DiffKey, json: &[u8]) {
        let (mut diffs, mut bytes) = (lock(&self.diffs), 0);
        diffs.retain(|(own, _)| *own != key);
        diffs.push_front((key, json.to_vec()));
        diffs.retain(|(_, json)| {
            bytes += json.len();
            bytes <= MAX_DIFF_BYTES
        });
    }

    pub(super) fn put(self: &Arc<Self>, run_id: RunId, process: Process) {
        let mut kept = lock(&self.kept);
        kept.retain(|other| other.run_id != run_id);
        kept.push_back(Kept { run_id, process, until: Instant::now() + KEPT_FOR });
        // The timer must not keep the workers of a server that has stopped.
        let cache = Arc::downgrade(self);
        tokio::spawn(async move {
            tokio::time::sleep(KEPT_FOR).await;
            cache.upgrade().inspect(|cache| lock(&cache.kept).retain(|kept| kept.until > Instant::now()));
        });
    }

    pub(super) fn refusal(&self, run_id: RunId) -> Option<String> {
        lock(&self.refusals).iter().find(|(own, _)| *own == run_id).map(|(_, why)| why.clone())
    }

    pub(crate) fn note_refusal(&self, run_id: RunId, why: String) {
        let mut refusals = lock(&self.refusals);
        refusals.push_front((run_id, why));
        refusals.truncate(MAX_REFUSALS);
    }

    pub(super) fn has(&self, run_id: RunId, limits: Limits) -> bool {
        lock(&self.kept).iter().any(|kept| kept.run_id == run_id && kept.process.limits == limits)
    }

    pub(super) fn take(&self, run_id: RunId, limits: Limits) -> Option<Process> {
        let mut kept = lock(&self.kept);
        let place = kept.iter().position(|kept| kept.run_id == run_id && kept.process.limits == limits)?;
        kept.remove(place).map(|kept| kept.process)
    }

    /// The oldest with these limits, if there are more than `most`.
    pub(super) fn take_surplus(&self, limits: Limits, most: usize) -> Option<Process> {
        let mut kept = lock(&self.kept);
        let place =
            (0..kept.len()).rev().filter(|&place| kept[place].process.limits == limits).skip(most).last()?;
        kept.remove(place).map(|kept| kept.process)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn diffs_are_kept_by_their_runs_until_newer_ones_or_a_deletion_push_them_out() {
        let (cache, key) =
            (Cache::default(), |before, after| ([vec![RunId(before)], vec![RunId(after)]], Method::Once));
        let kept = || [key(1, 2), key(2, 1), key(1, 3)].map(|key| cache.diff(&key).map(|json| json[0]));
        for (mark, key) in [(1, key(1, 2)), (2, key(2, 1)), (2, key(2, 1))] {
            cache.note_diff(key, &vec![mark; MAX_DIFF_BYTES / 2]);
        }
        assert_eq!(kept(), [Some(1), Some(2), None]);
        cache.note_diff(key(1, 3), &[3]);
        assert_eq!(kept(), [None, Some(2), Some(3)]);
        cache.clear();
        assert_eq!(kept(), [None; 3]);
    }
}
