//! What a forge should show for a commit, worked out afresh from its jobs and holds.

mod on_gitlab;
pub(crate) mod posting;

use std::collections::{BTreeMap, HashSet};

use pacegate_api::{Job, JobReport, JobState, Project, Regression, WorkflowRun};
use pacegate_frames::text::excerpt;
use pacegate_github::checks::{ACCEPT, APPROVE, CheckRun, MEASURE_AGAIN, Status};
use pacegate_lab::merge::{self, Compared, Conclusion, Policy, Waivers};
use pacegate_plan::git::Sha;
use pacegate_report::markdown::{self, CheckContent, CommentRow, code};
use pacegate_report::source::SourceLinks;
use pacegate_store::github::holds::{self, StoredHold, Why};
use pacegate_store::github::outbox::{self, CheckedJob};
use pacegate_store::github::posts;
use pacegate_store::jobs::{self, comparisons};
use pacegate_store::projects::waivers;
use pacegate_store::{regressions, runs};
use serde_json::json;
use sha2::{Digest, Sha256};

use crate::app::App;
use crate::error::{ErrorKind, Result};
use crate::runs::comparing;
use crate::source_links;
use crate::visibility::{Audience, Sight};

const REFUSED_NAME: &str = "pacegate (refused request)";
const LONGEST_PART: usize = 80;
const WAITING_RUNS_NAMED: usize = 100;

/// What one check name shows.
pub(crate) struct CheckState {
    pub content: Content,
    /// The workflow runs that may be waiting for it, newest first.
    runs: Vec<WorkflowRun>,
    /// One of the project's triggers has asked for it.
    is_triggered: bool,
}

#[derive(Clone)]
pub(crate) enum Content {
    Job(CheckedJob),
    Held(StoredHold),
}

/// By name. The newest job wins, and a cancelled one gives way to any other. After the jobs come a
/// refusal, a wait for approval, and last a skip.
pub(crate) async fn shown(app: &App, project: &Project, sha: &Sha) -> Result<BTreeMap<String, CheckState>> {
    let mut entries: Vec<(String, Content, Vec<WorkflowRun>)> = Vec::new();
    let mut measured = HashSet::new();
    for job in outbox::jobs_of(&app.db, project.id, sha).await? {
        for target in &job.targets {
            measured.insert((job.branch.clone(), (target.clone(), job.part())));
            let name = check_name(target, job.branch.as_deref(), job.part().as_deref(), job.on_software);
            entries.push((name, Content::Job(job.clone()), job.workflow_runs.clone()));
        }
    }
    for held in holds::of_commit(&app.db, project.id, sha).await?.into_iter().rev() {
        let name = match &held.hold.check {
            // Or a job that a software host takes would leave a skip in its place.
            Some(check)
                if matches!(held.hold.why, Why::Skipped | Why::AwaitsBuild)
                    && measured.contains(&(held.hold.branch.clone(), check.clone())) =>
            {
                continue;
            }
            Some((target, part)) => check_name(target, held.hold.branch.as_deref(), part.as_deref(), false),
            None => REFUSED_NAME.to_owned(),
        };
        let runs = held.hold.run.into_iter().collect();
        entries.push((name, Content::Held(held), runs));
    }
    entries.sort_by_key(|(_, content, _)| match content {
        Content::Job(job) => (None, job.is_cancelled),
        Content::Held(held) => (Some((held.hold.why == Why::Skipped, held.hold.why == Why::Approval)), false),
    });
    let mut shown = BTreeMap::new();
    for (name, content, runs) in entries {
        let is_triggered = !matches!(&content, Content::Job(job) if !job.is_triggered);
        let state = shown.entry(name).or_insert(CheckState { content, runs: Vec::new(), is_triggered });
        state.runs.extend(runs);
        state.is_triggered |= is_triggered;
    }
    Ok(shown)
}

/// Only the full check on real hardware gets the plain name, which a branch can require. A tracked branch's gate
/// has names of its own, so that passing it never passes another's.
fn check_name(target: &str, branch: Option<&str>, part: Option<&str>, on_software: bool) -> String {
    let target = branch.map_or(target.to_owned(), |branch| format!("{target} on {branch}"));
    let partial = part.map(|part| match part.split_whitespace().collect::<Vec<_>>().join(", ") {
        listed if listed.is_empty() => "partial".to_owned(),
        listed if listed.len() <= LONGEST_PART => format!("partial: {listed}"),
        listed => {
            format!("partial: {} {}", excerpt(&listed, LONGEST_PART), &hex::encode(Sha256::digest(part))[..8])
        }
    });
    let caveats: Vec<String> =
        on_software.then(|| "software".to_owned()).into_iter().chain(partial).collect();
    if caveats.is_empty() {
        format!("pacegate / {target}")
    } else {
        format!("pacegate / {target} ({})", caveats.join(", "))
    }
}

