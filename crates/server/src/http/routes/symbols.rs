//! The API for a project's symbol files.

use std::io::Seek;

use axum::body::Body;
use futures_util::TryStreamExt;
use pacegate_api::{NewSymbolFile, SymbolFile};
use pacegate_frames::text::excerpt;
use pacegate_plan::run::MAX_ARTIFACT_BYTES;
use pacegate_store::projects;
use pacegate_store::projects::symbols::{self, NewSymbols};
use pacegate_symbols::Contents;

use crate::captures::Reading;
use crate::captures::tasks::Task;
use crate::http::prelude::*;
use crate::runs::uploads::Received;

pub(super) fn routes() -> OpenApiRouter<App> {
    api_routes! { list_symbols, add_symbols; remove_symbols }
}

/// Lists the project's symbol files, newest first.
#[utoipa::path(get, path = "/projects/{name}/symbols", params(("name" = String, Path)), responses((status = OK, body = Vec<SymbolFile>)))]
async fn list_symbols(app: App, InProject(project, sight): InProject) -> Result<Json<Vec<SymbolFile>>> {
    Ok(Json(sight.show(symbols::list(&app.db, project.id).await?)))
}

/// Keeps an ELF file, which is the body, to name the stacks of the project's runs that have its build id. It replaces
/// the file of that id, unless that alone has lines. Gives the one that is kept. Needs the submitter role.
#[utoipa::path(post, path = "/projects/{name}/symbols", params(("name" = String, Path), NewSymbolFile), request_body(content_type = "application/octet-stream"), responses((status = CREATED, body = SymbolFile)))]
async fn add_symbols(
    app: App,
    by: Submitter,
    Path(name): Path<String>,
    Query(given): Query<NewSymbolFile>,
    headers: HeaderMap,
    body: Body,
) -> Result<Created<SymbolFile>> {
    let project = by.own.project(&name).await?;
    let Received { mut file, sha256 } = receive(&app, &headers, body).await?;
    let file_name = excerpt(given.file_name.as_deref().unwrap_or("the file"), 200);
    let mut reading = Reading::of_file(&app.captures, sha256.clone(), file.try_clone()?);
    let Contents { build_id, has_lines } =
        reading.answer(&Task::DescribeSymbols).await?.map_err(|refusal| {
            AppError::invalid(format!("cannot use {file_name}: {}", refusal.into_message()))
        })?;
    callers::audit_detail(format!("build id {build_id}"));
    let _permit = reading.into_permit();
    let _storing = app.captures.storing_uploads.acquire().await;
    file.rewind()?;
    let new = NewSymbols {
        build_id: &build_id,
        name: &file_name,
        has_lines,
        sha256: &sha256,
        uploaded_by: &by.name,
    };
    let kept = symbols::add(&app.db, project.id, &new, tokio::fs::File::from_std(file)).await?;
    Ok(Created(by.own.sight(&*name).show(kept)))
}

async fn receive(app: &App, headers: &HeaderMap, body: Body) -> Result<Received> {
    let content =
        body.into_data_stream().map_err(|error| AppError::invalid(format!("the upload broke off: {error}")));
    let received = async {
        super::uploads::check_length(headers, MAX_ARTIFACT_BYTES)?;
        Received::from(app, content).await
    };
    received.await.map_err(|error| match error.kind {
        ErrorKind::TooLarge => {
            let gib = MAX_ARTIFACT_BYTES >> 30;
            let message = format!(
                "a symbol file can be at most {gib} GiB; `objcopy --only-keep-debug` makes it smaller"
            );
            AppError::new(ErrorKind::TooLarge, message)
        }
        _ => error,
    })
}

/// Deletes the symbol file of a build id. Needs the admin role.
#[utoipa::path(delete, path = "/projects/{name}/symbols/{id}", params(("name" = String, Path), ("id" = String, Path)), responses((status = NO_CONTENT)))]
async fn remove_symbols(app: App, _: Admin, Path((name, id)): Path<(String, String)>) -> Result<StatusCode> {
    let project = projects::named(&app.db, &name).await?;
    symbols::remove(&app.db, project.id, &excerpt(&id, 128).to_lowercase()).await?;
    Ok(StatusCode::NO_CONTENT)
}
