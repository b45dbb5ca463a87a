//! One lease, from the assignment to the last report.

use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::Result;
use pacegate_api::agent::{Assignment, CheckedOut};
use pacegate_api::{AttemptEnding, Client};
use pacegate_core::git::GitAccess;
use pacegate_core::plan::Slot;
use pacegate_core::run::{Activity, RunRecord};
use pacegate_runner::{Cancel, Checkout, Halt, Job, MachineLock, Observer, Source};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::heartbeat::{Heart, SENDING};
use crate::spool::Spool;
use crate::standing::Occasion;
use crate::{Agent, operator};

const PAUSES_SECONDS: [u64; 7] = [1, 2, 4, 8, 15, 15, 15];

type Conclusion = (AttemptEnding, Option<String>);

pub(crate) fn carry_out(agent: &mut Agent, assignment: &Assignment) -> Result<()> {
    tracing::info!(
        job = assignment.job_id,
        project = assignment.project,
        sha = assignment.sha.short(),
        "job taken"
    );
    let client = agent.options.client.clone();
    let mut spool = Spool::open(&agent.options.data, assignment.lease_id)?;
    let cancel = Cancel::default();
    let heart = Heart::start(&client, assignment.lease_id, spool.evidence.clone(), cancel.clone());

    // Held until the evidence is delivered, so that uploading and judging overlap no run on this machine.
    let mut lock = None;
    let worked = MachineLock::acquire(&cancel, || {
        heart.set_phase(Activity::Building, "Waiting for this machine to be free")
    })
    .and_then(|held| {
        let mut reporter = Reporter {
            client: &client,
            spool: &spool,
            heart: &heart,
            lease_id: assignment.lease_id,
            cancel: &cancel,
        };
        work(agent, assignment, lock.insert(held), &cancel, &mut reporter)
    });
    let (ending, message) = worked.unwrap_or_else(|error| match error.downcast_ref() {
        Some(Halt::Cancelled) => (AttemptEnding::Cancelled, None),
        Some(Halt::Interrupted(why)) => (AttemptEnding::Interrupted, Some(why.clone())),
        Some(Halt::Disturbed(why)) => (AttemptEnding::Disturbed, Some(why.clone())),
        None => (AttemptEnding::Error, Some(format!("{error:#}"))),
    });
    tracing::info!(job = assignment.job_id, %ending, reason = message, "attempt ended");
    agent.worked_at = Some(Instant::now());
    if matches!(ending, AttemptEnding::Interrupted | AttemptEnding::Disturbed) {
        agent.next_probe = Instant::now();
    }
    heart.set_phase(Activity::Measuring, SENDING);
    spool.conclude(ending, message);
    spool.deliver(&client)
}

fn work(
    agent: &mut Agent,
    assignment: &Assignment,
    lock: &MachineLock,
    cancel: &Cancel,
    reporter: &mut Reporter,
) -> Result<Conclusion> {
    // The machine may have changed since it last reported, and runs must land in the right epoch.
    agent.look_for(&assignment.needs.tools);
    let (host, standing) =
        agent.report(lock, Occasion::JobsTurn).map_err(|error| Halt::Interrupted(error.to_string()))?;
    let unmet =
        assignment.needs.unmet(standing.offer()).into_iter().map(|unmet| format!("this host {unmet}"));
    if let Some(why) = standing.why_not().into_iter().chain(unmet).next() {
        return Ok((AttemptEnding::Declined, Some(why)));
    }
    let spool = reporter.spool;
    let mut folder = agent.options.data.join("work").join(&assignment.project);
    let mut provided =
        operator::read(&agent.options.projects_file)?.remove(&assignment.project).unwrap_or_default();
    // A fork gets no secrets, and a tree that no later job uses.
    if assignment.from_fork {
        folder = spool.scratch().join("fork");
        provided.secrets.clear();
    }
    let checkout = |folder, sha| Checkout {
        folder,
        url: assignment.repo.clone(),
        sha,
        config_sha: assignment.config_sha.clone(),
    };
    let job = Job {
        plan: &assignment.plan,
        done: &assignment.done,
        baseline: assignment.base_sha.clone().map(|sha| checkout(folder.join("baseline"), sha)),
        source: Source::Checkout(checkout(folder, assignment.sha.clone())),
        provided,
        host: &host,
        machine: &agent.display.machine,
        evidence: &spool.evidence,
        scratch: &spool.scratch(),
    };
    job.run(lock, cancel, reporter)?;
    Ok((AttemptEnding::Completed, None))
}

struct Reporter<'a> {
    client: &'a Client,
    spool: &'a Spool,
    heart: &'a Heart,
    lease_id: i64,
    cancel: &'a Cancel,
}

impl Reporter<'_> {
    /// Trouble with the server or GitHub is not the commit's fault.
    fn insist<T: DeserializeOwned>(&self, what: &str, route: &str, body: &impl Serialize) -> Result<T> {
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
            tracing::warn!("a run will be sent later: {error:#}");
        }
        Ok(())
    }
}
