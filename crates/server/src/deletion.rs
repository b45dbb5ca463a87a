//! Deletes what an admin has confirmed, and this server's copies of it.

use std::time::Duration;

use axum::http::StatusCode;
use pacegate_api::{Confirmation, Deletion};
use pacegate_store::deletion::{self, Subject};

use crate::error::{AppError, Result};
use crate::{App, callers};

pub(crate) async fn delete(app: &App, subject: Subject, given: Confirmation, by: String) -> Result<Deletion> {
    let deletion = deletion::survey(&app.db, &subject).await?;
    let label = subject.label();
    if given.confirm.as_ref() != Some(&label) {
        callers::audit_detail("not confirmed");
        let message = format!("This deletes {deletion}, for good. Confirm it with `{label}`");
        return Err(AppError::new(StatusCode::PRECONDITION_REQUIRED, message));
    }
    callers::audit_detail(format!("deleted {deletion}"));
    // Apart from the request, which a proxy may cut long before a large project is gone.
    let db = app.db.clone();
    tokio::spawn(async move { deletion::delete(&db, &subject, &by).await })
        .await
        .map_err(AppError::internal)??;
    Ok(deletion)
}

/// Every server does this after a deletion, and when it may have missed one.
pub(crate) async fn forget(app: App) -> Result<Option<Duration>> {
    app.studies.clear();
    app.mirrors.remove_unused(&app.db).await?;
    Ok(Some(Duration::from_secs(86_400)))
}
