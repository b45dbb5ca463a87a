//! What the App does in one repository.

use std::sync::{Arc, Mutex};
use std::time::Instant;

use chrono::{DateTime, SecondsFormat, Utc};
use http::Method;
use pacegate_frames::mutex::lock;
use pacegate_plan::git::Sha;
use serde::Deserialize;
use serde_json::{Value, json};
use url::form_urlencoded::byte_serialize;

use crate::checks::Post;
use crate::client::{Client, MAX_PAGES};
use crate::events::{RepositoryRef, WorkflowRun};
use crate::pace::Pace;
use crate::{GitHubError, Result};

pub struct Repository<'a> {
    /// It has the App's own rights.
    pub(crate) app: &'a Client,
    pub(crate) app_id: u64,
    pub(crate) name: String,
    pub(crate) installed: Arc<Installed>,
}

pub(crate) struct Installed {
    pub id: u64,
    pub client: Client,
    pub pace: Mutex<Pace>,
}

/// A check run or a comment, as GitHub has it.
#[derive(Deserialize)]
pub struct Found {
    pub id: i64,
    pub conclusion: Option<String>,
    external_id: Option<String>,
    body: Option<String>,
}

impl Repository<'_> {
    pub async fn describe(&self) -> Result<RepositoryRef> {
        // A token from before the repository was added may not see it.
        self.app.as_installation(self.installed.id)?.get(&self.route("")).await
    }

    /// A token that reads this repository and `others` of the same owner for an hour, and does nothing else.
    pub async fn read_only_token(&self, others: &[String]) -> Result<String> {
        #[derive(Deserialize)]
        struct Minted {
            token: String,
        }
        let names = [&self.name].into_iter().chain(others).filter_map(|name| name.split('/').nth(1));
        let request =
            json!({ "repositories": names.collect::<Vec<_>>(), "permissions": { "contents": "read" } });
        let route = format!("/app/installations/{}/access_tokens", self.installed.id);
        Ok(self.app.send::<Minted>(Method::POST, &route, Some(&request)).await?.token)
    }

    pub async fn dispatched_runs(&self, workflow: &str, since: DateTime<Utc>) -> Result<Vec<WorkflowRun>> {
        let created = format!(">={}", since.to_rfc3339_opts(SecondsFormat::Secs, true));
        let (workflow, created) = (encoded(workflow), encoded(&created));
        let route = format!("/actions/workflows/{workflow}/runs?event=workflow_dispatch&created={created}");
        self.installed.client.list(&self.route(&route)).await
    }

    pub async fn can_write(&self, login: &str) -> Result<bool> {
        let route = self.route(&format!("/collaborators/{}/permission", encoded(login)));
        match self.installed.client.get::<Value>(&route).await {
            Err(error) if error.is_not_found() => Ok(false),
            answer => Ok(matches!(answer?["permission"].as_str(), Some("admin" | "write"))),
        }
    }

    /// `tag` is ours, and lets `find` tell whether a creation whose answer was lost took effect.
    pub async fn create(&self, post: &Post, tag: &str) -> Result<i64> {
        let (route, mut body) = (self.route(&post.collection()), post.body(tag));
        if let Post::Check { sha, .. } = post {
            body["head_sha"] = json!(sha);
        }
        self.write(Method::POST, &route, &body).await
    }

    pub async fn update(&self, post: &Post, tag: &str, id: i64) -> Result<()> {
        self.write(Method::PATCH, &self.route(&post.member(id)), &post.body(tag)).await.map(drop)
    }

    pub async fn find_check(&self, sha: &Sha, tag: &str) -> Result<Option<Found>> {
        // octocrab's `Page` does not know this list.
        #[derive(Deserialize)]
        struct Checks {
            check_runs: Vec<Found>,
        }
        let route = self.route(&format!("/commits/{sha}/check-runs?filter=all&app_id={}", self.app_id));
        for page in 1..=MAX_PAGES {
            let Checks { check_runs } =
                self.installed.client.get(&format!("{route}&per_page=100&page={page}")).await?;
            let is_past_the_end = check_runs.is_empty();
            let found = check_runs.into_iter().find(|check| check.external_id.as_deref() == Some(tag));
            if found.is_some() || is_past_the_end {
                return Ok(found);
            }
        }
        Ok(None)
    }

    pub async fn find_comment(&self, pull_request: i32, tag: &str) -> Result<Option<Found>> {
        let route = self.route(&format!("/issues/{pull_request}/comments"));
        let comments: Vec<Found> = self.installed.client.list(&route).await?;
        // The first, since a later one may quote it.
        Ok(comments.into_iter().find(|comment| comment.body.as_ref().is_some_and(|body| body.contains(tag))))
    }

    async fn write(&self, method: Method, route: &str, body: &Value) -> Result<i64> {
        let turn = lock(&self.installed.pace).book(method == Method::POST, Instant::now());
        tokio::time::sleep_until(turn.map_err(GitHubError::Limited)?.into()).await;
        Ok(self.installed.client.send::<Found>(method, route, Some(body)).await?.id)
    }

    fn route(&self, rest: &str) -> String {
        format!("/repos/{}{rest}", self.name)
    }
}

fn encoded(text: &str) -> String {
    byte_serialize(text.as_bytes()).collect::<String>().replace('+', "%20")
}
