//! The identity token of a GitHub Actions job.

use std::time::{Duration, Instant};

use jsonwebtoken::errors::ErrorKind;
use jsonwebtoken::jwk::JwkSet;
use jsonwebtoken::{Algorithm, DecodingKey, Validation};
use pacegate_plan::git::Sha;
use serde::de::{DeserializeOwned, Error};
use serde::{Deserialize, Deserializer};
use tokio::sync::Mutex;

use crate::dispatch::file_name;
use crate::{GitHubError, Result, Site};

const KEYS_LAST: Duration = Duration::from_secs(3600);
/// Anyone can send a token that names an unknown key.
const LEAST_BETWEEN_FETCHES: Duration = Duration::from_secs(10);

/// `sub` is left out, since its form differs between repositories.
#[derive(Debug, Deserialize)]
pub struct ActionsIdentity {
    #[serde(deserialize_with = "from_text")]
    pub repository_id: i64,
    pub repository: String,
    pub sha: Sha,
    #[serde(rename = "ref")]
    pub git_ref: String,
    #[serde(deserialize_with = "from_text")]
    pub run_id: i64,
    #[serde(deserialize_with = "from_text")]
    pub run_attempt: i32,
    pub event_name: String,
    /// The branch that a pull request goes into.
    pub base_ref: Option<String>,
    pub actor: String,
    workflow_ref: String,
    iss: String,
}

/// Whoever signs those tokens on one GitHub.
pub struct ActionsIssuer {
    site: Site,
    http: reqwest::Client,
    signing_keys: Mutex<SigningKeys>,
}

#[derive(Default)]
struct SigningKeys {
    asked_at: Option<Instant>,
    keys: Option<JwkSet>,
}

impl ActionsIdentity {
    /// The workflow's file name, unless the file is in another repository.
    pub fn workflow(&self) -> Option<&str> {
        self.workflow_ref.strip_prefix(&format!("{}/.github/", self.repository)).map(file_name)
    }

    /// When set, `sha` may hold a fork's code.
    pub fn is_for_pull_request(&self) -> bool {
        self.event_name.starts_with("pull_request") || self.git_ref.starts_with("refs/pull/")
    }

    pub fn pull_request(&self) -> Option<i32> {
        self.git_ref.strip_prefix("refs/pull/")?.split('/').next()?.parse().ok()
    }
}

impl ActionsIssuer {
    pub(crate) fn new(site: Site, http: reqwest::Client) -> Self {
        Self { site, http, signing_keys: Mutex::default() }
    }

    pub async fn verify(&self, token: &str, audience: &str) -> Result<ActionsIdentity> {
        let refused = |why: &str| GitHubError::Credential(format!("the Actions token {why}"));
        let key_id = jsonwebtoken::decode_header(token).ok().and_then(|header| header.kid);
        let key = self.signing_key(&key_id.ok_or_else(|| refused("is missing or is not a JWT"))?).await?;
        let key = key.ok_or_else(|| refused(&format!("was not signed by {}", self.site.oidc_issuer())))?;
        let mut validation = Validation::new(Algorithm::RS256);
        validation.set_audience(&[audience]);
        validation.set_required_spec_claims(&["exp", "aud", "iss"]);
        validation.validate_nbf = true;
        let decoded = jsonwebtoken::decode(token, &key, &validation).map_err(|error| match error.kind() {
            ErrorKind::ExpiredSignature => refused("has expired"),
            ErrorKind::InvalidAudience => refused(&format!("is for another audience; ask for `{audience}`")),
            _ => refused(&format!("is not valid: {error}")),
        });
        let identity: ActionsIdentity = decoded?.claims;
        if !self.site.is_oidc_issuer(&identity.iss) {
            return Err(refused(&format!("was not issued by {}", self.site.oidc_issuer())));
        }
        Ok(identity)
    }

    async fn signing_key(&self, id: &str) -> Result<Option<DecodingKey>> {
        let mut cache = self.signing_keys.lock().await;
        let is_known = cache.keys.as_ref().is_some_and(|keys| keys.find(id).is_some());
        let good_for = if is_known { KEYS_LAST } else { LEAST_BETWEEN_FETCHES };
        if cache.asked_at.is_none_or(|asked_at| asked_at.elapsed() > good_for) {
            *cache = SigningKeys { asked_at: Some(Instant::now()), keys: None };
            #[derive(Deserialize)]
            struct Discovery {
                jwks_uri: String,
            }
            let discovery = format!("{}/.well-known/openid-configuration", self.site.oidc_issuer());
            let Discovery { jwks_uri } = self.fetch(&discovery).await?;
            cache.keys = Some(self.fetch(&jwks_uri).await?);
        }
        let missing = || GitHubError::Unavailable("its signing keys could not be read".to_owned());
        Ok(cache.keys.as_ref().ok_or_else(missing)?.find(id).and_then(|key| DecodingKey::from_jwk(key).ok()))
    }

    async fn fetch<T: DeserializeOwned>(&self, url: &str) -> Result<T> {
        let fetched = async { self.http.get(url).send().await?.error_for_status()?.json().await };
        fetched.await.map_err(|error| GitHubError::unavailable(&error))
    }
}

fn from_text<'de, D: Deserializer<'de>, T: std::str::FromStr>(deserializer: D) -> Result<T, D::Error> {
    String::deserialize(deserializer)?.parse().map_err(|_| D::Error::custom("an id is not a number"))
}
