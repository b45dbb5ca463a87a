//! Jobs that compare two commits: what their runs show so far, and how they end.

use pacegate_analysis::ANALYSIS_VERSION;
use pacegate_analysis::diff::{self, Diff, Figures, Method, Row};
use pacegate_analysis::shift::{self, Direction, LEAST_PAIRS};
use pacegate_frames::outcome::{JobOutcome, RunOutcome};
use pacegate_frames::text::counted;
use pacegate_plan::plan::Plan;
use sqlx::PgExecutor;
use sqlx::types::Json;

use crate::{PgConnection, PgPool, Result, jsonb};

/// A run that fills a place in its job.
pub struct Measured {
    pub id: i64,
    pub scenario: String,
    pub preset: String,
    pub is_baseline: bool,
    pub outcome: Json<RunOutcome>,
    pub headline: String,
    /// Its workload and interval source.
    pub manner: String,
    pub figures: Json<Figures>,
}

/// One scenario and preset.
pub struct Part {
    rows: Vec<Row>,
    pairs: usize,
    least_pairs: usize,
    /// Why more runs would not help.
    obstacle: Option<String>,
}

/// Oldest first.
pub async fn runs_of(db: impl PgExecutor<'_>, job_id: i64) -> Result<Vec<Measured>> {
    let runs = sqlx::query_as!(
        Measured,
        r#"SELECT r.id, r.scenario, r.preset, r.is_baseline, to_jsonb(v.outcome) AS "outcome!: Json<RunOutcome>",
                  v.headline AS "headline!", concat(r.record ->> 'workload', v.verdict ->> 'interval_source') AS "manner!",
                  jsonb_build_object('metrics', v.verdict -> 'metrics', 'seconds', v.verdict #> '{summary,elapsed_seconds}') AS "figures!: Json<Figures>"
           FROM runs r JOIN latest_verdicts v ON v.run_id = r.id
           WHERE r.job_id = $1 AND NOT r.superseded AND (v.outcome <> 'spoiled' OR r.crashed) ORDER BY r.id"#,
        job_id
    );
    Ok(runs.fetch_all(db).await?)
}

/// The trustworthy runs of the baseline, and of the commit.
pub fn sides<'r>(runs: impl Iterator<Item = &'r Measured> + Clone) -> [Vec<Figures>; 2] {
    let trusted = runs.filter(|run| run.outcome.is_trustworthy());
    [true, false].map(|side| {
        trusted.clone().filter(|run| run.is_baseline == side).map(|run| run.figures.0.clone()).collect()
    })
}

impl Part {
    pub fn of(plan: &Plan, runs: &[Measured], part: (&str, &str)) -> Self {
        let method = method(plan);
        let own = runs.iter().filter(|run| (run.scenario.as_str(), run.preset.as_str()) == part);
        let [before, after] = sides(own.clone());
        let broken = own.clone().find(|run| !run.outcome.is_trustworthy());
        let mut manners = own.clone().filter(|run| run.outcome.is_trustworthy()).map(|run| &run.manner);
        let (first, least_pairs) = (manners.next(), if method == Method::Proof { 1 } else { LEAST_PAIRS });
        if manners.any(|manner| Some(manner) != first) {
            let obstacle =
                "the commits differ in the scenario's command, inputs or interval source; pass --config-ref";
            return Self { rows: Vec::new(), pairs: 0, least_pairs, obstacle: Some(obstacle.to_owned()) };
        }
        Self {
            rows: diff::metric_rows(&before, &after, method),
            pairs: before.len().min(after.len()),
            least_pairs,
            obstacle: broken.map(|run| {
                format!(
                    "a run of the {} is invalid: {}",
                    if run.is_baseline { "baseline" } else { "commit" },
                    run.headline
                )
            }),
        }
    }

    pub fn is_settled(&self) -> bool {
        self.obstacle.is_some()
            || shift::is_settled(&self.rows.iter().map(|row| row.shift).collect::<Vec<_>>(), self.pairs)
    }

    /// Whether it had all the runs that it needed.
    pub fn is_whole(&self) -> bool {
        self.obstacle.is_none() && self.pairs >= self.least_pairs
    }

    pub fn direction(&self) -> Direction {
        match diff::direction_of(&self.rows) {
            Direction::Better | Direction::Same if !self.is_whole() => Direction::Inconclusive,
            direction => direction,
        }
    }

    /// `owner` is what grew.
    pub fn tell(&self, owner: Option<&str>) -> String {
        match &self.obstacle {
            _ if self.is_whole() || self.direction() == Direction::Worse => diff::tell(&self.rows, owner),
            Some(obstacle) => obstacle.clone(),
            None => "There are too few runs to tell".to_owned(),
        }
    }

    fn outcome(&self) -> JobOutcome {
        match self.direction() {
            Direction::Worse => JobOutcome::Fail,
            Direction::Better | Direction::Same => JobOutcome::Pass,
            Direction::Inconclusive => JobOutcome::Inconclusive,
        }
    }

