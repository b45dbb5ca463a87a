//! Requests through octocrab under one credential, and what their failures mean. Nothing is retried here, since a
//! repeated `POST` can make a duplicate.
//!
//! Most of octocrab's typed routes do not serve. They drop the headers that say when the rate limit is used up, and their
//! models lack a check run's buttons and tag, a workflow run's attempt and title, and an installation's suspension.

use std::sync::Mutex;
use std::time::{Duration, Instant};

use http::{HeaderMap, Method, StatusCode};
use octocrab::{FromResponse, Octocrab, OctocrabBuilder, Page};
use pacegate_frames::mutex::lock;
use pacegate_frames::text::{excerpt, rough_duration};
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::{Result, Site};

const PATIENCE: Duration = Duration::from_secs(15);
const PAUSE_WITHOUT_ADVICE: Duration = Duration::from_secs(60);
const LONGEST_PAUSE: Duration = Duration::from_secs(3700);
/// Of a hundred items each.
pub(crate) const MAX_PAGES: usize = 300;

#[derive(Debug, thiserror::Error)]
pub enum GitHubError {
    #[error("GitHub's rate limit is used up for {}", rough_duration(.0.as_secs_f64()))]
    Limited(Duration),
    /// GitHub did nothing.
    #[error("GitHub answered {status}: {message}")]
    Refused { status: u16, message: String },
    /// GitHub may or may not have acted.
    #[error("GitHub did not answer properly: {0}")]
    Unavailable(String),
    /// A key or token of the caller's is unusable.
    #[error("{0}")]
    Credential(String),
}

pub(crate) struct Client {
    pub crab: Octocrab,
    paused_until: Mutex<Instant>,
}

impl GitHubError {
    pub fn is_not_found(&self) -> bool {
        matches!(self, Self::Refused { status: 404 | 410, .. })
    }

    pub(crate) fn unavailable(error: &dyn std::error::Error) -> Self {
        let root = std::iter::successors(Some(error), |&error| error.source()).last().unwrap_or(error);
        Self::Unavailable(excerpt(root.to_string().lines().next().unwrap_or_default(), 200))
    }
}

pub(crate) fn http_client() -> Result<reqwest::Client> {
    let builder = reqwest::Client::builder().user_agent("pacegate").timeout(PATIENCE);
    builder.build().map_err(|error| GitHubError::unavailable(&error))
}

impl Client {
    /// Has the rights of an App if given its id and key, and else none.
    pub(crate) fn connect(site: &Site, http: &reqwest::Client, app: Option<(u64, &str)>) -> Result<Self> {
        let version = http::HeaderName::from_static("x-github-api-version");
        let mut builder = OctocrabBuilder::new().add_header(version, "2022-11-28".to_owned());
        if let Some((id, key)) = app {
            builder = builder.app_from_rsa_pem(id.into(), key.trim().as_bytes()).map_err(|_| {
                GitHubError::Credential(
                    "the private key is not the RSA .pem file that GitHub gives out".into(),
                )
            })?;
        }
        Ok(Self::of(builder.base_uri(site.api())?.build_with_reqwest(http.clone())?))
    }

    /// An App's, with a new token for one of its installations.
    pub(crate) fn as_installation(&self, id: u64) -> Result<Self> {
        Ok(Self::of(self.crab.installation(id.into())?))
    }

    pub(crate) fn as_bearer(&self, token: &str) -> Result<Self> {
        Ok(Self::of(self.crab.user_access_token(token)?))
    }

    fn of(crab: Octocrab) -> Self {
        Self { crab, paused_until: Mutex::new(Instant::now()) }
    }

    pub(crate) async fn get<T: FromResponse>(&self, route: &str) -> Result<T> {
        self.send(Method::GET, route, None).await
    }

    pub(crate) async fn list<T: DeserializeOwned>(&self, route: &str) -> Result<Vec<T>> {
        self.list_while(route, |_| true).await
    }

