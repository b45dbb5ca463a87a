//! Judges and keeps a capture that was made elsewhere.

use std::io::Seek;
use std::pin::pin;

use axum::body::Bytes;
use axum::http::StatusCode;
use futures_util::{Stream, TryStreamExt};
use pacegate_analysis::Setting;
use pacegate_api::{Commit, NewUpload, UploadRecord};
use pacegate_frames::choices::Choices;
use pacegate_frames::envelope::Envelope;
use pacegate_frames::gate::Verdict;
use pacegate_frames::text::excerpt;
use pacegate_plan::config::Config;
use pacegate_plan::criteria::Criteria;
use pacegate_plan::run::MAX_ARTIFACT_BYTES;
use pacegate_store::uploads::{self, JudgedFile};
use serde::Serialize;
use serde::de::DeserializeOwned;
use sha2::{Digest, Sha256};
use tokio::io::AsyncWriteExt;
use tokio::sync::Semaphore;

use crate::captures::Reading;
use crate::captures::tasks::{Subject, Task};
use crate::error::{AppError, Result};
use crate::intake::Intake;
use crate::scope::{ProjectReader, Submitter};
use crate::{App, chores, studies};

/// Each holds the verdicts of a file in several forms.
static STORING: Semaphore = Semaphore::const_new(2);

pub(crate) struct Options {
    pub place: NewUpload,
    criteria: Criteria,
    choices: Choices,
}

/// The whole file, before the database hears of it.
pub(crate) struct Received {
    file: std::fs::File,
    sha256: String,
}

impl Options {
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
    pub(crate) async fn from(content: impl Stream<Item = Result<Bytes>>) -> Result<Self> {
        let mut content = pin!(content);
        let mut file = tokio::fs::File::from_std(tempfile::tempfile()?);
        let (mut hasher, mut size) = (Sha256::new(), 0);
        while let Some(chunk) = content.try_next().await? {
            size += chunk.len() as u64;
            if size > MAX_ARTIFACT_BYTES {
                return Err(too_large());
            }
            // A turn for each MiB, since a slow sender must not hold a measurement back.
            if size >> 20 > (size - chunk.len() as u64) >> 20 {
                drop(chores::turn().await);
            }
            hasher.update(&chunk);
            file.write_all(&chunk).await?;
        }
        file.flush().await?;
        Ok(Self { file: file.into_std().await, sha256: hex::encode(hasher.finalize()) })
    }
}

pub(crate) fn too_large() -> AppError {
    let message =
        format!("a capture can be at most {} GiB; compress it with gzip or zstd", MAX_ARTIFACT_BYTES >> 30);
    AppError::new(StatusCode::PAYLOAD_TOO_LARGE, message)
}

/// Returns the ids of the file's runs. A file that cannot be read is refused, and nothing is kept.
pub(crate) async fn accept(
    app: &App,
    options: Options,
    received: Received,
    by: &Submitter,
) -> Result<Vec<i64>> {
    let (Options { place, criteria, choices }, Received { mut file, sha256 }) = (options, received);
    let (project_id, commit, config) = locate(app, &place, &by.own).await?;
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
        uploaded_by: by.name.clone(),
        choices,
        categories: budgets.categories.clone(),
    };

    let mut reading = Reading::of_file(app, sha256.clone(), file.try_clone()?);
    let task = Task::JudgeFile { choices: record.choices.clone().into(), criteria, config };
    let verdicts: Vec<(Verdict, Envelope)> = reading.answer(&task).await?.map_err(|refusal| {
        AppError::invalid(format!("cannot read {}: {}", record.name, refusal.into_message()))
    })?;
    let mut runs = Vec::new();
    for (place, (verdict, envelope)) in verdicts.into_iter().enumerate() {
        let setting = Setting::unwatched(verdict.clone(), record.categories.clone());
        let subject = Subject { place, choices: record.choices.clone(), setting };
        runs.push((verdict, envelope, studies::digest_of(&mut reading, subject).await?));
    }
    let _chore = reading.into_chore();
    let _storing = STORING.acquire().await;
    file.rewind()?;
    let judged = JudgedFile { project_id, commit, record, sha256, runs };
    Ok(uploads::add(&app.db, &judged, tokio::fs::File::from_std(file)).await?)
}

/// The project, the commit, and the text of the configuration whose budgets apply.
async fn locate(
    app: &App,
    place: &NewUpload,
    own: &ProjectReader,
) -> Result<(Option<i64>, Option<Commit>, Option<String>)> {
    let Some(name) = &place.project else {
        let refusal =
            AppError::new(StatusCode::FORBIDDEN, "this token uploads only to its own projects; name one");
        return if own.only().is_some() { Err(refusal) } else { Ok(Default::default()) };
    };
    let project = own.project(name).await?;
    let intake = Intake::open(app, &project).await?;
    let commit = match &place.git_ref {
        Some(revision) => Some(intake.commit(revision).await?),
        None => None,
    };
    Ok((Some(project.id), commit, intake.policy_text()?))
}
