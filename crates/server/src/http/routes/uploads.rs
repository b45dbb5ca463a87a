//! Uploaded captures: their API, their pages and their form.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use axum::body::Body;
use axum::extract::multipart::MultipartError;
use axum::extract::{DefaultBodyLimit, FromRequest, Multipart, Request};
use futures_util::{TryStreamExt, future};
use pacegate_analysis::view::ViewQuery;
use pacegate_api::{NewUpload, Role, RunId, Upload, UploadFilter, UploadedRun};
use pacegate_frames::choices::Choices;
use pacegate_plan::criteria::Criteria;
use pacegate_plan::run::MAX_ARTIFACT_BYTES;
use pacegate_report::pages::{Nav, UploadList, UploadPage};
use pacegate_store::operations::retention;
use pacegate_store::runs::{artifacts, uploads};

use crate::http::forms::Seal;
use crate::http::prelude::*;
use crate::http::responses::status_of;
use crate::http::scope::Opened;
use crate::http::{auth, visitors};
use crate::runs::uploads::{Received, UploadOptions, too_large};

const MAX_FIELDS: usize = 32;
const MAX_FIELD_BYTES: usize = 4096;
const MAX_FORM_BYTES: u64 = MAX_ARTIFACT_BYTES + (1 << 20);
/// The parser keeps all that comes before a boundary, or before the end of a part's headers.
const MAX_UNPARSED_BYTES: usize = 1 << 20;

type Fields = Vec<(String, String)>;

pub(super) fn routes() -> OpenApiRouter<App> {
    api_routes! { add_upload, list_uploads; show_upload }
}

pub(super) fn pages() -> Router<App> {
    Router::new()
        .route(
            "/uploads",
            get(list_page).post(send_form).layer(DefaultBodyLimit::max(MAX_FORM_BYTES as usize)),
        )
        .route("/uploads/{id}", get(upload_page))
}

/// Judges and keeps a capture, which is the body. Gives each run in it. Needs the submitter role.
#[utoipa::path(post, path = "/uploads", params(NewUpload, Criteria, Choices), request_body(content_type = "application/octet-stream"), responses((status = CREATED, body = Vec<UploadedRun>)))]
async fn add_upload(
    app: App,
    by: Submitter,
    Query(fields): Query<Fields>,
    headers: HeaderMap,
    body: Body,
) -> Result<Created<Vec<UploadedRun>>> {
    check_length(&headers, MAX_ARTIFACT_BYTES)?;
    let options = UploadOptions::of(fields)?;
    let content =
        body.into_data_stream().map_err(|error| AppError::invalid(format!("the upload broke off: {error}")));
    let mut runs = Vec::new();
    for id in accept(&app, options, Received::from(&app, content).await?, &by).await? {
        runs.extend(uploads::get(&app.db, id).await?);
    }
    Ok(Created(runs))
}

async fn accept(app: &App, options: UploadOptions, received: Received, by: &Submitter) -> Result<Vec<RunId>> {
    let project = match &options.place.project {
        Some(name) => Some(by.own.project(name).await?),
        None if by.own.only().is_none() => None,
        None => {
            return Err(AppError::new(
                ErrorKind::Forbidden,
                "this token uploads only to its own projects; name one",
            ));
        }
    };
    crate::runs::uploads::accept(app, project, options, received, &by.name).await
}

/// Lists uploaded runs, newest first.
#[utoipa::path(get, path = "/uploads", params(UploadFilter), responses((status = OK, body = Vec<Upload>)))]
async fn list_uploads(
    app: App,
    reader: ProjectReader,
    Query(filter): Query<UploadFilter>,
) -> Result<Json<Vec<Upload>>> {
    visible(&app, &reader, &filter).await.map(Json)
}

/// One uploaded run with its whole verdict.
#[utoipa::path(get, path = "/uploads/{id}", params(("id" = i64, Path)), responses((status = OK, body = UploadedRun)))]
async fn show_upload(reader: ProjectReader, Path(id): Path<RunId>) -> Result<Json<UploadedRun>> {
    Ok(Json(reader.upload(id).await?.run))
}

async fn visible(app: &App, reader: &ProjectReader, filter: &UploadFilter) -> Result<Vec<Upload>> {
    if let Some(name) = &filter.project {
        reader.project(name).await?;
    }
    Ok(reader.show_all(uploads::list(&app.db, filter, reader.only()).await?))
}

pub(super) fn check_length(headers: &HeaderMap, most: u64) -> Result<()> {
    let stated =
        headers.get(header::CONTENT_LENGTH).and_then(|length| length.to_str().ok()?.parse::<u64>().ok());
    if stated.is_some_and(|length| length > most) { Err(too_large()) } else { Ok(()) }
}

async fn list_page(
    app: App,
    Visitor { reader, nav }: Visitor,
    filter: Result<Query<UploadFilter>>,
) -> PageResult {
    let Query(filter) = filter?;
    let fields = filter.project.iter().map(|name| ("project".to_owned(), name.clone())).collect();
    render(&listing(&app, &reader, nav, filter, fields).await?)
}

