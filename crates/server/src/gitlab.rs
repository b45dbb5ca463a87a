//! The server's use of a project's GitLab.

use pacegate_api::{GitLabLink, NewGitLabLink, Project};
use pacegate_github::Address;
use pacegate_gitlab::{Credentials, GitLabError, Home, Identity, Repository, WebhookSecret};
use pacegate_store::access::tokens::random_secret;
use pacegate_store::github::outbox;
use pacegate_store::gitlab::{self, StoredLink};

use crate::app::App;
use crate::error::{AppError, ErrorKind, Result};

const MAX_TOKEN_BYTES: usize = 1000;

/// Stores the token once GitLab has accepted it. `asked_at` is the address at which the admin reached us.
pub(crate) async fn connect(
    app: &App,
    project: &Project,
    new: NewGitLabLink,
    asked_at: &str,
) -> Result<GitLabLink> {
    if let Some(github) = &project.github {
        return Err(AppError::invalid(format!("{} has its repository on GitHub, as {github}", project.name)));
    }
    let old = gitlab::of_project(&app.db, project.id).await?;
    let site = new.site.as_deref().or(old.as_ref().map(|old| old.site.as_str()));
    let path = new.path.as_deref().or(old.as_ref().map(|old| old.path.as_str()));
    let home = Home::find(project.repo.as_str(), site, path).map_err(AppError::invalid)?;
    let dashboard = new.dashboard_url.as_deref().or(old.as_ref().map(|old| old.dashboard_url.as_str()));
    let dashboard_url = Address::parse(dashboard.unwrap_or(asked_at)).map_err(AppError::invalid)?.origin();
    let token = new.token.trim();
    if !(1..=MAX_TOKEN_BYTES).contains(&token.len()) || !token.chars().all(|c| c.is_ascii_graphic()) {
        return Err(AppError::invalid("that is not an access token; the file must hold it alone"));
    }
    let kept = match (new.webhook_secret, &old) {
        (Some(given), _) => Some(given.trim().to_owned()),
        (None, Some(old)) => app.keys.decrypt(&app.db, &old.webhook_secret).await?,
        (None, None) => None,
    };
    let (is_made, secret) = (kept.is_none(), kept.unwrap_or_else(random_secret));
    WebhookSecret::parse(&secret).map_err(AppError::invalid)?;

    let identity = app.gitlab.identify(&home, token).await.map_err(|error| match error {
        GitLabError::Refused { status: ..500, .. } => {
            AppError::invalid(format!("this token cannot be used for {}: {error}", home.web()))
        }
        other => other.into(),
    })?;
    let link = StoredLink {
        project_id: project.id,
        site: home.site,
        path: home.path,
        gitlab_id: identity.project_id,
        user_id: identity.user_id,
        token: app.keys.encrypt(&app.db, token).await?,
        webhook_secret: app.keys.encrypt(&app.db, &secret).await?,
        dashboard_url,
        allows_software: new.allows_software.unwrap_or(old.is_some_and(|old| old.allows_software)),
    };
    gitlab::save(&app.db, &link).await?;
    Ok(GitLabLink { webhook_secret: is_made.then_some(secret), ..status(app, project).await? })
}

pub(crate) async fn status(app: &App, project: &Project) -> Result<GitLabLink> {
    let link = required_link(app, project).await?;
    let mut unsent = outbox::unsent(&app.db).await?;
    unsent.retain(|unsent| unsent.project == project.name);
    Ok(GitLabLink {
        web_url: format!("{}/{}", link.site, link.path),
        webhook_url: format!("{}/gitlab/webhook", link.dashboard_url),
        webhook_secret: None,
        allows_software: link.allows_software,
        unsent,
    })
}

pub(crate) async fn required_link(app: &App, project: &Project) -> Result<StoredLink> {
    gitlab::of_project(&app.db, project.id).await?.ok_or_else(|| {
        let name = &project.name;
        AppError::new(
            ErrorKind::NotFound,
            format!("{name} is not connected to GitLab; see `pacegate gitlab connect`"),
        )
    })
}

pub(crate) async fn repository<'a>(app: &'a App, link: &StoredLink) -> Result<Repository<'a>> {
    let locked = || {
        AppError::invalid(
            "this server lacks the key to the GitLab token; run `pacegate gitlab connect` again",
        )
    };
    let token = app.keys.decrypt(&app.db, &link.token).await?.ok_or_else(locked)?;
    Ok(app.gitlab.repository(
        &link.site,
        token,
        Identity { project_id: link.gitlab_id, user_id: link.user_id },
    ))
}

/// The link whose secret vouches for a delivery about the project that GitLab knows as `gitlab_id`.
pub(crate) async fn sender_of(
    app: &App,
    gitlab_id: i64,
    given: &Credentials<'_>,
    body: &[u8],
) -> Result<Option<StoredLink>> {
    for link in gitlab::with_gitlab_id(&app.db, gitlab_id).await? {
        let secret = app.keys.decrypt(&app.db, &link.webhook_secret).await?;
        if secret
            .and_then(|secret| WebhookSecret::parse(&secret).ok())
            .is_some_and(|it| it.verifies(given, body))
        {
            return Ok(Some(link));
        }
    }
    Ok(None)
}
