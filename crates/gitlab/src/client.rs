//! Calls to GitLab's REST API. Each write follows a look at what is there, so one whose answer was lost does no harm.

use std::collections::HashSet;
use std::sync::OnceLock;
use std::time::Duration;

use pacegate_frames::text::excerpt;
use pacegate_lab::forge::KnownPullRequest;
use pacegate_plan::git::Sha;
use reqwest::redirect::Policy;
use reqwest::{Method, RequestBuilder, StatusCode};
use serde::Deserialize;
use serde::de::{DeserializeOwned, IgnoredAny};
use serde_json::{Value, json};

use crate::events::head_ref;
use crate::home::Home;
use crate::statuses::{Pipeline, Status, to_post};

const PATIENCE: Duration = Duration::from_secs(15);
const MAX_ANSWER_BYTES: usize = 16 << 20;
const PAGE_LENGTH: usize = 100;
const MAX_PAGES: usize = 20;
const NEWEST_PIPELINES: usize = 20;
/// GitLab's access level of a developer, who may push.
const DEVELOPER: u32 = 30;
const COMMENT_MARK: &str = "<!-- pacegate -->";

type Result<T, E = GitLabError> = std::result::Result<T, E>;

#[derive(Debug, thiserror::Error)]
pub enum GitLabError {
    #[error("GitLab answered {status}: {message}")]
    Refused { status: u16, message: String },
    #[error("GitLab's rate limit is used up")]
    Limited(Duration),
    #[error("GitLab did not answer within {} s", PATIENCE.as_secs())]
    Silent,
    #[error("GitLab cannot be used: {0}")]
    Unavailable(String),
}

/// The connections to every GitLab. Reading the system's certificates is left until the first call.
#[derive(Default)]
pub struct Http(OnceLock<reqwest::Client>);

/// Who a token is, and the project that it was asked about.
#[derive(Debug, Clone, Copy)]
pub struct Identity {
    pub project_id: i64,
    pub user_id: i64,
}

/// One project on GitLab, as one token sees it.
pub struct Repository<'a> {
    api: Api<'a>,
    identity: Identity,
}

struct Api<'a> {
    http: &'a Http,
    site: String,
    token: String,
}

#[derive(Deserialize)]
struct Identified {
    id: i64,
}

impl Http {
    /// Refuses a token that could not post statuses.
    pub async fn identify(&self, home: &Home, token: &str) -> Result<Identity> {
        #[derive(Deserialize)]
        struct Token {
            scopes: Vec<String>,
        }
        let api = Api { http: self, site: home.site.clone(), token: token.to_owned() };
        let user: Identified = api.get("user").await?;
        let project: Identified = api.get(&format!("projects/{}", home.path.replace('/', "%2F"))).await?;
        let identity = Identity { project_id: project.id, user_id: user.id };
        let refused = |message: &str| Err(GitLabError::Refused { status: 403, message: message.to_owned() });
        // Other kinds of token cannot describe themselves.
        if let Ok(Token { scopes }) = api.get::<Token>("personal_access_tokens/self").await
            && scopes.iter().all(|scope| scope.starts_with("read_"))
        {
            return refused("the token can only read; it needs the scope `api`");
        }
        let repository = Repository { api, identity };
        if !repository.can_write(user.id).await? {
            return refused("the token needs the role Developer, or Maintainer for protected branches");
        }
        Ok(identity)
    }

    pub fn repository(&self, site: &str, token: String, identity: Identity) -> Repository<'_> {
        Repository { api: Api { http: self, site: site.to_owned(), token }, identity }
    }

    /// It follows no redirect, which would take the token along.
    fn client(&self) -> Result<&reqwest::Client> {
        if let Some(client) = self.0.get() {
            return Ok(client);
        }
        let client =
            reqwest::Client::builder().redirect(Policy::none()).timeout(PATIENCE).user_agent("pacegate");
        let client = client.build()?;
        Ok(self.0.get_or_init(|| client))
    }
}

