//! Acts on stored webhook deliveries: those of one repository in turn, and a few repositories at once.

mod buttons;
mod dispatches;
mod fetching;
mod pull_requests;
mod pushes;
mod repeats;
pub(crate) mod schedules;

use std::sync::Arc;
use std::time::Duration;

use axum::http::StatusCode;
use chrono::{DateTime, Utc};
use pacegate_api::{DeliveryState, Project, RequestSource};
use pacegate_frames::text::{counted, excerpt};
use pacegate_github::events::{Envelope, Event, PayloadError};
use pacegate_lab::trigger::{Occasion, Trigger};
use pacegate_plan::git::{Revision, Sha};
use pacegate_plan::plan::Selection;
use pacegate_store::deliveries::{self, Arrival, Pending};
use pacegate_store::requests::{self, NewRequest};
use pacegate_store::{
    self as store, PgConnection, StoreError, Topic, Transaction, github_app, outbox, projects, triggers,
};
use tokio::sync::{Semaphore, SemaphorePermit};
use tokio::task::JoinSet;

use self::fetching::Fetched;
use crate::background::{LONGEST_SLEEP, SOON};
use crate::error::{AppError, Result};
use crate::github::{self, Link};
use crate::intake::Ask;
use crate::{App, mirror};

/// With a doubling pause, this rides out about ten minutes of trouble with the repository or GitHub.
const MAX_TRIES: i32 = 8;
const ASKS_NOTHING: &str = "this event asks for nothing";
/// A delivery that met a full queue is tried again after a tenth of its age, within these bounds.
const FULL_QUEUE_PAUSES: [Duration; 2] = [Duration::from_secs(5), Duration::from_secs(300)];

/// A delivery holds one while it is in a transaction, and none while its repository is fetched.
static WORKERS: Semaphore = Semaphore::const_new(4);

/// What came of a delivery, and why.
type Handled = (DeliveryState, String);

/// One delivery about one project. Its changes are kept unless handling it gives an error.
struct Handling<'a> {
    app: &'a App,
    db: &'a mut PgConnection,
    delivery: &'a Pending,
    project: Project,
    sender: &'a str,
    /// Set when the delivery came from our App.
    link: Option<Arc<Link>>,
    fetched: &'a mut Fetched,
    /// Set by a delivery that waits without using up a try.
    pause: &'a mut Option<Duration>,
}

/// A delivery that is kept from other servers.
struct Claimed {
    delivery: Pending,
    tx: Transaction<'static>,
    _worker: SemaphorePermit<'static>,
}

/// False if it was stored before.
pub(crate) async fn store(
    app: &App,
    guid: &str,
    event: &str,
    body: &[u8],
    missed_at: Option<DateTime<Utc>>,
) -> Result<bool> {
    let envelope = Envelope::parse(event, body);
    // Most of what an App hears asks for nothing, and need not pass through the queue.
    let ignored_because =
        envelope.as_ref().is_ok_and(|envelope| !envelope.matters(event)).then_some(ASKS_NOTHING);
    let Envelope { action, repository, .. } = envelope.unwrap_or_default();
    let repository = repository.as_ref().map_or("", |repository| &repository.full_name);
    let arrival =
        Arrival { guid, event, action: action.as_deref(), repository, body, missed_at, ignored_because };
    Ok(deliveries::receive(&app.db, arrival).await?)
}

pub(crate) async fn process(app: App) {
    // An error is logged where it arises, and costs only a fetch.
    mirror::adopt_named_folders(&app).await.ok();
    let (mut tasks, mut busy) = (JoinSet::new(), Vec::new());
    loop {
        let mut waiting = app.notices.about(Topic::Deliveries, LONGEST_SLEEP);
        let pause = start_next(&app, &mut tasks, &mut busy).await.unwrap_or(SOON);
        tokio::select! {
            biased;
            Some(done) = tasks.join_next() => {
                let done = done.unwrap_or_else(|error| std::panic::resume_unwind(error.into_panic()));
                busy.retain(|repository| *repository != done);
            }
            _ = waiting.next_within(pause) => {}
        }
    }
}

