//! Keeps a lease alive, shows the job's progress and hears of cancellation.
//!
//! The server holds each beat until it has news or the next is due. So a cancellation is heard at once,
//! and a run is disturbed only three times a minute.

use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::thread;
use std::time::{Duration, Instant};

use pacegate_api::agent::{Heartbeat, HeartbeatReply, MAX_LOG_TAIL_BYTES};
use pacegate_api::{Client, LeaseId};
use pacegate_plan::run::Activity;
use pacegate_runner::{ArtifactFolder, Cancel};

pub(crate) const SENDING: &str = "Sending the evidence";
/// Longer than the server holds a beat, and shorter than the silence that loses a lease.
const BEAT_PATIENCE: Duration = Duration::from_secs(28);
const PAUSE: Duration = Duration::from_secs(2);

/// Beats until it is dropped.
pub(crate) struct Heart {
    phases: Sender<(Activity, String)>,
    _alive: Sender<()>,
}

impl Heart {
    pub(crate) fn start(
        client: &Client,
        lease_id: LeaseId,
        artifacts: ArtifactFolder,
        cancel: Cancel,
    ) -> Self {
        let client = client.with_patience(BEAT_PATIENCE);
        // False if it should be sent again.
        let send = move |beat: &Heartbeat| {
            match client.post(&format!("agent/leases/{lease_id}/heartbeat"), beat) {
                Ok(HeartbeatReply { stop: false }) => {}
                Err(error) if error.is_transient() => return false,
                Ok(_) | Err(_) => cancel.trigger(),
            }
            true
        };
        let ((phases, inbox), (alive, lifeline)) = (mpsc::channel(), mpsc::channel());
        let send_progress = send.clone();
        thread::spawn(move || show_progress(&inbox, &artifacts, send_progress));
        thread::spawn(move || {
            loop {
                let sent_at = Instant::now();
                send(&Heartbeat { hold: true, ..Heartbeat::default() });
                if lifeline.recv_timeout((PAUSE / 2).saturating_sub(sent_at.elapsed()))
                    == Err(RecvTimeoutError::Disconnected)
                {
                    return;
                }
            }
        });
        Self { phases, _alive: alive }
    }

    pub(crate) fn set_phase(&self, activity: Activity, phase: &str) {
        self.phases.send((activity, phase.to_owned())).ok();
    }
}

fn show_progress(
    inbox: &Receiver<(Activity, String)>,
    artifacts: &ArtifactFolder,
    send: impl Fn(&Heartbeat) -> bool,
) {
    let (mut unsent, mut sent_tail, mut is_building) = (None, None, true);
    loop {
        // Only a build writes to the log between phases.
        match inbox.recv_timeout(if is_building || unsent.is_some() { PAUSE } else { Duration::MAX }) {
            Ok(next) => unsent = Some(inbox.try_iter().last().unwrap_or(next)),
            Err(RecvTimeoutError::Timeout) => {}
            Err(RecvTimeoutError::Disconnected) => return,
        }
        let (activity, phase) = unsent.clone().unzip();
        is_building = activity.map_or(is_building, |activity| activity == Activity::Building);
        let tail = artifacts.log_tail(MAX_LOG_TAIL_BYTES).ok();
        let beat =
            Heartbeat { phase, activity, log_tail: tail.clone().filter(|_| tail != sent_tail), hold: false };
        if (beat.phase.is_some() || beat.log_tail.is_some()) && send(&beat) {
            (unsent, sent_tail) = (None, tail);
        }
    }
}
