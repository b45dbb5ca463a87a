//! Regressions, and the series that moved in each.

use pacegate_api::{Regression, RegressionFilter, RegressionState, Triage};
use pacegate_frames::text::printable;
use pacegate_plan::git::Sha;
use serde::{Deserialize, Serialize};
use sqlx::types::Json;

use crate::{PgConnection, PgPool, Result, StoreError, bisections, jsonb, outbox, unwrapped};

pub const PAGE_LENGTH: usize = 50;

/// A row of `moved_series`.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Move {
    pub regression_id: i64,
    pub series_id: i64,
    pub before: f64,
    pub after: f64,
    pub rank: f64,
    pub good_sha: String,
    pub bad_sha: String,
    pub surely_good_sha: String,
    pub surely_bad_sha: String,
    pub has_new_tools: bool,
    pub recovered_sha: Option<String>,
    pub is_gone: bool,
    /// Its regression was called a false alarm, although the series still show it.
    pub is_dismissed: bool,
    /// The positions of `good_sha` and `bad_sha`, while both are on the default branch.
    pub between: Option<[i32; 2]>,
}

pub fn missing(id: i64) -> StoreError {
    StoreError::NotFound(format!("there is no regression {id}"))
}

pub async fn moves(db: &mut PgConnection, project_id: i64) -> Result<Vec<Move>> {
    let moves = sqlx::query_scalar!(
        r#"SELECT to_jsonb(m) || jsonb_build_object(
               'is_dismissed', g.state = 'false_alarm' AND g.standing <> 'gone',
               'between', CASE WHEN good.position + bad.position IS NOT NULL THEN ARRAY[good.position, bad.position] END
           ) AS "move!: Json<Move>"
           FROM regressions g JOIN moved_series m ON m.regression_id = g.id
           JOIN commits good ON (good.project_id, good.sha) = ($1, m.good_sha) JOIN commits bad ON (bad.project_id, bad.sha) = ($1, m.bad_sha)
           WHERE g.project_id = $1 ORDER BY g.id"#,
        project_id
    );
    Ok(unwrapped(moves.fetch_all(db).await?))
}

/// Give it its series in the same transaction.
pub async fn open(db: &mut PgConnection, project_id: i64) -> Result<i64> {
    Ok(sqlx::query_scalar!("INSERT INTO regressions (project_id) VALUES ($1) RETURNING id", project_id)
        .fetch_one(db)
        .await?)
}

/// A recovery closes a regression. One that vanishes was a false alarm, unless someone or a bisection stands by it.
pub async fn save_moves(db: &mut PgConnection, moves: &[Move]) -> Result<()> {
    sqlx::query!(
        "INSERT INTO moved_series SELECT * FROM jsonb_populate_recordset(NULL::moved_series, $1)
         ON CONFLICT (regression_id, series_id) DO UPDATE SET before = excluded.before, after = excluded.after, rank = excluded.rank,
             good_sha = excluded.good_sha, bad_sha = excluded.bad_sha, surely_good_sha = excluded.surely_good_sha,
             surely_bad_sha = excluded.surely_bad_sha, has_new_tools = excluded.has_new_tools, recovered_sha = excluded.recovered_sha,
             is_gone = excluded.is_gone",
        jsonb(&moves)
    )
    .execute(&mut *db)
    .await?;
    let ids: Vec<i64> = moves.iter().map(|it| it.regression_id).collect();
    let changed = sqlx::query_scalar!(
        r#"WITH shown AS (
               SELECT regression_id AS id, CASE WHEN bool_and(is_gone) THEN 'gone'
                   WHEN bool_and(is_gone OR recovered_sha IS NOT NULL) THEN 'recovered' ELSE 'open' END AS standing,
                   (SELECT outcome FROM bisections b WHERE b.regression_id = m.regression_id ORDER BY b.id DESC LIMIT 1) AS proof
               FROM moved_series m WHERE regression_id = ANY ($1) GROUP BY regression_id
           )
           UPDATE regressions g SET standing = shown.standing,
               changed_by = CASE WHEN shown.standing <> 'recovered' OR state IN ('fixed', 'false_alarm') THEN changed_by END,
               state = CASE
                   WHEN shown.standing = 'recovered' AND state NOT IN ('fixed', 'false_alarm') THEN 'fixed'
                   WHEN changed_by IS NOT NULL OR proof = 'not_reproduced' THEN state
                   WHEN shown.standing = 'recovered' THEN 'fixed'
                   WHEN shown.standing = 'open' THEN 'new'
                   WHEN proof = 'culprit' THEN state
                   ELSE 'false_alarm' END
           FROM shown WHERE g.id = shown.id AND g.standing <> shown.standing
           RETURNING g.id"#,
        &ids
    );
    let mut changed = changed.fetch_all(&mut *db).await?;
    changed.extend(close_removed(db, &ids).await?);
    changed.extend(reopen_unfixed(db, &ids).await?);
    for id in changed {
        note_news(db, id).await?;
    }
    Ok(())
}

