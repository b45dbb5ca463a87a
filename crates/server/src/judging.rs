//! Judges a run from the raw capture that its agent uploaded.

use futures_util::TryStreamExt;
use pacegate_core::envelope::Envelope;
use pacegate_core::run::{Circumstances, RunRecord};
use pacegate_store::leases::{self, Lease};
use pacegate_store::{artifacts, blobs, runs};
use tokio::io::{AsyncSeekExt, AsyncWriteExt};

use crate::error::{AppError, Result};
use crate::{App, chores};

pub(crate) async fn accept_run(app: &App, lease: Lease, mut record: RunRecord) -> Result<()> {
    let _chore = chores::turn().await;
    let (plan, profile) = leases::terms(&app.db, lease).await?;
    let (scenario, budget) =
        plan.find(&record.slot).ok_or_else(|| AppError::invalid("the job's plan has no such run"))?;
    let capture = match fetch_capture(app, lease, &record).await? {
        Some(file) => {
            let choices = scenario.read.clone();
            let read = move || pacegate_capture::read(file, &choices).map_err(|error| error.to_string());
            Some(tokio::task::spawn_blocking(read).await.map_err(AppError::internal)?)
        }
        None => None,
    };
    let (verdict, envelope) = tokio::task::block_in_place(|| {
        record.align(capture.as_ref());
        let verdict = Circumstances { record: &record, scenario, budget, profile }.judge(capture.as_ref());
        let frames = capture.and_then(Result::ok).unwrap_or_default();
        let envelope = Envelope::of(&frames, verdict.summary.warmup_frames);
        (verdict, envelope)
    });
    Ok(runs::record(&app.db, lease, &record, &verdict, &envelope).await?)
}

/// Copied to a file first, so that trouble with the database can never be taken for a cut capture.
async fn fetch_capture(app: &App, lease: Lease, record: &RunRecord) -> Result<Option<std::fs::File>> {
    let Some(path) = &record.capture else { return Ok(None) };
    let Some(sha256) = artifacts::uploaded(&app.db, lease, path).await? else { return Ok(None) };
    let mut file = tokio::fs::File::from_std(tempfile::tempfile()?);
    let mut chunks = std::pin::pin!(blobs::read(app.db.clone(), sha256));
    while let Some(chunk) = chunks.try_next().await? {
        file.write_all(&chunk).await?;
    }
    file.flush().await?;
    file.rewind().await?;
    Ok(Some(file.into_std().await))
}
