//! The API for the GitHub App, and for workflows that identify themselves through it.

use pacegate_api::{
    ActionsReceipt, ActionsSubmission, GitHubStatus, NewApp, Project, RequestSource, ShaOrigin, WorkflowRun,
};
use pacegate_frames::text::quoted_list;
use pacegate_github::{ActionsIdentity, GitHubError};
use pacegate_plan::git::{Revision, Sha};
use pacegate_store::access::tokens::{self, Kind};
use pacegate_store::projects;

use crate::github::setup;
use crate::http::auth::bearer_token;
use crate::http::extract::extractor;
use crate::http::prelude::*;
use crate::intake::submissions::enqueue;
use crate::intake::{Ask, Intake};

/// A job that waits in the queue for a day can still be followed to its end.
pub(super) const RECEIPT_HOURS: i32 = 48;

pub(super) fn routes() -> OpenApiRouter<App> {
    api_routes! { show_github, connect_github; submit_from_actions }
}

/// The App, its installations and their repositories, and what is waiting to be sent. Needs the admin role.
#[utoipa::path(get, path = "/github", responses((status = OK, body = GitHubStatus)))]
async fn show_github(app: App, _: Admin) -> Result<Json<GitHubStatus>> {
    Ok(Json(setup::status(&app).await?))
}

/// Connects an existing App, in place of any other. Needs the admin role.
#[utoipa::path(put, path = "/github", request_body = NewApp, responses((status = OK, body = GitHubStatus)))]
async fn connect_github(app: App, _: Admin, Json(new): Json<NewApp>) -> Result<Json<GitHubStatus>> {
    setup::connect(&app, new).await?;
    Ok(Json(setup::status(&app).await?))
}

/// A job of one of a project's allowed workflows.
pub(super) struct Workflow {
    pub identity: ActionsIdentity,
    pub project: Project,
}

extractor!(Workflow, |parts, app| {
    callers::admit(app, None).await?;
    let unknown = |message: String| AppError::new(ErrorKind::Unauthenticated, message);
    let link = app.github.link().await?;
    let link =
        link.ok_or_else(|| unknown("this lab has no GitHub App, so it takes no Actions tokens".to_owned()))?;
    let token = bearer_token(&parts.headers).unwrap_or_default();
    let identity =
        link.api.actions.verify(token, &link.stored.dashboard_url).await.map_err(|error| match error {
            GitHubError::Credential(message) => unknown(message),
            other => other.into(),
        })?;
    callers::audit_as(app, &identity.actor, None).await?;
    callers::audit_detail(format!("workflow run {} of {}", identity.run_id, identity.repository));
    let forbidden = |message: String| AppError::new(ErrorKind::Forbidden, message);
    let project = projects::list(&app.db)
        .await?
        .into_iter()
        .find(|project| project.github_id == Some(identity.repository_id));
    let project =
        project.ok_or_else(|| forbidden(format!("no project is linked to {}", identity.repository)))?;
    if !identity.workflow().is_some_and(|workflow| project.allows(workflow)) {
        return Err(forbidden(format!(
            "only {} may submit for {}",
            quoted_list(&project.workflows),
            project.name
        )));
    }
    Ok(Self { identity, project })
});

/// Makes the jobs of a workflow run. The bearer token is its Actions OIDC token, with the dashboard's
/// address as the audience.
#[utoipa::path(post, path = "/actions/submissions", request_body = ActionsSubmission, responses((status = CREATED, body = ActionsReceipt)))]
async fn submit_from_actions(
    app: App,
    Workflow { identity, project }: Workflow,
    Json(submission): Json<ActionsSubmission>,
) -> Result<Created<ActionsReceipt>> {
    let run = WorkflowRun { id: identity.run_id, attempt: identity.run_attempt };
    let mut ask = Ask::new(RequestSource::Actions, &identity.actor, &identity.git_ref, submission.selection);
    (ask.request.workflow_run, ask.request.pull_request) = (Some(run), identity.pull_request());
    ask.branch = identity.is_for_pull_request().then(|| identity.base_ref.clone().unwrap_or_default());
    if submission.sha.is_none() {
        ask.request.sha_origin = ShaOrigin::WorkflowRun;
    }
    let request = {
        let mut intake = Intake::open(&app, &project).await?;
        let sha = commit_of(&mut intake, &identity, submission.sha).await?;
        intake.plan(&ask, &sha).await?
    };
    let jobs = enqueue(&app, &[request]).await?;
    let (token, bearer) =
        tokens::lend(&app.db, Kind::Api, &run.to_string(), &[project.name], RECEIPT_HOURS).await?;
    let jobs = ProjectReader::of(bearer, &app).show_jobs(jobs).await?;
    Ok(Created(ActionsReceipt { jobs, token }))
}

async fn commit_of(intake: &mut Intake, identity: &ActionsIdentity, pinned: Option<Revision>) -> Result<Sha> {
    if !identity.is_for_pull_request() {
        intake.mirror.obtain(&identity.sha).await?;
        let Some(pinned) = pinned else { return Ok(identity.sha.clone()) };
        return intake.ancestor(&pinned, &identity.sha, &identity.git_ref).await;
    }
    // The run's own commit is a test merge, which may hold a fork's code.
    match pinned.and_then(|pinned| pinned.as_str().parse::<Sha>().ok()) {
        Some(head) if intake.mirror.is_on_a_branch(&head).await? => Ok(head),
        _ => Err(AppError::invalid(
            "for a pull request, `sha` must be the full id of a commit on one of the repository's own branches; \
             a fork's commits are measured only by a pull request trigger, after approval",
        )),
    }
}
