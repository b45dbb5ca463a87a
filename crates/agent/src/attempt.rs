//! One lease, from the assignment to the last report.

use std::path::{Path, PathBuf};
use std::time::Instant;

use anyhow::Result;
use pacegate_api::agent::{Assignment, BuildToFetch, Sides};
use pacegate_api::{AttemptEnding, Side};
use pacegate_plan::git::Sha;
use pacegate_plan::plan::InBaseline;
use pacegate_plan::run::Activity;
use pacegate_runner::{Cancel, Checkout, Fetched, Halt, Handover, Job, JobSource, MachineLock, Provided};

use crate::builds::{self, Transfers};
use crate::heartbeat::{Heart, SENDING};
use crate::host_report::Moment;
use crate::reporter::Reporter;
use crate::spool::{Conclusion, Spool};
use crate::workspace::Workspace;
use crate::{Agent, job_span, operator};

pub(crate) enum Task {
    BuildAndMeasure,
    /// By their recipes.
    Build(Sides<String>),
    Measure(Box<Sides<BuildToFetch>>),
}

pub(crate) fn carry_out(agent: &mut Agent, assignment: &Assignment, task: &Task) -> Result<()> {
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
        work(agent, assignment, task, provided, lock.insert(held), &mut reporter)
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
    task: &Task,
    provided: Result<Provided>,
    lock: &MachineLock,
    reporter: &mut Reporter,
) -> Result<Conclusion> {
    // The machine may have changed since it last reported, and runs must land in the right epoch.
    let (needs, is_build) = (&assignment.needs, matches!(task, Task::Build(_)));
    agent.look_for(needs.build_tools.as_ref().filter(|_| is_build).unwrap_or(&needs.tools));
    let (host, listed) =
        agent.report(lock, Moment::JobsTurn).map_err(|error| Halt::Interrupted(error.to_string()))?;
    let unmet = if is_build {
        Vec::from_iter(needs.unmet_for_building(listed.offer()))
    } else {
        needs.unmet(listed.offer())
    };
    let unmet = unmet.into_iter().map(|unmet| format!("this host {unmet}"));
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
    let rules = &agent.options.rules;
    let transfers = Transfers { reporter: *reporter, user: &agent.options.job_user, rules };
    let scratch = workspace.map_or_else(|| spool.scratch(), Workspace::scratch);
    let (source, baseline) = if let Task::Measure(builds) = task {
        // The project's builds read their lasting home with its secrets, and any submitter can supply a program.
        let handover = handover.map(|it| Handover { home: scratch.join("passing-home"), ..it });
        let fetch = |name: &str, build: &BuildToFetch, sha: &Sha| {
            let own_folder = handover.as_ref().map_or(&folder, |handover| &handover.folder).join(name);
            anyhow::Ok(JobSource::Fetched(Fetched {
                tree: transfers.fetch(build, sha, &own_folder)?,
                sha: sha.clone(),
                config_sha: assignment.config_sha.clone(),
                toolchain: build.toolchain.clone(),
                source_root: build.source_root.as_ref().map(PathBuf::from),
                handover: handover.clone(),
            }))
        };
        let baseline = builds.baseline.as_ref().zip(assignment.base_sha.as_ref());
        let baseline = baseline.map(|(build, sha)| fetch("fetched-baseline", build, sha)).transpose()?;
        (fetch("fetched", &builds.commit, &assignment.sha)?, baseline)
    } else {
        checkouts(assignment, folder, handover)
    };
    let job = Job {
        plan: &assignment.plan,
        done: &assignment.done,
        baseline,
        source,
        provided,
        host: &host,
        machine: &agent.display.machine,
        artifacts: &spool.artifacts,
        scratch: &scratch,
        symbols,
    };
    if let Task::Build(recipes) = task {
        let store = builds::Store::new(transfers, recipes, &host.fingerprint, &job.provided);
        job.store_builds(lock, reporter.cancel, reporter, &store)?;
        return Ok((AttemptEnding::Built, None));
    }
    job.run(lock, reporter.cancel, reporter)?;
    Ok((AttemptEnding::Completed, None))
}

/// The commit's, and any baseline's.
fn checkouts(
    assignment: &Assignment,
    folder: PathBuf,
    handover: Option<Handover>,
) -> (JobSource, Option<JobSource>) {
    let checkout = |folder, handover, sha| {
        let (url, config_sha) = (assignment.repo.clone(), assignment.config_sha.clone());
        JobSource::Checkout(Checkout { folder, url, sha, config_sha, handover })
    };
    let baseline = assignment.base_sha.clone().map(|sha| {
        let handover = handover.clone().map(|it| Handover { folder: it.folder.join("baseline"), ..it });
        checkout(folder.join("baseline"), handover, sha)
    });
    (checkout(folder, handover, assignment.sha.clone()), baseline)
}
