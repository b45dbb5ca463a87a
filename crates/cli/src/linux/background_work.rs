//! Keeps a command's long work from overlapping a measurement on this machine.

use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::sync::{Mutex, PoisonError};
use std::thread;
use std::time::{Duration, Instant};

use pacegate_lock::{BackgroundPermit, MeasurementLock};

use crate::output::remarking_if_slow;

const RENEWED_AFTER: Duration = Duration::from_millis(100);
/// The time that work which is under way gets to reach its next call. Holding a permit until it had would never end
/// if it waited for a server on this machine, which in turn waits for the measurement.
const GRACE: Duration = Duration::from_secs(2);

pub(crate) struct BackgroundWork {
    lock: MeasurementLock,
    renewed_at: Mutex<Option<Instant>>,
    keeper: Sender<BackgroundPermit>,
}

impl BackgroundWork {
    pub(crate) fn start() -> Self {
        let (keeper, permits) = mpsc::channel::<BackgroundPermit>();
        thread::spawn(move || {
            let mut _held = None;
            loop {
                _held = match permits.recv_timeout(GRACE) {
                    Err(RecvTimeoutError::Disconnected) => return,
                    newer => newer.ok(),
                };
            }
        });
        Self { lock: MeasurementLock::of_this_machine(), renewed_at: Mutex::default(), keeper }
    }

    /// Every thread of the work calls it often. It blocks while a game is being measured, or is about to be.
    pub(crate) fn give_way(&self) {
        let mut renewed_at = self.renewed_at.lock().unwrap_or_else(PoisonError::into_inner);
        if renewed_at.is_none_or(|then| then.elapsed() >= RENEWED_AFTER) {
            let permit = remarking_if_slow("Waiting for a run on this machine to end", || {
                self.lock.background_permit()
            });
            // No agent can be measuring where the lock cannot be opened.
            if let Ok(permit) = permit {
                self.keeper.send(permit).ok();
            }
            *renewed_at = Some(Instant::now());
        }
    }
}
