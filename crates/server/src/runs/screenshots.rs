//! Holds a run's screenshots against its base's.

use pacegate_analysis::diff::Diff;
use pacegate_api::{JobId, RunId};
use pacegate_frames::screenshot_note::ScreenshotNote;
use pacegate_plan::run::RunRecord;
use pacegate_store::runs::{self, base};

use crate::app::App;
use crate::error::Result;

/// For a run of a check, whose base is the default branch.
pub(super) async fn against_default_branch(
    app: &App,
    job_id: JobId,
    record: &RunRecord,
) -> Result<Option<ScreenshotNote>> {
    if record.evidence.screenshots().is_empty() {
        return Ok(None);
    }
    let base = base::with_screenshots(&app.db, job_id, record).await?;
    Ok(base.and_then(|(id, base)| record.unlike_base(&base, id.0)))
}

/// Adds what the screenshots of its two typical runs say.
pub(super) async fn with_notes(app: &App, mut diff: Diff) -> Result<Diff> {
    let Some((base_id, id)) = diff.before.typical_run.zip(diff.after.typical_run) else { return Ok(diff) };
    let (base, after) = (runs::get(&app.db, RunId(base_id)).await?, runs::get(&app.db, RunId(id)).await?);
    let unlike = after.record.unlike_base(&base.record, base_id);
    let own = after.record.screenshot_notes().into_iter().chain(unlike);
    diff.notes.extend(base.record.screenshot_notes().iter().map(|note| format!("Before, {note}.")));
    diff.notes.extend(own.map(|note| format!("After, {note}.")));
    Ok(diff)
}
