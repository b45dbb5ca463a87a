//! The server's use of the lab's GitHub App.

pub(crate) mod setup;

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use pacegate_api::Project;
use pacegate_frames::text::{excerpt, is_name_character};
use pacegate_github::{GitHubApp, Repository, Site, WebhookSecret};
use pacegate_plan::git::{GitAccess, RepoUrl};
use pacegate_store::PgPool;
use pacegate_store::access::keys::Keys;
use pacegate_store::github::app::{self as github_app, StoredApp};
use tokio::sync::Mutex;

use crate::error::{AppError, Result};

/// Keeps the App between uses, with its tokens and what it knows of rate limits.
pub(crate) struct GitHub {
    db: PgPool,
    keys: Arc<Keys>,
    changes: AtomicU64,
    /// With the number of changes before it was read.
    held: Mutex<Option<(u64, Option<Arc<Link>>)>>,
}

pub(crate) struct Link {
    pub api: GitHubApp,
    pub stored: StoredApp,
}

impl GitHub {
    pub(crate) fn new(db: PgPool, keys: Arc<Keys>) -> Self {
        Self { db, keys, changes: AtomicU64::new(0), held: Mutex::new(None) }
    }

    pub(crate) fn invalidate(&self) {
        self.changes.fetch_add(1, Ordering::SeqCst);
    }

    /// Nothing until an App is connected. One whose key cannot be read counts as none, so that the rest of the lab
    /// works and the App can be connected again. An alert says so.
    pub(crate) async fn link(&self) -> Result<Option<Arc<Link>>> {
        let mut held = self.held.lock().await;
        let changes = self.changes.load(Ordering::SeqCst);
        if let Some((_, link)) = held.as_ref().filter(|(read_after, _)| *read_after == changes) {
            return Ok(link.clone());
        }
        let stored = match github_app::load(&self.db).await? {
            Some(stored) => self.keys.decrypt_app(&self.db, stored).await?,
            None => None,
        };
        let link = stored.map(Link::new).transpose()?.map(Arc::new);
        *held = Some((changes, link.clone()));
        Ok(link)
    }

    pub(crate) async fn required_link(&self) -> Result<Arc<Link>> {
        self.link()
            .await?
            .ok_or_else(|| AppError::invalid("this lab has no GitHub App; an admin sets one up at /github"))
    }

    /// A new read-only token, if git fetches `url` from a repository that the App is installed on.
    pub(crate) async fn lend_access(
        &self,
        url: &RepoUrl,
        name: Option<&str>,
        submodules: &[String],
    ) -> Result<Option<GitAccess>> {
        let found = self.link().await?.zip(name).filter(|(link, name)| link.api.site.serves(url, name));
        let Some((link, name)) = found else { return Ok(None) };
        let Some(repository) = link.api.repository(name).await? else { return Ok(None) };
        let token = repository.read_only_token(submodules).await?;
        Ok(Some(GitAccess { origin: link.api.site.web().to_owned(), token, submodules: submodules.to_vec() }))
    }
}

impl Link {
    fn new(stored: StoredApp) -> Result<Self> {
        let site = Site::parse(&stored.site).map_err(AppError::invalid)?;
        let api = GitHubApp::new(site, stored.app_id as u64, &stored.private_key)?;
        Ok(Self { api, stored })
    }

    pub(crate) fn verifies(&self, signature: &str, body: &[u8]) -> bool {
        let secret = self.stored.webhook_secret.clone().and_then(WebhookSecret::new);
        secret.is_some_and(|secret| secret.verifies(signature, body))
    }

    /// The id and secret that signing in needs.
    pub(crate) fn client(&self) -> Option<(&str, &str)> {
        self.stored.client_id.as_deref().zip(self.stored.client_secret.as_deref())
    }

    pub(crate) async fn repository_of(&self, project: &Project) -> Result<Repository<'_>> {
        let name = project.github.as_deref().unwrap_or(&project.name);
        let missing = || AppError::invalid(format!("the GitHub App is not installed on {name}"));
        self.api.repository(name).await?.ok_or_else(missing)
    }
}

/// It becomes part of URLs.
pub(crate) fn check_repository_name(name: &str) -> Result<()> {
    let is_word = |part: &str| {
        (1..=100).contains(&part.len())
            && part.chars().all(is_name_character)
            && !part.trim_matches('.').is_empty()
    };
    if name.split_once('/').is_some_and(|(owner, name)| is_word(owner) && is_word(name)) {
        return Ok(());
    }
    Err(AppError::invalid(format!("`{}` is not a GitHub repository as OWNER/NAME", excerpt(name, 140))))
}