async fn wanted(app: &App, project: &Project, sha: &Sha, dashboard: &str) -> Result<Vec<CheckRun>> {
    let shown = shown(app, project, sha).await?;
    let is_for_merge_group = shown.values().any(|own| match &own.content {
        Content::Job(job) => job.for_merge_group,
        Content::Held(held) => held.hold.for_merge_group,
    });
    let mut checks = Vec::new();
    for (name, own) in &shown {
        let mut check = of_content(app, project, name, &own.content, dashboard).await?;
        // So that a waiting workflow knows which checks are its own, and when it has seen them all.
        let count = |run: &WorkflowRun| shown.values().filter(|other| other.runs.contains(run)).count();
        let runs = own
            .runs
            .iter()
            .take(WAITING_RUNS_NAMED)
            .map(|run| (format!("{}/{}", run.id, run.attempt), count(run)));
        check.facts["runs"] = json!(runs.collect::<BTreeMap<_, _>>());
        if is_for_merge_group {
            check.facts["runs"]["merge_group"] = json!(shown.len());
        }
        checks.push(check);
    }
    if is_for_merge_group {
        checks.extend(awaited_in_vain(app, project, &shown, &checks).await?);
    }
    let announced = regressions::announced_on(&app.db, project.id, sha).await?;
    for regression in announced {
        let at = regression.culprit().map_or(sha, |culprit| &culprit.sha);
        let sources = source_links::at(app, project, at, &Sight::of(Audience::Lab)).await?;
        checks.push(of_regression(&regression, dashboard, &sources));
    }
    Ok(checks)
}

/// A merge queue would wait until its time is up for the name of a job that a software host took.
async fn awaited_in_vain(
    app: &App,
    project: &Project,
    shown: &BTreeMap<String, CheckState>,
    checks: &[CheckRun],
) -> Result<Vec<CheckRun>> {
    let mut answers = Vec::new();
    for check in checks.iter().filter(|check| check.status.conclusion().is_some()) {
        let name = name_on_hardware(&check.name);
        if !shown.contains_key(&name) && posts::has_passed(&app.db, project.id, &name).await? {
            answers.push(vacated(&name, check.details_url.clone()));
        }
    }
    Ok(answers)
}

/// What the check would be named if a host with real hardware had taken its job.
fn name_on_hardware(name: &str) -> String {
    name.replace(" (software)", "").replace("(software, ", "(")
}

async fn of_content(
    app: &App,
    project: &Project,
    name: &str,
    content: &Content,
    dashboard: &str,
) -> Result<CheckRun> {
    match content {
        Content::Job(job) => {
            of_job(app, project, name, &jobs::get(&app.db, job.job_id).await?, dashboard).await
        }
        Content::Held(held) => Ok(of_hold(name, held, format!("{dashboard}/projects/{}", project.name))),
    }
}

/// It quotes `job`, so pass one that has been narrowed to `sight`.
pub(crate) async fn report(
    app: &App,
    project: &Project,
    job: &Job,
    sight: &Sight,
    dashboard: &str,
) -> Result<JobReport> {
    let (waivers, figures) =
        (waivers::list(&app.db, project.id).await?, runs::figures(&app.db, job.id).await?);
    let waivers =
        waivers.iter().map(|stored| &stored.waiver).filter(|it| it.branch.as_deref() == job.tracked_branch());
    let separate = match job.base_sha {
        Some(_) => None,
        None => match comparisons::for_check(&app.db, job.id).await? {
            Some(id) => Some(sight.show(jobs::get(&app.db, id).await?)),
            None => None,
        },
    };
    let (measured, compared) = (job.measured(), job.base_sha.as_ref().map(|_| job).or(separate.as_ref()));
    let result = match compared.filter(|compared| measured.heeds_comparison(compared.outcome)) {
        Some(compared) => match comparing::if_finished(app, compared).await {
            Err(error) if error.kind == ErrorKind::CaptureGone => None,
            result => result?,
        },
        None => None,
    };
    let waivers = Waivers::holding(waivers, &job.target, chrono::Utc::now().date_naive());
    let policy = Policy { gate: project.gate, report_only: project.report_only, waivers };
    let comparison = compared.map(|job| Compared {
        outcome: job.outcome,
        has_enough_runs: result.as_ref().is_some_and(|result| result.has_enough_runs(job)),
    });
    let checked = CheckContent {
        job,
        runs: &figures,
        waivers: &policy.waivers,
        sources: &source_links::at(app, project, &job.sha, sight).await?,
        decision: merge::decide(&policy, &measured, comparison),
        compared: compared.map(|job| (job, result.as_ref())),
    };
    Ok(markdown::job_report(&checked, dashboard))
}

