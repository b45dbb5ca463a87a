//! Deletes what an admin names, and all that was made from it. A file's content stays while another file has it.

mod host;
mod project;
mod results;
mod statements;

use pacegate_api::{ArtifactId, Deletion, JobId, RunId};

use crate::{PgPool, Result, Topic, execute, wake};

const MAX_TRIES: usize = 5;

#[derive(Debug, Clone)]
pub enum Subject {
    Project(String),
    Job(JobId),
    Run(RunId),
    Upload(RunId),
    File(ArtifactId),
    Host(String),
}

impl Subject {
    /// Its name or number.
    pub fn label(&self) -> String {
        match self {
            Self::Project(name) | Self::Host(name) => name.clone(),
            Self::Job(JobId(id))
            | Self::Run(RunId(id))
            | Self::Upload(RunId(id))
            | Self::File(ArtifactId(id)) => id.to_string(),
        }
    }
}

/// What would go. It fails as `delete` would for a subject that is missing or in use.
pub async fn survey(db: &PgPool, subject: &Subject) -> Result<Deletion> {
    match subject {
        Subject::Project(name) => project::survey(db, name).await,
        Subject::Job(id) => results::survey_job(db, *id).await,
        Subject::Run(id) => results::survey_run(db, *id, false).await,
        Subject::Upload(id) => results::survey_run(db, *id, true).await,
        Subject::File(id) => results::survey_file(db, *id).await,
        Subject::Host(name) => host::survey(db, name).await,
    }
}

/// Call `survey` first.
pub async fn delete(db: &PgPool, subject: &Subject, by: &str) -> Result<()> {
    // It locks rows of every table, so no order of locks can keep it clear of all the background loops.
    for _ in 1..MAX_TRIES {
        match try_to_delete(db, subject, by).await {
            Err(error) if error.is_deadlock() => {}
            ended => return ended,
        }
    }
    try_to_delete(db, subject, by).await
}

async fn try_to_delete(db: &PgPool, subject: &Subject, by: &str) -> Result<()> {
    if let Subject::Project(name) = subject {
        project::thin_out(db, name, by).await?;
    }
    let mut tx = statements::begin(db).await?;
    match subject {
        Subject::Project(name) => project::delete(&mut tx, name).await?,
        Subject::Job(id) => results::delete_job(&mut tx, *id).await?,
        Subject::Run(id) | Subject::Upload(id) => results::delete_run(&mut tx, *id).await?,
        Subject::File(id) => results::delete_file(&mut tx, *id).await?,
        Subject::Host(name) => host::delete(&mut tx, name, by).await?,
    }
    execute!(&mut *tx, "DELETE FROM storage_counts")?;
    for topic in [Topic::Deletions, Topic::Regressions, Topic::Work] {
        wake(&mut tx, topic).await?;
    }
    Ok(tx.commit().await?)
}
