//! What a running job tells the server, and asks of it.

use std::thread::sleep;
use std::time::Duration;

use anyhow::Result;
use pacegate_api::agent::CheckedOut;
use pacegate_api::{Client, LeaseId};
use pacegate_plan::git::GitAccess;
use pacegate_plan::plan::Slot;
use pacegate_plan::run::{Activity, RunRecord};
use pacegate_runner::{Cancel, Halt, Observer, Stage};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::Shutdown;
use crate::heartbeat::Heart;
use crate::spool::Spool;

const PAUSES_SECONDS: [u64; 7] = [1, 2, 4, 8, 15, 15, 15];

#[derive(Clone, Copy)]
pub(crate) struct Reporter<'a> {
    pub client: &'a Client,
    pub spool: &'a Spool,
    pub heart: &'a Heart,
    pub lease_id: LeaseId,
    pub cancel: &'a Cancel,
    pub shutdown: &'a Shutdown,
}

impl Reporter<'_> {
    /// Trouble with the server or GitHub is not the commit's fault.
    pub(crate) fn insist<T: DeserializeOwned>(
        &self,
        what: &str,
        route: &str,
        body: &impl Serialize,
    ) -> Result<T> {
        let mut pauses = PAUSES_SECONDS.into_iter();
        loop {
            let error = match self.client.post(&format!("agent/leases/{}/{route}", self.lease_id), body) {
                Ok(answer) => return Ok(answer),
                Err(error) => error,
            };
            self.cancel.check()?;
            let pause = pauses.next().filter(|_| error.is_transient());
            sleep(Duration::from_secs(
                pause.ok_or_else(|| Halt::Interrupted(format!("cannot {what}: {error}")))?,
            ));
        }
    }
}

impl Observer for Reporter<'_> {
    fn phase(&mut self, activity: Activity, description: &str) {
        self.heart.set_phase(activity, description);
    }

    fn may_enter(&mut self, stage: Stage) -> Result<(), Halt> {
        self.shutdown.enter(stage == Stage::Run)
    }

    fn is_unclear(&mut self, slot: &Slot) -> bool {
        // Measuring goes on through an outage.
        self.client.post(&format!("agent/leases/{}/unclear", self.lease_id), slot).unwrap_or(true)
    }

    fn borrow_git_access(&mut self) -> Result<Option<GitAccess>> {
        self.insist("get a token for the checkout", "git-access", &())
    }

    fn return_git_access(&mut self, GitAccess { token, .. }: GitAccess) -> Result<()> {
        self.insist("revoke the checkout's token", "checked-out", &CheckedOut { token })
    }

    fn run_ended(&mut self, record: &RunRecord) -> Result<()> {
        // Measuring goes on through an outage; the run stays in the spool.
        if let Err(error) = self.spool.send_run(self.client, record) {
            tracing::warn!(run = record.folder(), "a run will be sent later: {error:#}");
        }
        Ok(())
    }
}
