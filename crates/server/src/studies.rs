//! Answers questions about stored runs: from the database where it can, and else from the capture.

use std::sync::Arc;
use std::time::Duration;

use axum::http::StatusCode;
use pacegate_analysis::diff::Sketch;
use pacegate_analysis::{Digest, Setting, Shelf, Study};
use pacegate_api::{Run, UploadRecord, UploadedRun};
use pacegate_core::gate::Verdict;
use pacegate_core::outcome::RunOutcome;
use pacegate_core::plan::Plan;
use pacegate_core::profile::Profile;
use pacegate_core::run::RunRecord;
use pacegate_store::{StoreError, blobs, digests, runs, uploads};
use tokio::sync::{Mutex, Semaphore};

use crate::error::{AppError, Result};
use crate::{App, chores};

const KEPT_FOR: Duration = Duration::from_secs(600);
/// A question about a smaller trace costs what any page does, and need not wait for a measurement to end.
const LARGE: usize = 200_000;

/// So that only one capture is being read, however many are asked for.
static READING: Mutex<()> = Mutex::const_new(());
static LARGE_QUESTIONS: Semaphore = Semaphore::const_new(2);

pub(crate) type Studies = Shelf<i64>;

/// A run that its reader may see.
pub(crate) struct StoredRun {
    pub id: i64,
    verdict: Verdict,
    origin: Origin,
}

enum Origin {
    /// With its epoch, in words.
    Measured(Box<RunRecord>, Profile, String),
    Uploaded(Box<UploadRecord>),
}

impl From<&Run> for StoredRun {
    fn from(run: &Run) -> Self {
        let origin = Origin::Measured(
            run.record.clone().into(),
            run.profile,
            format!("epoch {} of {}", run.epoch, run.host),
        );
        Self { id: run.id, verdict: run.verdict.clone(), origin }
    }
}

impl From<&UploadedRun> for StoredRun {
    fn from(run: &UploadedRun) -> Self {
        let origin = Origin::Uploaded(run.upload.record.clone().into());
        Self { id: run.upload.id, verdict: run.verdict.clone(), origin }
    }
}

pub(crate) fn setting_of(verdict: &Verdict, record: &RunRecord, profile: Profile, plan: &Plan) -> Setting {
    Setting {
        verdict: verdict.clone(),
        categories: plan.categories.clone(),
        timeline: record.timeline.clone(),
        is_software_host: profile == Profile::Software,
    }
}

impl StoredRun {
    pub(crate) fn has_evidence(&self) -> bool {
        self.verdict.summary.frames > 0
    }

    pub(crate) async fn digest(&self, app: &App) -> Result<Digest> {
        if let Some(digest) = digests::get(&app.db, self.id).await? {
            return Ok(digest);
        }
        let digest = self.ask(app, |study| Ok(study.digest())).await?;
        digests::save(&mut *app.db.acquire().await.map_err(StoreError::from)?, self.id, &digest).await?;
        Ok(digest)
    }

    pub(crate) async fn sketch(&self, app: &App) -> Result<Sketch> {
        let mut sketch = self.ask(app, |study| Ok(Sketch::of(study))).await?;
        sketch.run_id = Some(self.id);
        if let Origin::Measured(record, _, epoch) = &self.origin {
            (sketch.workload, sketch.epoch) = (Some(record.workload.clone()), Some(epoch.clone()));
            let outcome = self.verdict.outcome;
            sketch.flaw = (outcome == RunOutcome::Invalid)
                .then(|| format!("run {} is {outcome}: {}", self.id, self.verdict.headline()));
        }
        Ok(sketch)
    }

    pub(crate) async fn ask<T>(&self, app: &App, question: impl FnOnce(&Study) -> Result<T>) -> Result<T> {
        let study = match app.studies.get(&self.id) {
            Some(study) => study,
            None => self.read(app).await?,
        };
        let _turn = if study.trace.size() > LARGE {
            Some((LARGE_QUESTIONS.acquire().await, chores::turn().await))
        } else {
            None
        };
        tokio::task::block_in_place(|| question(&study))
    }

    async fn read(&self, app: &App) -> Result<Arc<Study>> {
        let missing = || AppError::new(StatusCode::NOT_FOUND, format!("run {} left no frames", self.id));
        if !self.has_evidence() {
            return Err(missing());
        }
        let gone = || {
            AppError::new(StatusCode::GONE, format!("retention has removed the capture of run {}", self.id))
        };
        let _reading = READING.lock().await;
        if let Some(study) = app.studies.get(&self.id) {
            return Ok(study);
        }
        let (sha256, place, choices, setting) = match &self.origin {
            Origin::Measured(record, profile, _) => {
                let (sha256, plan) = runs::capture(&app.db, self.id).await?.ok_or_else(gone)?;
                let (scenario, _) = plan.find(&record.slot).ok_or_else(missing)?;
                (sha256, 0, scenario.read.clone(), setting_of(&self.verdict, record, *profile, &plan))
            }
            Origin::Uploaded(record) => {
                let (sha256, place) = uploads::capture(&app.db, self.id).await?.ok_or_else(gone)?;
                let setting = Setting::unwatched(self.verdict.clone(), record.categories.clone());
                (sha256, place, record.choices.clone(), setting)
            }
        };
        let _chore = chores::turn().await;
        let file = blobs::copy_to_file(&app.db, sha256).await?;
        let study = tokio::task::block_in_place(|| {
            let runs = pacegate_capture::read_all_in_detail(file, &choices).map_err(AppError::internal)?;
            let (capture, detail) = runs.into_iter().nth(place).ok_or_else(missing)?;
            Ok::<_, AppError>(Study::new(capture, detail, setting))
        })?;
        let (id, owner) = (self.id, app.clone());
        tokio::spawn(async move {
            tokio::time::sleep(KEPT_FOR).await;
            owner.studies.remove(&id);
        });
        Ok(app.studies.put(id, study))
    }
}
