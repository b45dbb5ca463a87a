//! A request to stop ends anything at once but a run, which is finished and sent first.

use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};

use anyhow::Result;
use pacegate_runner::{Cancel, Halt};

#[derive(Clone, Default)]
pub struct Shutdown(Arc<(Mutex<State>, Condvar)>);

#[derive(Default)]
struct State {
    is_requested: bool,
    /// The switch of the job in hand.
    job: Option<Cancel>,
    is_running_game: bool,
    /// Set when there is nothing left to wait for.
    ending: Option<Result<()>>,
}

/// While it lives, a shutdown waits.
pub(crate) struct Busy(Shutdown);

impl Shutdown {
    pub fn request(&self) {
        let mut state = self.state();
        if std::mem::replace(&mut state.is_requested, true) {
            return;
        }
        match &state.job {
            Some(_) if state.is_running_game => {
                tracing::info!("stopping once the current run has ended; a second signal stops at once");
            }
            Some(job) => job.trigger(),
            None => self.0.1.notify_all(),
        }
    }

    /// Stops waiting for the current run.
    pub fn force(&self) {
        self.end(Ok(()));
    }

    pub(crate) fn end(&self, ending: Result<()>) {
        self.state().ending.get_or_insert(ending);
        self.0.1.notify_all();
    }

    /// Returns when the process may exit.
    pub(crate) fn wait(&self) -> Result<()> {
        let goes_on =
            |state: &mut State| state.ending.is_none() && (!state.is_requested || state.job.is_some());
        let state = self.0.1.wait_while(self.state(), goes_on);
        state.unwrap_or_else(PoisonError::into_inner).ending.take().unwrap_or(Ok(()))
    }

    pub(crate) fn is_requested(&self) -> bool {
        self.state().is_requested
    }

    pub(crate) fn begin_job(&self, cancel: &Cancel) -> Busy {
        let mut state = self.state();
        if state.is_requested {
            cancel.trigger();
        }
        (state.job, state.is_running_game) = (Some(cancel.clone()), false);
        Busy(self.clone())
    }

    /// Refuses once a stop was asked for, so that nothing new begins.
    pub(crate) fn enter(&self, is_running_game: bool) -> Result<(), Halt> {
        let mut state = self.state();
        if state.is_requested {
            return Err(Halt::Cancelled);
        }
        state.is_running_game = is_running_game;
        Ok(())
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.0.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Drop for Busy {
    fn drop(&mut self) {
        self.0.state().job = None;
        self.0.0.1.notify_all();
    }
}
