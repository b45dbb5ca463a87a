//! Which job a host gets next.

use pacegate_api::agent::{Assignment, Identity, Orders};
use pacegate_api::{Health, HostId, JobId, TokenId};
use pacegate_hardware::needs::{Needs, Offer};
use pacegate_hardware::profile::Rules;
use pacegate_lab::fair_share::Waiting;

use super::{affinity, fair_share, leases, queue};
use crate::github::outbox;
use crate::hosts::{health, reports};
use crate::{PgConnection, PgPool, Result, events, execute, from_row, jsonb};

/// Added to a plan's own time-outs: for waiting on the machine's lock, checking out and uploading.
const DEADLINE_MARGIN_SECONDS: f64 = 3.0 * 3600.0;
const MAX_DEADLINE_SECONDS: f64 = 1e9;
const FIRST_JOBS_CONSIDERED: usize = 32;

/// A qualification comes before any job. A job that prefers another host is left to it for `affinity_seconds`.
pub async fn next(
    db: &PgPool,
    token_id: TokenId,
    identity: &Identity,
    affinity_seconds: f64,
) -> Result<Orders> {
    let mut tx = db.begin().await?;
    let host = sqlx::query!(
        "SELECT id, labels, health, must_qualify, missing_tools, fingerprint, rules
         FROM hosts h WHERE name = $1 AND agent_key = $2 AND token_id = $3 FOR NO KEY UPDATE",
        identity.name,
        identity.key,
        token_id.0
    );
    let host = host.fetch_optional(&mut *tx).await?.ok_or_else(|| reports::unknown_agent(identity))?;
    // It may have happened during a long poll. The agent's next call tells it so.
    let is_revoked = sqlx::query_scalar!(
        r#"SELECT revoked_at IS NOT NULL AS "is!" FROM tokens WHERE id = $1"#,
        token_id.0
    );
    if is_revoked.fetch_one(&mut *tx).await? {
        return Ok(Orders::Idle);
    }
    health::note_contact(&mut tx, host.id).await?;
    // An agent that asks for work has none, so a lease in its name is one that it never heard of or forgot.
    leases::interrupt(&mut tx, host.id, "the agent no longer knew of it").await?;

    let mut orders = if host.must_qualify { Orders::Qualify } else { Orders::Idle };
    if let Some(rules) = host.rules.filter(|_| host.health == Health::Qualified) {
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
    host_id: HostId,
    rules: &Rules,
    suitable: &[Needs],
    affinity_seconds: f64,
) -> Result<Option<Assignment>> {
    if affinity_seconds > 0.0 {
        affinity::claim_new_target(db, host_id, suitable).await?;
    }
    let firsts = fair_share::firsts(&mut *db).await?;
    for line in fair_share::turns(&mut *db, Some(host_id)).await?.preferring(firsts) {
        if let Some(job_id) = claim(db, line, host_id, suitable, affinity_seconds).await? {
            fair_share::note_start(db, line).await?;
            return assign(db, job_id, host_id, rules).await.map(Some);
        }
    }
    Ok(None)
}

/// Locks the oldest job that the host may take, of those with the project and priority of `line`.
async fn claim(
    db: &mut PgConnection,
    line: Waiting,
    host_id: HostId,
    suitable: &[Needs],
    affinity_seconds: f64,
) -> Result<Option<JobId>> {
    let (mut from, mut count) = (line.id, FIRST_JOBS_CONSIDERED);
    loop {
        let ids = sqlx::query_scalar!(
            "SELECT id FROM jobs WHERE state = 'queued' AND project_id = $1 AND priority = $2 AND id >= $3
               AND needs = ANY (ARRAY(SELECT jsonb_array_elements($4))) AND coalesce(host_id = $5, true) ORDER BY id LIMIT $6",
            line.project_id.0,
            line.priority,
            from.0,
            jsonb(&suitable),
            host_id.0,
            count as i64,
        );
        let mut ids = ids.fetch_all(&mut *db).await?;
        let Some(&last) = ids.last() else { return Ok(None) };
        let affinities = affinity::of_jobs(db, &ids).await?;
        ids.retain(|id| !affinities.get(id).is_some_and(|it| it.holds_back(host_id, affinity_seconds)));
        let claimed = sqlx::query_scalar!(
            "SELECT id FROM jobs WHERE state = 'queued' AND project_id = $1 AND priority = $2 AND id = ANY ($3)
             ORDER BY id LIMIT 1 FOR NO KEY UPDATE SKIP LOCKED",
            line.project_id.0,
            line.priority,
            &ids as _
        );
        if let Some(id) = claimed.fetch_optional(&mut *db).await? {
            return Ok(Some(id));
        }
        (from, count) = (last.successor(), count * 4);
    }
}

async fn assign(db: &mut PgConnection, job_id: JobId, host_id: HostId, rules: &Rules) -> Result<Assignment> {
    let job = sqlx::query!(
        r#"UPDATE jobs j SET state = 'running', blocked_since = NULL, preferred_host_id = NULL FROM projects p
           WHERE p.id = j.project_id AND j.id = $1
           RETURNING from_fork, project_id, p.name AS project, repo, sha, base_sha, config_sha, plan AS "plan!", needs"#,
        job_id.0
    );
    let job = job.fetch_one(&mut *db).await?;
    let lease = sqlx::query!(
        r#"INSERT INTO leases (job_id, fence, host_id, epoch_id, deadline_at)
           VALUES ($1, (SELECT count(*) + 1 FROM leases WHERE job_id = $1), $2,
                   (SELECT id FROM epochs WHERE host_id = $2 ORDER BY number DESC LIMIT 1), now() + make_interval(secs => $3))
           RETURNING id, fence"#,
        job_id.0,
        host_id.0,
        (job.plan.longest_seconds(rules) + DEADLINE_MARGIN_SECONDS).min(MAX_DEADLINE_SECONDS),
    )
    .fetch_one(&mut *db)
    .await?;
    events::on_attempt(db, job_id, lease.fence, host_id).await?;
    outbox::queue_job(db, job_id).await?;
    if job.base_sha.is_some() {
        // Runs compare only within one lease.
        execute!(&mut *db, "UPDATE runs SET superseded = true WHERE job_id = $1", job_id.0)?;
    }
    Ok(from_row!(job => Assignment {
        project, project_id, repo, sha, base_sha, config_sha, from_fork, plan, needs;
        lease_id: lease.id,
        job_id,
        done: leases::finished_slots(db, job_id).await?,
    }))
}