/// It is news, and gates nothing: its commit has landed.
fn of_regression(regression: &Regression, dashboard: &str, sources: &SourceLinks) -> CheckRun {
    let (title, summary) = markdown::regressions::regression(regression, dashboard, sources);
    CheckRun {
        name: format!("pacegate / regression {}", regression.id),
        status: Status::Completed(Conclusion::Neutral),
        title,
        summary,
        facts: json!({ "regression": regression.id }),
        details_url: format!("{dashboard}/regressions/{}", regression.id),
        button: None,
    }
}

async fn of_job(app: &App, project: &Project, name: &str, job: &Job, dashboard: &str) -> Result<CheckRun> {
    let JobReport { conclusion, title, summary } =
        report(app, project, job, &Sight::of(Audience::Lab), dashboard).await?;
    // One that is back in the queue has begun all the same.
    let open = if job.state == JobState::Queued && job.attempts.is_empty() {
        Status::Queued
    } else {
        Status::InProgress
    };
    Ok(CheckRun {
        name: name.to_owned(),
        status: conclusion.map_or(open, Status::Completed),
        title,
        summary,
        facts: json!({ "job": job.id, "outcome": job.outcome }),
        details_url: format!("{dashboard}/jobs/{}", job.id),
        button: conclusion.map(|_| if job.awaits_acceptance() { ACCEPT } else { MEASURE_AGAIN }),
    })
}

fn of_hold(name: &str, held: &StoredHold, details_url: String) -> CheckRun {
    let (status, title, summary, button) = match (&held.hold.why, &held.approved_by) {
        (Why::Approval, None) => (
            Status::Completed(Conclusion::ActionRequired),
            "Waiting for approval",
            "This commit comes from a fork, and measuring it runs its code in the lab. Someone with write access \
             must read it, and then press **Approve and measure**. A new push needs a new approval."
                .to_owned(),
            Some(APPROVE),
        ),
        (Why::Approval, Some(by)) => (
            Status::Completed(Conclusion::ActionRequired),
            "Not measured under this name",
            format!("{} approved this commit. Its job reports under another name.", code(by)),
            None,
        ),
        (Why::AwaitsBuild, _) => (
            Status::Queued,
            "Waiting for its build",
            "This project's builds come from outside, and none of this commit has been supplied yet.".to_owned(),
            None,
        ),
        (Why::Skipped, _) => (
            Status::Completed(Conclusion::Skipped),
            "Not measured: no watched file changed",
            "This pull request changes none of the paths that the project's trigger watches.".to_owned(),
            None,
        ),
        (Why::Refused(reason), _) => {
            (Status::Completed(Conclusion::ActionRequired), "The request was refused", format!("Nothing was measured: {}", code(reason)), None)
        }
    };
    CheckRun {
        name: name.to_owned(),
        status,
        title: title.to_owned(),
        summary,
        facts: json!({ "outcome": matches!(held.hold.why, Why::Refused(_)).then_some("error") }),
        details_url,
        button,
    }
}

/// In place of an unfinished or skipped check that nothing stands behind any more.
fn vacated(name: &str, details_url: String) -> CheckRun {
    CheckRun {
        name: name.to_owned(),
        status: Status::Completed(Conclusion::ActionRequired),
        title: "Not measured under this name".to_owned(),
        summary: "Its job reports under another name, or the pull request now falls under other triggers."
            .to_owned(),
        facts: json!({}),
        details_url,
        button: None,
    }
}

fn comment_row(check: &CheckRun) -> CommentRow<'_> {
    CommentRow {
        name: &check.name,
        conclusion: check.status.conclusion(),
        title: &check.title,
        url: &check.details_url,
    }
}
