//! From what someone asked for to requests that can be stored: exact commits, with resolved plans.

use axum::http::StatusCode;
use pacegate_analysis::shift::MOST_PAIRS;
use pacegate_api::{
    Commit, PRIORITIES, Project, Purpose, Range, Request, RequestSource, ShaOrigin, Submission,
};
use pacegate_frames::text::excerpt;
use pacegate_plan::config::{CONFIG_FILE, Config};
use pacegate_plan::git::{Revision, Sha};
use pacegate_plan::plan::{BASELINE_FAILED, PlanError, Resolved, Selection, resolve, targets_of};
use pacegate_store::requests::{BrokenConfig, Errand, NewRequest};
use pacegate_store::{self as store, PgConnection, commits, projects};

use crate::App;
use crate::error::{AppError, Result};
use crate::mirror::Mirror;
use crate::workloads::{self, Version};

const MAX_BACKFILL_COMMITS: usize = 500;
const MAX_FETCHES_IN_A_ROW: usize = 3;

/// A project's repository, freshly fetched, and the gate that its default branch sets.
pub(crate) struct Intake {
    pub mirror: Mirror,
    pub project_id: i64,
    pub policy_sha: Sha,
    policy_file: Result<Option<String>, String>,
    policy: Result<Option<Config>, String>,
}