/// Returns the time until it is worth looking again. Each task ends with its repository's name.
async fn start_next(app: &App, tasks: &mut JoinSet<String>, busy: &mut Vec<String>) -> Result<Duration> {
    let due_in = deliveries::next_due(&app.db, busy).await?.unwrap_or(LONGEST_SLEEP);
    if !due_in.is_zero() {
        return Ok(due_in);
    }
    // Another server has it.
    let Some(claimed) = claim(app, busy, None).await? else { return Ok(SOON) };
    let (app, repository) = (app.clone(), claimed.delivery.repository.clone());
    busy.push(repository.clone());
    tasks.spawn(async move {
        // An error is logged where it arises, and the delivery stays pending.
        if see_through(&app, claimed).await.is_err() {
            tokio::time::sleep(SOON).await;
        }
        repository
    });
    Ok(Duration::ZERO)
}

/// The delivery `id` if it is still due, or else the next.
async fn claim(app: &App, busy: &[String], id: Option<i64>) -> Result<Option<Claimed>> {
    let _worker = WORKERS.acquire().await.map_err(AppError::internal)?;
    let mut tx = store::begin(&app.db).await?;
    let delivery = match id {
        Some(id) => deliveries::claim_again(tx.connection(), id).await?,
        None => deliveries::claim(tx.connection(), busy).await?,
    };
    Ok(delivery.map(|delivery| Claimed { delivery, tx, _worker }))
}

async fn see_through(app: &App, mut claimed: Claimed) -> Result<()> {
    let (id, mut fetched) = (claimed.delivery.id, Fetched::default());
    loop {
        settle(app, claimed, &mut fetched).await?;
        let Some(wanted) = fetched.wanted.take() else { return Ok(()) };
        fetched.fetch(app, wanted).await;
        let Some(again) = claim(app, &[], Some(id)).await? else { return Ok(()) };
        claimed = again;
    }
}

/// The jobs and the delivery's new state are stored together, or not at all. Nothing is, if a fetch is wanted.
async fn settle(app: &App, claimed: Claimed, fetched: &mut Fetched) -> Result<()> {
    let Claimed { ref delivery, mut tx, _worker } = claimed;
    deliveries::take_turn(tx.connection(), delivery).await?;
    let (mut changes, mut pause) = (tx.nested().await?, None);
    let handled = act_on(app, changes.connection(), delivery, fetched, &mut pause).await;
    if handled.is_ok() && fetched.wanted.is_none() {
        changes.commit().await?
    } else {
        drop(changes)
    }
    if fetched.wanted.is_some() {
        // Awaited, so that the delivery is free before it is claimed again.
        return Ok(tx.commit().await?);
    }
    let (state, message) = handled.unwrap_or_else(|error| {
        pause = error.retry_after;
        // A fetch that ran into its overall limit gets one try.
        let is_passing = error.status.is_server_error() && error.status != StatusCode::GATEWAY_TIMEOUT;
        if pause.is_some() || is_passing && has_tries_left(delivery) {
            return (DeliveryState::Pending, format!("{}; trying again", error.message));
        }
        (DeliveryState::Rejected, error.message)
    });
    if state != DeliveryState::Ignored {
        tracing::info!(delivery = delivery.id, %state, "{message}");
    }
    deliveries::settle(tx.connection(), delivery.id, state, &message, pause).await?;
    Ok(tx.commit().await?)
}

fn has_tries_left(delivery: &Pending) -> bool {
    delivery.tries + 1 < MAX_TRIES
}

