//! The API for a project's tie to GitLab.

use pacegate_api::{GitLabLink, NewGitLabLink};
use pacegate_store::projects;

use crate::gitlab;
use crate::http::forms::dashboard_address;
use crate::http::prelude::*;

pub(super) fn routes() -> OpenApiRouter<App> {
    api_routes! { show_gitlab, connect_gitlab, disconnect_gitlab }
}

/// The project's place on GitLab, and what is waiting to be sent there. Needs the admin role.
#[utoipa::path(get, path = "/projects/{name}/gitlab", params(("name" = String, Path)), responses((status = OK, body = GitLabLink)))]
async fn show_gitlab(app: App, _: Admin, Path(name): Path<String>) -> Result<Json<GitLabLink>> {
    Ok(Json(gitlab::status(&app, &projects::named(&app.db, &name).await?).await?))
}

/// Has the project take GitLab's webhooks and post statuses there, or changes its token. Needs the admin role.
#[utoipa::path(put, path = "/projects/{name}/gitlab", params(("name" = String, Path)), request_body = NewGitLabLink, responses((status = OK, body = GitLabLink)))]
async fn connect_gitlab(
    app: App,
    _: Admin,
    headers: HeaderMap,
    Path(name): Path<String>,
    Json(new): Json<NewGitLabLink>,
) -> Result<Json<GitLabLink>> {
    let (project, asked_at) =
        (projects::named(&app.db, &name).await?, dashboard_address(&app, &headers).await?);
    let link = gitlab::connect(&app, &project, new, &asked_at).await?;
    callers::audit_detail(format!("{}; allows_software: {}", link.web_url, link.allows_software));
    Ok(Json(link))
}

/// Forgets the project's token and webhook secret. Needs the admin role.
#[utoipa::path(delete, path = "/projects/{name}/gitlab", params(("name" = String, Path)), responses((status = NO_CONTENT)))]
async fn disconnect_gitlab(app: App, _: Admin, Path(name): Path<String>) -> Result<StatusCode> {
    let link = gitlab::required_link(&app, &projects::named(&app.db, &name).await?).await?;
    pacegate_store::gitlab::remove(&app.db, link.project_id).await?;
    Ok(StatusCode::NO_CONTENT)
}
