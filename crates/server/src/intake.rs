//! From what someone asked for to requests that can be stored: exact commits, with resolved plans.

use pacegate_api::{Commit, PRIORITIES, Project, Range, Request, RequestSource, ShaOrigin, Submission};
use pacegate_core::config::{CONFIG_FILE, Config};
use pacegate_core::git::{Revision, Sha};
use pacegate_core::plan::{PlanError, Selection, resolve, targets_of};
use pacegate_store::requests::{BrokenConfig, NewRequest};
use pacegate_store::{self as store, commits, projects};

use crate::error::{AppError, Result};
use crate::mirror::Mirror;
use crate::{App, chores};

const MAX_BACKFILL_COMMITS: usize = 500;

pub(crate) struct Ask {
    pub submission: Submission,
    pub source: RequestSource,
    pub requested_by: String,
    pub delivery_id: Option<i64>,
    /// Measure this commit instead of the ref's tip. It must be the tip or an ancestor of it.
    pub pinned: Option<Revision>,
}

/// A request for something that does not exist is refused. A commit that is broken gets a job all the
/// same, ended as `error`, so that it shows in the project's history.
pub(crate) async fn plan(app: &App, project: &Project, ask: Ask) -> Result<Vec<NewRequest>> {
    let priority =
        ask.submission.priority.unwrap_or(if ask.source == RequestSource::Backfill { -1 } else { 0 });
    if !PRIORITIES.contains(&priority) {
        return Err(AppError::invalid(format!(
            "a priority goes from {} to {}",
            PRIORITIES.start(),
            PRIORITIES.end()
        )));
    }
    let mirror = app.mirrors.open(project).await;
    let _chore = chores::turn().await;
    let policy_sha = synchronise(app, project, &mirror).await?;
    let policy = parse(&mirror.config(&policy_sha).await?).map_err(|problem| {
        format!("the default branch, which sets the gate, is broken at {}: {problem}", policy_sha.short())
    });

    if let Ok(Some(policy)) = &policy {
        let targets: Vec<String> = targets_of(policy).into_iter().map(|target| target.name).collect();
        projects::note_targets(&app.db, project.id, &targets).await?;
    }

    let (commits, sha_origin) = choose_commits(&mirror, &ask).await?;
    let Submission { git_ref, config_ref, targets, scenarios, presets, repeats, .. } = ask.submission;
    let selection = Selection { targets, scenarios, presets, repeats };
    let config_sha = match &config_ref {
        Some(config_ref) => Some(mirror.resolve(config_ref).await?),
        None => None,
    };
    let borrowed = match &config_sha {
        Some(sha) => Some(mirror.config(sha).await?),
        None => None,
    };
    let request = Request {
        source: ask.source,
        requested_by: ask.requested_by,
        git_ref: git_ref.to_string(),
        sha_origin,
    };

    let mut requests = Vec::new();
    for commit in commits {
        let own = mirror.config(&commit.sha).await?;
        let file = borrowed.as_ref().unwrap_or(&own);
        let text = file.clone().ok().flatten();
        let absent =
            || format!("this commit has no {CONFIG_FILE}; for one older than the file, pass --config-ref");
        let work = match (parse(file).and_then(|config| config.ok_or_else(absent)), &policy) {
            (Err(problem), _) => Err(problem),
            (_, Err(problem)) => Err(problem.clone()),
            (Ok(config), Ok(policy)) => match resolve(policy.as_ref(), &config, &selection) {
                Ok(mut resolved) => {
                    // A commit that can be measured as it is has not passed by way of another's commands.
                    if config_sha.as_ref().is_some_and(|sha| *sha != commit.sha) {
                        let own = parse(&own).ok().flatten();
                        resolved.plan.partial |=
                            own.is_some_and(|own| resolve(policy.as_ref(), &own, &selection).is_ok());
                    }
                    Ok(resolved)
                }
                Err(PlanError::Config(problem)) => Err(problem),
                Err(PlanError::Request(problem)) => return Err(AppError::invalid(problem)),
            },
        };
        requests.push(NewRequest {
            project_id: project.id,
            request: request.clone(),
            delivery_id: ask.delivery_id,
            commit,
            policy_sha: policy_sha.clone(),
            config_sha: config_sha.clone(),
            selection: selection.clone(),
            priority,
            work: work.map_err(|message| BrokenConfig { message, text }),
        });
    }
    Ok(requests)
}

fn parse(file: &Result<Option<String>, String>) -> Result<Option<Config>, String> {
    file.as_ref()?.as_deref().map(Config::parse).transpose()
}

async fn choose_commits(mirror: &Mirror, ask: &Ask) -> Result<(Vec<Commit>, ShaOrigin)> {
    let git_ref = &ask.submission.git_ref;
    let tip = mirror.resolve(git_ref).await?;
    if let Some(range) = &ask.submission.range {
        return Ok((backfill_commits(mirror, &tip, range).await?, ShaOrigin::Given));
    }
    let Some(pinned) = &ask.pinned else {
        let names_commit =
            tip.as_str().starts_with(&git_ref.as_str().to_lowercase()) && git_ref.as_str().len() >= 7;
        let origin = if names_commit { ShaOrigin::Given } else { ShaOrigin::TipAtReceipt };
        return Ok((mirror.line(&tip, None, Some(1)).await?, origin));
    };
    let sha = mirror.resolve(pinned).await?;
    // A branch can have a name that looks like a commit id.
    if !sha.as_str().starts_with(&pinned.as_str().to_lowercase()) || !mirror.is_ancestor(&sha, &tip).await? {
        return Err(AppError::invalid(format!(
            "commit {pinned} is neither the tip of {git_ref} nor an ancestor of it"
        )));
    }
    Ok((mirror.line(&sha, None, Some(1)).await?, ShaOrigin::Given))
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
async fn synchronise(app: &App, project: &Project, mirror: &Mirror) -> Result<Sha> {
    let mut tx = store::begin(&app.db).await?;
    // Locked before fetching, so that a server with an older view cannot overwrite a newer one.
    let stored = commits::lock_line(tx.connection(), project.id).await?;
    let tip = mirror.fetch(project).await?;
    let mut extension = None;
    if let Some(stored) = stored {
        if stored.sha == tip {
            return Ok(tip);
        }
        if mirror.is_ancestor(&stored.sha, &tip).await? {
            let newer = mirror.line(&tip, Some(&stored.sha), None).await?;
            let joins = newer
                .last()
                .and_then(|oldest| oldest.parents.first())
                .is_some_and(|parent| parent == stored.sha.as_str());
            extension = stored.position.filter(|_| joins).map(|position| (position + 1, newer));
        }
    }
    let (first_position, mut line) = match extension {
        Some(extension) => extension,
        None => {
            commits::forget_line(tx.connection(), project.id).await?;
            (0, mirror.line(&tip, None, None).await?)
        }
    };
    for (commit, position) in line.iter_mut().rev().zip(first_position..) {
        commit.position = Some(position);
    }
    commits::save(tx.connection(), project.id, &line).await?;
    tx.commit().await?;
    Ok(tip)
}
