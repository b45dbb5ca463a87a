//! Sends a project's readiness to its notify address once a week.

use std::cmp::Reverse;
use std::time::Duration;

use pacegate_api::Readiness;
use pacegate_report::readiness::in_brief;
use pacegate_store::projects::{self, branches};
use pacegate_store::readiness::weekly::{self, Due};

use super::span::Asked;
use crate::app::App;
use crate::error::{AppError, ErrorKind, Result};
use crate::slack;

/// Those that left the default branch last. The others get only their headlines.
const TRACKED_BRANCHES_TOLD: usize = 3;

/// Returns the time until the next is due.
pub(crate) async fn send_next(app: App) -> Result<Option<Duration>> {
    if let Some(due) = weekly::claim(&app.db).await? {
        let problem = send(&app, &due).await.err().map(|error| error.message);
        if let Some(problem) = &problem {
            tracing::warn!(project = due.project, problem, "could not send a weekly report");
        }
        weekly::settle(&app.db, due.project_id, problem.as_deref()).await?;
    }
    Ok(weekly::next_due(&app.db).await?)
}

/// Each try makes the report afresh, so a late one is not out of date.
async fn send(app: &App, due: &Due) -> Result<()> {
    let project = projects::named(&app.db, &due.project).await?;
    let is_fetched = super::fetch(app, &project, super::PROGRAM_PATIENCE).await;
    let mut tracked = branches::tracked(&app.db, project.id).await?;
    tracked.sort_by_key(|branch| Reverse(branch.fork));
    let mut names = vec![project.default_branch.clone()];
    names.extend(tracked.into_iter().map(|branch| branch.name));
    let mut text = format!("Weekly report on `{}`", project.name);
    for (place, branch) in names.iter().enumerate() {
        text += &match super::of(app, &project, &Asked::last_week_of(branch), is_fetched).await {
            Ok(report) if place > TRACKED_BRANCHES_TOLD => {
                slack::escaped(&format!("\n\n{}", report.headline))
            }
            Ok(report) => told(&report, due.dashboard_url.as_deref()),
            // Another try would not mend it, and the other branches are still worth telling.
            Err(error) if is_fetched && error.kind == ErrorKind::Invalid => {
                slack::escaped(&format!("\n\nThere is no report on `{branch}`: {}.", error.message))
            }
            Err(error) => return Err(error),
        };
    }
    let failed = |problem: String| AppError::new(ErrorKind::RemoteFailed, problem);
    let url = app.keys.decrypt(&app.db, due.url.as_deref().unwrap_or_default()).await?;
    let url = url.ok_or_else(|| failed("the server lacks the key to its address".to_owned()))?;
    slack::post(&url, &text).await.map_err(failed)
}

fn told(report: &Readiness, dashboard: Option<&str>) -> String {
    let query = serde_urlencoded::to_string([("branch", &report.span.to)]).unwrap_or_default();
    let page = dashboard.map(|url| format!("{url}/projects/{}/readiness?{query}", report.project));
    let link = page.map(|page| format!("\n<{}|The whole report>", slack::escaped(&page)));
    format!("\n\n{}{}", slack::escaped(&in_brief(report)), link.unwrap_or_default())
}
