//! GitLab's events, which go to the same handlers as GitHub's.

use pacegate_api::{DeliveryState, ProjectId};
use pacegate_gitlab::events::{Event, Metadata};
use pacegate_store::github::deliveries::{self, Arrival};
use pacegate_store::github::outbox;
use pacegate_store::github::pull_requests::{head_of, note_branches};
use pacegate_store::projects;

use super::handling::Handling;
use super::{ASKS_NOTHING, GITLAB_EVENT, Handled, buttons, ignored, pull_requests, pushes};
use crate::app::App;
use crate::error::{AppError, Result};
use crate::gitlab;

/// False if it was stored before.
pub(crate) async fn store(
    app: &App,
    project_id: ProjectId,
    guid: &str,
    metadata: &Metadata,
    body: &[u8],
) -> Result<bool> {
    let project = projects::list(&app.db).await?.into_iter().find(|project| project.id == project_id);
    let arrival = Arrival {
        guid,
        event: GITLAB_EVENT,
        action: Some(&metadata.object_kind),
        repository: project.as_ref().map_or("", |project| &project.name),
        project_id: Some(project_id),
        body,
        missed_at: None,
        ignored_because: (Event::parse(metadata, body) == Ok(Event::Other)).then_some(ASKS_NOTHING),
    };
    Ok(deliveries::receive(&app.db, arrival).await?)
}

pub(super) async fn on_event(handling: &mut Handling<'_>, event: Event) -> Result<Handled> {
    let (app, project_id) = (handling.app, handling.project.id);
    match event {
        Event::Push(push) => pushes::on_push(handling, &push).await,
        Event::MergeRequest(pull, source_branch) => {
            let handled = pull_requests::on_change(handling, &pull, false).await?;
            note_branches(handling.db, project_id, &pull, source_branch.as_deref()).await?;
            Ok(handled)
        }
        Event::Approval { sha, user_id } => {
            let link = gitlab::required_link(app, &handling.project).await?;
            if !gitlab::repository(app, &link).await?.can_write(user_id).await? {
                return Err(AppError::invalid(format!(
                    "{} may not write to the repository",
                    handling.sender
                )));
            }
            buttons::approve(handling, &sha).await
        }
        // A new pipeline lacks our statuses, and could let its merge request through without them.
        Event::Pipeline { mut sha, merge_request } => {
            // A merged results pipeline is of a commit that GitLab made.
            if let Some(number) = merge_request {
                sha = head_of(handling.db, project_id, number).await?.unwrap_or(sha);
            }
            outbox::queue_commit(handling.db, project_id, &sha).await?;
            Ok(Handled::new(DeliveryState::Noted, format!("the statuses of {} are looked over", sha.short())))
        }
        Event::Other => ignored(ASKS_NOTHING),
    }
}
