//! Answers questions about stored runs: from the database where it can, and else from the capture.

use std::fs::File;

use axum::http::StatusCode;
use pacegate_analysis::{Digest, Explanation, Setting, Study};
use pacegate_api::{Run, UploadRecord, UploadedRun};
use pacegate_frames::gate::Verdict;
use pacegate_frames::outcome::RunOutcome;
use pacegate_hardware::profile::Profile;
use pacegate_plan::plan::Plan;
use pacegate_plan::run::RunRecord;
use pacegate_store::{StoreError, digests, runs, uploads};
use serde::de::DeserializeOwned;

use crate::App;
pub(crate) use crate::captures::shelf::Studies;
use crate::captures::tasks::{Provenance, Question, Subject, Task};
use crate::captures::{Reading, Refusal};
use crate::error::{AppError, Result};

/// The status of a question that is past the server's limits.
pub(crate) const PAST_LIMIT: StatusCode = StatusCode::PAYLOAD_TOO_LARGE;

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

/// A capture that is too large to explain gets one that says so.
pub(crate) async fn digest_of(reading: &mut Reading<'_>, subject: Subject) -> Result<Digest> {
    let digest = reading.answer(&Task::Ask(subject.into(), Question::Digest)).await?;
    Ok(digest.unwrap_or_else(|refusal| {
        let headline = format!("The capture is not explained, as {}", refusal.into_message());
        Digest { explanation: Explanation { headline, ..Explanation::default() }, view: None }
    }))
}

pub(crate) fn digest_without_frames(
    verdict: &Verdict,
    record: &RunRecord,
    profile: Profile,
    plan: &Plan,
) -> Option<Digest> {
    (verdict.summary.frames == 0).then(|| {
        Study::new(Default::default(), Default::default(), setting_of(verdict, record, profile, plan))
            .digest()
    })
}

impl StoredRun {
    pub(crate) fn has_evidence(&self) -> bool {
        self.verdict.summary.frames > 0
    }

    pub(crate) async fn digest(&self, app: &App) -> Result<Digest> {
        if let Some(digest) = digests::get(&app.db, self.id).await? {
            return Ok(digest);
        }
        let (sha256, subject) = self.subject(app).await?;
        let mut reading = Reading::of_run(app, self.id, sha256);
        let digest = digest_of(&mut reading, subject).await?;
        reading.keep();
        digests::save(&mut *app.db.acquire().await.map_err(StoreError::from)?, self.id, &digest).await?;
        Ok(digest)
    }

    /// As JSON.
    pub(crate) async fn sketch_file(&self, app: &App) -> Result<File> {
        let mut provenance = Provenance { run_id: self.id, ..Provenance::default() };
        if let Origin::Measured(record, _, epoch) = &self.origin {
            (provenance.workload, provenance.epoch) = (Some(record.workload.clone()), Some(epoch.clone()));
            provenance.verdict = Some(match self.verdict.outcome {
                outcome @ RunOutcome::Invalid => {
                    Err(format!("run {} is {outcome}: {}", self.id, self.verdict.headline()))
                }
                _ => Ok(()),
            });
        }
        self.ask_for_file(app, Question::Sketch(provenance)).await
    }

    pub(crate) async fn ask<T: DeserializeOwned>(&self, app: &App, question: Question) -> Result<T> {
        serde_json::from_slice(&self.ask_for_bytes(app, question).await?).map_err(AppError::internal)
    }

    pub(crate) async fn ask_for_bytes(&self, app: &App, question: Question) -> Result<Vec<u8>> {
        let (mut reading, subject) = self.study(app).await?;
        let answer = reading.bytes(&Task::Ask(subject, question)).await?;
        reading.keep();
        answer.map_err(|refusal| self.refused(refusal))
    }

    pub(crate) async fn ask_for_file(&self, app: &App, question: Question) -> Result<File> {
        let (mut reading, subject) = self.study(app).await?;
        let answer = reading.file(&Task::Ask(subject, question)).await?;
        reading.keep();
        answer.map_err(|refusal| self.refused(refusal))
    }

    /// Apart from any question, so that a run which cannot be studied at all is tried only once.
    async fn study<'a>(&self, app: &'a App) -> Result<(Reading<'a>, Box<Subject>)> {
        let (sha256, subject) = self.subject(app).await?;
        let mut reading = Reading::of_run(app, self.id, sha256);
        match reading.bytes(&Task::Ask(subject.clone().into(), Question::Nothing)).await? {
            Ok(_) => Ok((reading, subject.into())),
            Err(refusal) => {
                if let Refusal::PastLimit(why) = &refusal {
                    app.studies.note_refusal(self.id, why.clone());
                }
                Err(self.refused(refusal))
            }
        }
    }

    /// With the hash of its capture.
    async fn subject(&self, app: &App) -> Result<(String, Subject)> {
        let missing = || AppError::new(StatusCode::NOT_FOUND, format!("run {} left no frames", self.id));
        if !self.has_evidence() {
            return Err(missing());
        }
        let gone = || {
            AppError::new(
                StatusCode::GONE,
                format!("the capture of run {} was deleted, or removed by retention", self.id),
            )
        };
        match &self.origin {
            Origin::Measured(record, profile, _) => {
                let (sha256, plan) = runs::capture(&app.db, self.id).await?.ok_or_else(gone)?;
                let choices = plan.find(&record.slot).ok_or_else(missing)?.0.read.clone();
                let setting = setting_of(&self.verdict, record, *profile, &plan);
                Ok((sha256, Subject { place: 0, choices, setting }))
            }
            Origin::Uploaded(record) => {
                let (sha256, place) = uploads::capture(&app.db, self.id).await?.ok_or_else(gone)?;
                let setting = Setting::unwatched(self.verdict.clone(), record.categories.clone());
                Ok((sha256, Subject { place, choices: record.choices.clone(), setting }))
            }
        }
    }

    fn refused(&self, refusal: Refusal) -> AppError {
        match refusal {
            Refusal::Invalid(problem) => AppError::invalid(problem),
            Refusal::PastLimit(why) => AppError::new(
                PAST_LIMIT,
                format!("the capture of run {} cannot be studied here, as {why}", self.id),
            ),
        }
    }
}