async fn listing(
    app: &App,
    reader: &ProjectReader,
    nav: Nav,
    filter: UploadFilter,
    fields: Fields,
) -> Result<UploadList> {
    let uploads = visible(app, reader, &filter).await?;
    Ok(UploadList {
        nav,
        older_before: uploads.get(uploads::PAGE_LENGTH - 1).map(|last| last.id),
        uploads,
        project: filter.project,
        projects: reader.projects().await?.into_iter().map(|project| project.name).collect(),
        fields,
        problem: None,
    })
}

async fn upload_page(
    app: App,
    Visitor { reader, nav }: Visitor,
    id: Result<Path<RunId>>,
    query: Result<Query<ViewQuery>>,
) -> PageResult {
    let Opened { run, captured, sight } = reader.upload(id?.0).await?;
    render(&UploadPage {
        nav: sight.show(nav),
        keeping: sight.show(retention::of_run(&app.db, captured.id).await?),
        profiler: sight.show(super::profiler::for_page(&app, &captured, query?.0, Default::default()).await?),
        artifacts: if sight.is_public() {
            Vec::new()
        } else {
            artifacts::of_upload(&app.db, captured.id).await?
        },
        run,
    })
}

async fn send_form(app: App, seal: Seal, headers: HeaderMap, request: Request) -> PageResult {
    let by = Submitter::of(auth::require(Role::Submitter, auth::credential(&headers), &app).await?, &app);
    check_length(&headers, MAX_FORM_BYTES)?;
    let (fields, received) = read_form(&app, request, &seal).await?;
    let accepted = async {
        let received = received.ok_or_else(|| AppError::invalid("choose a file"))?;
        accept(&app, UploadOptions::of(fields.clone())?, received, &by).await
    };
    match accepted.await {
        Ok(ids) if ids.len() == 1 => Ok(Redirect::to(&format!("/uploads/{}", ids[0])).into_response()),
        Ok(_) => Ok(Redirect::to("/uploads").into_response()),
        Err(AppError { kind, message, .. }) => {
            let nav = visitors::nav(by.own.bearer.as_ref(), &seal, &app);
            let page = listing(&app, &by.own, nav, UploadFilter::default(), fields).await?;
            Ok((status_of(kind), render(&UploadList { problem: Some(message), ..page })?).into_response())
        }
    }
}

/// The form's token comes first, so that nothing is read from another site's form.
async fn read_form(app: &App, request: Request, seal: &Seal) -> Result<(Fields, Option<Received>)> {
    let unparsed = Arc::new(AtomicUsize::new(0));
    let request = request.map(|body| with_bounded_backlog(body, unparsed.clone()));
    let mut form = Multipart::from_request(request, &()).await?;
    let broken = |error: MultipartError| match unparsed.load(Ordering::Relaxed) {
        ..=MAX_UNPARSED_BYTES => error.into(),
        _ => AppError::invalid(format!(
            "the form has over {} MiB outside its fields",
            MAX_UNPARSED_BYTES >> 20
        )),
    };
    let (mut fields, mut received, mut is_vouched_for) = (Vec::new(), None, false);
    while let Some(mut field) = form.next_field().await.map_err(broken)? {
        if let Some(file_name) =
            field.file_name().filter(|name| is_vouched_for && received.is_none() && !name.is_empty())
        {
            fields.push(("name".to_owned(), file_name.to_owned()));
            let content = field.inspect_ok(|_| unparsed.store(0, Ordering::Relaxed)).map_err(broken);
            received = Some(Received::from(app, content).await?);
            continue;
        }
        let mut value = Vec::new();
        while let Some(chunk) = field.chunk().await.map_err(broken)? {
            value.extend(chunk);
            if value.len() > MAX_FIELD_BYTES {
                return Err(AppError::invalid(format!(
                    "the form takes one file, and fields of {MAX_FIELD_BYTES} bytes"
                )));
            }
        }
        let value = String::from_utf8_lossy(&value).into_owned();
        if !std::mem::replace(&mut is_vouched_for, true) {
            seal.check_form(&value)?;
        } else if fields.len() == MAX_FIELDS {
            return Err(AppError::invalid(format!("the form takes {MAX_FIELDS} fields")));
        } else {
            fields.push((field.name().unwrap_or_default().to_owned(), value));
        }
    }
    Ok((fields, received))
}

/// Fails once `unparsed`, to which it adds, is past its limit.
fn with_bounded_backlog(body: Body, unparsed: Arc<AtomicUsize>) -> Body {
    Body::from_stream(body.into_data_stream().and_then(move |chunk| {
        future::ready(match unparsed.fetch_add(chunk.len(), Ordering::Relaxed) {
            ..=MAX_UNPARSED_BYTES => Ok(chunk),
            _ => Err(axum::Error::new("too much is unparsed")),
        })
    }))
}
