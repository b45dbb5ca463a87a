//! Acts on stored webhook deliveries.

use pacegate_api::{DeliveryState, RequestSource, Submission};
use pacegate_core::git::Revision;
use pacegate_core::text::{counted, excerpt, quoted_list};
use pacegate_github::{DISPATCH_EVENT, Dispatch};
use pacegate_store::deliveries::{self, Pending};
use pacegate_store::{self as store, PgConnection, projects, requests};

use crate::App;
use crate::error::{AppError, Result};
use crate::intake::{self, Ask};

/// With a doubling pause, this rides out about ten minutes of trouble with the repository.
const MAX_TRIES: i32 = 8;

/// False if none was due. The jobs and the delivery's new state are stored together or not at all.
pub(crate) async fn process_next(app: &App) -> Result<bool> {
    let mut tx = store::begin(&app.db).await?;
    let Some(delivery) = deliveries::claim(tx.connection()).await? else { return Ok(false) };
    let (state, message) = match act_on(app, tx.connection(), &delivery).await {
        Ok(done) => done,
        Err(error) if is_worth_retrying(&error) && delivery.tries + 1 < MAX_TRIES => {
            (DeliveryState::Pending, format!("{}; trying again", error.message))
        }
        Err(error) => (DeliveryState::Rejected, error.message),
    };
    tracing::info!(delivery = delivery.id, %state, "{message}");
    deliveries::settle(tx.connection(), delivery.id, state, &message).await?;
    tx.commit().await?;
    Ok(true)
}

/// Deliveries are handled in turn, so a repository that hangs gets one try.
fn is_worth_retrying(error: &AppError) -> bool {
    error.status.is_server_error() && error.status != axum::http::StatusCode::GATEWAY_TIMEOUT
}

async fn act_on(app: &App, db: &mut PgConnection, delivery: &Pending) -> Result<(DeliveryState, String)> {
    if delivery.event != DISPATCH_EVENT {
        return Ok((DeliveryState::Ignored, format!("only {DISPATCH_EVENT} events make jobs")));
    }
    let dispatch = Dispatch::parse(&delivery.body)
        .map_err(|error| AppError::invalid(excerpt(&error.to_string(), 300)))?;
    let projects = projects::list(&mut *db).await?;
    let is_its_repository = |github: &String| github.eq_ignore_ascii_case(&dispatch.repository);
    let project = projects
        .iter()
        .find(|project| project.github.as_ref().is_some_and(is_its_repository))
        .ok_or_else(|| {
            let repository = excerpt(&dispatch.repository, 140);
            AppError::invalid(format!(
                "unknown repository `{repository}`; add a project with --github {repository}"
            ))
        })?;
    if !project.workflows.contains(&dispatch.workflow) {
        let (workflow, allowed) = (excerpt(&dispatch.workflow, 100), quoted_list(&project.workflows));
        return Ok((
            DeliveryState::Ignored,
            format!("workflow `{workflow}` makes no jobs for {}; only {allowed}", project.name),
        ));
    }
    let requests = intake::plan(app, project, ask(&dispatch, delivery.id)?).await?;
    let jobs = requests::submit(db, &requests).await?;
    Ok((DeliveryState::Accepted, format!("{} for {}", counted(jobs.len(), "job"), project.name)))
}

fn ask(dispatch: &Dispatch, delivery_id: i64) -> Result<Ask> {
    let wrong = |name: &str, text: &str, expected: &str| {
        AppError::invalid(format!("input `{name}` is `{}`, not {expected}", excerpt(text, 80)))
    };
    let list = |name| {
        dispatch
            .input(name)
            .into_iter()
            .flat_map(|text| text.split(','))
            .map(|item| item.trim().to_owned())
            .collect()
    };
    let repeats = dispatch
        .input("repeats")
        .map(|text| text.parse().map_err(|_| wrong("repeats", text, "a whole number")));
    let pinned = dispatch.input("sha").map(|text| {
        let is_commit_id = (7..=40).contains(&text.len()) && text.chars().all(|c| c.is_ascii_hexdigit());
        text.parse()
            .ok()
            .filter(|_| is_commit_id)
            .ok_or_else(|| wrong("sha", text, "a commit id of 7 to 40 hex digits"))
    });
    Ok(Ask {
        submission: Submission {
            git_ref: dispatch
                .git_ref
                .parse::<Revision>()
                .map_err(|error| AppError::invalid(error.to_string()))?,
            range: None,
            config_ref: None,
            targets: Vec::new(),
            scenarios: list("scenario"),
            presets: list("preset"),
            repeats: repeats.transpose()?,
            priority: None,
        },
        source: RequestSource::Webhook,
        requested_by: dispatch.sender.clone().unwrap_or_else(|| "GitHub".to_owned()),
        delivery_id: Some(delivery_id),
        pinned: pinned.transpose()?,
    })
}
