//! Workers that have studied a run and wait for the next question, and the runs that none could study.

use std::collections::VecDeque;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use super::process::Process;
use super::tasks::Limits;
use crate::App;

const KEPT_FOR: Duration = Duration::from_secs(600);
const MAX_REFUSALS: usize = 1000;

#[derive(Default)]
pub(crate) struct Studies {
    /// The last to be used is last.
    kept: Mutex<VecDeque<Kept>>,
    /// By run, so that asking again costs nothing.
    refusals: Mutex<VecDeque<(i64, String)>>,
}

struct Kept {
    run_id: i64,
    process: Process,
    until: Instant,
}

pub(super) fn put(app: &App, run_id: i64, process: Process) {
    let mut kept = lock(&app.studies.kept);
    kept.retain(|other| other.run_id != run_id);
    kept.push_back(Kept { run_id, process, until: Instant::now() + KEPT_FOR });
    let app = app.clone();
    tokio::spawn(async move {
        tokio::time::sleep(KEPT_FOR).await;
        lock(&app.studies.kept).retain(|kept| kept.until > Instant::now());
    });
}

impl Studies {
    /// Forgets all that was read, for when something has been deleted.
    pub(crate) fn clear(&self) {
        lock(&self.kept).clear();
        lock(&self.refusals).clear();
    }

    pub(super) fn refusal(&self, run_id: i64) -> Option<String> {
        lock(&self.refusals).iter().find(|(own, _)| *own == run_id).map(|(_, why)| why.clone())
    }

    pub(crate) fn note_refusal(&self, run_id: i64, why: String) {
        let mut refusals = lock(&self.refusals);
        refusals.push_front((run_id, why));
        refusals.truncate(MAX_REFUSALS);
    }

    pub(super) fn has(&self, run_id: i64, limits: Limits) -> bool {
        lock(&self.kept).iter().any(|kept| kept.run_id == run_id && kept.process.limits == limits)
    }

    pub(super) fn take(&self, run_id: i64, limits: Limits) -> Option<Process> {
        let mut kept = lock(&self.kept);
        let place = kept.iter().position(|kept| kept.run_id == run_id && kept.process.limits == limits)?;
        kept.remove(place).map(|kept| kept.process)
    }

    /// The oldest with these limits, if there are more than `room`.
    pub(super) fn take_surplus(&self, limits: Limits, room: usize) -> Option<Process> {
        let mut kept = lock(&self.kept);
        let place =
            (0..kept.len()).rev().filter(|&place| kept[place].process.limits == limits).skip(room).last()?;
        kept.remove(place).map(|kept| kept.process)
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
