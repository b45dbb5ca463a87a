//! Keeps a lease alive, shows the job's progress and hears of cancellation.

use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::thread;
use std::time::Duration;

use pacegate_api::Client;
use pacegate_api::agent::{Heartbeat, HeartbeatReply, MAX_LOG_TAIL_BYTES};
use pacegate_runner::{Cancel, Evidence};

pub(crate) const SENDING: &str = "Sending the evidence";
const INTERVAL: Duration = Duration::from_secs(2);

/// Beats until it is dropped.
pub(crate) struct Heart {
    phases: Sender<String>,
}

impl Heart {
    pub(crate) fn start(client: &Client, lease_id: i64, evidence: Evidence, cancel: Cancel) -> Self {
        let client = client.with_patience(Duration::from_secs(10));
        let (phases, inbox) = mpsc::channel();
        thread::spawn(move || {
            let mut phase = "Starting".to_owned();
            let mut sent_tail = None;
            loop {
                match inbox.recv_timeout(INTERVAL) {
                    Ok(next) => phase = inbox.try_iter().last().unwrap_or(next),
                    Err(RecvTimeoutError::Timeout) => {}
                    Err(RecvTimeoutError::Disconnected) => return,
                }
                let tail = evidence.log_tail(MAX_LOG_TAIL_BYTES).ok();
                let beat =
                    Heartbeat { phase: phase.clone(), log_tail: tail.clone().filter(|_| tail != sent_tail) };
                match client.post(&format!("agent/leases/{lease_id}/heartbeat"), &beat) {
                    Ok(HeartbeatReply { stop: false }) => sent_tail = tail,
                    Err(error) if error.is_transient() => {}
                    Ok(_) | Err(_) => cancel.trigger(),
                }
            }
        });
        Self { phases }
    }

    pub(crate) fn set_phase(&self, phase: &str) {
        self.phases.send(phase.to_owned()).ok();
    }
}
