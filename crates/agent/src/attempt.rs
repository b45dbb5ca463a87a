//! One lease, from the assignment to the last report.

use std::time::Instant;

use anyhow::Result;
use pacegate_api::agent::Assignment;
use pacegate_api::{AttemptEnding, Client};
use pacegate_core::run::{Activity, RunRecord};
use pacegate_runner::{Cancel, Checkout, Halt, Job, MachineLock, Observer, Source};

use crate::heartbeat::{Heart, SENDING};
use crate::spool::Spool;
use crate::standing::Occasion;
use crate::{Agent, operator};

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
        let mut reporter = Reporter { client: &client, spool: &spool, heart: &heart };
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
    let job = Job {
        plan: &assignment.plan,
        done: &assignment.done,
        source: Source::Checkout(Checkout {
            folder: agent.options.data.join("work").join(&assignment.project),
            url: assignment.repo.clone(),
            sha: assignment.sha.clone(),
            config_sha: assignment.config_sha.clone(),
        }),
        provided: operator::read(&agent.options.projects_file)?
            .remove(&assignment.project)
            .unwrap_or_default(),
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
}

impl Observer for Reporter<'_> {
    fn phase(&mut self, activity: Activity, description: &str) {
        self.heart.set_phase(activity, description);
    }

    fn run_ended(&mut self, record: &RunRecord) -> Result<()> {
        // Measuring goes on through an outage; the run stays in the spool.
        if let Err(error) = self.spool.send_run(self.client, record) {
            tracing::warn!("a run will be sent later: {error:#}");
        }
        Ok(())
    }
}