impl Repository<'_> {
    pub async fn can_write(&self, user_id: i64) -> Result<bool> {
        #[derive(Deserialize)]
        struct Member {
            access_level: u32,
        }
        let member = found(self.api.get::<Member>(&self.route(&format!("members/all/{user_id}"))).await)?;
        Ok(member.is_some_and(|member| member.access_level >= DEVELOPER))
    }

    /// Makes each pipeline that can stand for the commit show what is `wanted` for the branches that it leads into.
    /// One is made for each merge request that has none, or else on `branch` if the commit has none at all.
    ///
    /// Returns the merge requests that go by no pipeline of this project, and so by none of our statuses.
    pub async fn show_statuses(
        &self,
        sha: &Sha,
        wanted: &(dyn Fn(&[&str]) -> Vec<Status> + Sync),
        merge_requests: &[KnownPullRequest],
        branch: Option<&str>,
    ) -> Result<Vec<i32>> {
        let wanted_on = |git_ref: &str| {
            let is_its = |it: &&KnownPullRequest| {
                it.source_branch.as_deref() == Some(git_ref) || head_ref(it.number) == git_ref
            };
            let targets: Vec<&str> =
                merge_requests.iter().filter(is_its).map(|it| it.target_branch.as_str()).collect();
            if targets.is_empty() { wanted(&[git_ref]) } else { wanted(&targets) }
        };
        let route =
            self.route(&format!("pipelines?sha={sha}&order_by=id&sort=desc&per_page={NEWEST_PIPELINES}"));
        let (mut served, mut out_of_reach) = (HashSet::new(), Vec::new());
        for pipeline in self.api.get::<Vec<Pipeline>>(&route).await? {
            if self
                .show_in(&pipeline, &wanted_on(&pipeline.git_ref), !served.contains(&pipeline.git_ref))
                .await?
            {
                served.insert(pipeline.git_ref);
            }
        }
        for request in merge_requests {
            let (own_ref, head) = (head_ref(request.number), self.head_pipeline(request.number, sha).await?);
            if head.is_none() && request.source_branch.is_none() {
                out_of_reach.push(request.number);
            }
            // Merged results and merge trains run on a commit that GitLab made of this one.
            let prefix = own_ref.trim_end_matches("head");
            if let Some(merged) = head.filter(|it| it.git_ref.starts_with(prefix) && it.git_ref != own_ref)
                && self.show_in(&merged, &wanted_on(&own_ref), true).await?
            {
                served.insert(own_ref.clone());
            }
            let git_ref = request.source_branch.as_ref().unwrap_or(&own_ref);
            if !served.contains(&own_ref) && served.insert(git_ref.clone()) {
                self.post(sha, &to_post(&wanted_on(git_ref), &[], true), json!({ "ref": git_ref })).await?;
            }
        }
        if served.is_empty() {
            let place = branch.map_or(json!({}), |branch| json!({ "ref": branch }));
            self.post(sha, &to_post(&wanted_on(branch.unwrap_or_default()), &[], true), place).await?;
        }
        Ok(out_of_reach)
    }

    /// False if it takes no statuses, as an archived pipeline or a scan's does not.
    async fn show_in(&self, pipeline: &Pipeline, wanted: &[Status], is_newest: bool) -> Result<bool> {
        let due = to_post(wanted, &self.own_statuses(&pipeline.sha, pipeline.id).await?, is_newest);
        self.post(&pipeline.sha, &due, json!({ "pipeline_id": pipeline.id })).await
    }

    /// The one that the merge request goes by, if that is in this project and its head is still `sha`.
    async fn head_pipeline(&self, number: i32, sha: &Sha) -> Result<Option<Pipeline>> {
        #[derive(Deserialize)]
        struct MergeRequest {
            sha: Option<Sha>,
            head_pipeline: Option<Pipeline>,
        }
        let request =
            found(self.api.get::<MergeRequest>(&self.route(&format!("merge_requests/{number}"))).await)?;
        let pipeline = request.filter(|it| it.sha.as_ref() == Some(sha)).and_then(|it| it.head_pipeline);
        Ok(pipeline.filter(|it| it.project_id == self.identity.project_id))
    }

    /// Edits our one comment on a merge request. If there is none, it is made only if `may_begin`.
    pub async fn show_comment(&self, number: i32, text: &str, may_begin: bool) -> Result<()> {
        #[derive(Deserialize)]
        struct Note {
            id: i64,
            body: String,
            author: Option<Identified>,
        }
        let route = self.route(&format!("merge_requests/{number}/notes"));
        let listing = format!("{route}?sort=asc&activity_filter=only_comments");
        let is_ours = |note: &Note| self.is_us(note.author.as_ref()) && note.body.starts_with(COMMENT_MARK);
        let Some(mut ours) = found(self.api.list(&listing, is_ours).await)? else { return Ok(()) };
        // GitLab trims a comment.
        let body = format!("{COMMENT_MARK}\n{}", text.trim_end());
        let request = match ours.pop() {
            Some(note) if note.body.trim_end() != body => {
                self.api.request(Method::PUT, &format!("{route}/{}", note.id))?
            }
            None if may_begin => self.api.request(Method::POST, &route)?,
            _ => return Ok(()),
        };
        send::<IgnoredAny>(request.json(&json!({ "body": body }))).await.map(drop)
    }

    async fn own_statuses(&self, sha: &Sha, pipeline_id: i64) -> Result<Vec<Status>> {
        #[derive(Deserialize)]
        struct Listed {
            #[serde(flatten)]
            status: Status,
            author: Option<Identified>,
        }
        let route = self
            .route(&format!("repository/commits/{sha}/statuses?stage=external&pipeline_id={pipeline_id}"));
        // Another's status of our name is replaced by ours, and the token may serve other tools too.
        let is_ours = |it: &Listed| self.is_us(it.author.as_ref()) && it.status.name.starts_with("pacegate");
        let listed = found(self.api.list(&route, is_ours).await)?.unwrap_or_default();
        Ok(listed.into_iter().map(|listed| listed.status).collect())
    }

    /// False if GitLab has no such place, or no longer has the commit.
    async fn post(&self, sha: &Sha, statuses: &[Status], place: Value) -> Result<bool> {
        for status in statuses {
            let mut body = json!(status);
            place.as_object().into_iter().flatten().for_each(|(key, value)| body[key] = value.clone());
            let request = self.api.request(Method::POST, &self.route(&format!("statuses/{sha}")))?;
            if found(send::<IgnoredAny>(request.json(&body)).await)?.is_none() {
                return Ok(false);
            }
        }
        Ok(true)
    }

    fn is_us(&self, author: Option<&Identified>) -> bool {
        author.is_some_and(|author| author.id == self.identity.user_id)
    }

    fn route(&self, rest: &str) -> String {
        format!("projects/{}/{rest}", self.identity.project_id)
    }
}

