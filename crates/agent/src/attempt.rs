//! One lease, from the assignment to the last report.

use std::path::{Path, PathBuf};
use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::Result;
use pacegate_api::agent::{Assignment, CheckedOut};
use pacegate_api::{AttemptEnding, Client, LeaseId, Side};
use pacegate_plan::git::GitAccess;
use pacegate_plan::plan::{InBaseline, Slot};
use pacegate_plan::run::{Activity, RunRecord};
use pacegate_runner::{
    Cancel, Checkout, Halt, Handover, Job, JobSource, MachineLock, Observer, Provided, Stage,
};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::heartbeat::{Heart, SENDING};
use crate::host_report::Moment;
use crate::spool::{Conclusion, Spool};
use crate::workspace::Workspace;
use crate::{Agent, Shutdown, job_span, operator};

const PAUSES_SECONDS: [u64; 7] = [1, 2, 4, 8, 15, 15, 15];

pub(crate) fn carry_out(agent: &mut Agent, assignment: &Assignment) -> Result<()> {
    let _span = job_span(Some(assignment.job_id)).entered();
    let (cancel, shutdown) = (Cancel::default(), agent.options.shutdown.clone());
    let busy = shutdown.begin_job(&cancel);
    tracing::info!(project = assignment.project, sha = assignment.sha.short(), "job taken");
    let client = agent.options.client.clone();
    let mut spool = Spool::open(&agent.options.data, assignment.lease_id)?;
    spool.note_job(assignment.job_id);
    let provided = provided_for(assignment, agent, &mut spool);
    let heart = Heart::start(&client, assignment.lease_id, spool.artifacts.clone(), cancel.clone());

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
            shutdown: &shutdown,
        };
        work(agent, assignment, provided, lock.insert(held), &cancel, &mut reporter)
    });
    let is_baseline = worked.as_ref().is_err_and(|error| error.is::<InBaseline>());
    let (mut ending, mut message) = worked.unwrap_or_else(|error| match error.downcast_ref() {
        // Unlike an interruption, this is not held against the job.
        Some(Halt::Cancelled) if shutdown.is_requested() => {
            (AttemptEnding::Declined, Some("the agent was asked to stop".to_owned()))
        }
        Some(Halt::Cancelled) => (AttemptEnding::Cancelled, None),
        Some(Halt::Interrupted(why)) => (AttemptEnding::Interrupted, Some(why.clone())),
        Some(Halt::Disturbed(why)) => (AttemptEnding::Disturbed, Some(why.clone())),
        None => (AttemptEnding::Error, Some(format!("{error:#}"))),
    });
    if let Some(lock) =
        lock.as_ref().filter(|_| ending == AttemptEnding::Interrupted && agent.disk_failure().is_some())
    {
        match agent.clear_full_disk(kept_for(assignment), &spool, lock) {
            Ok(conclusion) => (ending, message) = conclusion.unwrap_or((ending, message)),
            Err(error) => tracing::warn!("the job's files could not be removed: {error:#}"),
        }
    }
    let message = message.map(|message| spool.artifacts.secrets().mask(&message));
    tracing::info!(%ending, reason = message, "attempt ended");
    agent.worked_at = Some(Instant::now());
    if matches!(ending, AttemptEnding::Interrupted | AttemptEnding::Disturbed) {
        agent.next_probe = Instant::now();
    }
    heart.set_phase(Activity::Measuring, SENDING);
    spool.conclude(ending, message, if is_baseline { Side::Baseline } else { Side::Commit });
    let delivered = spool.deliver(&client);
    drop(busy);
    if let Some(lock) = &lock {
        if let Some(Err(error)) = agent.workspace.as_ref().map(Workspace::close) {
            tracing::warn!("the job's folders could not be cleared: {error:#}");
        }
        agent.trim_caches(lock);
    }
    delivered
}

/// The project whose caches the job uses. A fork gets a tree that no later job does.
fn kept_for(assignment: &Assignment) -> Option<&str> {
    (!assignment.from_fork).then_some(&assignment.project)
}

