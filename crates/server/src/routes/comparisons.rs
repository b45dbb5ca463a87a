//! The API and the pages for two commits side by side.

use axum::Router;
use axum::body::Body;
use axum::extract::State;
use axum::http::{StatusCode, header};
use axum::response::IntoResponse;
use axum::routing::get;
use pacegate_analysis::diff::{Diff, Sketch};
use pacegate_api::{Comparison, DiffQuery, Job, NewComparison};
use pacegate_report::pages::{ComparePage, Section};
use pacegate_store::commits;
use tokio_util::io::ReaderStream;
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use super::jobs::enqueue;
use super::pages::{PageResult, render};
use super::visitors::Visitor;
use crate::error::{AppError, Json, Path, Query, Result};
use crate::scope::{ProjectReader, Submitter};
use crate::{App, comparing};

pub(super) fn routes() -> OpenApiRouter<App> {
    OpenApiRouter::new()
        .routes(routes!(compare))
        .routes(routes!(show_comparison))
        .routes(routes!(diff_commits))
        .routes(routes!(sketch_run))
}

pub(super) fn pages() -> Router<App> {
    Router::new()
        .route("/jobs/{id}/comparison", get(job_page))
        .route("/projects/{name}/diff", get(commits_page))
}

/// Makes one job for each target, which runs two commits in turn. Needs the submitter role.
#[utoipa::path(post, path = "/projects/{name}/comparisons", params(("name" = String, Path)), request_body = NewComparison, responses((status = CREATED, body = Vec<Job>)))]
async fn compare(
    State(app): State<App>,
    by: Submitter,
    Path(name): Path<String>,
    Json(new): Json<NewComparison>,
) -> Result<(StatusCode, Json<Vec<Job>>)> {
    let planned = comparing::plan(&app, &by.own.project(&name).await?, new, &by.name).await?;
    Ok((StatusCode::CREATED, Json(by.own.show_jobs(enqueue(&app, &[planned]).await?).await?)))
}

/// What such a job found, once it has ended.
#[utoipa::path(get, path = "/jobs/{id}/comparison", params(("id" = i64, Path)), responses((status = OK, body = Comparison)))]
async fn show_comparison(
    State(app): State<App>,
    reader: ProjectReader,
    Path(id): Path<i64>,
) -> Result<Json<Comparison>> {
    let job = reader.job(id).await?;
    Ok(Json(reader.sight(&*job.project).show(comparing::of_job(&app, &job).await?)))
}

/// What became of one commit's findings in another, from the runs that they have.
#[utoipa::path(get, path = "/projects/{name}/diff", params(("name" = String, Path), DiffQuery), responses((status = OK, body = Vec<Diff>)))]
async fn diff_commits(
    State(app): State<App>,
    reader: ProjectReader,
    Path(name): Path<String>,
    Query(query): Query<DiffQuery>,
) -> Result<Json<Vec<Diff>>> {
    Ok(Json(
        reader
            .sight(&*name)
            .show(comparing::of_commits(&app, &reader.project(&name).await?, &query).await?.1),
    ))
}

/// What `pacegate diff` needs of a run.
#[utoipa::path(get, path = "/runs/{id}/sketch", params(("id" = i64, Path)), responses((status = OK, body = Sketch)))]
async fn sketch_run(
    State(app): State<App>,
    reader: ProjectReader,
    Path(id): Path<i64>,
) -> Result<impl IntoResponse> {
    let (run, sight) = reader.studied_run(id).await?;
    sight.require_sign_in()?;
    let file = tokio::fs::File::from_std(run.sketch_file(&app).await?);
    Ok(([(header::CONTENT_TYPE, "application/json")], Body::from_stream(ReaderStream::new(file))))
}

async fn job_page(
    State(app): State<App>,
    Visitor { reader, nav }: Visitor,
    id: Result<Path<i64>>,
) -> PageResult {
    let job = reader.job(id?.0).await?;
    let (project, sight) = (reader.project(&job.project).await?, reader.sight(&*job.project));
    let comparison = sight.show(comparing::of_job(&app, &job).await?);
    let commit = async |sha: &str| {
        commits::find(&app.db, project.id, sha)
            .await?
            .ok_or_else(|| AppError::internal("a job's commit is unknown"))
    };
    let commits = [commit(comparison.base_sha.as_str()).await?, commit(job.sha.as_str()).await?];
    render(&ComparePage {
        nav,
        project: job.project,
        answer: Some((job.id, comparison.direction, comparison.headline)),
        commits: commits.map(|commit| sight.show(commit)),
        parts: sections(
            &reader,
            comparison.parts.into_iter().map(|it| (it.direction.to_string(), it.summary, it.diff)).collect(),
        )
        .await?,
    })
}

async fn commits_page(
    State(app): State<App>,
    Visitor { reader, nav }: Visitor,
    Path(name): Path<String>,
    query: Result<Query<DiffQuery>>,
) -> PageResult {
    let (commits, diffs) = comparing::of_commits(&app, &reader.project(&name).await?, &query?.0).await?;
    let sight = reader.sight(&*name);
    let (commits, diffs) = (commits.map(|commit| sight.show(commit)), sight.show(diffs));
    render(&ComparePage {
        nav,
        project: name,
        answer: None,
        commits,
        parts: sections(
            &reader,
            diffs.into_iter().map(|it| (it.answer.to_string(), it.headline.clone(), it)).collect(),
        )
        .await?,
    })
}

/// Each diff comes with its answer, as a word and as a sentence.
async fn sections(reader: &ProjectReader, diffs: Vec<(String, String, Diff)>) -> Result<Vec<Section>> {
    let mut parts = Vec::new();
    for (status, summary, diff) in diffs {
        let runs = match diff.before.typical_run.zip(diff.after.typical_run) {
            Some((before, after)) => Some([reader.run(before).await?, reader.run(after).await?]),
            None => None,
        };
        parts.push(Section { status, summary, diff, runs });
    }
    Ok(parts)
}