/// Those that are open although a force-push took their commits off the branch.
pub(crate) async fn close_removed(db: &mut PgConnection, ids: &[i64]) -> Result<Vec<i64>> {
    let closed = sqlx::query_scalar!(
        "UPDATE regressions g SET state = 'fixed', changed_by = NULL
         WHERE id = ANY ($1) AND standing = 'gone' AND state IN ('new', 'acknowledged') AND EXISTS (
             SELECT FROM moved_series m JOIN commits c ON (c.project_id, c.sha) = (g.project_id, m.bad_sha)
             WHERE m.regression_id = g.id AND c.position IS NULL
         ) RETURNING id",
        ids
    );
    Ok(closed.fetch_all(db).await?)
}

/// Those that someone called fixed, and whose newest commit has since been measured nearer to the level with it than to that
/// without. The series' other regressions that came or went after it move both.
async fn reopen_unfixed(db: &mut PgConnection, ids: &[i64]) -> Result<Vec<i64>> {
    let reopened = sqlx::query_scalar!(
        "UPDATE regressions g SET state = 'new', changed_by = NULL
         WHERE id = ANY ($1) AND standing = 'open' AND state = 'fixed' AND EXISTS (
             SELECT FROM moved_series m, LATERAL (
                 SELECT percentile_cont(0.5) WITHIN GROUP (ORDER BY p.value) AS value
                 FROM points p JOIN runs r ON r.id = p.run_id JOIN jobs j ON j.id = r.job_id
                 WHERE p.series_id = m.series_id AND p.position = (SELECT max(position) FROM points WHERE series_id = m.series_id)
                   AND j.purpose = 'check' AND j.created_at > g.changed_at
             ) newest, LATERAL (
                 SELECT coalesce(sum((o.after - o.before) * ((bad.position > own.position)::int - coalesce(back.position > own.position, false)::int)), 0) AS shift
                 FROM moved_series o JOIN commits bad ON (bad.project_id, bad.sha) = (g.project_id, o.bad_sha)
                 JOIN commits own ON (own.project_id, own.sha) = (g.project_id, m.bad_sha)
                 LEFT JOIN commits back ON (back.project_id, back.sha) = (g.project_id, o.recovered_sha)
                 WHERE o.series_id = m.series_id AND NOT o.is_gone
             ) others
             WHERE m.regression_id = g.id AND NOT m.is_gone AND m.recovered_sha IS NULL AND newest.value > (m.before + m.after) / 2 + shift
         ) RETURNING id",
        ids
    );
    Ok(reopened.fetch_all(db).await?)
}

/// One that is expected, or a false alarm, is no longer worth a host's time.
pub async fn triage(db: &PgPool, id: i64, triage: &Triage, by: &str) -> Result<()> {
    let mut tx = db.begin().await?;
    if matches!(triage.state, Some(RegressionState::Expected | RegressionState::FalseAlarm)) {
        let open =
            sqlx::query_scalar!("SELECT id FROM bisections WHERE regression_id = $1 AND outcome IS NULL", id);
        for bisection in open.fetch_all(&mut *tx).await? {
            bisections::stop(&mut tx, bisection, by).await?;
        }
    }
    sqlx::query!(
        "UPDATE regressions SET changed_by = CASE WHEN $2 <> state THEN $4 ELSE changed_by END, state = coalesce($2, state),
             changed_at = CASE WHEN $2 <> state THEN now() ELSE changed_at END,
             note = coalesce($3, note) WHERE id = $1",
        id,
        triage.state.map(|state| state.to_string()),
        triage.note.as_deref().map(printable),
        by,
    )
    .execute(&mut *tx)
    .await?;
    note_news(&mut tx, id).await?;
    Ok(tx.commit().await?)
}

