//! The API for builds that are made elsewhere.

use pacegate_api::{
    ActionsSubmission, BuildCheck, Job, NewBuild, RequestSource, ShaOrigin, Submission, SupplierToken,
    WorkflowRun,
};
use pacegate_frames::text::quoted_list;
use pacegate_github::ActionsIdentity;
use pacegate_plan::git::{Revision, Sha};
use pacegate_store::access::tokens::{self, Kind};
use pacegate_store::builds::supplied::{self, Grant};

use super::github::{RECEIPT_HOURS, Workflow};
use crate::http::prelude::*;
use crate::http::supplier::Supplier;
use crate::intake::supplied::paths;
use crate::intake::{Ask, Intake, submissions};

/// In these a workflow run is about its token's commit. In others, such as `workflow_run`, `pull_request_target` and
/// `issue_comment`, the token names the default branch while the run may be building a fork's code.
const EVENTS_OF_A_COMMIT: [&str; 5] = ["push", "workflow_dispatch", "schedule", "release", "merge_group"];

pub(super) fn routes() -> OpenApiRouter<App> {
    api_routes! { check_build; supply_build; lend_to_workflow }
}

/// Says which commit a submission means, and what a build of it must hold. It stores nothing. Needs the submitter role.
#[utoipa::path(post, path = "/projects/{name}/build-checks", params(("name" = String, Path)), request_body = Submission, responses((status = OK, body = BuildCheck)))]
async fn check_build(
    app: App,
    by: Supplier,
    Path(name): Path<String>,
    Json(submission): Json<Submission>,
) -> Result<Json<BuildCheck>> {
    let project = by.own.project(&name).await?;
    let request = submissions::plan_supplied(&app, &project, submission, None, &by.name, by.grant).await?;
    let work = request.work.map_err(|broken| AppError::invalid(broken.message))?;
    let (sha, subject) = (request.commit.sha, request.commit.subject);
    Ok(Json(BuildCheck { sha, subject, paths: paths::needed_by(&work.plan) }))
}

/// Takes files that have been sent as a commit's build, and makes one job for each target. Needs the submitter role.
#[utoipa::path(post, path = "/projects/{name}/builds", params(("name" = String, Path)), request_body = NewBuild, responses((status = CREATED, body = Vec<Job>)))]
async fn supply_build(
    app: App,
    by: Supplier,
    Path(name): Path<String>,
    Json(new): Json<NewBuild>,
) -> Result<Created<Vec<Job>>> {
    let (project, submission) = (by.own.project(&name).await?, new.submission.clone());
    let request =
        submissions::plan_supplied(&app, &project, submission, Some(&new.sha), &by.name, by.grant).await?;
    let jobs = submissions::enqueue_supplied(&app, request, &new).await?;
    callers::audit_detail(format!("build {} of commit {}", new.listing, new.sha));
    Ok(Created(by.own.show_jobs(jobs).await?))
}

/// Lends a workflow run a token that can supply builds of the run's own commit. The bearer token is its Actions OIDC
/// token, which a long transfer would outlast.
#[utoipa::path(post, path = "/actions/supplier-tokens", request_body = ActionsSubmission, responses((status = CREATED, body = SupplierToken)))]
async fn lend_to_workflow(
    app: App,
    Workflow { identity, project }: Workflow,
    Json(submission): Json<ActionsSubmission>,
) -> Result<Created<SupplierToken>> {
    let sha = commit_built_by(&identity, submission.sha, &mut Intake::open(&app, &project).await?).await?;
    let run = WorkflowRun { id: identity.run_id, attempt: identity.run_attempt };
    let mut request =
        Ask::new(RequestSource::Actions, &identity.actor, &identity.git_ref, submission.selection).request;
    (request.workflow_run, request.pull_request) = (Some(run), identity.pull_request());
    request.sha_origin = ShaOrigin::WorkflowRun;
    let projects = std::slice::from_ref(&project.name);
    let (token, bearer) = tokens::lend(&app.db, Kind::Api, &run.to_string(), projects, RECEIPT_HOURS).await?;
    let into = identity.base_ref.filter(|_| request.pull_request.is_some());
    supplied::grant(&app.db, bearer.token_id, &Grant { sha: sha.clone(), request, into }).await?;
    Ok(Created(SupplierToken { project: project.name, sha, token }))
}

/// Never an ancestor, as for a job that we build: any branch's workflow could then replace the default branch's builds.
async fn commit_built_by(
    identity: &ActionsIdentity,
    named: Option<Revision>,
    intake: &mut Intake,
) -> Result<Sha> {
    let forbidden = |message: String| Err(AppError::new(ErrorKind::Forbidden, message));
    let sha = if identity.event_name == "pull_request" {
        // The token names a test merge, which may hold a fork's code. Its second parent is the pull request's head.
        intake.mirror.quarantine()?;
        intake.mirror.obtain(&identity.sha).await?;
        match intake.mirror.commit(&identity.sha).await?.parents.get(1).and_then(|it| it.parse().ok()) {
            // Its workflow is then that of the branch that it goes into, which may be anyone's.
            Some(head) if intake.has_landed_anywhere(&head).await? => {
                return forbidden(
                    "a pull request's workflow cannot supply a build of a commit on the default branch or a tracked one"
                        .to_owned(),
                );
            }
            Some(head) if intake.mirror.is_on_a_branch(&head).await? => head,
            _ => {
                return forbidden(
                    "a pull request's workflow can supply a build only if its head is on one of the repository's own branches"
                        .to_owned(),
                );
            }
        }
    } else if EVENTS_OF_A_COMMIT.contains(&identity.event_name.as_str()) {
        intake.mirror.obtain(&identity.sha).await?;
        identity.sha.clone()
    } else {
        let events = quoted_list(EVENTS_OF_A_COMMIT.into_iter().chain(["pull_request"]));
        return forbidden(format!("a workflow can supply a build only on the events {events}"));
    };
    if named.is_some_and(|named| !sha.as_str().starts_with(&named.as_str().to_lowercase())) {
        return forbidden(format!(
            "this workflow run can supply a build only of its own commit, {}",
            sha.short()
        ));
    }
    Ok(sha)
}
