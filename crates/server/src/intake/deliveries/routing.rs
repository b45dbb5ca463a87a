//! Finds a delivery's project, and the handler for its event.

use pacegate_api::{DeliveryState, Project};
use pacegate_github::events::{Event, Metadata};
use pacegate_store::github::deliveries::{POLL_EVENT, Pending};
use pacegate_store::github::{app as github_app, outbox};
use pacegate_store::{PgConnection, projects};

use super::fetching::Fetched;
use super::handling::{Handling, parse, parse_gitlabs};
use super::{
    ASKS_NOTHING, Handled, buttons, dispatches, from_gitlab, ignored, merge_groups, pull_requests, pushes,
    schedules,
};
use crate::app::App;
use crate::error::{AppError, Result};
use crate::github::{self, Link};

pub(super) async fn act_on(
    app: &App,
    db: &mut PgConnection,
    delivery: &Pending,
    fetched: &mut Fetched,
) -> Result<Handled> {
    if delivery.event == schedules::EVENT {
        let Some((project, trigger)) = schedules::trigger_of(app, db, delivery).await? else {
            return ignored("its trigger has been removed");
        };
        let handling = &mut Handling { app, db, delivery, project, sender: "pacegate", link: None, fetched };
        return schedules::on_time(handling, trigger).await;
    }
    if let Some(project_id) = delivery.project_id {
        let projects = projects::list(&app.db).await?;
        let Some(project) = projects.into_iter().find(|project| project.id == project_id) else {
            return ignored("its project has been deleted");
        };
        let mut handling = Handling { app, db, delivery, project, sender: "pacegate", link: None, fetched };
        if delivery.event == POLL_EVENT {
            let push = serde_json::from_slice(&delivery.body).map_err(AppError::internal)?;
            return pushes::on_push(&mut handling, &push).await;
        }
        let (metadata, event) = parse_gitlabs(&delivery.body)?;
        return from_gitlab::on_event(&mut Handling { sender: metadata.sender(), ..handling }, event).await;
    }
    let (metadata, event) = parse(&delivery.event, &delivery.body)?;
    let link = if metadata.installation.is_some() { app.github.link().await? } else { None };
    let project = match &event {
        Event::Other => return ignored(ASKS_NOTHING),
        Event::Installation { action } => return on_installation(app, db, action).await,
        _ => project_of(app, &metadata, link.as_deref()).await?,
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
    let handling = &mut Handling { app, db, delivery, project, sender: metadata.sender(), link, fetched };
    match event {
        Event::Dispatch(dispatch) => dispatches::on_dispatch(handling, &dispatch).await,
        Event::Run(run) => dispatches::on_run(handling, &run).await,
        Event::Push(push) => pushes::on_push(handling, &push).await,
        Event::PullRequest(pull) => pull_requests::on_change(handling, &pull, false).await,
        Event::MergeGroup(group) => merge_groups::on_change(handling, &group).await,
        Event::Check { sha, name, button } => {
            buttons::on_press(handling, &sha, name.as_deref(), button.as_deref()).await
        }
        Event::Other | Event::Installation { .. } => unreachable!("they need no project"),
    }
}

/// By id where both sides know it, and else by name. A delivery from the App teaches us the id, or a new name.
async fn project_of(app: &App, metadata: &Metadata, link: Option<&Link>) -> Result<Option<Project>> {
    let repository =
        metadata.repository.as_ref().ok_or_else(|| AppError::invalid("the payload names no repository"))?;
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
    if app.github.link().await?.is_none() {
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
    Ok(Handled::new(DeliveryState::Noted, message))
}
