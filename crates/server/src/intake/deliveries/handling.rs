//! What the handlers of all events share.

use std::sync::Arc;
use std::time::Duration;

use chrono::Utc;
use pacegate_api::{DeliveryId, DeliveryState, Project, RequestSource};
use pacegate_frames::text::{counted, excerpt};
use pacegate_github::events::{Event, Metadata, PayloadError};
use pacegate_gitlab::events as gitlab;
use pacegate_lab::forge::PullRequest;
use pacegate_lab::trigger::{Occasion, Trigger};
use pacegate_plan::git::{Revision, Sha};
use pacegate_plan::plan::Selection;
use pacegate_store::github::deliveries::{self, Pending};
use pacegate_store::github::holds::Why;
use pacegate_store::jobs::requests::{self, NewRequest};
use pacegate_store::projects::triggers;
use pacegate_store::{PgConnection, StoreError};

use super::fetching::{Fetched, Wanted};
use super::{GITLAB_EVENT, Handled, has_tries_left, repeats};
use crate::app::App;
use crate::error::{AppError, ErrorKind, Result};
use crate::github::Link;
use crate::intake::{Ask, Intake};

/// A delivery that met a full queue is tried again after a tenth of its age, within these bounds.
const FULL_QUEUE_PAUSES: [Duration; 2] = [Duration::from_secs(5), Duration::from_secs(300)];

/// One delivery about one project. Its changes are kept unless handling it gives an error.
pub(super) struct Handling<'a> {
    pub app: &'a App,
    pub db: &'a mut PgConnection,
    pub delivery: &'a Pending,
    pub project: Project,
    pub sender: &'a str,
    /// Set when the delivery came from our App.
    pub link: Option<Arc<Link>>,
    pub fetched: &'a mut Fetched,
}

