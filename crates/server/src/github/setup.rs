//! Connecting the App, tying projects to its repositories, and saying what state it is in.

use pacegate_api::{ConnectedApp, GitHubStatus, Installation, InstalledRepository, NewApp, Project};
use pacegate_github::{Address, Features, GitHubApp, GitHubError, Site};
use pacegate_lab::trigger::Occasion;
use pacegate_store::github::app::{self as github_app, StoredApp};
use pacegate_store::github::outbox;
use pacegate_store::projects::{self, triggers};

use super::Link;
use crate::app::App;
use crate::error::{AppError, Result};

/// Stores the App once GitHub has accepted its key.
pub(crate) async fn connect(app: &App, new: NewApp) -> Result<()> {
    let site = Site::parse(&new.site).map_err(AppError::invalid)?;
    let dashboard_url = Address::parse(&new.dashboard_url).map_err(AppError::invalid)?.origin();
    let given = |name: &str, secret: Option<String>| match secret.as_deref().map(str::trim) {
        Some("") => Err(AppError::invalid(format!("the {name} is empty; leave it out, or give the App's"))),
        secret => Ok(secret.map(String::from)),
    };
    let webhook_secret = given("webhook secret", new.webhook_secret)?;
    let client_secret = given("client secret", new.client_secret)?;
    let api = GitHubApp::new(site.clone(), new.app_id as u64, &new.private_key)?;
    let registration = api.registration().await.map_err(|error| match error {
        GitHubError::Refused { .. } => AppError::invalid(format!(
            "{} does not accept this key for App {}: {error}",
            site.web(),
            new.app_id
        )),
        other => other.into(),
    })?;
    let stored = StoredApp {
        site: site.web().to_owned(),
        app_id: new.app_id,
        slug: registration.slug,
        private_key: new.private_key,
        webhook_secret,
        client_id: registration.client_id,
        client_secret,
        dashboard_url,
    };
    save(app, &stored).await?;
    link_projects(app).await
}

pub(crate) async fn save(app: &App, stored: &StoredApp) -> Result<()> {
    github_app::save(&app.db, &app.keys.encrypt_app(&app.db, stored).await?).await?;
    app.github.invalidate();
    tracing::info!(app = stored.slug, site = stored.site, "GitHub App connected");
    Ok(())
}

/// Gives an id to each project whose repository the App has come to see.
pub(crate) async fn link_projects(app: &App) -> Result<()> {
    for project in projects::list(&app.db).await?.into_iter().filter(|project| project.github_id.is_none()) {
        if let github_id @ Some(_) = repository_id(app, project.github.as_deref()).await? {
            projects::link(&app.db, &Project { github_id, ..project }).await?;
        }
    }
    Ok(())
}

/// Nothing unless the App is installed on it.
pub(crate) async fn repository_id(app: &App, name: Option<&str>) -> Result<Option<i64>> {
    let Some((link, name)) = app.github.link().await?.zip(name) else { return Ok(None) };
    let Some(repository) = link.api.repository(name).await? else { return Ok(None) };
    Ok(repository.describe().await?.id)
}

pub(crate) async fn status(app: &App) -> Result<GitHubStatus> {
    let mut status = GitHubStatus {
        app: None,
        installations: Vec::new(),
        problem: None,
        unsent: outbox::unsent(&app.db).await?,
    };
    let Some(link) = app.github.link().await? else { return Ok(status) };
    let (stored, polling) = (&link.stored, github_app::polling(&app.db).await?);
    // If GitHub cannot be asked, the next call says why.
    let own_page = link.api.registration().await.ok().and_then(|registration| registration.html_url);
    status.app = Some(ConnectedApp {
        site: stored.site.clone(),
        app_id: stored.app_id,
        slug: stored.slug.clone(),
        install_url: link.api.site.install_page(&stored.slug, own_page.as_deref()),
        dashboard_url: stored.dashboard_url.clone(),
        signs_in: link.client().is_some(),
        polled_at: polling.polled_at,
        poll_problem: polling.poll_problem,
    });
    match installations(app, &link).await {
        Ok(installations) => status.installations = installations,
        Err(error) => status.problem = Some(error.message),
    }
    Ok(status)
}

async fn installations(app: &App, link: &Link) -> Result<Vec<Installation>> {
    let (projects, triggers) = (projects::list(&app.db).await?, triggers::list(&app.db, None).await?);
    let uses = |occasion| triggers.iter().any(|stored| stored.trigger.on == occasion);
    let features = Features { pushes: uses(Occasion::Push), pull_requests: uses(Occasion::PullRequest) };
    let mut described = Vec::new();
    for installation in link.api.installations().await? {
        let lacking = installation.grants.lacking(features).into_iter();
        let mut problems: Vec<String> = lacking.map(|what| format!("the App lacks {what}")).collect();
        let mut repositories = Vec::new();
        if installation.suspended_at.is_some() {
            problems.push("the App is suspended here, so nothing is heard or reported".to_owned());
        } else {
            repositories = link.api.repositories_of(&installation).await?;
        }
        repositories.sort_by_key(|repository| repository.full_name.to_lowercase());
        let repositories = repositories.into_iter().map(|repository| InstalledRepository {
            project: projects
                .iter()
                .find(|project| project.is_of(&repository.full_name))
                .map(|project| project.name.clone()),
            name: repository.full_name,
            private: repository.private,
        });
        let account = installation.account.map(|account| account.login).unwrap_or_default();
        described.push(Installation { account, problems, repositories: repositories.collect() });
    }
    Ok(described)
}
