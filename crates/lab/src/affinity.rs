//! Numbers from two hosts do not compare, so other hosts leave a queued job to the host that has its series, or to
//! the one that it was handed on to.

use pacegate_hardware::needs::Needs;

use crate::ids::HostId;

/// A host that stays idle for this long beside a job is unable to take it.
const IDLE_SECONDS: f64 = 600.0;

/// A host that is qualified, or about to be.
#[derive(Debug, Clone)]
pub struct PreferredHost {
    pub id: HostId,
    pub name: String,
    pub labels: Vec<String>,
    pub missing_tools: Vec<String>,
    /// Since its last attempt ended. It is 0 during one, and nothing if it has had none.
    pub idle_seconds: Option<f64>,
}

/// A queued job's wish for one host.
#[derive(Debug, Clone)]
pub struct Affinity {
    pub host: PreferredHost,
    pub priority: i32,
    pub queued_seconds: f64,
    /// The hosts that would not stay quiet for it.
    pub disturbed_by: Vec<HostId>,
}

impl PreferredHost {
    /// Its display is not looked at, since the probe may have failed only for a moment.
    pub fn is_worth_waiting_for(&self, needs: &Needs) -> bool {
        needs.labels.iter().all(|label| self.labels.contains(label))
            && !needs.tools.iter().any(|tool| self.missing_tools.contains(tool))
    }
}

impl Affinity {
    /// Other hosts hold back for `wait_seconds`, and one that has disturbed the job does so for good. Nobody waits for a
    /// job below priority 0, so that is left for as long as its host is at work, unless `wait_seconds` is 0.
    pub fn holds_back(&self, host_id: HostId, wait_seconds: f64) -> bool {
        let is_at_work = self.host.idle_seconds.is_some_and(|seconds| seconds < IDLE_SECONDS);
        let can_wait =
            wait_seconds > 0.0 && self.priority < 0 && (is_at_work || self.queued_seconds < IDLE_SECONDS);
        host_id != self.host.id
            && (self.queued_seconds < wait_seconds || can_wait || self.disturbed_by.contains(&host_id))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_job_is_left_to_its_host_for_a_while() {
        // Host 1 is preferred, and host 3 has disturbed the job.
        for (asker, wait_seconds, priority, queued_seconds, idle_seconds, is_held_back) in [
            (1, 60.0, 0, 0.0, None, false),
            (2, 60.0, 0, 59.0, None, true),
            (2, 60.0, 0, 61.0, Some(0.0), false),
            (2, 60.0, -1, 599.0, None, true),
            (2, 60.0, -1, 9999.0, Some(599.0), true),
            (2, 60.0, -1, 601.0, Some(601.0), false),
            (2, 0.0, -1, 0.0, Some(0.0), false),
            (3, 0.0, 0, 9999.0, None, true),
        ] {
            let host = PreferredHost {
                id: HostId(1),
                name: "a".into(),
                labels: Vec::new(),
                missing_tools: Vec::new(),
                idle_seconds,
            };
            let affinity = Affinity { host, priority, queued_seconds, disturbed_by: vec![HostId(3)] };
            assert_eq!(
                affinity.holds_back(HostId(asker), wait_seconds),
                is_held_back,
                "{asker}, {wait_seconds}: {affinity:?}"
            );
        }
    }
}
