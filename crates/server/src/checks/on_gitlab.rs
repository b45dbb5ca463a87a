//! Shows a commit's checks on GitLab, as statuses in its pipelines and as a comment on its merge requests.

use std::collections::BTreeMap;

use pacegate_api::Project;
use pacegate_github::checks::{self, APPROVE, CheckRun};
use pacegate_gitlab::GitLabError;
use pacegate_gitlab::events::APPROVE_COMMAND;
use pacegate_gitlab::statuses::{State, Status};
use pacegate_lab::merge::Conclusion;
use pacegate_plan::git::Sha;
use pacegate_report::markdown;
use pacegate_store::github::pull_requests;
use pacegate_store::gitlab::{StoredLink, asked_branch};
use pacegate_store::projects::branches;

use super::Content;
use crate::app::App;
use crate::error::Result;
use crate::gitlab;

/// A check, and the tracked branch whose gate it is under. Nothing stands for the default branch's.
struct Gated {
    check: CheckRun,
    gate: Option<String>,
    /// It is a refusal, which came before any gate was read.
    is_for_all: bool,
}

pub(super) async fn send(app: &App, project: &Project, link: &StoredLink, sha: &Sha) -> Result<()> {
    let checks = wanted(app, project, link, sha).await?;
    let merge_requests = pull_requests::with_head(&app.db, project.id, sha).await?;
    if checks.is_empty() && merge_requests.is_empty() {
        return Ok(());
    }
    let tracked = branches::tracked(&app.db, project.id).await?;
    // Another gate's verdict must neither let a merge through nor hold it up.
    let checks_for = |targets: &[&str]| -> Vec<&CheckRun> {
        let gate_of = |name: &&str| tracked.iter().map(|it| it.name.as_str()).find(|own| own == name);
        let gates: Vec<Option<&str>> = targets.iter().map(gate_of).collect();
        checks
            .iter()
            .filter(|it| it.is_for_all || gates.contains(&it.gate.as_deref()))
            .map(|it| &it.check)
            .collect()
    };
    let statuses_for =
        |targets: &[&str]| -> Vec<Status> { checks_for(targets).into_iter().map(status).collect() };
    let (repository, branch) =
        (gitlab::repository(app, link).await?, asked_branch(&app.db, project.id, sha).await?);
    let shown = match repository.show_statuses(sha, &statuses_for, &merge_requests, branch.as_deref()).await {
        // A protected branch's refusal does not keep the comment back.
        Err(error) if !matches!(error, GitLabError::Refused { .. }) => return Err(error.into()),
        shown => shown,
    };
    for request in &merge_requests {
        let own = checks_for(&[request.target_branch.as_str()]);
        if !own.is_empty() {
            let is_out_of_reach = shown.as_ref().is_ok_and(|numbers| numbers.contains(&request.number));
            // A new comment notifies people, which a skipped check is not worth.
            let is_worth_it = own.iter().any(|check| check.status.conclusion() != Some(Conclusion::Skipped));
            repository
                .show_comment(request.number, &comment(sha, &own, is_out_of_reach), is_worth_it)
                .await?;
        }
    }
    Ok(shown.map(drop)?)
}

fn comment(sha: &Sha, checks: &[&CheckRun], is_out_of_reach: bool) -> String {
    let mut text =
        markdown::comment(sha, &checks.iter().copied().map(super::comment_row).collect::<Vec<_>>());
    if checks.iter().any(|check| check.button == Some(APPROVE)) {
        text += &format!(
            "\nThis commit comes from a fork, and measuring it runs its code in the lab. A developer must read it, and \
             then comment `{APPROVE_COMMAND} {sha}`. A new push needs a new approval.\n"
        );
    }
    if is_out_of_reach {
        text += "\n**This does not block the merge**, since the lab cannot post in a fork's pipeline. It does once a \
                 pipeline for this merge request is run in this project.\n";
    }
    text
}

/// GitLab requires no names: any status that passes counts. So a part of the matrix is shown only if a trigger asks for
/// that part. A software host's job keeps the usual name, and its pass is one only if the project allows that.
async fn wanted(app: &App, project: &Project, link: &StoredLink, sha: &Sha) -> Result<Vec<Gated>> {
    let mut shown = Vec::from_iter(super::shown(app, project, sha).await?);
    shown.retain(|(_, own)| {
        own.is_triggered || matches!(&own.content, Content::Job(job) if job.part().is_none())
    });
    // The last of each name wins: the newest job, unless it was cancelled or its host does not count.
    shown.sort_by_key(|(_, own)| match &own.content {
        Content::Job(job) => Some((!job.is_cancelled, link.allows_software || !job.on_software, job.job_id)),
        Content::Held(_) => None,
    });
    let mut checks = BTreeMap::new();
    for (name, own) in shown {
        let name = super::name_on_hardware(&name);
        let mut check = super::of_content(app, project, &name, &own.content, &link.dashboard_url).await?;
        if matches!(&own.content, Content::Job(job) if job.on_software) {
            check.title += ", on a software host";
            if !link.allows_software && check.status.conclusion().map(State::of) == Some(State::Success) {
                check.status = checks::Status::Completed(Conclusion::ActionRequired);
                check.title += ", which lets no merge through";
            }
        }
        let (gate, is_for_all) = match own.content {
            Content::Job(job) => (job.branch, false),
            Content::Held(held) => (held.hold.branch, held.hold.check.is_none()),
        };
        checks.insert(name, Gated { check, gate, is_for_all });
    }
    Ok(checks.into_values().collect())
}

fn status(check: &CheckRun) -> Status {
    let state = match check.status {
        checks::Status::Queued => State::Pending,
        checks::Status::InProgress => State::Running,
        checks::Status::Completed(conclusion) => State::of(conclusion),
    };
    Status::new(&check.name, state, &check.title, &check.details_url)
}
