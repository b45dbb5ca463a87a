//! Finds a run's stacks, and has the project's symbol files name them.

use pacegate_api::RunId;
use pacegate_frames::text::excerpt;
use pacegate_plan::run::{EvidenceKind, RunRecord};
use pacegate_store::jobs::leases::Lease;
use pacegate_store::runs::artifacts;
use pacegate_store::runs::stacks::{self, StoredStacks};

use crate::app::App;
use crate::captures::tasks::{Question, RunInFile, Task};
use crate::captures::{MAX_STACKS_BYTES, Reading, RunStacks};
use crate::error::Result;

/// More than a game has libraries.
const MAX_BUILD_IDS: usize = 1000;
const MAX_PATH_LENGTH: usize = 1024;

/// For a run that is not stored yet. Nothing if it has none.
pub(super) async fn of_lease(app: &App, lease: Lease, record: &RunRecord) -> Result<Option<RunStacks>> {
    let Some(path) = record.evidence.path_of(EvidenceKind::Stacks) else { return Ok(None) };
    let stored = artifacts::uploaded(&app.db, lease, path).await?;
    let stored = stored.map(|sha256| StoredStacks { sha256, symbol_files: Vec::new() });
    Ok(Some(stored.ok_or_else(|| "their file did not reach the server".to_owned())))
}

/// Notes which symbols a new run could use, so that it need not be read to tell whether an upload bears on it.
pub(super) async fn note_wanted(
    app: &App,
    reading: &mut Reading<'_>,
    run: RunInFile,
    sha256: &str,
) -> Result<()> {
    let wanted = reading.answer::<Vec<String>>(&Task::Ask(run.into(), Question::WantedBuildIds)).await?;
    let Ok(mut wanted) = wanted else { return Ok(()) };
    wanted.truncate(MAX_BUILD_IDS);
    Ok(stacks::note_wanted(&app.db, sha256, &wanted).await?)
}

/// It may need a worker, so call it while holding none.
pub(super) async fn of_run(app: &App, run_id: RunId, record: &RunRecord) -> Result<Option<RunStacks>> {
    let Some(path) = record.evidence.path_of(EvidenceKind::Stacks) else { return Ok(None) };
    let Some(stored) = stacks::of_run(&app.db, run_id, &excerpt(path, MAX_PATH_LENGTH)).await? else {
        return Ok(Some(Err("their file was deleted, or removed by retention".to_owned())));
    };
    if !stored.symbol_files.is_empty() {
        name(app, &stored).await?;
    }
    Ok(Some(Ok(stored)))
}

/// The result is stored, since a symbol file can take a minute to read.
async fn name(app: &App, stored: &StoredStacks) -> Result<()> {
    let unread = stacks::unread_symbols(&app.db, stored).await?;
    if unread.is_empty() {
        return Ok(());
    }
    let Some(mut content) = stacks::content(&app.db, stored, MAX_STACKS_BYTES).await? else { return Ok(()) };
    for sha256 in unread {
        // A file whose lines are past a worker's limits still has the names of its functions.
        for with_lines in [true, false] {
            let task = Task::NameStacks { stacks: hex::encode(&content), with_lines };
            if let Ok(named) = Reading::of_symbols(&app.captures, sha256.clone()).bytes(&task).await? {
                content = named;
                break;
            }
        }
    }
    Ok(stacks::save_named(&app.db, stored, &content).await?)
}