    /// Stops after the page whose last item is not `wanted`.
    pub(crate) async fn list_while<T: DeserializeOwned>(
        &self,
        route: &str,
        wanted: impl Fn(&T) -> bool,
    ) -> Result<Vec<T>> {
        let mut items = Vec::new();
        let mut route = format!("{route}{}per_page=100", if route.contains('?') { '&' } else { '?' });
        for _ in 0..MAX_PAGES {
            let page: Page<T> = self.get(&route).await?;
            items.extend(page.items);
            let Some(next) = page.next.filter(|_| items.last().is_some_and(&wanted)) else { break };
            route = next.to_string();
        }
        Ok(items)
    }

    pub(crate) async fn send<T: FromResponse>(
        &self,
        method: Method,
        route: &str,
        body: Option<&Value>,
    ) -> Result<T> {
        let wait = lock(&self.paused_until).saturating_duration_since(Instant::now());
        if !wait.is_zero() {
            return Err(GitHubError::Limited(wait));
        }
        let pause_for = |pause| *lock(&self.paused_until) = Instant::now() + pause;
        let answer = async {
            let request =
                self.crab.build_request(http::Request::builder().method(method).uri(route), body)?;
            let response = octocrab::map_github_error(self.crab.execute(request).await?).await?;
            if let Some(pause) = advised_pause(response.headers(), now()) {
                pause_for(pause);
            }
            Ok(T::from_response(response).await?)
        };
        let answer: Result<T> = answer.await;
        if let Err(GitHubError::Limited(pause)) = answer {
            pause_for(pause);
        }
        answer
    }
}

impl From<octocrab::Error> for GitHubError {
    fn from(error: octocrab::Error) -> Self {
        match error {
            octocrab::Error::GitHub { source, .. } => {
                interpret(source.status_code, &source.headers.unwrap_or_default(), &source.message, now())
            }
            other => Self::unavailable(&other),
        }
    }
}

fn now() -> i64 {
    chrono::Utc::now().timestamp()
}

fn interpret(status: StatusCode, headers: &HeaderMap, message: &str, now: i64) -> GitHubError {
    let says_limit = status == 429 || message.to_lowercase().contains("rate limit");
    match advised_pause(headers, now).or(says_limit.then_some(PAUSE_WITHOUT_ADVICE)) {
        Some(pause) if status == 403 || status == 429 => GitHubError::Limited(pause),
        _ if status.is_client_error() => {
            GitHubError::Refused { status: status.as_u16(), message: excerpt(message, 200) }
        }
        _ => GitHubError::Unavailable(status.to_string()),
    }
}

fn advised_pause(headers: &HeaderMap, now: i64) -> Option<Duration> {
    let number = |name| headers.get(name)?.to_str().ok()?.parse::<i64>().ok();
    let until_reset = number("x-ratelimit-reset").filter(|_| number("x-ratelimit-remaining") == Some(0));
    let seconds = number("retry-after").or(until_reset.map(|reset| reset.saturating_sub(now)))?;
    Some(Duration::from_secs(seconds.max(1) as u64).min(LONGEST_PAUSE))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_rate_limit_is_told_from_a_refusal_and_says_how_long_to_wait() {
        let told = |status: u16, headers: &[(&str, &str)], message| {
            let headers = headers.iter().map(|(name, value)| (name.parse().unwrap(), value.parse().unwrap()));
            interpret(status.try_into().unwrap(), &headers.collect(), message, 1000).to_string()
        };
        let (spent, reset) = (("x-ratelimit-remaining", "0"), ("x-ratelimit-reset", "1300"));
        for (error, expected) in [
            (told(403, &[("retry-after", "7"), spent, reset], ""), "used up for 7 s"),
            (told(403, &[spent, reset], ""), "used up for 5 min"),
            (told(403, &[], "You have exceeded a secondary rate limit"), "used up for 60 s"),
            (told(429, &[], ""), "used up for 60 s"),
            (told(403, &[("x-ratelimit-remaining", "9"), reset], "Suspended"), "answered 403: Suspended"),
            (told(502, &[], "<html>"), "did not answer properly: 502 Bad Gateway"),
        ] {
            assert!(error.ends_with(expected), "{error}");
        }
    }
}
