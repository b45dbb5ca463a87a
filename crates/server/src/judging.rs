//! Judges a run from the raw capture that its agent uploaded.

use pacegate_analysis::Study;
use pacegate_core::detail::Detail;
use pacegate_core::envelope::Envelope;
use pacegate_core::run::{Circumstances, RunRecord};
use pacegate_store::leases::{self, Lease};
use pacegate_store::{artifacts, blobs, runs};
use tokio::sync::Semaphore;

use crate::error::{AppError, Result};
use crate::{App, chores, studies};

/// Each takes a thread and holds a capture, and a whole fleet can report at once.
static JUDGES: Semaphore = Semaphore::const_new(8);

pub(crate) async fn accept_run(app: &App, lease: Lease, mut record: RunRecord) -> Result<Option<i64>> {
    let _judge = JUDGES.acquire().await;
    let _chore = chores::turn().await;
    let (plan, profile) = leases::terms(&app.db, lease).await?;
    let (scenario, budget) =
        plan.find(&record.slot).ok_or_else(|| AppError::invalid("the job's plan has no such run"))?;
    if record.is_baseline != plan.is_baseline(&record.slot) {
        return Err(AppError::invalid("this agent is too old to compare two commits; upgrade it"));
    }
    let read = match fetch_capture(app, lease, &record).await? {
        Some(file) => {
            let choices = scenario.read.clone();
            let read =
                move || pacegate_capture::read_in_detail(file, &choices).map_err(|error| error.to_string());
            Some(tokio::task::spawn_blocking(read).await.map_err(AppError::internal)?)
        }
        None => None,
    };
    let mut detail = Detail::default();
    let capture = read.map(|read| {
        read.map(|(capture, its_detail)| {
            detail = its_detail;
            capture
        })
    });
    let (verdict, envelope, capture) = tokio::task::block_in_place(|| {
        record.align(capture.as_ref());
        let verdict = Circumstances { record: &record, scenario, budget, profile }.judge(capture.as_ref());
        let capture = capture.and_then(Result::ok).unwrap_or_default();
        let envelope =
            Envelope::of(&capture.before(verdict.summary.end_frame), verdict.summary.warmup_frames);
        (verdict, envelope, capture)
    });
    let setting = studies::setting_of(&verdict, &record, profile, &plan);
    // A verdict must be stored even if explaining it breaks down.
    let digest = tokio::task::spawn_blocking(|| Study::new(capture, detail, setting).digest()).await.ok();
    let run_id = runs::record(&app.db, lease, &record, &verdict, &envelope, digest.as_ref()).await?;
    Ok(run_id.inspect(
        |run_id| tracing::info!(job_id = lease.job_id, run_id, outcome = %verdict.outcome, "run judged"),
    ))
}

async fn fetch_capture(app: &App, lease: Lease, record: &RunRecord) -> Result<Option<std::fs::File>> {
    let Some(path) = &record.capture else { return Ok(None) };
    let Some(sha256) = artifacts::uploaded(&app.db, lease, path).await? else { return Ok(None) };
    Ok(Some(blobs::copy_to_file(&app.db, sha256).await?))
}
