//! Finds pushes by asking a remote where its branches are. Each becomes a delivery, and so is retried, listed and
//! replayed like a webhook's.

use std::time::Duration;

use pacegate_api::{Project, ProjectId};
use pacegate_lab::forge::{self, NO_COMMIT, Push, Tips};
use pacegate_lab::trigger::Occasion;
use pacegate_store::Topic;
use pacegate_store::access::tokens::random_secret;
use pacegate_store::github::deliveries::{self, Arrival, POLL_EVENT};
use pacegate_store::projects::polls::{self, Seen};
use pacegate_store::projects::{self, triggers};
use tokio::task::JoinSet;

use crate::app::App;
use crate::error::Result;
use crate::mirror::remote;
use crate::wakeups::{LONGEST_SLEEP, SOON};

/// So many remotes can be silent together before another has to wait for one of them to be given up.
const AT_ONCE: usize = 32;

pub(crate) async fn keep_polling(app: App) {
    let (mut tasks, mut busy) = (JoinSet::new(), Vec::new());
    loop {
        let mut waiting = app.wakeups.about(Topic::Schedules, LONGEST_SLEEP);
        let pause = start_due(&app, &mut tasks, &mut busy).await.unwrap_or(SOON);
        tokio::select! {
            biased;
            Some(done) = tasks.join_next() => {
                let done = done.unwrap_or_else(|error| std::panic::resume_unwind(error.into_panic()));
                busy.retain(|project_id| *project_id != done);
            }
            _ = waiting.next_within(pause) => {}
        }
    }
}

/// For a new push trigger. The first listing only notes where the branches are, so it must be made before the
/// trigger's author is told to go ahead and push.
pub(crate) async fn begin(app: &App, project: &Project) -> Result<()> {
    polls::reconcile(&app.db).await?;
    match polls::seen(&app.db, project.id).await? {
        Some(seen) if seen.tips.is_none() => look(app, project, &seen).await,
        _ => Ok(()),
    }
}

/// Returns the time until more are due. Each task ends with its project's id.
async fn start_due(app: &App, tasks: &mut JoinSet<ProjectId>, busy: &mut Vec<ProjectId>) -> Result<Duration> {
    polls::reconcile(&app.db).await?;
    for project_id in polls::claim(&app.db, busy, AT_ONCE - busy.len(), app.timing.git_poll).await? {
        busy.push(project_id);
        let app = app.clone();
        tasks.spawn(async move {
            // An error is logged where it arises, and the next poll finds the same pushes.
            poll(&app, project_id).await.ok();
            project_id
        });
    }
    let due_in = polls::next_due(&app.db, busy).await?.filter(|_| busy.len() < AT_ONCE);
    Ok(due_in.unwrap_or(LONGEST_SLEEP))
}

async fn poll(app: &App, project_id: ProjectId) -> Result<()> {
    let project = projects::list(&app.db).await?.into_iter().find(|project| project.id == project_id);
    let Some((project, seen)) = project.zip(polls::seen(&app.db, project_id).await?) else { return Ok(()) };
    look(app, &project, &seen).await
}

/// The new tips and their deliveries are stored together, or not at all.
async fn look(app: &App, project: &Project, seen: &Seen) -> Result<()> {
    let tips = match remote::tips(&app.measurement_lock, &project.repo).await {
        Ok(tips) => tips,
        Err(error) => return Ok(polls::note_problem(&app.db, project.id, &error.message).await?),
    };
    let pushes = wanted_pushes(app, project, seen, &tips).await?;
    let mut tx = app.db.begin().await?;
    if polls::note_tips(&mut tx, project.id, seen, &project.repo, &tips).await? {
        for push in pushes {
            let (guid, body) =
                (format!("poll-{}", &random_secret()[..20]), serde_json::json!(push).to_string());
            let arrival = Arrival {
                guid: &guid,
                event: POLL_EVENT,
                action: None,
                repository: &project.name,
                project_id: Some(project.id),
                body: body.as_bytes(),
                missed_at: None,
                ignored_because: None,
            };
            deliveries::receive(&mut *tx, arrival).await?;
        }
    }
    Ok(tx.commit().await?)
}

/// Only those to a branch that a trigger covers.
async fn wanted_pushes(app: &App, project: &Project, seen: &Seen, tips: &Tips) -> Result<Vec<Push>> {
    let mut pushes = seen.tips.as_ref().map(|old| forge::pushes_between(old, tips)).unwrap_or_default();
    // A project that has moved may find many branches that nobody has just pushed.
    if seen.repo.as_deref() != Some(project.repo.as_str()) {
        pushes.retain(|push| push.before.as_str() != NO_COMMIT);
    }
    if !pushes.is_empty() {
        let triggers = triggers::list(&app.db, Some(project.id)).await?;
        let is_covered = |branch: &str| {
            let mut triggers = triggers.iter().map(|stored| &stored.trigger);
            triggers.any(|it| it.on == Occasion::Push && project.is_covered_by(it, branch))
        };
        pushes.retain(|push| push.branch().is_some_and(is_covered));
    }
    Ok(pushes)
}
