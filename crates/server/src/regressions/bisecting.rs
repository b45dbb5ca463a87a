//! Takes a bisection one job further, or ends it. All that it knows is read again from its jobs.

use itertools::Itertools;
use pacegate_analysis::Finding;
use pacegate_analysis::bisect::{self, Answer, Next, Search, Step};
use pacegate_analysis::diff::{self, Diff, Figures, Row, StackDiff};
use pacegate_analysis::shift::Shift;
use pacegate_api::{BisectionId, BisectionOutcome, BuildOrigin, Culprit, Project, Purpose, RequestSource};
use pacegate_frames::metric::Metric;
use pacegate_frames::outcome::JobOutcome;
use pacegate_frames::text::counted;
use pacegate_lab::judged_run::JudgedRun;
use pacegate_plan::plan::Selection;
use pacegate_store::builds::supplied;
use pacegate_store::jobs::comparisons;
use pacegate_store::jobs::requests::{self, NewRequest};
use pacegate_store::projects::commits;
use pacegate_store::regressions::bisections::{self, BisectionSpec, Ending, StepJob};
use pacegate_store::{Connection, PgConnection, jobs, projects, regressions};

use super::proofs;
use super::steps::{choose_metric, outcome, since_last_epoch, worse_metrics};
use crate::app::App;
use crate::error::{AppError, ErrorKind, Result};
use crate::intake::{Ask, Intake};
use crate::runs::comparing;

/// Behind even a backfill.
const PRIORITY: i32 = -2;

/// Returns whether any was due.
pub(super) async fn advance_one(app: &App) -> Result<bool> {
    let mut tx = app.db.begin().await?;
    let Some(due) = bisections::claim(&mut tx).await? else { return Ok(false) };
    let mut bisection =
        Bisection { app, id: due.id, project: projects::named(&app.db, &due.project).await?, spec: due.spec };
    let mut attempt = tx.begin().await?;
    let advanced = bisection.advance(&mut attempt).await;
    if advanced.is_ok() {
        attempt.commit().await?
    } else {
        drop(attempt)
    }
    match advanced {
        Ok(None) => {}
        Ok(Some(ending)) => bisections::finish(&mut tx, due.id, &ending).await?,
        // A conflict is a full queue, which passes. A build that has just been removed is left out next time.
        // Nobody is waiting for this git, so it may take its time again.
        Err(error)
            if error.is_transient()
                || matches!(
                    error.kind,
                    ErrorKind::Conflict | ErrorKind::NoBuild | ErrorKind::GitTimedOut
                ) =>
        {
            bisections::postpone(&mut tx, due.id, &error.message).await?;
        }
        Err(error) => {
            bisections::finish(&mut tx, due.id, &ended(BisectionOutcome::Error, error.message)).await?
        }
    }
    tx.commit().await?;
    Ok(true)
}

fn ended(outcome: BisectionOutcome, message: String) -> Ending {
    Ending { outcome, message, culprit: None, range: None }
}

struct Bisection<'b> {
    app: &'b App,
    id: BisectionId,
    project: Project,
    spec: BisectionSpec,
}

