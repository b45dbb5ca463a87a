//! Which job a host gets next.

use pacegate_api::AttemptEnding;
use pacegate_api::agent::{Assignment, Identity, Orders};
use pacegate_hardware::fingerprint::Fingerprint;
use pacegate_hardware::needs::{Needs, Offer};
use pacegate_hardware::profile::Rules;
use pacegate_lab::fair_share::Waiting;
use pacegate_plan::git::{RepoUrl, Sha};
use pacegate_plan::plan::Plan;
use sqlx::types::Json;

use crate::leases::{self, Lease};
use crate::queue::order;
use crate::{PgConnection, PgPool, Result, events, hosts, jsonb, queue};

/// Added to a plan's own time-outs: for waiting on the machine's lock, checking out and uploading.
const DEADLINE_MARGIN_SECONDS: f64 = 3.0 * 3600.0;
/// A host that stays idle for this long beside a job is unable to take it.
const IDLE_HOME_SECONDS: f64 = 600.0;
const MAX_DEADLINE_SECONDS: f64 = 1e9;

/// A qualification comes before any job. A job that prefers another host is left to it for `affinity_seconds`,
/// and for good by a host that has disturbed it. One below priority 0, which nobody waits for, is left to it
/// while that host is at work, unless `affinity_seconds` is 0.
pub async fn next(db: &PgPool, token_id: i64, identity: &Identity, affinity_seconds: f64) -> Result<Orders> {
    let mut tx = db.begin().await?;
    let host = sqlx::query!(
        r#"SELECT id, labels, health, must_qualify, missing_tools, fingerprint AS "fingerprint: Json<Fingerprint>",
                  rules AS "rules: Json<Rules>", (SELECT job_id FROM leases WHERE host_id = h.id AND ended_at IS NULL),
                  (SELECT id FROM leases WHERE host_id = h.id AND ended_at IS NULL) AS lease_id
           FROM hosts h WHERE name = $1 AND agent_key = $2 AND token_id = $3 FOR NO KEY UPDATE"#,
        identity.name,
        identity.key,
        token_id
    );
    let host = host.fetch_optional(&mut *tx).await?.ok_or_else(|| hosts::unknown_agent(identity))?;
    // It may have happened during a long poll. The agent's next call tells it so.
    let is_revoked =
        sqlx::query_scalar!(r#"SELECT revoked_at IS NOT NULL AS "is!" FROM tokens WHERE id = $1"#, token_id);
    if is_revoked.fetch_one(&mut *tx).await? {
        return Ok(Orders::Idle);
    }
    hosts::note_contact(&mut tx, host.id).await?;
    // An agent that asks for work has none, so a lease in its name is one that it never heard of or forgot.
    if let Some((id, job_id)) = host.lease_id.zip(host.job_id) {
        leases::end(
            &mut tx,
            Lease { id, job_id },
            AttemptEnding::Interrupted,
            "the agent no longer knew of it",
        )
        .await?;
    }

    let mut orders = if host.must_qualify { Orders::Qualify } else { Orders::Idle };
    if let Some(rules) = host.rules.filter(|_| host.health == "qualified") {
        let offer = Offer {
            labels: &host.labels,
            fingerprint: &host.fingerprint,
            missing_tools: &host.missing_tools,
        };
        let mut suitable = queue::queued_needs(&mut *tx).await?;
        suitable.retain(|needs| needs.are_met_by(offer));
        if !suitable.is_empty()
            && let Some(assignment) = lease(&mut tx, host.id, &rules, &suitable, affinity_seconds).await?
        {
            orders = Orders::Measure { assignment: Box::new(assignment) };
        }
    }
    tx.commit().await?;
    Ok(orders)
}

async fn lease(
    db: &mut PgConnection,
    host_id: i64,
    rules: &Rules,
    suitable: &[Needs],
    affinity_seconds: f64,
) -> Result<Option<Assignment>> {
    if affinity_seconds > 0.0 {
        claim_new_target(db, host_id, suitable).await?;
    }
    let firsts = order::firsts(&mut *db).await?;
    for line in order::turns(&mut *db, Some(host_id)).await?.preferring(firsts) {
        if let Some(assignment) = lease_from(db, line, host_id, rules, suitable, affinity_seconds).await? {
            order::note_start(db, line).await?;
            return Ok(Some(assignment));
        }
    }
    Ok(None)
}

/// The oldest job that the host may take, of those with the project and priority of `line`.
async fn lease_from(
    db: &mut PgConnection,
    line: Waiting,
    host_id: i64,
    rules: &Rules,
    suitable: &[Needs],
    affinity_seconds: f64,
) -> Result<Option<Assignment>> {
    let job = sqlx::query!(
        r#"UPDATE jobs j SET state = 'running', blocked_since = NULL, preferred_host_id = NULL FROM projects p
           WHERE p.id = j.project_id AND j.id = (
               SELECT id FROM jobs next
               WHERE state = 'queued' AND project_id BETWEEN $5 AND $5 AND priority BETWEEN $6 AND $6
                 AND needs = ANY (ARRAY(SELECT jsonb_array_elements($1))) AND coalesce(host_id = $2, true)
                 AND NOT EXISTS (
                     SELECT FROM preferred_host(next) f WHERE f.id <> $2 AND (queued_seconds < $3
                         OR $3 > 0 AND next.priority < 0 AND (queued_seconds < $4 OR EXISTS (
                             SELECT FROM leases WHERE host_id = f.id AND ended_at IS NULL
                             UNION ALL SELECT FROM leases WHERE host_id = f.id AND ended_at > now() - make_interval(secs => $4)
                         ))
                         OR $2 IN (SELECT host_id FROM (SELECT * FROM leases WHERE job_id = next.id OFFSET 0) own WHERE ending = 'disturbed'))
                     OFFSET 0
                 )
               ORDER BY project_id, priority, id LIMIT 1 FOR NO KEY UPDATE SKIP LOCKED
           )
           RETURNING j.id, j.from_fork, p.name AS project, to_jsonb(p.repo) AS "repo!: Json<RepoUrl>", to_jsonb(j.sha) AS "sha!: Json<Sha>",
               to_jsonb(j.base_sha) AS "base_sha: Json<Sha>",
               to_jsonb(j.config_sha) AS "config_sha: Json<Sha>", j.plan AS "plan!: Json<Plan>", j.needs AS "needs: Json<Needs>""#,
        jsonb(&suitable),
        host_id,
        affinity_seconds,
        IDLE_HOME_SECONDS,
        line.project_id,
        line.priority,
    );
    let Some(job) = job.fetch_optional(&mut *db).await? else { return Ok(None) };
    let lease = sqlx::query!(
        r#"INSERT INTO leases (job_id, fence, host_id, epoch_id, deadline_at)
           VALUES ($1, (SELECT count(*) + 1 FROM leases WHERE job_id = $1), $2,
                   (SELECT id FROM epochs WHERE host_id = $2 ORDER BY number DESC LIMIT 1), now() + make_interval(secs => $3))
           RETURNING id, fence, (SELECT name FROM hosts WHERE id = $2) AS "host!""#,
        job.id,
        host_id,
        (job.plan.longest_seconds(rules) + DEADLINE_MARGIN_SECONDS).min(MAX_DEADLINE_SECONDS),
    )
    .fetch_one(&mut *db)
    .await?;
    events::on_job(db, job.id, &format!("Attempt {} began on {}", lease.fence, lease.host)).await?;
    if job.base_sha.is_some() {
        // Runs compare only within one lease.
        sqlx::query!("UPDATE runs SET superseded = true WHERE job_id = $1", job.id).execute(&mut *db).await?;
    }
    Ok(Some(Assignment {
        lease_id: lease.id,
        job_id: job.id,
        project: job.project,
        project_id: line.project_id,
        repo: job.repo.0,
        sha: job.sha.0,
        base_sha: job.base_sha.map(|sha| sha.0),
        config_sha: job.config_sha.map(|sha| sha.0),
        from_fork: job.from_fork,
        plan: job.plan.0,
        needs: job.needs.0,
        done: leases::finished_slots(db, job.id).await?,
    }))
}

/// Becomes the home of one target that has none and has a backfill waiting, or every idle host would take a
/// share of it. A host that asks at the same moment waits here, and then finds the target taken.
async fn claim_new_target(db: &mut PgConnection, host_id: i64, suitable: &[Needs]) -> Result<()> {
    sqlx::query!(
        "UPDATE targets SET home_host_id = $1 WHERE home_host_id IS NULL AND id = (
             SELECT id FROM targets t WHERE home_host_id IS NULL AND EXISTS (
                 SELECT FROM jobs WHERE project_id = t.project_id AND target_id = t.id AND purpose = 'check' AND state = 'queued'
                   AND priority < 0 AND needs = ANY (ARRAY(SELECT jsonb_array_elements($2))) OFFSET 0
             ) ORDER BY id LIMIT 1
         )",
        host_id,
        jsonb(&suitable),
    )
    .execute(db)
    .await?;
    Ok(())
}
