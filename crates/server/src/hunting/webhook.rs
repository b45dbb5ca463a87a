//! Posts a regression's notice in the form that Slack's incoming webhooks take.

use std::time::Duration;

use pacegate_api::Regression;
use pacegate_store::{self as store, notices, regressions};
use reqwest::StatusCode;
use reqwest::redirect::Policy;
use serde_json::json;

use crate::App;
use crate::error::Result;

const PATIENCE: Duration = Duration::from_secs(10);

/// Returns the time until more is due.
pub(super) async fn send_next(app: &App) -> Result<Option<Duration>> {
    let due_in = notices::next_due(&app.db).await?;
    if due_in != Some(Duration::ZERO) {
        return Ok(due_in);
    }
    let mut tx = store::begin(&app.db).await?;
    if let Some(due) = notices::claim(tx.connection()).await? {
        let text = text(&regressions::get(&app.db, due.regression_id).await?, due.dashboard_url.as_deref());
        let problem = match &due.url {
            Some(url) => match post(url, &text).await {
                Ok(status) => (!status.is_success()).then(|| format!("it answered {status}")),
                // Its address is a secret.
                Err(error) => Some(error.without_url().to_string()),
            },
            None => None,
        };
        notices::settle(tx.connection(), &due, problem.as_deref()).await?;
    }
    tx.commit().await?;
    Ok(due_in)
}

async fn post(url: &str, text: &str) -> reqwest::Result<StatusCode> {
    let client = reqwest::Client::builder().redirect(Policy::none()).timeout(PATIENCE).build()?;
    Ok(client.post(url).json(&json!({ "text": text })).send().await?.status())
}

/// Slack takes `&`, `<` and `>` for its links and mentions.
fn text(regression: &Regression, dashboard: Option<&str>) -> String {
    let subject = regression.culprit().map_or(&regression.bad_subject, |culprit| &culprit.subject);
    let told = format!("{}: {}.\n`{}`", regression.project, regression.headline(), subject.replace('`', "'"));
    let link = dashboard.map(|url| format!("\n<{url}/regressions/{0}|Regression {0}>", regression.id));
    told.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;") + &link.unwrap_or_default()
}