/// A request, all but its commit.
pub(crate) struct Ask {
    pub request: Request,
    pub selection: Selection,
    pub delivery_id: Option<i64>,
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
            None => tokio::spawn(synchronise(app.clone(), project.clone(), mirror))
                .await
                .map_err(AppError::internal)??,
        };
        let intake = Self::at(mirror, project, policy_sha).await?;
        if let Ok(Some(policy)) = &intake.policy {
            let targets: Vec<String> = targets_of(policy).into_iter().map(|target| target.name).collect();
            projects::note_targets(&app.db, project.id, &targets).await?;
        }
        Ok(intake)
    }

    /// As the repository was when it was last fetched, for a loop that serves every project and so must wait for
    /// no remote. If the mirror lacks one of `commits`, it is fetched for a later try.
    pub(crate) async fn last_fetched(app: &App, project: &Project, commits: &[&Sha]) -> Result<Self> {
        let mirror = app.mirrors.open(project).await.in_turn().await;
        let mut tip = mirror.resolve(&project.default_branch).await.ok();
        for commit in commits {
            tip = if mirror.has(commit).await? { tip } else { None };
        }
        let Some(tip) = tip else {
            Self::fetch_ahead(app, project);
            return Err(AppError::new(
                StatusCode::SERVICE_UNAVAILABLE,
                "the repository has yet to be fetched",
            ));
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

    pub(crate) async fn plan_submission(
        app: &App,
        project: &Project,
        submission: Submission,
        by: &str,
    ) -> Result<Vec<NewRequest>> {
        let Submission { git_ref, range, config_ref, targets, scenarios, presets, repeats, .. } = submission;
        let source = if range.is_some() { RequestSource::Backfill } else { RequestSource::Api };
        let mut ask =
            Ask::new(source, by, git_ref.as_str(), Selection { targets, scenarios, presets, repeats });
        ask.request.workflow_run = submission.workflow_run;
        ask.priority = checked_priority(submission.priority.unwrap_or(if range.is_some() { -1 } else { 0 }))?;
        let intake = Self::open(app, project).await?;
        let tip = intake.mirror.resolve(&git_ref).await?;
        if let Some(config_ref) = &config_ref {
            ask.config_sha = Some(intake.mirror.resolve(config_ref).await?);
        }
        let Some(range) = range else {
            if !is_named_by(&tip, &git_ref) {
                ask.request.sha_origin = ShaOrigin::TipAtReceipt;
            }
            return Ok(vec![intake.plan(&ask, &tip).await?]);
        };
        let mut requests = Vec::new();
        for commit in backfill_commits(&intake.mirror, &tip, &range).await? {
            requests.push(intake.plan_commit(&ask, commit).await?);
        }
        Ok(requests)
    }

    /// The default branch's configuration, if it has one. A broken one is an error.
    pub(crate) fn policy_text(&self) -> Result<Option<String>> {
        self.policy.as_ref().map_err(AppError::invalid)?;
        self.policy_file.clone().map_err(AppError::invalid)
    }

    pub(crate) async fn commit(&self, revision: &Revision) -> Result<Commit> {
        Ok(self.mirror.line(&self.mirror.resolve(revision).await?, None, Some(1)).await?.remove(0))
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

    /// A request for something that does not exist is refused. A commit that is broken gets a job all the
    /// same, ended as `error`, so that it shows in the project's history.
    pub(crate) async fn plan(&self, ask: &Ask, sha: &Sha) -> Result<NewRequest> {
        self.plan_commit(ask, self.mirror.line(sha, None, Some(1)).await?.remove(0)).await
    }

    /// Both commits in one job, with up to `pairs` runs a side.
    pub(crate) async fn plan_pair(&self, ask: &Ask, sha: &Sha, base: &Sha, pairs: u32) -> Result<NewRequest> {
        let (mut request, baseline) = (self.plan(ask, sha).await?, self.plan(ask, base).await?);
        request.work = request.work.and_then(|Resolved { plan, targets }| {
            let in_baseline = |broken: BrokenConfig| BrokenConfig {
                message: format!("{BASELINE_FAILED}: {}", broken.message),
                ..broken
            };
            let plan = plan.paired_with(baseline.work.map_err(in_baseline)?.plan, pairs);
            Ok(Resolved { plan: plan.map_err(|message| BrokenConfig { message, text: None })?, targets })
        });
        let errand =
            Errand { purpose: Purpose::Compare, baseline: Some(baseline.commit), ..Errand::default() };
        Ok(NewRequest { errand, ..request })
    }

    /// Against where `sha` left the branch whose tip is `tip`, for as many pairs as it takes.
    pub(crate) async fn plan_against_branch(&self, ask: &Ask, sha: &Sha, tip: &Sha) -> Result<NewRequest> {
        let base = self.mirror.merge_base(tip, sha).await?;
        self.plan_pair(ask, sha, base.as_ref().unwrap_or(tip), MOST_PAIRS as u32).await
    }

    async fn plan_commit(&self, ask: &Ask, commit: Commit) -> Result<NewRequest> {
        let own = if commit.sha == self.policy_sha {
            self.policy_file.clone()
        } else {
            self.mirror.config(&commit.sha).await?
        };
        let borrowed = match &ask.config_sha {
            Some(sha) if *sha != commit.sha => Some(self.mirror.config(sha).await?),
            _ => None,
        };
        let file = borrowed.as_ref().unwrap_or(&own);
        let text = file.clone().ok().flatten();
        let absent =
            || format!("this commit has no {CONFIG_FILE}; for one older than the file, pass --config-ref");
        let work = match (parse(file).and_then(|config| config.ok_or_else(absent)), &self.policy) {
            (Err(problem), _) => Err(problem),
            (_, Err(problem)) => Err(problem.clone()),
            (Ok(config), Ok(policy)) => match resolve(policy.as_ref(), &config, &ask.selection) {
                Ok(mut resolved) => {
                    let has_landed = self.has_landed(&commit.sha).await?;
                    resolved.plan.saves_kept =
                        !config.build.keep.is_empty() && borrowed.is_none() && has_landed;
                    let config_sha = ask.config_sha.as_ref().unwrap_or(&commit.sha);
                    let sets_the_gate =
                        has_landed && (borrowed.is_none() || self.has_landed(config_sha).await?);
                    if let Some(policy) = policy.as_ref().filter(|_| !sets_the_gate) {
                        let own = Version { sha: &commit.sha, config_sha, config: &config };
                        let tip = Version::of(&self.policy_sha, policy);
                        resolved.plan.workload_changes =
                            workloads::changes(&self.mirror, &resolved.plan, &own, &tip).await?;
                    }
                    // A commit that can be measured as it is has not passed by way of another's commands.
                    if borrowed.is_some() {
                        let own = parse(&own).ok().flatten();
                        resolved.plan.partial |=
                            own.is_some_and(|own| resolve(policy.as_ref(), &own, &ask.selection).is_ok());
                    }
                    Ok(resolved)
                }
                Err(PlanError::Config(problem)) => Err(problem),
                Err(PlanError::Request(problem)) => return Err(AppError::invalid(problem)),
            },
        };
        Ok(NewRequest {
            project_id: self.project_id,
            request: ask.request.clone(),
            delivery_id: ask.delivery_id,
            commit,
            from_fork: ask.from_fork,
            policy_sha: self.policy_sha.clone(),
            config_sha: ask.config_sha.clone(),
            selection: ask.selection.clone(),
            priority: ask.priority,
            work: work.map_err(|message| BrokenConfig { message, text }),
            errand: Errand::default(),
        })
    }

    async fn has_landed(&self, sha: &Sha) -> Result<bool> {
        Ok(*sha == self.policy_sha || self.mirror.is_ancestor(sha, &self.policy_sha).await?)
    }

    /// The targets and the part of the matrix that the default branch itself would have for `selection`.
    pub(crate) fn usual_checks(&self, selection: &Selection) -> Vec<(String, Option<String>)> {
        let policy = self.policy.as_ref().ok().and_then(Option::as_ref);
        match policy.and_then(|policy| resolve(Some(policy), policy, selection).ok()) {
            Some(usual) => usual.targets.into_iter().map(|target| (target.name, usual.plan.part())).collect(),
            None => {
                let part = selection.narrows_matrix().then(String::new);
                targets_of(&Config::default()).into_iter().map(|target| (target.name, part.clone())).collect()
            }
        }
    }
}

pub(crate) fn checked_priority(priority: i32) -> Result<i32> {
    let refusal =
        || AppError::invalid(format!("a priority goes from {} to {}", PRIORITIES.start(), PRIORITIES.end()));
    PRIORITIES.contains(&priority).then_some(priority).ok_or_else(refusal)
}

/// A branch can have a name that looks like a commit id.
fn is_named_by(sha: &Sha, revision: &Revision) -> bool {
    revision.is_commit_id() && sha.as_str().starts_with(&revision.as_str().to_lowercase())
}

fn parse(file: &Result<Option<String>, String>) -> Result<Option<Config>, String> {
    file.as_ref()?.as_deref().map(Config::parse).transpose()
}

/// Oldest first, so that each build starts from its parent's.
async fn backfill_commits(mirror: &Mirror, tip: &Sha, range: &Range) -> Result<Vec<Commit>> {
    let after = match &range.after {
        Some(after) => Some(mirror.resolve(after).await?),
        None => None,
    };
    let line = mirror.line(tip, after.as_ref(), range.last).await?;
    let commits: Vec<Commit> =
        line.into_iter().step_by(range.every.unwrap_or(1).max(1) as usize).rev().collect();
    match commits.len() {
        0 => Err(AppError::invalid("the range holds no commits; write it as OLDER..NEWER")),
        1..=MAX_BACKFILL_COMMITS => Ok(commits),
        count => Err(AppError::invalid(format!(
            "the range holds {count} commits, and a backfill takes at most {MAX_BACKFILL_COMMITS}; use --last or --every"
        ))),
    }
}

/// Fetches, and brings the stored first-parent line of the default branch up to its tip, which it returns.
async fn synchronise(app: App, project: Project, mut mirror: Mirror) -> Result<(Mirror, Sha)> {
    for _ in 0..MAX_FETCHES_IN_A_ROW {
        let before = commits::tip(&app.db, project.id).await?.map(|commit| commit.sha);
        let tip = mirror.fetch(&app, &project).await?;
        let mut tx = store::begin(&app.db).await?;
        let stored = commits::lock_line(tx.connection(), project.id).await?;
        match stored.as_ref().map(|commit| &commit.sha) {
            Some(sha) if *sha == tip => {}
            // Another server has stored its view meanwhile, which may be newer than ours.
            sha if sha != before.as_ref() => continue,
            _ => store_line(tx.connection(), &project, &mirror, stored, &tip).await?,
        }
        tx.commit().await?;
        return Ok((mirror, tip));
    }
    Err(AppError::new(StatusCode::SERVICE_UNAVAILABLE, "the default branch keeps moving; try again"))
}

async fn store_line(
    db: &mut PgConnection,
    project: &Project,
    mirror: &Mirror,
    stored: Option<Commit>,
    tip: &Sha,
) -> Result<()> {
    let mut extension = None;
    if let Some(stored) = stored
        && mirror.is_ancestor(&stored.sha, tip).await?
    {
        let newer = mirror.line(tip, Some(&stored.sha), None).await?;
        let joins = newer
            .last()
            .and_then(|oldest| oldest.parents.first())
            .is_some_and(|parent| parent == stored.sha.as_str());
        extension = stored.position.filter(|_| joins).map(|position| (position + 1, newer));
    }
    let is_rewritten = extension.is_none();
    let (first_position, mut line) = match extension {
        Some(extension) => extension,
        None => (0, mirror.line(tip, None, None).await?),
    };
    for (commit, position) in line.iter_mut().rev().zip(first_position..) {
        commit.position = Some(position);
    }
    if is_rewritten {
        commits::forget_places(db, project.id, &line).await?;
    }
    Ok(commits::save(db, project.id, &line).await?)
}
