//! The App itself: where it is installed, and the tokens that it can give out.

use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, Mutex};

use http::Method;
use serde::Deserialize;
use serde_json::Value;

use crate::caller::{Caller, http_client};
use crate::events::{Account, RepositoryRef};
use crate::oidc::SigningKeys;
use crate::pace::Pace;
use crate::{Features, GitHubError, Repository, Result, Site, locked};

pub struct GitHubApp {
    pub site: Site,
    pub id: u64,
    pub(crate) http: reqwest::Client,
    pub(crate) caller: Caller,
    pub(crate) signing_keys: tokio::sync::Mutex<SigningKeys>,
    /// Shared, since each one caches its token and knows its rate limit.
    installations: Mutex<HashMap<u64, Arc<Installed>>>,
    /// By the repository's name in lower case.
    homes: Mutex<HashMap<String, u64>>,
}

pub(crate) struct Installed {
    pub id: u64,
    pub caller: Caller,
    pub pace: Mutex<Pace>,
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

impl Grants {
    /// What is missing for dispatches and checks, and for these triggers.
    pub fn lacking(&self, features: Features) -> Vec<String> {
        let is_granted = |name: &str, level: &str| {
            self.permissions.get(name).is_some_and(|granted| granted == level || granted == "write")
        };
        let permissions = features.permissions().filter(|(name, level)| !is_granted(name, level));
        let events = features.events().filter(|event| !self.events.iter().any(|heard| heard == event));
        let permissions = permissions.map(|(name, level)| format!("the permission `{name}: {level}`"));
        permissions.chain(events.map(|event| format!("the event `{event}`"))).collect()
    }
}

impl GitHubApp {
    pub fn new(site: Site, id: u64, private_key: &str) -> Result<Self> {
        let http = http_client()?;
        let caller = Caller::connect(&site, &http, Some((id, private_key)))?;
        let (installations, homes, signing_keys) = Default::default();
        Ok(Self { site, id, http, caller, signing_keys, installations, homes })
    }

    pub async fn registration(&self) -> Result<Registration> {
        self.caller.get("/app").await
    }

    pub async fn installations(&self) -> Result<Vec<Installation>> {
        self.caller.list("/app/installations", None).await
    }

    pub async fn repositories_of(&self, installation: &Installation) -> Result<Vec<RepositoryRef>> {
        self.with_new_token(installation.id)?.list("/installation/repositories", Some("repositories")).await
    }

    /// Nothing if the App is not installed on `owner/name`.
    pub async fn repository(&self, name: &str) -> Result<Option<Repository<'_>>> {
        let known = locked(&self.homes).get(&name.to_lowercase()).copied();
        let id = match known {
            Some(id) => id,
            None => match self.caller.get::<Installation>(&format!("/repos/{name}/installation")).await {
                Err(error) if error.is_not_found() => return Ok(None),
                found => found?.id,
            },
        };
        locked(&self.homes).insert(name.to_lowercase(), id);
        Ok(Some(Repository { app: self, name: name.to_owned(), installed: self.installed(id)? }))
    }

    pub(crate) async fn mint(&self, installation: u64, request: Value) -> Result<String> {
        #[derive(Deserialize)]
        struct Minted {
            token: String,
        }
        let route = format!("/app/installations/{installation}/access_tokens");
        Ok(self.caller.send::<Minted>(Method::POST, &route, Some(&request)).await?.token)
    }

    /// A token that has expired or was revoked before is no error.
    pub async fn revoke(&self, token: &str) -> Result<()> {
        match self.as_bearer(token)?.send::<Value>(Method::DELETE, "/installation/token", None).await {
            Ok(_) | Err(GitHubError::Refused { status: 401, .. }) => Ok(()),
            Err(error) => Err(error),
        }
    }

    pub(crate) fn as_bearer(&self, token: &str) -> Result<Caller> {
        Caller::of(self.caller.crab.user_access_token(token))
    }

    /// A token from before a repository was added may not see it.
    pub(crate) fn with_new_token(&self, installation: u64) -> Result<Caller> {
        Caller::of(self.caller.crab.installation(installation.into()))
    }

    fn installed(&self, id: u64) -> Result<Arc<Installed>> {
        let caller = self.with_new_token(id)?;
        let new = || Arc::new(Installed { id, caller, pace: Mutex::default() });
        Ok(locked(&self.installations).entry(id).or_insert_with(new).clone())
    }
}