/// From here on the spool guards these secrets. A fork gets none.
fn provided_for(assignment: &Assignment, agent: &Agent, spool: &mut Spool) -> Result<Provided> {
    let mut provided =
        operator::read(&agent.options.projects_file)?.remove(&assignment.project).unwrap_or_default();
    if assignment.from_fork {
        provided.secrets.clear();
    }
    spool.guard(&provided.secrets.values().cloned().collect::<Vec<_>>())?;
    Ok(provided)
}

/// Where our own git works, and where the job does if it has fewer rights.
fn open_folders(
    agent: &mut Agent,
    assignment: &Assignment,
    provided: &Provided,
    scratch: &Path,
) -> Result<(PathBuf, Option<Handover>)> {
    let (project, workspace, sandbox) =
        (kept_for(assignment), agent.workspace.as_ref(), agent.sandbox.clone());
    // What a job with our own rights has left is not to be trusted by one that has fewer.
    let terms = serde_json::to_string(&(
        assignment.project_id,
        &provided.secrets,
        sandbox.is_some(),
        workspace.is_some(),
    ))?;
    let folder =
        project.map_or(Ok(scratch.join("fork")), |project| agent.caches.take(project, &terms, workspace))?;
    Ok(match workspace {
        Some(workspace) => (folder, Some(workspace.open(project, sandbox)?)),
        None if sandbox.is_none() => (folder, None),
        None => {
            let (home, inputs) = (folder.join("home"), scratch.join("inputs"));
            (folder.join("mirror"), Some(Handover { folder, home, inputs, sandbox }))
        }
    })
}

fn work(
    agent: &mut Agent,
    assignment: &Assignment,
    provided: Result<Provided>,
    lock: &MachineLock,
    cancel: &Cancel,
    reporter: &mut Reporter,
) -> Result<Conclusion> {
    // The machine may have changed since it last reported, and runs must land in the right epoch.
    agent.look_for(&assignment.needs.tools);
    let (host, listed) =
        agent.report(lock, Moment::JobsTurn).map_err(|error| Halt::Interrupted(error.to_string()))?;
    let unmet = assignment.needs.unmet(listed.offer()).into_iter().map(|unmet| format!("this host {unmet}"));
    if let Some(why) = listed.why_not().into_iter().chain(host.failures.clone()).chain(unmet).next() {
        return Ok((AttemptEnding::Declined, Some(why)));
    }
    let spool = reporter.spool;
    let hosts_fault = |error| Halt::Interrupted(format!("the job cannot be set up: {error:#}"));
    let provided = provided.map_err(hosts_fault)?;
    lock.kill_strays(&agent.options.job_user).map_err(hosts_fault)?;
    let (folder, handover) =
        open_folders(agent, assignment, &provided, &spool.scratch()).map_err(hosts_fault)?;
    let workspace = agent.workspace.as_ref();
    // Symbols are read with the job user's rights, and with ours only where no job can lay a link.
    let cache =
        handover.as_ref().filter(|_| workspace.is_some()).map_or(&folder, |handover| &handover.folder);
    let mut symbols = agent.options.symbols.clone();
    symbols.cache = Some(cache.join("debuginfod"));
    let checkout = |folder, handover, sha| Checkout {
        folder,
        url: assignment.repo.clone(),
        sha,
        config_sha: assignment.config_sha.clone(),
        handover,
    };
    let baseline = assignment.base_sha.clone().map(|sha| {
        let handover = handover.clone().map(|it| Handover { folder: it.folder.join("baseline"), ..it });
        checkout(folder.join("baseline"), handover, sha)
    });
    let job = Job {
        plan: &assignment.plan,
        done: &assignment.done,
        baseline,
        source: JobSource::Checkout(checkout(folder, handover, assignment.sha.clone())),
        provided,
        host: &host,
        machine: &agent.display.machine,
        artifacts: &spool.artifacts,
        scratch: &workspace.map_or_else(|| spool.scratch(), Workspace::scratch),
        symbols,
    };
    job.run(lock, cancel, reporter)?;
    Ok((AttemptEnding::Completed, None))
}

struct Reporter<'a> {
    client: &'a Client,
    spool: &'a Spool,
    heart: &'a Heart,
    lease_id: LeaseId,
    cancel: &'a Cancel,
    shutdown: &'a Shutdown,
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
