//! Two commits side by side: from a job that interleaved them, or from whatever runs they have.

use axum::http::StatusCode;
use itertools::Itertools;
use pacegate_analysis::diff::{self, Answer, Diff, MAX_RUNS_A_SIDE, Method};
use pacegate_analysis::shift::{Direction, LEAST_PAIRS, MOST_PAIRS};
use pacegate_api::{
    Commit, ComparedPart, Comparison, DiffQuery, Job, JobState, NewComparison, Project, RequestSource,
};
use pacegate_frames::outcome::JobOutcome;
use pacegate_plan::git::{Revision, Sha};
use pacegate_plan::plan::{Plan, Selection};
use pacegate_store::comparisons::{Measured, Part};
use pacegate_store::requests::NewRequest;
use pacegate_store::runs::Trusted;
use pacegate_store::{commits, comparisons, runs};

use crate::App;
use crate::captures::Reading;
use crate::captures::tasks::Task;
use crate::error::{AppError, Result};
use crate::intake::{Ask, Intake, checked_priority};
use crate::studies::{PAST_LIMIT, StoredRun};

const MAX_PARTS: usize = 20;

pub(crate) async fn plan(app: &App, project: &Project, new: NewComparison, by: &str) -> Result<NewRequest> {
    let NewComparison { git_ref, base, config_ref, targets, scenarios, presets, max_repeats, priority } = new;
    let pairs = max_repeats.unwrap_or(MOST_PAIRS as u32);
    if !(LEAST_PAIRS..=MOST_PAIRS).contains(&(pairs as usize)) {
        return Err(AppError::invalid(format!(
            "a comparison takes {LEAST_PAIRS} to {MOST_PAIRS} runs a side"
        )));
    }
    let mut ask = Ask::new(
        RequestSource::Api,
        by,
        git_ref.as_str(),
        Selection { targets, scenarios, presets, repeats: None },
    );
    ask.priority = checked_priority(priority.unwrap_or(0))?;
    let intake = Intake::open(app, project).await?;
    let commit = intake.commit(&git_ref).await?;
    if let Some(config_ref) = &config_ref {
        ask.config_sha = Some(intake.mirror.resolve(config_ref).await?);
    }
    let named = match &base {
        Some(base) => Some(intake.mirror.resolve(base).await?),
        None => None,
    };
    let other = named.as_ref().unwrap_or(&intake.policy_sha);
    let shared =
        intake.mirror.merge_base(other, &commit.sha).await?.ok_or_else(|| unrelated(other, &commit.sha))?;
    let parent = || commit.parents.first().and_then(|parent| parent.parse().ok());
    let base = named.or(Some(shared).filter(|shared| *shared != commit.sha)).or_else(parent);
    let base = base
        .ok_or_else(|| AppError::invalid("the commit has no parent to compare it with; name a baseline"))?;
    intake.plan_pair(&ask, &commit.sha, &base, pairs).await
}

pub(crate) fn unrelated(one: &Sha, other: &Sha) -> AppError {
    AppError::invalid(format!("{} and {} are unrelated: they share no history", one.short(), other.short()))
}

pub(crate) async fn of_job(app: &App, job: &Job) -> Result<Comparison> {
    let why = if job.base_sha.is_none() { "is no comparison" } else { "has not ended yet" };
    if_finished(app, job)
        .await?
        .ok_or_else(|| AppError::new(StatusCode::NOT_FOUND, format!("job {} {why}", job.id)))
}

pub(crate) async fn if_finished(app: &App, job: &Job) -> Result<Option<Comparison>> {
    let Some(base_sha) = job.base_sha.clone().filter(|_| job.state == JobState::Finished) else {
        return Ok(None);
    };
    let (plan, runs) =
        (comparisons::plan_of(&app.db, job.id).await?, comparisons::runs_of(&app.db, job.id).await?);
    let (headline, mut parts) = (job.message.clone().unwrap_or_default(), Vec::new());
    if let Some(plan) = plan {
        for (name, diff) in plan.parts().into_iter().zip(diffs(app, job, &plan, &runs).await?) {
            parts.push(answer(job, &Part::of(&plan, &runs, name), diff));
        }
    }
    let direction = match job.outcome {
        Some(JobOutcome::Fail) => Direction::Worse,
        Some(JobOutcome::Pass) if parts.iter().any(|it| it.direction == Direction::Better) => {
            Direction::Better
        }
        Some(JobOutcome::Pass) => Direction::Same,
        _ => Direction::Inconclusive,
    };
    Ok(Some(Comparison { job_id: job.id, base_sha, sha: job.sha.clone(), direction, headline, parts }))
}

/// The answer is the one that ended the job. The captures only add what grew.
fn answer(job: &Job, part: &Part, mut diff: Diff) -> ComparedPart {
    let was_cut_short = matches!(job.outcome, Some(JobOutcome::Error | JobOutcome::Cancelled));
    let (direction, summary) = match part.direction() {
        Direction::Worse if job.outcome == Some(JobOutcome::Fail) => {
            (Direction::Worse, part.tell(diff.owner.as_deref()))
        }
        _ if was_cut_short => (Direction::Inconclusive, job.message.clone().unwrap_or_default()),
        Direction::Same => {
            let told = [part.tell(None)].into_iter().chain(diff::tell_hidden_growth(&diff.spans));
            (Direction::Same, told.collect_vec().join(". "))
        }
        direction => (direction, part.tell(diff.owner.as_deref())),
    };
    if direction == Direction::Inconclusive && (was_cut_short || !part.is_whole()) {
        diff = Diff { answer: Answer::Inconclusive, headline: summary.clone(), findings: Vec::new(), ..diff };
        diff.metrics
            .iter_mut()
            .chain(&mut diff.spans)
            .for_each(|row| row.shift.direction = Direction::Inconclusive);
    }
    ComparedPart { direction, summary, diff }
}

