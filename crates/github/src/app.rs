//! The App itself: where it is installed, the tokens that it can give out, and GitHub's record of its deliveries.

use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, Mutex};

use chrono::{DateTime, Utc};
use pacegate_frames::mutex::lock;
use serde::Deserialize;
use serde_json::Value;

use crate::client::{Client, http_client};
use crate::events::{Account, RepositoryRef};
use crate::manifest::{QUEUE_EVENT, QUEUE_PERMISSION};
use crate::oidc::ActionsIssuer;
use crate::repository::Installed;
use crate::{Features, GitHubError, Repository, Result, Site};

pub struct GitHubApp {
    pub site: Site,
    pub id: u64,
    pub(crate) http: reqwest::Client,
    pub(crate) client: Client,
    pub actions: ActionsIssuer,
    /// Shared, since each one caches its token and knows its rate limit.
    installations: Mutex<HashMap<u64, Arc<Installed>>>,
    /// By the repository's name in lower case.
    homes: Mutex<HashMap<String, u64>>,
}

/// What GitHub knows of the App. The secrets come only when it is created.
#[derive(Deserialize)]
pub struct Registration {
    pub id: u64,
    pub slug: String,
    pub html_url: Option<String>,
    pub client_id: Option<String>,
    pub client_secret: Option<String>,
    pub webhook_secret: Option<String>,
    pub pem: Option<String>,
    #[serde(flatten)]
    pub grants: Grants,
}

#[derive(Deserialize)]
pub struct Installation {
    pub id: u64,
    pub account: Option<Account>,
    pub suspended_at: Option<Value>,
    #[serde(flatten)]
    pub grants: Grants,
}

/// What an App may do, and what it hears of.
#[derive(Deserialize)]
pub struct Grants {
    #[serde(default)]
    permissions: BTreeMap<String, String>,
    #[serde(default)]
    events: Vec<String>,
}

/// One try at a webhook delivery, which may have failed.
#[derive(Debug, Deserialize)]
pub struct DeliveryAttempt {
    id: u64,
    pub guid: String,
    pub event: String,
    pub action: Option<String>,
    pub delivered_at: DateTime<Utc>,
}

impl Grants {
    /// What is missing for dispatches and checks, and for these triggers.
    pub fn lacking(&self, features: Features) -> Vec<String> {
        let is_granted = |name: &str, level: &str| {
            self.permissions.get(name).is_some_and(|granted| granted == level || granted == "write")
        };
        let permissions = features.permissions().filter(|(name, level)| !is_granted(name, level));
        let events = features.events().filter(|event| !self.events.iter().any(|heard| heard == event));
        let remark = |name: &str| match name {
            QUEUE_PERMISSION | QUEUE_EVENT => ", which only a merge queue needs",
            _ => "",
        };
        let permissions =
            permissions.map(|(name, level)| format!("the permission `{name}: {level}`{}", remark(name)));
        permissions.chain(events.map(|event| format!("the event `{event}`{}", remark(event)))).collect()
    }
}

impl GitHubApp {
    pub fn new(site: Site, id: u64, private_key: &str) -> Result<Self> {
        let http = http_client()?;
        let client = Client::connect(&site, &http, Some((id, private_key)))?;
        let (actions, (installations, homes)) =
            (ActionsIssuer::new(site.clone(), http.clone()), Default::default());
        Ok(Self { site, id, http, client, actions, installations, homes })
    }

    pub async fn registration(&self) -> Result<Registration> {
        self.client.get("/app").await
    }

    pub async fn installations(&self) -> Result<Vec<Installation>> {
        self.client.list("/app/installations").await
    }

    pub async fn repositories_of(&self, installation: &Installation) -> Result<Vec<RepositoryRef>> {
        // A token from before a repository was added may not see it.
        self.client.as_installation(installation.id)?.list("/installation/repositories").await
    }

    /// Nothing if the App is not installed on `owner/name`.
    pub async fn repository(&self, name: &str) -> Result<Option<Repository<'_>>> {
        let known = lock(&self.homes).get(&name.to_lowercase()).copied();
        let id = match known {
            Some(id) => id,
            None => match self.client.get::<Installation>(&format!("/repos/{name}/installation")).await {
                Err(error) if error.is_not_found() => return Ok(None),
                found => found?.id,
            },
        };
        lock(&self.homes).insert(name.to_lowercase(), id);
        let client = self.client.as_installation(id)?;
        let new = || Arc::new(Installed { id, client, pace: Mutex::default() });
        let installed = lock(&self.installations).entry(id).or_insert_with(new).clone();
        Ok(Some(Repository { app: &self.client, app_id: self.id, name: name.to_owned(), installed }))
    }

    /// A token that has expired or was revoked before is no error.
    pub async fn revoke(&self, token: &str) -> Result<()> {
        let revoked = self.client.as_bearer(token)?.crab.apps().revoke_installation_token().await;
        match revoked.map_err(GitHubError::from) {
            Err(GitHubError::Refused { status: 401, .. }) => Ok(()),
            revoked => revoked,
        }
    }

    /// Oldest first.
    pub async fn attempts_since(&self, since: DateTime<Utc>) -> Result<Vec<DeliveryAttempt>> {
        let is_recent = |attempt: &DeliveryAttempt| attempt.delivered_at >= since;
        let attempts = self.client.list_while("/app/hook/deliveries", is_recent).await?;
        Ok(attempts.into_iter().rev().filter(is_recent).collect())
    }

    /// Nothing if GitHub has not kept it.
    pub async fn payload_of(&self, attempt: &DeliveryAttempt) -> Result<Option<Vec<u8>>> {
        let delivery = match self.client.get(&format!("/app/hook/deliveries/{}", attempt.id)).await {
            Err(error) if error.is_not_found() => Value::Null,
            delivery => delivery?,
        };
        let payload = &delivery["request"]["payload"];
        Ok((!payload.is_null()).then(|| payload.to_string().into_bytes()))
    }
}
