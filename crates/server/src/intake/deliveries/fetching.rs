//! What a delivery needs of its repository's remote.
//!
//! A delivery is handled in a transaction, which must not wait for a remote. So a handler that needs something which
//! has not been fetched only says so, and fails. Its transaction is undone, the fetch is made, and it runs again.

use std::collections::BTreeMap;
use std::sync::Arc;

use pacegate_api::Project;
use pacegate_plan::git::Sha;

use crate::app::App;
use crate::error::{AppError, ErrorKind, Result};
use crate::intake::Intake;

#[derive(Default)]
pub(super) struct Fetched {
    pub intake: Option<Result<Arc<Intake>>>,
    pub commits: BTreeMap<String, Result<()>>,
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

    pub(super) fn want<T>(&mut self, wanted: Wanted) -> Result<T> {
        self.wanted.get_or_insert(wanted);
        Err(AppError::new(ErrorKind::Unavailable, "the repository has yet to be fetched"))
    }
}