async fn act_on(
    app: &App,
    db: &mut PgConnection,
    delivery: &Pending,
    fetched: &mut Fetched,
    pause: &mut Option<Duration>,
) -> Result<Handled> {
    if delivery.event == schedules::EVENT {
        let Some((project, trigger)) = schedules::trigger_of(app, db, delivery).await? else {
            return ignored("its trigger has been removed");
        };
        let handling =
            &mut Handling { app, db, delivery, project, sender: "pacegate", link: None, fetched, pause };
        return schedules::on_time(handling, trigger).await;
    }
    let (envelope, event) = parse(&delivery.event, &delivery.body)?;
    let link = if envelope.installation.is_some() { github::link(app).await? } else { None };
    let project = match &event {
        Event::Other => return ignored(ASKS_NOTHING),
        Event::Installation { action } => return on_installation(app, db, action).await,
        _ => project_of(app, &envelope, link.as_deref()).await?,
    };
    let Some(project) = project else {
        let repository = &delivery.repository;
        let message = format!("unknown repository `{repository}`; add a project with --github {repository}");
        // An App hears all of its repositories' runs and pushes, and only a dispatch is meant for us.
        return if matches!(event, Event::Dispatch(_)) {
            Err(AppError::invalid(message))
        } else {
            ignored(message)
        };
    };
    let handling =
        &mut Handling { app, db, delivery, project, sender: envelope.sender(), link, fetched, pause };
    match event {
        Event::Dispatch(dispatch) => dispatches::on_dispatch(handling, &dispatch).await,
        Event::Run(run) => dispatches::on_run(handling, &run).await,
        Event::Push(push) => pushes::on_push(handling, &push).await,
        Event::PullRequest(pull) => pull_requests::on_change(handling, &pull, false).await,
        Event::Check { sha, name, button } => {
            buttons::on_press(handling, &sha, name.as_deref(), button.as_deref()).await
        }
        Event::Other | Event::Installation { .. } => unreachable!("they need no project"),
    }
}

fn parse(event: &str, body: &[u8]) -> Result<(Envelope, Event)> {
    let invalid = |error: PayloadError| AppError::invalid(excerpt(&error.to_string(), 300));
    let envelope = Envelope::parse(event, body).map_err(invalid)?;
    let event = Event::parse(event, &envelope, body).map_err(invalid)?;
    Ok((envelope, event))
}

/// By id where both sides know it, and else by name. A delivery from the App teaches us the id, or a new name.
async fn project_of(app: &App, envelope: &Envelope, link: Option<&Link>) -> Result<Option<Project>> {
    let repository =
        envelope.repository.as_ref().ok_or_else(|| AppError::invalid("the payload names no repository"))?;
    let (name, projects) = (&repository.full_name, projects::list(&app.db).await?);
    let by_id =
        projects.iter().find(|project| project.github_id.is_some() && project.github_id == repository.id);
    let Some(project) = by_id.or_else(|| projects.iter().find(|project| project.is_of(name))) else {
        return Ok(None);
    };
    if by_id.is_none() && project.github_id.and(repository.id).is_some() {
        return Err(AppError::invalid(format!(
            "{name} is not the repository that once had this name; `pacegate project set {}` accepts it",
            project.name
        )));
    }
    let mut project = project.clone();
    if let Some(link) = link.filter(|_| repository.id.is_some() && (by_id.is_none() || !project.is_of(name)))
    {
        github::check_repository_name(name)?;
        if !project.is_of(name)
            && project.github.as_ref().is_some_and(|old| link.api.site.serves(&project.repo, old))
        {
            project.repo = link.api.site.clone_url(name).parse().map_err(AppError::internal)?;
        }
        (project.github, project.github_id) = (Some(name.clone()), repository.id);
        projects::link(&app.db, &project).await?;
    }
    Ok(Some(project))
}

async fn on_installation(app: &App, db: &mut PgConnection, action: &str) -> Result<Handled> {
    if github::link(app).await?.is_none() {
        return ignored("no GitHub App is connected");
    }
    app.github.invalidate();
    github_app::note_change(db).await?;
    let message = match action {
        "suspend" => "the App was suspended; check runs wait until that ends",
        "deleted" | "removed" => "the App was taken off repositories; their check runs cannot be sent",
        _ => {
            github::setup::link_projects(app).await?;
            outbox::hasten(db).await?;
            "the App's repositories were brought up to date"
        }
    };
    Ok((DeliveryState::Noted, message.to_owned()))
}

