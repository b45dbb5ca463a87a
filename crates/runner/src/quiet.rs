//! Waits for the host to settle, where its profile says so.

use std::ops::ControlFlow;
use std::time::{Duration, Instant};

use anyhow::Result;
use pacegate_hardware::profile::Rules;
use pacegate_hardware::timeline::Start;
use pacegate_host::Machine;
use pacegate_lock::{MeasurementLock, Reservation};

use crate::Cancel;

/// The obstacle's figures change every second, and a log needs no line for each.
const TELLING_PAUSE: Duration = Duration::from_secs(15);

/// While it lives, a server on this machine starts no heavy work.
pub struct Quiet {
    _reservation: Option<Reservation>,
    /// What was still in the way when the time ran out.
    pub obstacle: Option<String>,
}

pub struct Settling<'a> {
    pub machine: &'a Machine,
    pub rules: &'a Rules,
    pub cancel: &'a Cancel,
}

impl Settling<'_> {
    pub fn wait(&self, start: Start, seconds: f64, mut tell: impl FnMut(&str)) -> Result<Quiet> {
        if !self.rules.enforce {
            return Ok(Quiet { _reservation: None, obstacle: None });
        }

        let mut told_at: Option<Instant> = None;
        let mut waiting = |obstacle: &str| {
            if told_at.is_none_or(|told_at| told_at.elapsed() >= TELLING_PAUSE) {
                told_at = Some(Instant::now());
                tell(&format!("Waiting for the host to settle: {obstacle}"));
            }
            if self.cancel.check().is_ok() { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
        };
        // Cooling down can take minutes, in which a server may as well work.
        let reservation = (start == Start::BetweenRuns)
            .then(|| MeasurementLock::of_this_machine().reserve())
            .transpose()?;
        // Background work has time-outs of its own.
        while reservation.as_ref().is_some_and(|it| !it.has_background_work_ended())
            && waiting("the server on this machine is at work").is_continue()
        {
            std::thread::sleep(Duration::from_millis(100));
        }
        let obstacle = self.machine.settle(self.rules, start, seconds, waiting).into_iter().next();
        self.cancel.check()?;
        Ok(Quiet { _reservation: reservation, obstacle })
    }
}
