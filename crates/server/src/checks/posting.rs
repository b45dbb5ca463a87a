//! Makes the forge show what it should, one commit at a time. Any step can be cut short and done again.

use std::time::Duration;

use pacegate_api::ProjectId;
use pacegate_github::checks::{CheckRun, Post, Status};
use pacegate_github::{GitHubError, Repository};
use pacegate_lab::forge::KnownPullRequest;
use pacegate_lab::merge::Conclusion;
use pacegate_plan::git::Sha;
use pacegate_report::markdown;
use pacegate_store::github::outbox::{self, Due};
use pacegate_store::github::posts::{self, Posted};
use pacegate_store::github::pull_requests;
use pacegate_store::{Connection, PgConnection, PgPool, gitlab, projects};
use tokio::sync::Mutex;

use crate::app::App;
use crate::error::Result;

const COMMENT: &str = "comment";
/// GitHub works on a request for up to ten seconds, and ours may have waited a moment for its turn.
const UNTIL_SETTLED: Duration = Duration::from_secs(12);

/// The connection whose lock makes this server the only sender.
type Turn<'c> = Mutex<&'c mut PgConnection>;

/// Returns the time until more is due.
pub(crate) async fn send_next(app: App) -> Result<Option<Duration>> {
    let due_in = outbox::next_due(&app.db).await?;
    if due_in != Some(Duration::ZERO) {
        return Ok(due_in);
    }
    let mut tx = app.db.begin().await?;
    if let Some(due) = outbox::claim(&mut tx).await? {
        match send(&app, &due, &Mutex::new(&mut *tx)).await {
            Ok(()) => outbox::finish(&mut tx, &due).await?,
            Err(error) => {
                tracing::warn!(
                    project = due.project,
                    sha = due.sha.short(),
                    "not reported yet: {}",
                    error.message
                );
                outbox::postpone(&mut tx, &due, &error.message, error.retry_after).await?;
            }
        }
    }
    tx.commit().await?;
    Ok(due_in)
}

async fn send(app: &App, due: &Due, turn: &Turn<'_>) -> Result<()> {
    let project = projects::named(&app.db, &due.project).await?;
    if let Some(link) = gitlab::of_project(&app.db, project.id).await? {
        super::on_gitlab::send(app, &project, &link, &due.sha).await?;
    }
    if project.github.is_none() {
        return Ok(());
    }
    let link = app.github.required_link().await?;
    let (sha, dashboard) = (&due.sha, &link.stored.dashboard_url);
    let repository = link.repository_of(&project).await?;
    let board = |place| Board { db: &app.db, repository: &repository, project_id: project.id, place, turn };

    let on_commit = board(Place::Commit(sha));
    let mut posted = on_commit.posted().await?;
    let wanted = super::wanted(app, &project, sha, dashboard).await?;
    let is_stranded =
        |post: &Posted| post.conclusion.is_none() && wanted.iter().all(|check| check.name != post.name);
    for check in &wanted {
        // A check that a software host has taken is renamed.
        let own = posted.iter().position(|post| post.name == check.name);
        let renamed =
            || posted.iter().position(|post| is_stranded(post) && stem(&check.name) == stem(&post.name));
        let earlier = own.or_else(renamed).map(|index| posted.remove(index));
        on_commit
            .show(&check.name, &Post::Check { sha: sha.clone(), check: check.clone() }, earlier.as_ref())
            .await?;
    }
    for post in posted.iter().filter(|post| matches!(post.conclusion.as_deref(), None | Some("skipped"))) {
        let check = super::vacated(&post.name, format!("{dashboard}/projects/{}", project.name));
        on_commit.show(&post.name, &Post::Check { sha: sha.clone(), check }, Some(post)).await?;
    }

    for KnownPullRequest { number: pull_request, .. } in
        pull_requests::with_head(&app.db, project.id, sha).await?
    {
        let on_pull = board(Place::PullRequest(pull_request));
        let earlier = on_pull.posted().await?.pop();
        // A new comment notifies people, which a skipped check is not worth.
        let is_worth_it =
            |check: &CheckRun| earlier.is_some() || check.status != Status::Completed(Conclusion::Skipped);
        if wanted.iter().any(is_worth_it) {
            let text = markdown::comment(sha, &wanted.iter().map(super::comment_row).collect::<Vec<_>>());
            on_pull.show(COMMENT, &Post::Comment { pull_request, text }, earlier.as_ref()).await?;
        }
    }
    Ok(())
}