/// One for each of the plan's parts.
async fn diffs(app: &App, job: &Job, plan: &Plan, runs: &[Measured]) -> Result<Vec<Diff>> {
    if let Some(kept) = comparisons::kept(&app.db, job.id).await? {
        return Ok(kept);
    }
    let (host, mut diffs) = (job.attempts.last().map_or("no host", |attempt| &attempt.host), Vec::new());
    for (scenario, preset) in plan.parts() {
        let own = runs
            .iter()
            .filter(|run| run.scenario == scenario && run.preset == preset && run.outcome.is_trustworthy());
        let sides = [true, false]
            .map(|side| own.clone().filter(|run| run.is_baseline == side).map(|run| run.id).collect());
        let diff = of_runs(app, sides, comparisons::method(plan)).await?;
        diffs.push(Diff { title: Some(format!("{scenario} / {preset} on {host}")), ..diff });
    }
    comparisons::keep(&app.db, job.id, &diffs).await?;
    Ok(diffs)
}

/// One for each scenario, preset and host that measured both.
pub(crate) async fn of_commits(
    app: &App,
    project: &Project,
    query: &DiffQuery,
) -> Result<([Commit; 2], Vec<Diff>)> {
    let commits = [known(app, project, &query.before).await?, known(app, project, &query.after).await?];
    let shas = commits.each_ref().map(|commit| commit.sha.to_string());
    let is =
        |wanted: &Option<String>, name: &str| wanted.as_deref().is_none_or(|it| it.is_empty() || it == name);
    let mut all = runs::trusted(&app.db, project.id, &shas).await?;
    all.retain(|run| {
        is(&query.scenario, &run.scenario) && is(&query.preset, &run.preset) && is(&query.host, &run.host)
    });
    let groups =
        all.iter().into_group_map_by(|run| format!("{} / {} on {}", run.scenario, run.preset, run.host));
    let chosen = groups
        .into_iter()
        .filter_map(|(title, runs)| Some((title, choose_runs(&runs, &shas)?)))
        .sorted()
        .collect_vec();
    if chosen.is_empty() || chosen.len() > MAX_PARTS {
        let [before, after] = commits.each_ref().map(|commit| commit.sha.short());
        return Err(AppError::invalid(match chosen.len() {
            0 => format!(
                "no host has measured both commits alike; `pacegate compare {} --base {before} --ref {after}` does",
                project.name
            ),
            count => {
                format!("that is {count} diffs, and the most is {MAX_PARTS}; name a scenario, preset or host")
            }
        }));
    }
    let mut diffs = Vec::new();
    for (title, sides) in chosen {
        diffs.push(Diff { title: Some(title), ..of_runs(app, sides, Method::Once).await? });
    }
    Ok((commits, diffs))
}

/// The latest that were measured alike, or failing that each side's latest, for the diff to say what differs.
fn choose_runs(runs: &[&Trusted], shas: &[String; 2]) -> Option<[Vec<i64>; 2]> {
    let [before, after] =
        shas.each_ref().map(|sha| runs.iter().copied().filter(|run| run.sha == *sha).collect_vec());
    let are_alike = |a: &Trusted, b: &Trusted| (a.epoch, &a.manner) == (b.epoch, &b.manner);
    let shared = after.iter().find(|run| before.iter().any(|other| are_alike(run, other)));
    let alike = |side: &[&Trusted]| {
        let model = shared.or(side.first())?;
        Some(
            side.iter()
                .filter(|run| are_alike(run, model))
                .map(|run| run.id)
                .take(MAX_RUNS_A_SIDE)
                .sorted()
                .collect(),
        )
    };
    Some([alike(&before)?, alike(&after)?])
}

/// Runs that are past the server's limits get a diff that says so, since their verdicts stand without one.
async fn of_runs(app: &App, sides: [Vec<i64>; 2], method: Method) -> Result<Diff> {
    let (ids, mut sketches) = (sides.concat(), tempfile::tempfile()?);
    for &id in &ids {
        let mut sketch = match StoredRun::from(&runs::get(&app.db, id).await?).sketch_file(app).await {
            Err(error) if error.status == PAST_LIMIT => return Ok(diff::unmade(&error.message)),
            sketch => sketch?,
        };
        tokio::task::block_in_place(|| std::io::copy(&mut sketch, &mut sketches))?;
    }
    let mut reading = Reading::of_file(app, format!("diff of {}", ids.iter().join(" ")), sketches);
    let made = reading.answer(&Task::Diff { before: sides[0].len(), method }).await?;
    Ok(made.unwrap_or_else(|refusal| diff::unmade(&refusal.into_message())))
}

/// Nothing is fetched, since a commit that has been measured is known.
async fn known(app: &App, project: &Project, revision: &Revision) -> Result<Commit> {
    if revision.is_commit_id()
        && let Some(commit) = commits::find(&app.db, project.id, revision.as_str()).await?
    {
        return Ok(commit);
    }
    let sha = app.mirrors.open(project).await.resolve(revision).await?;
    let commit = commits::find(&app.db, project.id, sha.as_str()).await?;
    commit.ok_or_else(|| AppError::invalid(format!("commit {} has not been measured", sha.short())))
}