impl Handling<'_> {
    pub(super) fn ask(&self, source: RequestSource, git_ref: &str, selection: Selection) -> Ask {
        Ask { delivery_id: Some(self.delivery.id), ..Ask::new(source, self.sender, git_ref, selection) }
    }

    pub(super) async fn triggers(&mut self, occasion: Occasion) -> Result<Vec<Trigger>> {
        let stored = triggers::list(&mut *self.db, Some(self.project.id)).await?;
        Ok(stored.into_iter().map(|stored| stored.trigger).filter(|trigger| trigger.on == occasion).collect())
    }

    /// Whether the request, the repository or GitHub is at fault, and no further try will be made.
    pub(super) fn is_final(&self, error: &AppError) -> bool {
        match error.kind {
            ErrorKind::RemoteFailed => !has_tries_left(self.delivery),
            _ => !error.is_transient(),
        }
    }

    /// One request that is refused does not keep the others from their jobs.
    pub(super) async fn submit(&mut self, planned: Vec<Result<NewRequest>>) -> Result<Handled> {
        let (mut accepted, mut refusals, mut awaited) = (Vec::new(), Vec::new(), None);
        for request in planned {
            match request {
                Ok(request) => accepted.push(request),
                Err(error) if error.kind == ErrorKind::NoBuild => awaited = Some(error.message),
                Err(error) if self.is_final(&error) => refusals.push(error.message),
                Err(error) => return Err(error),
            }
        }
        if let Some(first) = accepted.first()
            && let Some(put_off) = repeats::put_off(self.db, self.delivery.id, first).await?
        {
            return Ok(put_off);
        }
        let jobs = match requests::submit(self.db, &accepted).await {
            Err(StoreError::Conflict(queue_is_full)) => {
                let age = (Utc::now() - self.delivery.sent_at).to_std().unwrap_or_default();
                let pause = (age / 10).clamp(FULL_QUEUE_PAUSES[0], FULL_QUEUE_PAUSES[1]);
                return Ok(Handled::waiting(pause, format!("{queue_is_full}; trying again")));
            }
            jobs => jobs?,
        };
        let made = format!("{} for {}", counted(jobs.len(), "job"), self.project.name);
        if let Some(awaited) = awaited.filter(|_| refusals.is_empty()) {
            return Ok(match jobs.is_empty() {
                true => Handled::new(DeliveryState::Noted, awaited),
                false => Handled::new(DeliveryState::Accepted, format!("{made}, and for more {awaited}")),
            });
        }
        Ok(match refusals.is_empty() {
            true => Handled::new(DeliveryState::Accepted, made),
            false if jobs.is_empty() => Handled::new(DeliveryState::Rejected, refusals.join("; ")),
            false => Handled::new(DeliveryState::Rejected, format!("{made}, but {}", refusals.join("; "))),
        })
    }

    /// As [`Intake::open_for`]. It fails until the repository has been fetched.
    pub(super) fn intake(&mut self, commit: Option<&Sha>) -> Result<Arc<Intake>> {
        match &self.fetched.intake {
            Some(Ok(intake)) if intake.project_id == self.project.id => Ok(intake.clone()),
            Some(Err(error)) => Err(error.clone()),
            _ => self
                .fetched
                .want(Wanted::Repository { project: self.project.clone().into(), commit: commit.cloned() }),
        }
    }

    /// For a commit that a forge or a poll named, which its branch may have left since. A fork's never enters the mirror.
    pub(super) async fn obtain(&mut self, sha: &Sha, is_forks: bool) -> Result<()> {
        if let Some(obtained) = self.fetched.commits.get(sha.as_str()) {
            return obtained.as_ref().copied().map_err(AppError::clone);
        }
        if self.intake(None)?.mirror.has(sha).await? {
            return Ok(());
        }
        self.fetched.want(Wanted::Commit { sha: sha.clone(), is_forks })
    }

    /// The ref's tip when the delivery was first handled, which a later try or a replay does not move.
    pub(super) async fn tip_at_receipt(&mut self, git_ref: &Revision) -> Result<Sha> {
        if let Some(sha) = self.delivery.sha.as_ref().and_then(|sha| sha.parse().ok()) {
            return self.obtain(&sha, false).await.map(|()| sha);
        }
        let tip = self.intake(None)?.mirror.resolve(git_ref).await?;
        deliveries::note_commit(self.db, self.delivery.id, &tip).await?;
        Ok(tip)
    }

    pub(super) async fn tip_of(&mut self, branch: &str) -> Result<Sha> {
        let name = format!("refs/heads/{branch}").parse::<Revision>();
        let name = name.map_err(|error| AppError::invalid(error.to_string()))?;
        self.intake(None)?.mirror.resolve(&name).await
    }

    /// Whether the forge can tell us who may approve a fork's commit.
    pub(super) fn can_ask_for_approval(&self) -> bool {
        self.link.is_some() || self.is_from_gitlab()
    }

    fn is_from_gitlab(&self) -> bool {
        self.delivery.project_id.is_some() && self.delivery.event == GITLAB_EVENT
    }

    /// The pull request that an earlier delivery of the same forge brought.
    pub(super) async fn recall_pull_request(
        &mut self,
        delivery_id: DeliveryId,
    ) -> Result<Option<PullRequest>> {
        if self.is_from_gitlab() {
            let event = parse_gitlabs(&deliveries::body(self.db, delivery_id).await?)?.1;
            return Ok(if let gitlab::Event::MergeRequest(pull, _) = event { Some(pull) } else { None });
        }
        let event = self.recall("pull_request", delivery_id).await?;
        Ok(if let Event::PullRequest(pull) = event { Some(pull) } else { None })
    }

    /// The event that an earlier delivery brought.
    pub(super) async fn recall(&mut self, event: &str, delivery_id: DeliveryId) -> Result<Event> {
        Ok(parse(event, &deliveries::body(self.db, delivery_id).await?)?.1)
    }
}

pub(super) fn parse(event: &str, body: &[u8]) -> Result<(Metadata, Event)> {
    let invalid = |error: PayloadError| AppError::invalid(excerpt(&error.to_string(), 300));
    let metadata = Metadata::parse(event, body).map_err(invalid)?;
    let event = Event::parse(event, &metadata, body).map_err(invalid)?;
    Ok((metadata, event))
}

pub(super) fn parse_gitlabs(body: &[u8]) -> Result<(gitlab::Metadata, gitlab::Event)> {
    let metadata = gitlab::Metadata::parse(body).map_err(AppError::invalid)?;
    let event = gitlab::Event::parse(&metadata, body).map_err(AppError::invalid)?;
    Ok((metadata, event))
}

/// What a check says in place of the job that could not be planned.
pub(super) fn why_held(error: &AppError) -> Why {
    error.refusal().map_or(Why::AwaitsBuild, Why::Refused)
}