/// Brings its check run up to date, if it has one.
pub(crate) async fn note_news(db: &mut PgConnection, id: i64) -> Result<()> {
    let row = sqlx::query!(
        r#"SELECT project_id, to_jsonb(announced_sha) AS "sha: Json<Sha>" FROM regressions WHERE id = $1"#,
        id
    );
    let row = row.fetch_optional(&mut *db).await?.ok_or_else(|| missing(id))?;
    match row.sha {
        Some(sha) => outbox::note_commit(db, row.project_id, &sha).await,
        None => Ok(()),
    }
}

pub async fn get(db: &PgPool, id: i64) -> Result<Regression> {
    load(db, &[id]).await?.pop().ok_or_else(|| missing(id))
}

/// Newest first, of all projects or only of `projects`.
pub async fn list(
    db: &PgPool,
    filter: &RegressionFilter,
    projects: Option<&[String]>,
) -> Result<Vec<Regression>> {
    let ids = sqlx::query_scalar!(
        "SELECT g.id FROM regressions g JOIN projects p ON p.id = g.project_id
         WHERE coalesce(p.name = $1, true) AND coalesce(state = $2, true) AND g.id < $3 AND coalesce(p.name = ANY ($4), true)
         ORDER BY g.id DESC LIMIT $5",
        filter.project.as_deref().map(printable),
        filter.state.map(|state| state.to_string()),
        filter.before.unwrap_or(i64::MAX),
        projects,
        PAGE_LENGTH as i64,
    );
    load(db, &ids.fetch_all(db).await?).await
}

pub async fn announced_on(db: &PgPool, project_id: i64, sha: &Sha) -> Result<Vec<Regression>> {
    let ids = sqlx::query_scalar!(
        "SELECT id FROM regressions WHERE project_id = $1 AND announced_sha = $2",
        project_id,
        sha.as_str()
    );
    load(db, &ids.fetch_all(db).await?).await
}

async fn load(db: &PgPool, ids: &[i64]) -> Result<Vec<Regression>> {
    let regressions = sqlx::query_scalar!(
        r#"SELECT to_jsonb(g) || jsonb_build_object(
               'project', p.name, 'good', main.good_sha, 'bad', main.bad_sha, 'bad_subject', bad.subject, 'suspects', bad.position - good.position,
               'series', ARRAY(
                   SELECT to_jsonb(m) || jsonb_build_object('scenario', s.scenario, 'preset', s.preset, 'host', h.name, 'metric', s.metric,
                                                            'good', m.good_sha, 'bad', m.bad_sha, 'recovered', m.recovered_sha)
                   FROM moved_series m JOIN series s ON s.id = m.series_id JOIN epochs e ON e.id = s.epoch_id JOIN hosts h ON h.id = e.host_id
                   WHERE m.regression_id = g.id ORDER BY m.is_gone, m.rank, m.series_id
               ),
               'bisection', (
                   SELECT jsonb_build_object('id', b.id, 'scenario', b.scenario, 'preset', b.preset, 'host', h.name,
                                             'outcome', b.outcome, 'message', b.message, 'culprit', b.culprit)
                   FROM bisections b LEFT JOIN hosts h ON h.id = b.host_id WHERE b.regression_id = g.id ORDER BY b.id DESC LIMIT 1
               )
           ) AS "regression!: Json<Regression>"
           FROM regressions g JOIN projects p ON p.id = g.project_id
           CROSS JOIN LATERAL (SELECT * FROM moved_series WHERE regression_id = g.id ORDER BY is_gone, rank, series_id LIMIT 1) main
           JOIN commits good ON (good.project_id, good.sha) = (p.id, main.good_sha) JOIN commits bad ON (bad.project_id, bad.sha) = (p.id, main.bad_sha)
           WHERE g.id = ANY ($1) ORDER BY g.id DESC"#,
        ids
    );
    Ok(unwrapped(regressions.fetch_all(db).await?))
}