impl Bisection<'_> {
    async fn advance(&mut self, db: &mut PgConnection) -> Result<Option<Ending>> {
        let all = bisections::steps(&self.app.db, self.id).await?;
        if let Some(ending) = all.last().and_then(cut_short) {
            return Ok(Some(ending));
        }
        let last = self.spec.commits.len() - 1;
        let unbuilt = match (self.project.builds, self.spec.regression_id) {
            (BuildOrigin::Outside, _) => {
                supplied::missing_among(&self.app.db, self.project.id, &self.spec.commits).await?
            }
            // Ours may be made in another way, and would then call a true regression a false alarm.
            (BuildOrigin::Own, Some(id)) if supplied::alone_show(&self.app.db, id).await? => {
                let why = format!(
                    "only supplied builds show the change, and `pacegate project set {} --builds outside` lets bisections use those",
                    self.project.name
                );
                return Ok(Some(self.range(1, last, &why)));
            }
            (BuildOrigin::Own, _) => Vec::new(),
        };
        let mut taken = Vec::new();
        for step in since_last_epoch(&all, last.saturating_sub(unbuilt.len())) {
            taken.push((step, comparisons::runs_of(&self.app.db, step.job_id).await?));
        }
        self.spec.host_id = self.spec.host_id.or(all.iter().find_map(|step| step.host_id));
        let (metric, candidates) = self.metric(&taken).await?;
        let mut search =
            self.search(&taken, metric.unwrap_or(Metric::INTERVAL_P95_MS), candidates, unbuilt)?;
        let next = bisect::next(&search);
        // More runs of the same two commits may show that another metric is the one.
        let is_open = matches!(next, Next::Run(step) if search.is_opening(step));
        self.spec.metric = self.spec.metric.or(metric.filter(|_| !is_open));
        bisections::note_choices(db, self.id, &self.spec).await?;

        let seconds_left =
            f64::from(self.spec.minutes) * 60.0 - all.iter().map(|step| step.seconds).sum::<f64>();
        if let Next::Run(step) = next {
            let request = self.request(step).await?;
            let playing_seconds = request.work.as_ref().map_or(0.0, |work| work.plan.playing_seconds());
            if playing_seconds <= seconds_left {
                requests::submit(db, &[request]).await?;
                return Ok(None);
            }
            search.most_runs = 0;
        }
        let Next::Done(answer) = bisect::next(&search) else {
            return Err(AppError::internal("a bisection has no runs, and goes on"));
        };
        let ending = self.ending(answer, &all, &search).await?;
        if let Some((id, culprit)) = self.spec.regression_id.zip(ending.culprit.as_ref()) {
            let part = [self.spec.scenario.as_str(), self.spec.preset.as_str()];
            proofs::split_off_unexplained(self.app, db, id, culprit.job_id, part).await?;
        }
        Ok(Some(ending))
    }

    /// The metric to follow, and how many it was chosen among.
    async fn metric(&self, taken: &[(&StepJob, Vec<JudgedRun>)]) -> Result<(Option<Metric>, usize)> {
        let moved = self.moved_metrics().await?;
        let choose = |commits: [usize; 2]| {
            let jobs = taken.iter().filter(move |(job, _)| job.step.commits() == commits);
            choose_metric(jobs.flat_map(|(_, runs)| runs), |metric| {
                moved.is_empty() || moved.contains(&metric)
            })
        };
        Ok(match (self.spec.metric, taken.iter().find_map(|(job, _)| choose(job.step.commits()))) {
            (None, Some((chosen, candidates))) => (Some(chosen), candidates),
            // Nothing says whether a stored metric was named or chosen. If it would have been chosen, it counts as that.
            (Some(stored), Some((chosen, candidates))) if stored == chosen => (Some(stored), candidates),
            (stored, _) => (stored, 1),
        })
    }

    /// Those of its regression. The one that says most to a player may take many more runs than another.
    async fn moved_metrics(&self) -> Result<Vec<Metric>> {
        let Some(id) = self.spec.regression_id else { return Ok(Vec::new()) };
        let series = regressions::get(&self.app.db, id).await?.series.into_iter();
        Ok(series
            .filter(|it| it.scenario == self.spec.scenario && it.preset == self.spec.preset)
            .map(|it| it.metric)
            .collect())
    }

    fn search(
        &self,
        taken: &[(&StepJob, Vec<JudgedRun>)],
        metric: Metric,
        candidates: usize,
        unbuilt: Vec<usize>,
    ) -> Result<Search> {
        let trusted = || taken.iter().flat_map(|(_, runs)| runs).filter(|run| run.outcome.is_trustworthy());
        if trusted().next().is_some() && !trusted().any(|run| run.figures.metrics.contains_key(&metric)) {
            return Err(AppError::invalid(format!("the scenario does not measure `{metric}`")));
        }
        let good: Vec<Figures> =
            trusted().filter(|run| run.is_baseline).map(|run| run.figures.clone()).take(3).collect();
        let traits = diff::samples_of(metric, &good, &[]).traits;
        let manner = trusted().next().map(|run| &run.manner);
        let done =
            taken.iter().map(|(step, runs)| (*step.step, outcome(step, runs, metric, manner))).collect();
        let commits = self.spec.commits.len() - 1;
        Ok(Search { commits, unbuilt, traits, candidates, most_runs: usize::MAX, done })
    }

    async fn request(&self, step: Step) -> Result<NewRequest> {
        let BisectionSpec { scenario, preset, target, commits, .. } = &self.spec;
        let [base, sha] = step.commits().map(|place| &commits[place]);
        let [targets, scenarios, presets] = [target, scenario, preset].map(|name| vec![name.clone()]);
        let selection = Selection { targets, scenarios, presets, repeats: None };
        let ask = Ask::new(RequestSource::Bisection, &self.spec.requested_by, sha.as_str(), selection);
        let branch = self.spec.branch.clone().or_else(|| Some(self.project.default_branch.to_string()));
        let ask = Ask { branch, config_sha: self.spec.config_sha.clone(), priority: PRIORITY, ..ask };
        let needed = [base, sha].into_iter().chain(&ask.config_sha).collect_vec();
        let intake = Intake::last_fetched(self.app, &self.project, &needed).await?;
        let mut request = match step {
            Step::Probe { .. } => intake.plan(&ask, sha).await?,
            Step::Reproduce { pairs, .. } | Step::Verify { pairs, .. } => {
                intake.plan_pair(&ask, sha, base, pairs as u32).await?
            }
        };
        if let Ok(work) = &mut request.work {
            for scenario in &mut work.plan.scenarios {
                (scenario.repeats, scenario.trace_asset_work) = (step.runs() as u32, false);
            }
            if let Some(pairing) = &mut work.plan.pairing {
                (pairing.is_clean, pairing.stops_early) = (matches!(step, Step::Verify { .. }), false);
            }
        }
        let errand = &mut request.errand;
        (errand.purpose, errand.host_id, errand.bisection) =
            (Purpose::Bisect, self.spec.host_id, Some((self.id, step)));
        Ok(request)
    }

    async fn ending(&self, answer: Answer, steps: &[StepJob], search: &Search) -> Result<Ending> {
        let commits = &self.spec.commits;
        match answer {
            Answer::NotReproduced => {
                let told = format!(
                    "Side by side on one host, {} is not clearly worse than {}",
                    commits[commits.len() - 1].short(),
                    commits[0].short()
                );
                Ok(ended(BisectionOutcome::NotReproduced, told))
            }
            Answer::Range { first, last } => {
                let unbuilt = search.unbuilt.iter().filter(|it| (first - 1..=last).contains(it)).count();
                let why = match unbuilt {
                    _ if search.most_runs == 0 => "its host time ran out".to_owned(),
                    0 => "some commits do not build or run, or the change is lost in the noise".to_owned(),
                    _ => format!("no build is stored for {} there", counted(unbuilt, "commit")),
                };
                Ok(self.range(first, last, &why))
            }
            Answer::Culprit { commit, shift } => self.blame(commit, shift, steps).await,
        }
    }

    fn range(&self, first: usize, last: usize, why: &str) -> Ending {
        let commits = &self.spec.commits;
        let told = format!(
            "If a commit did it, it is among the {} of {}..{}. None is proven: {why}",
            counted(last + 1 - first, "commit"),
            commits[first - 1].short(),
            commits[last].short()
        );
        Ending {
            range: Some([commits[first].clone(), commits[last].clone()]),
            ..ended(BisectionOutcome::Range, told)
        }
    }

    async fn blame(&self, place: usize, shift: Shift, steps: &[StepJob]) -> Result<Ending> {
        let (db, sha) = (&self.app.db, &self.spec.commits[place]);
        let proof = steps.iter().rfind(|it| matches!(*it.step, Step::Verify { bad, .. } if bad == place));
        let (proof, commit) = proof
            .zip(commits::find(db, self.project.id, sha.as_str()).await?)
            .ok_or_else(|| AppError::internal("a culprit has no verification"))?;
        let part = comparing::of_job(self.app, &jobs::get(db, proof.job_id).await?)
            .await?
            .parts
            .pop()
            .map(|it| it.diff);
        let (metric, runs) = (self.spec.metric, comparisons::runs_of(db, proof.job_id).await?);
        let figures = runs.iter().map(|run| &run.figures);
        let row = Row::of(&diff::definition_in(metric.unwrap_or(Metric::INTERVAL_P95_MS), figures), shift);
        let stacks = part.as_ref().and_then(|part| part.stacks.clone());
        let part = part.filter(|_| row.can_have_owner());
        let function = part.as_ref().and_then(Diff::blamed_function);
        let is_its = |finding: &Finding, owner: &Option<String>| match &function {
            // A finding of a steady cost would only repeat it.
            Some(blamed) => {
                finding.lost_ms.is_some() && finding.function.as_ref() == Some(&blamed.place.function)
            }
            None => finding.subject == *owner,
        };
        let culprit = Culprit {
            sha: commit.sha,
            subject: commit.subject,
            author: commit.author,
            job_id: proof.job_id,
            metrics: worse_metrics(&runs).into_iter().chain(metric).unique().collect(),
            owner: part.as_ref().and_then(|part| part.owner.clone()),
            finding: part.and_then(|part| part.new_findings.into_iter().find(|it| is_its(it, &part.owner))),
            function,
            stacks: stacks.map(|stacks| StackDiff { flame: Vec::new(), ..stacks }),
        };
        let builds = if self.project.builds == BuildOrigin::Outside { "their supplied" } else { "clean" };
        let told = format!("{} at {}, against its parent from {builds} builds", row.tell(), sha.short());
        Ok(Ending { culprit: Some(culprit), ..ended(BisectionOutcome::Culprit, told) })
    }
}

/// For a job that ended through no fault of its commit, or whose agent did not say which of two commits failed.
fn cut_short(step: &StepJob) -> Option<Ending> {
    let outcome = match step.outcome? {
        JobOutcome::Cancelled => BisectionOutcome::Cancelled,
        JobOutcome::Error if step.failed_side.is_none() => BisectionOutcome::Error,
        _ => return None,
    };
    Some(ended(outcome, format!("Job {}: {}", step.job_id, step.message.as_deref().unwrap_or_default())))
}