fn ignored(why: impl Into<String>) -> Result<Handled> {
    Ok((DeliveryState::Ignored, why.into()))
}

impl Handling<'_> {
    fn ask(&self, source: RequestSource, git_ref: &str, selection: Selection) -> Ask {
        Ask { delivery_id: Some(self.delivery.id), ..Ask::new(source, self.sender, git_ref, selection) }
    }

    async fn triggers(&mut self, occasion: Occasion) -> Result<Vec<Trigger>> {
        let stored = triggers::list(&mut *self.db, Some(self.project.id)).await?;
        Ok(stored.into_iter().map(|stored| stored.trigger).filter(|trigger| trigger.on == occasion).collect())
    }

    /// Whether the request, the repository or GitHub is at fault, and no further try will be made.
    fn is_final(&self, error: &AppError) -> bool {
        match error.status {
            StatusCode::BAD_GATEWAY => !has_tries_left(self.delivery),
            status => status.is_client_error() || status == StatusCode::GATEWAY_TIMEOUT,
        }
    }

    /// One request that is refused does not keep the others from their jobs.
    async fn submit(&mut self, planned: Vec<Result<NewRequest>>) -> Result<Handled> {
        let (mut accepted, mut refusals) = (Vec::new(), Vec::new());
        for request in planned {
            match request {
                Ok(request) => accepted.push(request),
                Err(error) if self.is_final(&error) => refusals.push(error.message),
                Err(error) => return Err(error),
            }
        }
        if let Some(first) = accepted.first()
            && let Some(held_back) = repeats::hold_back(self, first).await?
        {
            return Ok(held_back);
        }
        let jobs = match requests::submit(self.db, &accepted).await {
            Err(StoreError::Conflict(queue_is_full)) => {
                let age = (Utc::now() - self.delivery.sent_at).to_std().unwrap_or_default();
                let pause = (age / 10).clamp(FULL_QUEUE_PAUSES[0], FULL_QUEUE_PAUSES[1]);
                return Ok(self.wait(pause, format!("{queue_is_full}; trying again")));
            }
            jobs => jobs?,
        };
        let made = format!("{} for {}", counted(jobs.len(), "job"), self.project.name);
        Ok(match refusals.is_empty() {
            true => (DeliveryState::Accepted, made),
            false if jobs.is_empty() => (DeliveryState::Rejected, refusals.join("; ")),
            false => (DeliveryState::Rejected, format!("{made}, but {}", refusals.join("; "))),
        })
    }

    /// Its other changes are kept meanwhile, such as a pairing or a cancellation.
    fn wait(&mut self, pause: Duration, why: String) -> Handled {
        *self.pause = Some(pause);
        (DeliveryState::Pending, why)
    }

    /// For a delivery whose own changes would make its next try look like old news.
    fn undone_if_waiting(&self, handled: Handled) -> Result<Handled> {
        let Some(pause) = *self.pause else { return Ok(handled) };
        let why = handled.1.trim_end_matches("; trying again");
        Err(AppError { retry_after: Some(pause), ..AppError::new(StatusCode::CONFLICT, why) })
    }

    /// The ref's tip when the delivery was first handled, which a later try or a replay does not move.
    async fn tip_at_receipt(&mut self, git_ref: &Revision) -> Result<Sha> {
        if let Some(sha) = self.delivery.sha.as_ref().and_then(|sha| sha.parse().ok()) {
            return self.obtain(&sha, false).await.map(|()| sha);
        }
        let tip = self.intake(None)?.mirror.resolve(git_ref).await?;
        deliveries::note_commit(self.db, self.delivery.id, &tip).await?;
        Ok(tip)
    }

    /// The event that an earlier delivery brought.
    async fn recall(&mut self, event: &str, delivery_id: i64) -> Result<Event> {
        Ok(parse(event, &deliveries::body(self.db, delivery_id).await?)?.1)
    }
}