fn stem(name: &str) -> &str {
    name.split(" (").next().unwrap_or(name)
}

/// Our posts in one place.
struct Board<'a, 'c> {
    turn: &'a Turn<'c>,
    db: &'a PgPool,
    repository: &'a Repository<'a>,
    project_id: ProjectId,
    place: Place<'a>,
}

#[derive(Clone, Copy)]
enum Place<'a> {
    Commit(&'a Sha),
    PullRequest(i32),
}

impl Board<'_, '_> {
    /// Those that GitHub has, as it has them. Any whose last write was never answered is looked up.
    async fn posted(&self) -> Result<Vec<Posted>> {
        let mut existing = Vec::new();
        for mut post in posts::at(self.db, self.project_id, &self.key()).await? {
            if post.digest.is_none() {
                let age = Duration::from_secs_f64(post.age_seconds.max(0.0));
                tokio::time::sleep(UNTIL_SETTLED.saturating_sub(age)).await;
                let found = match self.place {
                    Place::Commit(sha) => self.repository.find_check(sha, &post.tag).await?,
                    Place::PullRequest(number) => self.repository.find_comment(number, &post.tag).await?,
                };
                let Some(found) = found else {
                    posts::forget(self.db, &post.tag).await?;
                    continue;
                };
                (post.github_id, post.conclusion) = (Some(found.id), found.conclusion);
            }
            existing.push(post);
        }
        Ok(existing)
    }

    async fn show(&self, name: &str, post: &Post, earlier: Option<&Posted>) -> Result<()> {
        let (hash, conclusion) = (post.content_hash(), post.conclusion().map(|it| it.to_string()));
        // GitHub does not reopen a completed check run. It shows only the newest of each name.
        let editable =
            earlier.filter(|earlier| earlier.conclusion.is_none() || earlier.conclusion == conclusion);
        let (tag, id) = match editable {
            Some(Posted { digest: Some(shown), .. }) if *shown == hash => return Ok(()),
            Some(Posted { tag, github_id: Some(id), .. }) => self.update(name, post, tag, *id).await?,
            _ => self.create(name, post, earlier.map(|earlier| earlier.tag.as_str())).await?,
        };
        Ok(posts::confirm(self.db, &tag, id, conclusion.as_deref(), &hash).await?)
    }

    /// Returns the post's tag and GitHub's id for it, like the next.
    async fn update(&self, name: &str, post: &Post, tag: &str, id: i64) -> Result<(String, i64)> {
        posts::begin_update(self.db, tag, name).await?;
        self.check_turn().await?;
        match self.repository.update(post, tag, id).await {
            // Someone has deleted it.
            Err(error) if error.is_not_found() && matches!(post, Post::Comment { .. }) => {
                self.create(name, post, Some(tag)).await
            }
            updated => Ok(updated.map(|()| (tag.to_owned(), id))?),
        }
    }

    async fn create(&self, name: &str, post: &Post, seen: Option<&str>) -> Result<(String, i64)> {
        let tag = posts::begin(self.db, self.project_id, &self.key(), name, seen).await?;
        self.check_turn().await?;
        let created = self.repository.create(post, &tag).await;
        if let Err(GitHubError::Refused { .. } | GitHubError::Limited(_)) = created {
            posts::forget(self.db, &tag).await?;
        }
        Ok((tag, created?))
    }

    /// A lock is lost silently with its connection. If it holds now, whoever gets it next finds our write
    /// noted, and waits for it to settle.
    async fn check_turn(&self) -> Result<()> {
        Ok(self.turn.lock().await.ping().await?)
    }

    fn key(&self) -> String {
        match self.place {
            Place::Commit(sha) => sha.to_string(),
            Place::PullRequest(number) => number.to_string(),
        }
    }
}