impl Api<'_> {
    fn request(&self, method: Method, route: &str) -> Result<RequestBuilder> {
        Ok(self
            .http
            .client()?
            .request(method, format!("{}/api/v4/{route}", self.site))
            .bearer_auth(&self.token))
    }

    async fn get<T: DeserializeOwned>(&self, route: &str) -> Result<T> {
        Ok(send(self.request(Method::GET, route)?).await?.0)
    }

    /// A page can be short and yet not the last, since GitLab filters it afterwards.
    async fn list<T: DeserializeOwned>(&self, route: &str, keeps: impl Fn(&T) -> bool) -> Result<Vec<T>> {
        let mut kept = Vec::new();
        for page in 1..=MAX_PAGES {
            let request =
                self.request(Method::GET, &format!("{route}&per_page={PAGE_LENGTH}&page={page}"))?;
            let (items, has_more) = send::<Vec<T>>(request).await?;
            kept.extend(items.into_iter().filter(&keeps));
            if !has_more {
                return Ok(kept);
            }
        }
        let too_long =
            || GitLabError::Unavailable(format!("a list has over {} entries", MAX_PAGES * PAGE_LENGTH));
        if kept.is_empty() { Err(too_long()) } else { Ok(kept) }
    }
}

/// Also says whether another page follows.
async fn send<T: DeserializeOwned>(request: RequestBuilder) -> Result<(T, bool)> {
    let mut response = request.send().await?;
    let number = |name: &str| response.headers().get(name)?.to_str().ok()?.parse::<u64>().ok();
    let (status, pause, has_more) =
        (response.status(), number("retry-after"), number("x-next-page").is_some());
    if status == StatusCode::TOO_MANY_REQUESTS {
        return Err(GitLabError::Limited(Duration::from_secs(pause.unwrap_or(60).clamp(1, 3600))));
    }
    let mut body = Vec::new();
    while let Some(chunk) = response.chunk().await? {
        body.extend_from_slice(&chunk);
        if body.len() > MAX_ANSWER_BYTES {
            return Err(GitLabError::Unavailable(format!(
                "its answer is over {} MiB",
                MAX_ANSWER_BYTES >> 20
            )));
        }
    }
    if !status.is_success() {
        let answer: Value = serde_json::from_slice(&body).unwrap_or_default();
        let said = ["message", "error_description", "error"].iter().find_map(|key| answer.get(*key));
        let said = said.map(|said| said.as_str().map_or_else(|| said.to_string(), String::from));
        let message = excerpt(said.as_deref().or(status.canonical_reason()).unwrap_or_default(), 200);
        return Err(GitLabError::Refused { status: status.as_u16(), message });
    }
    let unread = |_| GitLabError::Unavailable("its answer is not that of GitLab's API".to_owned());
    Ok((serde_json::from_slice(&body).map_err(unread)?, has_more))
}

/// Nothing for a 404.
fn found<T>(answer: Result<T>) -> Result<Option<T>> {
    match answer {
        Err(GitLabError::Refused { status: 404, .. }) => Ok(None),
        answer => answer.map(Some),
    }
}

impl From<reqwest::Error> for GitLabError {
    fn from(error: reqwest::Error) -> Self {
        if error.is_timeout() {
            return Self::Silent;
        }
        let error = error.without_url();
        let causes = std::iter::successors(Some(&error as &dyn std::error::Error), |error| error.source());
        Self::Unavailable(excerpt(&causes.last().map(ToString::to_string).unwrap_or_default(), 200))
    }
}
