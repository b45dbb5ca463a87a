//! What a delivery needs of its repository's remote.
//!
//! A delivery is handled in a transaction, which must not wait for a remote. So a handler that needs something which
//! has not been fetched only says so, and fails. Its transaction is undone, the fetch is made, and it runs again.

use std::collections::BTreeMap;
use std::sync::Arc;

use axum::http::StatusCode;
use pacegate_api::Project;
use pacegate_plan::git::Sha;

use super::Handling;
use crate::App;
use crate::error::{AppError, Result};
use crate::intake::Intake;

#[derive(Default)]
pub(super) struct Fetched {
    intake: Option<Result<Arc<Intake>>>,
    commits: BTreeMap<String, Result<()>>,
    pub wanted: Option<Wanted>,
}

pub(super) enum Wanted {
    Repository { project: Box<Project>, commit: Option<Sha> },
    Commit { sha: Sha, is_forks: bool },
}

impl Fetched {
    pub(super) async fn fetch(&mut self, app: &App, wanted: Wanted) {
        match wanted {
            Wanted::Repository { project, commit } => {
                *self = Self::default();
                self.intake = Some(Intake::open_for(app, &project, commit.as_ref()).await.map(Arc::new));
            }
            Wanted::Commit { sha, is_forks } => {
                let obtained = self.obtain(&sha, is_forks).await;
                self.commits.insert(sha.to_string(), obtained);
            }
        }
    }

    async fn obtain(&mut self, sha: &Sha, is_forks: bool) -> Result<()> {
        let intake = self.intake.as_mut().and_then(|intake| Arc::get_mut(intake.as_mut().ok()?));
        let mirror = &mut intake.ok_or_else(|| AppError::internal("a commit is wanted of no mirror"))?.mirror;
        if is_forks {
            mirror.quarantine()?;
        }
        mirror.obtain(sha).await
    }

    fn want<T>(&mut self, wanted: Wanted) -> Result<T> {
        self.wanted.get_or_insert(wanted);
        Err(AppError::new(StatusCode::SERVICE_UNAVAILABLE, "the repository has yet to be fetched"))
    }
}

impl Handling<'_> {
    /// As [`Intake::open_for`].
    pub(super) fn intake(&mut self, commit: Option<&Sha>) -> Result<Arc<Intake>> {
        match &self.fetched.intake {
            Some(Ok(intake)) if intake.project_id == self.project.id => Ok(intake.clone()),
            Some(Err(error)) => Err(error.clone()),
            _ => self
                .fetched
                .want(Wanted::Repository { project: self.project.clone().into(), commit: commit.cloned() }),
        }
    }

    /// For a commit that GitHub named, which its branch may have left since. A fork's never enters the mirror.
    pub(super) async fn obtain(&mut self, sha: &Sha, is_forks: bool) -> Result<()> {
        if let Some(obtained) = self.fetched.commits.get(sha.as_str()) {
            return obtained.as_ref().copied().map_err(AppError::clone);
        }
        if self.intake(None)?.mirror.has(sha).await? {
            return Ok(());
        }
        self.fetched.want(Wanted::Commit { sha: sha.clone(), is_forks })
    }
}
