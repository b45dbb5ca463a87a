//! What a job that interleaved two commits found.

use itertools::Itertools;
use pacegate_analysis::diff::{self, Answer, Diff, StackDiff};
use pacegate_analysis::shift::Direction;
use pacegate_api::{ComparedPart, Comparison, Culprit, Job, JobState};
use pacegate_frames::outcome::JobOutcome;
use pacegate_lab::comparison::{self, Part};
use pacegate_lab::judged_run::JudgedRun;
use pacegate_plan::git::Sha;
use pacegate_plan::plan::Plan;
use pacegate_store::jobs::{self, comparisons};
use pacegate_store::projects;

use super::diffs;
use crate::app::App;
use crate::error::{AppError, ErrorKind, Result};

pub(crate) async fn of_job(app: &App, job: &Job) -> Result<Comparison> {
    let why = if job.base_sha.is_none() { "is no comparison" } else { "has not ended yet" };
    if_finished(app, job)
        .await?
        .ok_or_else(|| AppError::new(ErrorKind::NotFound, format!("job {} {why}", job.id)))
}

pub(crate) async fn if_finished(app: &App, job: &Job) -> Result<Option<Comparison>> {
    let Some(base_sha) = job.base_sha.clone().filter(|_| job.state == JobState::Finished) else {
        return Ok(None);
    };
    let (plan, runs) =
        (comparisons::plan_of(&app.db, job.id).await?, comparisons::runs_of(&app.db, job.id).await?);
    let (headline, mut parts) = (job.message.clone().unwrap_or_default(), Vec::new());
    if let Some(plan) = plan {
        for (name, diff) in plan.parts().into_iter().zip(part_diffs(app, job, &base_sha, &plan, &runs).await?)
        {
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

/// A culprit's stacks against its parent's. They have a flame graph for as long as its comparison can be made.
pub(crate) async fn stacks_of(app: &App, culprit: &Culprit) -> Result<Option<StackDiff>> {
    let compared = async { of_job(app, &jobs::get(&app.db, culprit.job_id).await?).await };
    let stacks = match compared.await {
        Err(error) if matches!(error.kind, ErrorKind::NotFound | ErrorKind::CaptureGone) => None,
        compared => compared?.parts.pop().and_then(|it| it.diff.stacks),
    };
    Ok(stacks.filter(|it| it.problem.is_none()).or_else(|| culprit.stacks.clone()))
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
        diff = Diff {
            answer: Answer::Inconclusive,
            headline: summary.clone(),
            findings: Vec::new(),
            stacks: None,
            ..diff
        };
        diff.metrics
            .iter_mut()
            .chain(&mut diff.spans)
            .for_each(|row| row.shift.direction = Direction::Inconclusive);
    }
    ComparedPart { direction, summary, diff }
}

/// One for each of the plan's parts.
async fn part_diffs(app: &App, job: &Job, base: &Sha, plan: &Plan, runs: &[JudgedRun]) -> Result<Vec<Diff>> {
    if let Some(kept) = comparisons::kept(&app.db, job.id).await? {
        return Ok(kept);
    }
    let project = projects::named(&app.db, &job.project).await?;
    let (host, mut diffs) = (job.attempts.last().map_or("no host", |attempt| &attempt.host), Vec::new());
    for (scenario, preset) in plan.parts() {
        let own = runs
            .iter()
            .filter(|run| run.scenario == scenario && run.preset == preset && run.outcome.is_trustworthy());
        let sides = [true, false]
            .map(|side| own.clone().filter(|run| run.is_baseline == side).map(|run| run.id).collect());
        let diff = diffs::of_runs(app, &project, [base, &job.sha], sides, comparison::method(plan)).await?;
        diffs.push(Diff { title: Some(format!("{scenario} / {preset} on {host}")), ..diff });
    }
    comparisons::keep(&app.db, job.id, &diffs).await?;
    Ok(diffs)
}