    fn tell_with_runs(&self) -> String {
        match self.obstacle.is_none() || self.direction() == Direction::Worse {
            true => format!("{}, in {} a side", self.tell(None), counted(self.pairs, "run")),
            false => self.tell(None),
        }
    }
}

/// A bisection's steps have a set length, and others go on until they are settled.
pub fn method(plan: &Plan) -> Method {
    match &plan.pairing {
        Some(pairing) if !pairing.stops_early => Method::Proof,
        _ => Method::Sequential { parts: plan.parts().len() },
    }
}

/// Nothing, for a job that is no comparison.
pub(crate) async fn conclusion(
    db: &mut PgConnection,
    job_id: i64,
    error: Option<&str>,
) -> Result<Option<(JobOutcome, String)>> {
    let plan = sqlx::query_scalar!(
        r#"SELECT plan AS "plan!: Json<Plan>" FROM jobs WHERE id = $1 AND kind = 'compare'"#,
        job_id
    );
    let Some(plan) = plan.fetch_optional(&mut *db).await? else { return Ok(None) };
    let runs = runs_of(db, job_id).await?;
    let parts: Vec<_> = plan.parts().into_iter().map(|name| (name, Part::of(&plan, &runs, name))).collect();
    let having = |outcome| parts.iter().find(|(_, part)| part.outcome() == outcome);
    let improved = parts.iter().find(|(_, part)| part.direction() == Direction::Better);
    let told = having(JobOutcome::Fail).or(having(JobOutcome::Inconclusive)).or(improved).or(parts.first());
    Ok(told.map(|((scenario, preset), part)| match error.filter(|_| part.outcome() != JobOutcome::Fail) {
        Some(error) => (JobOutcome::Error, error.to_owned()),
        None => (part.outcome(), format!("{scenario} / {preset}: {}", part.tell_with_runs())),
    }))
}

/// The latest comparison of a check's commit with its merge base, whoever asked for it again, unless an earlier one found it worse.
/// One with fewer runs or scenarios, or with a third commit's configuration, could hide a regression.
pub async fn for_check(db: &PgPool, job_id: i64) -> Result<Option<i64>> {
    let id = sqlx::query_scalar!(
        "SELECT again.id FROM (
             SELECT c.* FROM jobs j JOIN jobs c USING (project_id, sha)
             JOIN request_jobs ON job_id = c.id JOIN requests q ON q.id = request_id
             WHERE j.id = $1 AND j.purpose = 'check' AND c.purpose = 'compare' AND (q.pull_request IS NOT NULL OR q.source = 'push')
               AND (c.plan IS NULL OR c.target_id = j.target_id AND c.part IS NOT DISTINCT FROM j.part)
             ORDER BY c.id DESC LIMIT 1
         ) asked JOIN jobs again USING (project_id, sha, base_sha, purpose)
         WHERE again.id = asked.id OR again.target_id = asked.target_id AND CASE
             WHEN again.config_sha IS NULL THEN again.plan = asked.plan
             ELSE again.config_sha IN (sha, base_sha) AND again.planned_runs = asked.planned_runs
                  AND jsonb_path_query_array(again.plan, '$.scenarios[*].name') = jsonb_path_query_array(asked.plan, '$.scenarios[*].name') END
         ORDER BY again.outcome IS NOT DISTINCT FROM 'fail' DESC, again.id DESC LIMIT 1",
        job_id
    );
    Ok(id.fetch_optional(db).await?)
}

/// Only one that this release would make too, unless retention has removed what it is made from.
pub async fn kept(db: &PgPool, job_id: i64) -> Result<Option<Vec<Diff>>> {
    let kept = sqlx::query_scalar!(
        r#"SELECT comparison -> 'parts' AS "parts!: Json<Vec<Diff>>" FROM comparisons
           WHERE job_id = $1 AND (version = $2 OR (SELECT pruned_at FROM jobs WHERE id = $1) IS NOT NULL)"#,
        job_id,
        ANALYSIS_VERSION
    );
    Ok(kept.fetch_optional(db).await?.map(|kept| kept.0))
}

pub async fn keep(db: &PgPool, job_id: i64, parts: &[Diff]) -> Result<()> {
    sqlx::query!(
        "INSERT INTO comparisons (job_id, version, comparison) VALUES ($1, $2, jsonb_build_object('parts', $3::jsonb))
         ON CONFLICT (job_id) DO UPDATE SET version = $2, comparison = excluded.comparison",
        job_id,
        ANALYSIS_VERSION,
        jsonb(&parts),
    )
    .execute(db)
    .await?;
    Ok(())
}

/// Nothing, if its configuration could not be read.
pub async fn plan_of(db: &PgPool, job_id: i64) -> Result<Option<Plan>> {
    let plan = sqlx::query_scalar!(r#"SELECT plan AS "plan: Json<Plan>" FROM jobs WHERE id = $1"#, job_id);
    Ok(plan.fetch_one(db).await?.map(|plan| plan.0))
}
