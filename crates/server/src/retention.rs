//! Removes old bulky files in batches, between measurements.

use std::time::Duration;

use pacegate_api::Pruned;
use pacegate_store::{retention, storage};

use crate::error::Result;
use crate::{App, chores};

const PAUSE: Duration = Duration::from_secs(3600);

pub(crate) async fn keep_pruning(app: App) {
    loop {
        // An error is logged where it arises.
        prune(&app).await.ok();
        tokio::time::sleep(PAUSE).await;
    }
}

pub(crate) async fn prune(app: &App) -> Result<Pruned> {
    let mut total = Pruned::default();
    while let Some(age) = app.keep_artifacts {
        let _chore = chores::turn().await;
        let Some(batch) = retention::prune_some(&app.db, age).await? else { break };
        total = Pruned { files: total.files + batch.files, bytes: total.bytes + batch.bytes };
    }
    if total.files > 0 {
        tracing::info!(files = total.files, bytes = total.bytes, "retention removed old files");
    }
    if storage::is_count_due(&app.db).await? {
        let _chore = chores::turn().await;
        storage::count_files(&app.db).await?;
    }
    Ok(total)
}
