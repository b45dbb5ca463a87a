//! The changes that the search of the series has found in some commits: regressions, and improvements.

use pacegate_api::{BranchId, MovedSeries, ProjectId, Regression, RegressionState};
use pacegate_frames::metric::Metric;
use pacegate_hardware::fingerprint::Fingerprint;
use pacegate_lab::readiness::Move;
use pacegate_lab::readiness::facts::Step;
use pacegate_plan::git::Sha;
use sqlx::types::Json;

use crate::{PgPool, Result, from_row, regressions};

const MAX_REGRESSIONS: usize = 100;
const MAX_IMPROVED_SERIES: usize = 1000;

/// The newest, and whether there are more.
pub async fn within(
    db: &PgPool,
    project_id: ProjectId,
    branch: Option<BranchId>,
    commits: &[&str],
) -> Result<(Vec<Step>, bool)> {
    let (worse, better) =
        (worse(db, project_id, commits).await?, better(db, project_id, branch, commits).await?);
    let has_more = worse.len() > MAX_REGRESSIONS || better.len() > MAX_IMPROVED_SERIES;
    let steps = worse.into_iter().take(MAX_REGRESSIONS).chain(better.into_iter().take(MAX_IMPROVED_SERIES));
    Ok((steps.filter(|step| !step.moves.is_empty()).collect(), has_more))
}

/// Of whichever branch, since branches share commits.
async fn worse(db: &PgPool, project_id: ProjectId, commits: &[&str]) -> Result<Vec<Step>> {
    let found = sqlx::query!(
        r#"WITH span (sha) AS (SELECT unnest($2::text[]))
           SELECT g.id, b.range AS "range?" FROM regressions g LEFT JOIN LATERAL (
               SELECT culprit, range FROM bisections WHERE regression_id = g.id ORDER BY id DESC LIMIT 1
           ) b ON true WHERE g.project_id = $1 AND g.state <> 'false_alarm' AND (
               coalesce(b.culprit ->> 'sha', b.range[2]) IN (TABLE span)
               OR g.id IN (SELECT regression_id FROM moved_series JOIN span ON sha = bad_sha)
           ) ORDER BY g.id DESC LIMIT $3"#,
        project_id.0,
        commits as _,
        MAX_REGRESSIONS as i64 + 1,
    );
    let found = found.fetch_all(db).await?;
    let loaded = regressions::load(db, &Vec::from_iter(found.iter().map(|row| row.id))).await?;
    let range_of = |id| found.iter().find(|row| row.id == id).and_then(|row| row.range.clone());
    Ok(loaded.iter().map(|regression| of_regression(regression, range_of(regression.id))).collect())
}

fn of_regression(regression: &Regression, range: Option<[Sha; 2]>) -> Step {
    let (culprit, main) = (regression.culprit().map(|culprit| &culprit.sha), regression.main_series());
    let is_other = |it: &&MovedSeries| !it.is_gone && main.is_none_or(|main| main.series_id != it.series_id);
    let moves = main.into_iter().chain(regression.series.iter().filter(is_other)).cloned().map(|it| {
        let moved =
            from_row!(it => Move { scenario, preset, host, metric, defined_as, before, after; targets: Vec::new() });
        (moved, it.recovered)
    });
    Step {
        regression_id: Some(regression.id),
        is_expected: regression.state == RegressionState::Expected,
        between: [regression.good.clone(), regression.bad.clone()],
        narrowed: culprit.map(|sha| [sha.clone(), sha.clone()]).or(range),
        is_proven: culprit.is_some(),
        has_new_tools: regression.series.iter().any(|it| it.has_new_tools),
        moves: moves.collect(),
    }
}

/// One for each series. A branch that has no history of its own in a series has the default branch's, up to its fork.
async fn better(
    db: &PgPool,
    project_id: ProjectId,
    branch: Option<BranchId>,
    commits: &[&str],
) -> Result<Vec<Step>> {
    let found = sqlx::query!(
        r#"WITH span AS MATERIALIZED (
               SELECT c.sha, position_on($3, c) AS position FROM commits c WHERE project_id = $1 AND sha = ANY ($2)
           ), steps AS (
               SELECT s.*, span.sha AS bad, (stretches -> (place::int - 2) ->> 'last')::int AS good_position,
                      (stretch ->> 'changed_from')::float8 AS before, (stretch ->> 'typical')::float8 AS after
               FROM series s, LATERAL (
                   SELECT stretches, branch_id FROM histories WHERE series_id = s.id AND (branch_id IS NULL OR branch_id = $3) ORDER BY branch_id LIMIT 1
               ) history, jsonb_array_elements(stretches) WITH ORDINALITY own (stretch, place), span
               WHERE s.project_id = $1 AND s.epoch_id = ANY (ARRAY(
                   SELECT DISTINCT epoch_id FROM span, LATERAL (SELECT id FROM jobs WHERE project_id = $1 AND sha = span.sha OFFSET 0) j JOIN leases ON job_id = j.id
               )) AND span.position = (stretch ->> 'first')::int AND (branch_id IS NOT NULL OR span.position <= fork_of($3))
                 AND s.sign * ((stretch ->> 'typical')::float8 - (stretch ->> 'changed_from')::float8) < 0
                 AND s.id NOT IN (SELECT id FROM muted_series)
               ORDER BY span.position DESC, s.id LIMIT $4
           )
           SELECT scenario AS "scenario!", preset AS "preset!", h.name AS host, metric AS "metric!: Metric", definition AS defined_as,
                  before AS "before!", after AS "after!", good AS "good!: Sha", bad AS "bad!: Sha", ARRAY(
                      SELECT DISTINCT ON (sha) tools FROM runs r JOIN points p ON (p.run_id, p.series_id) = (r.id, steps.id)
                      WHERE r.project_id = $1 AND sha IN (good, bad) ORDER BY sha, r.id DESC
                  ) AS "tools!: Vec<Json<Fingerprint>>"
           FROM steps JOIN epochs e ON e.id = epoch_id JOIN hosts h ON h.id = host_id, LATERAL (
               SELECT sha FROM commits WHERE project_id = $1 AND position = good_position AND position <= fork_of($3)
               UNION ALL SELECT sha FROM branch_commits WHERE branch_id = $3 AND position = good_position
           ) earlier (good) ORDER BY good_position DESC, steps.id"#,
        project_id.0,
        commits as _,
        branch.map(i64::from),
        MAX_IMPROVED_SERIES as i64 + 1,
    );
    let found = found.map(|row| {
        let moved = from_row!(row => Move { scenario, preset, host, metric, defined_as, before, after; targets: Vec::new() });
        Step {
            regression_id: None,
            is_expected: false,
            between: [row.good, row.bad],
            narrowed: None,
            is_proven: false,
            has_new_tools: matches!(&row.tools[..], [one, other] if !one.changes_since(other).is_empty()),
            moves: Vec::from_iter((!moved.metric.judges_evidence()).then_some((moved, None))),
        }
    });
    Ok(found.fetch_all(db).await?)
}
