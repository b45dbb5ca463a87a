//! Judges and keeps a capture that was made elsewhere.

use std::io::Seek;
use std::ops::Deref;
use std::pin::pin;

use futures_util::{Stream, TryStreamExt};
use pacegate_analysis::Setting;
use pacegate_api::{Commit, NewUpload, Project, RunId, UploadRecord};
use pacegate_frames::choices::Choices;
use pacegate_frames::envelope::Envelope;
use pacegate_frames::gate::Verdict;
use pacegate_frames::text::excerpt;
use pacegate_plan::config::Config;
use pacegate_plan::criteria::Criteria;
use pacegate_plan::git::Revision;
use pacegate_plan::run::MAX_ARTIFACT_BYTES;
use pacegate_store::runs::uploads::{self, JudgedFile};
use serde::Serialize;
use serde::de::DeserializeOwned;
use sha2::{Digest, Sha256};
use tokio::io::AsyncWriteExt;

use super::captured;
use crate::app::App;
use crate::captures::Reading;
use crate::captures::tasks::{RunInFile, Task};
use crate::error::{AppError, ErrorKind, Result};
use crate::intake::Intake;

pub(crate) struct UploadOptions {
    pub place: NewUpload,
    criteria: Criteria,
    choices: Choices,
}

/// The whole file, before the database hears of it.
pub(crate) struct Received {
    pub file: std::fs::File,
    pub sha256: String,
}

impl UploadOptions {
    /// From a query or a form. A blank field is none, and a misspelt one is refused.
    pub(crate) fn of(mut fields: Vec<(String, String)>) -> Result<Self> {
        fields.retain(|(_, value)| !value.trim().is_empty());
        let options =
            Self { place: take(&mut fields)?, criteria: take(&mut fields)?, choices: take(&mut fields)? };
        if let Some((key, _)) = fields.first() {
            return Err(AppError::invalid(format!("an upload has no option `{}`", excerpt(key, 60))));
        }
        if options.place.git_ref.is_some() && options.place.project.is_none() {
            return Err(AppError::invalid("a commit belongs to a project; name that too"));
        }
        options.choices.check().map(|()| options).map_err(AppError::invalid)
    }
}

/// Takes out the fields that `T` has.
fn take<T: Default + Serialize + DeserializeOwned>(fields: &mut Vec<(String, String)>) -> Result<T> {
    let keys = serde_json::json!(T::default());
    let own: Vec<(String, String)> =
        fields.extract_if(.., |(key, _)| keys.get(key.as_str()).is_some()).collect();
    let parse = |fields: &[(String, String)]| {
        let trimmed: Vec<(&str, &str)> =
            fields.iter().map(|(key, value)| (key.as_str(), value.trim())).collect();
        serde_urlencoded::from_str::<T>(&serde_urlencoded::to_string(trimmed).unwrap_or_default())
    };
    // One by one first, since the parser's message does not name the field.
    for field in own.chunks(1) {
        parse(field).map_err(|error| {
            AppError::invalid(format!("`{}`: {}", field[0].0, excerpt(&error.to_string(), 200)))
        })?;
    }
    parse(&own).map_err(|error| AppError::invalid(error.to_string()))
}

impl Received {
    pub(crate) async fn from(
        app: &App,
        content: impl Stream<Item = Result<impl Deref<Target = [u8]>>>,
    ) -> Result<Self> {
        let mut content = pin!(content);
        let mut file = tokio::fs::File::from_std(tempfile::tempfile()?);
        let (mut hasher, mut size) = (Sha256::new(), 0);
        while let Some(chunk) = content.try_next().await? {
            size += chunk.len() as u64;
            if size > MAX_ARTIFACT_BYTES {
                return Err(too_large());
            }
            // A permit for each MiB, since a slow sender must not hold a measurement back.
            if size >> 20 > (size - chunk.len() as u64) >> 20 {
                drop(app.measurement_lock.background_permit().await);
            }
            hasher.update(&*chunk);
            file.write_all(&chunk).await?;
        }
        file.flush().await?;
        Ok(Self { file: file.into_std().await, sha256: hex::encode(hasher.finalize()) })
    }
}

pub(crate) fn too_large() -> AppError {
    let message =
        format!("a capture can be at most {} GiB; compress it with gzip or zstd", MAX_ARTIFACT_BYTES >> 30);
    AppError::new(ErrorKind::TooLarge, message)
}

/// Returns the ids of the file's runs. A file that cannot be read is refused, and nothing is kept.
pub(crate) async fn accept(
    app: &App,
    project: Option<Project>,
    options: UploadOptions,
    received: Received,
    by: &str,
) -> Result<Vec<RunId>> {
    let (UploadOptions { place, criteria, choices }, Received { mut file, sha256 }) = (options, received);
    let (commit, config) = match &project {
        Some(project) => locate(app, project, place.git_ref.as_ref()).await?,
        None => (None, None),
    };
    let budgets =
        config.as_deref().map(Config::parse).transpose().map_err(AppError::invalid)?.unwrap_or_default();
    criteria.check(&budgets).map_err(AppError::invalid)?;
    let name = place
        .name
        .as_deref()
        .and_then(|path| path.rsplit(['/', '\\']).next())
        .filter(|name| !name.is_empty());
    let record = UploadRecord {
        name: excerpt(name.unwrap_or("capture"), 200),
        label: place.label.map(|label| excerpt(&label, 200)),
        uploaded_by: by.to_owned(),
        choices,
        categories: budgets.categories.clone(),
    };

    let mut reading = Reading::of_file(&app.captures, sha256.clone(), file.try_clone()?);
    let task = Task::JudgeFile { choices: record.choices.clone().into(), criteria, config };
    let verdicts: Vec<(Verdict, Envelope)> = reading.answer(&task).await?.map_err(|refusal| {
        AppError::invalid(format!("cannot read {}: {}", record.name, refusal.into_message()))
    })?;
    let mut runs = Vec::new();
    for (place, (verdict, envelope)) in verdicts.into_iter().enumerate() {
        let setting = Setting::unwatched(verdict.clone(), record.categories.clone());
        let run_in_file = RunInFile { place, choices: record.choices.clone(), setting };
        runs.push((verdict, envelope, captured::findings_of(&mut reading, run_in_file).await?));
    }
    let _permit = reading.into_permit();
    let _storing = app.captures.storing_uploads.acquire().await;
    file.rewind()?;
    let judged = JudgedFile { project_id: project.map(|project| project.id), commit, record, sha256, runs };
    Ok(uploads::add(&app.db, &judged, tokio::fs::File::from_std(file)).await?)
}

/// The commit, and the text of the configuration whose budgets apply.
async fn locate(
    app: &App,
    project: &Project,
    git_ref: Option<&Revision>,
) -> Result<(Option<Commit>, Option<String>)> {
    let intake = Intake::open(app, project).await?;
    let Some(revision) = git_ref else {
        return Ok((None, intake.policy_of(project.default_branch.as_str()).await?.text()?));
    };
    let commit = intake.commit(revision).await?;
    let text = intake.policy_at(revision.as_str(), &commit.sha).await?.text()?;
    Ok((Some(commit), text))
}
