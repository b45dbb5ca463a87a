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

use super::Content;
use crate::app::App;
use crate::error::Result;
use crate::gitlab;

pub(super) async fn send(app: &App, project: &Project, link: &StoredLink, sha: &Sha) -> Result<()> {
    let checks = wanted(app, project, link, sha).await?;
    let merge_requests = pull_requests::with_head(&app.db, project.id, sha).await?;
    if checks.is_empty() && merge_requests.is_empty() {
        return Ok(());
    }
    let (repository, branch) =
        (gitlab::repository(app, link).await?, asked_branch(&app.db, project.id, sha).await?);
    let statuses: Vec<Status> = checks.iter().map(status).collect();
    // A protected branch's refusal does not keep the comment back.
    let posted = repository.show_statuses(sha, &statuses, &merge_requests, branch.as_deref()).await;
    if checks.is_empty() || posted.as_ref().is_err_and(|error| !matches!(error, GitLabError::Refused { .. }))
    {
        return Ok(posted?);
    }
    let mut text = markdown::comment(sha, &checks.iter().map(super::comment_row).collect::<Vec<_>>());
    if checks.iter().any(|check| check.button == Some(APPROVE)) {
        text += &format!(
            "\nThis commit comes from a fork, and measuring it runs its code in the lab. A developer must read it, and \
             then comment `{APPROVE_COMMAND} {sha}`. A new push needs a new approval."
        );
    }
    // A new comment notifies people, which a skipped check is not worth.
    let is_worth_it = checks.iter().any(|check| check.status.conclusion() != Some(Conclusion::Skipped));
    for (number, _) in merge_requests {
        repository.show_comment(number, &text, is_worth_it).await?;
    }
    Ok(posted?)
}

/// GitLab requires no names: any status that passes counts. So a software host's job keeps the usual name, and its
/// pass is one only if the project allows that.
async fn wanted(app: &App, project: &Project, link: &StoredLink, sha: &Sha) -> Result<Vec<CheckRun>> {
    let mut shown = Vec::from_iter(super::shown(app, project, sha).await?);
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
        checks.insert(name, check);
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
