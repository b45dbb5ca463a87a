//! Posts a regression's announcement to its project's webhook.

use std::time::Duration;

use pacegate_api::Regression;
use pacegate_store::regressions;
use pacegate_store::regressions::announcements;

use crate::app::App;
use crate::error::Result;
use crate::slack;

/// Returns the time until more is due.
pub(super) async fn send_next(app: &App) -> Result<Option<Duration>> {
    let due_in = announcements::next_due(&app.db).await?;
    if due_in != Some(Duration::ZERO) {
        return Ok(due_in);
    }
    let mut tx = app.db.begin().await?;
    if let Some(due) = announcements::claim(&mut tx).await? {
        let text = text(&regressions::get(&app.db, due.regression_id).await?, due.dashboard_url.as_deref());
        let problem = match &due.url {
            Some(stored) => post(app, stored, &text).await?,
            None => None,
        };
        announcements::settle(&mut tx, &due, problem.as_deref()).await?;
    }
    tx.commit().await?;
    Ok(due_in)
}

/// Returns what went wrong.
async fn post(app: &App, stored_url: &str, text: &str) -> Result<Option<String>> {
    Ok(match app.keys.decrypt(&app.db, stored_url).await? {
        Some(url) => slack::post(&url, text).await.err(),
        None => Some("the server lacks the key to its address".to_owned()),
    })
}

fn text(regression: &Regression, dashboard: Option<&str>) -> String {
    let subject = regression.culprit().map_or(&regression.bad_subject, |culprit| &culprit.subject);
    let function =
        regression.culprit().and_then(|it| it.function.as_ref()).map(|it| format!(" {}", it.tell_briefly()));
    let (headline, function) = (regression.headline(), function.unwrap_or_default());
    let told = format!("{}: {headline}.{function}\n`{}`", regression.place(), subject.replace('`', "'"));
    let link = dashboard.map(|url| format!("\n<{url}/regressions/{0}|Regression {0}>", regression.id));
    slack::escaped(&told) + &link.unwrap_or_default()
}
