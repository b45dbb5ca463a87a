//! From what someone asked for to requests that can be stored: exact commits, with resolved plans.

pub(crate) mod bisecting;
mod default_branch;
pub(crate) mod deliveries;
mod planning;
pub(crate) mod submissions;
mod workloads;

use pacegate_api::{Commit, DeliveryId, Project, ProjectId, Request, RequestSource, ShaOrigin};
use pacegate_frames::text::excerpt;
use pacegate_plan::config::Config;
use pacegate_plan::git::{Revision, Sha};
use pacegate_plan::plan::{Selection, targets_of};
use pacegate_store::projects;

use crate::app::App;
use crate::error::{AppError, ErrorKind, Result};
use crate::mirror::Mirror;

/// A project's repository, freshly fetched, and the gate that its default branch sets.
pub(crate) struct Intake {
    pub mirror: Mirror,
    pub project_id: ProjectId,
    pub policy_sha: Sha,
    policy_file: Result<Option<String>, String>,
    policy: Result<Option<Config>, String>,
}

/// A request, all but its commit.
pub(crate) struct Ask {
    pub request: Request,
    pub selection: Selection,
    pub delivery_id: Option<DeliveryId>,
    pub config_sha: Option<Sha>,
    pub from_fork: bool,
    pub priority: i32,
}

impl Ask {
    pub(crate) fn new(source: RequestSource, by: &str, git_ref: &str, selection: Selection) -> Self {
        let request = Request {
            source,
            requested_by: by.to_owned(),
            git_ref: excerpt(git_ref, 300),
            sha_origin: ShaOrigin::Given,
            workflow_run: None,
            pull_request: None,
        };
        Self { request, selection, delivery_id: None, config_sha: None, from_fork: false, priority: 0 }
    }
}

impl Intake {
    /// Never inside a transaction, since a remote can keep it waiting.
    pub(crate) async fn open(app: &App, project: &Project) -> Result<Self> {
        Self::open_for(app, project, None).await
    }

    /// For a request that will come shortly. A failure shows again then.
    pub(crate) fn fetch_ahead(app: &App, project: &Project) {
        if !app.mirrors.is_locked(project) {
            let (app, project) = (app.clone(), project.clone());
            tokio::spawn(async move { Self::open(&app, &project).await.map(drop) });
        }
    }

    /// Does not fetch again if `commit` has only just been fetched.
    pub(crate) async fn open_for(app: &App, project: &Project, commit: Option<&Sha>) -> Result<Self> {
        let mirror = app.mirrors.lock(project).await;
        let fresh_tip = match commit {
            Some(commit) => mirror.tip_fetched_with(commit).await?,
            None => None,
        };
        let (mirror, policy_sha) = match fresh_tip {
            Some(tip) => (mirror, tip),
            // It outlives a caller who hangs up, or a first fetch that takes long would never end.
            None => tokio::spawn(default_branch::synchronise(app.clone(), project.clone(), mirror))
                .await
                .map_err(AppError::internal)??,
        };
        let intake = Self::at(mirror, project, policy_sha).await?;
        if let Ok(Some(policy)) = &intake.policy {
            let targets: Vec<String> = targets_of(policy).into_iter().map(|target| target.name).collect();
            projects::note_targets(&app.db, project.id, &targets).await?;
            projects::metrics::note(&app.db, project.id, &intake.policy_sha, &policy.metrics).await?;
        }
        Ok(intake)
    }

    /// As the repository was when it was last fetched, for a loop that serves every project and so must wait for
    /// no remote. If the mirror lacks one of `commits`, it is fetched for a later try.
    pub(crate) async fn last_fetched(app: &App, project: &Project, commits: &[&Sha]) -> Result<Self> {
        let mirror = app.mirrors.open(project).await.with_permit().await;
        let mut tip = mirror.resolve(&project.default_branch).await.ok();
        for commit in commits {
            tip = if mirror.has(commit).await? { tip } else { None };
        }
        let Some(tip) = tip else {
            Self::fetch_ahead(app, project);
            return Err(AppError::new(ErrorKind::Unavailable, "the repository has yet to be fetched"));
        };
        Self::at(mirror, project, tip).await
    }

    async fn at(mirror: Mirror, project: &Project, policy_sha: Sha) -> Result<Self> {
        let policy_file = mirror.config(&policy_sha).await?;
        let policy = parse(&policy_file).map_err(|problem| {
            format!("the default branch, which sets the gate, is broken at {}: {problem}", policy_sha.short())
        });
        Ok(Self { mirror, project_id: project.id, policy_sha, policy_file, policy })
    }

    /// The default branch's configuration, if it has one. A broken one is an error.
    pub(crate) fn policy_text(&self) -> Result<Option<String>> {
        self.policy.as_ref().map_err(AppError::invalid)?;
        self.policy_file.clone().map_err(AppError::invalid)
    }

    pub(crate) async fn commit(&self, revision: &Revision) -> Result<Commit> {
        self.mirror.commit(&self.mirror.resolve(revision).await?).await
    }

    /// The commit that `pinned` names, which must be `tip` or an ancestor of it.
    pub(crate) async fn ancestor(&self, pinned: &Revision, tip: &Sha, git_ref: &str) -> Result<Sha> {
        let sha = self.mirror.resolve(pinned).await?;
        if !is_named_by(&sha, pinned) || !self.mirror.is_ancestor(&sha, tip).await? {
            let tip = tip.short();
            return Err(AppError::invalid(format!(
                "commit {pinned} is neither the tip of {git_ref} nor an ancestor of it; the tip was {tip}"
            )));
        }
        Ok(sha)
    }
}

/// A branch can have a name that looks like a commit id.
fn is_named_by(sha: &Sha, revision: &Revision) -> bool {
    revision.is_commit_id() && sha.as_str().starts_with(&revision.as_str().to_lowercase())
}

fn parse(file: &Result<Option<String>, String>) -> Result<Option<Config>, String> {
    file.as_ref()?.as_deref().map(Config::parse).transpose()
}
