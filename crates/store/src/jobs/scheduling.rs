//! Which job a host gets next.

use std::collections::HashMap;

use pacegate_api::agent::{Assignment, Identity, Orders};
use pacegate_api::{Health, Host, HostId, JobId, TokenId};
use pacegate_hardware::needs::{Needs, Offer};
use pacegate_hardware::profile::Rules;
use pacegate_lab::building::Task;
use pacegate_lab::fair_share::Waiting;

use super::{affinity, fair_share, leases, queue};
use crate::builds::{self, demands};
use crate::github::outbox;
use crate::hosts::{self, health, reports};
use crate::{PgConnection, PgPool, Result, Topic, events, execute, from_row, jsonb, wake};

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
        "SELECT id, labels, health, must_qualify, missing_tools, fingerprint, rules, is_builder, moves_builds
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
            is_builder: host.is_builder,
            moves_builds: host.moves_builds,
        };
        let mut suitable = queue::queued_needs(&mut *tx).await?;
        suitable.retain(|needs| needs.are_met_by(offer) || (host.is_builder && needs.build_tools.is_some()));
        let mut lab = Vec::new();
        if suitable.iter().any(|needs| needs.build_tools.is_some()) {
            demands::lock(&mut tx).await?;
            lab = hosts::list(&mut *tx).await?;
        }
        let taker =
            Taker { id: host.id, name: &identity.name, rules: &rules, suitable, lab, affinity_seconds };
        if !taker.suitable.is_empty() {
            orders = lease(&mut tx, &taker, host.is_builder).await?.unwrap_or(orders);
        }
    }
    tx.commit().await?;
    Ok(orders)
}

/// The host that asks for work.
struct Taker<'a> {
    id: HostId,
    name: &'a str,
    rules: &'a Rules,
    /// The needs of the queued jobs for which it might do something.
    suitable: Vec<Needs>,
    /// All hosts, if any of those jobs measures a stored build.
    lab: Vec<Host>,
    affinity_seconds: f64,
}

async fn lease(db: &mut PgConnection, host: &Taker<'_>, is_builder: bool) -> Result<Option<Orders>> {
    if host.affinity_seconds > 0.0 && !is_builder {
        affinity::claim_new_target(db, host.id, &host.suitable).await?;
    }
    let firsts = fair_share::firsts(&mut *db).await?;
    for line in fair_share::turns(&mut *db, Some(host.id)).await?.preferring(firsts) {
        let Some((job_id, task)) = claim(db, line, host).await? else { continue };
        fair_share::note_start(db, line).await?;
        let assignment = Box::new(assign(db, job_id, host, task == Some(Task::Build)).await?);
        return Ok(Some(match task {
            None => Orders::Measure { assignment },
            Some(Task::Build) => {
                // Other jobs may have waited for this host only while it was idle.
                wake(db, Topic::Work).await?;
                Orders::Build { assignment, recipes: builds::begin_making(db, job_id).await? }
            }
            Some(Task::Measure(ids)) => {
                Orders::MeasureBuilds { assignment, builds: builds::hand_out(db, job_id, &ids).await?.into() }
            }
        }));
    }
    Ok(None)
}

/// Locks the oldest job that the host may take, of those with the project and priority of `line`. One that measures
/// stored builds comes with what the host is to do for it.
async fn claim(
    db: &mut PgConnection,
    line: Waiting,
    host: &Taker<'_>,
) -> Result<Option<(JobId, Option<Task>)>> {
    let (mut from, mut count) = (line.id, FIRST_JOBS_CONSIDERED);
    loop {
        let ids = sqlx::query_scalar!(
            "SELECT id FROM jobs WHERE state = 'queued' AND project_id = $1 AND priority = $2 AND id >= $3
               AND needs = ANY (ARRAY(SELECT jsonb_array_elements($4))) AND (coalesce(host_id = $5, true) OR needs ? 'build_tools')
             ORDER BY id LIMIT $6",
            line.project_id.0,
            line.priority,
            from.0,
            jsonb(&host.suitable),
            host.id.0,
            count as i64,
        );
        let mut ids = ids.fetch_all(&mut *db).await?;
        let Some(&last) = ids.last() else { return Ok(None) };
        let (affinities, mut tasks) = (affinity::of_jobs(db, &ids).await?, tasks(db, &mut ids, host).await?);
        // A series needs one host's measurements, and anyone's builds.
        ids.retain(|id| {
            tasks.get(id) == Some(&Task::Build)
                || !affinities.get(id).is_some_and(|it| it.holds_back(host.id, host.affinity_seconds))
        });
        let claimed = sqlx::query_scalar!(
            "SELECT id FROM jobs WHERE state = 'queued' AND project_id = $1 AND priority = $2 AND id = ANY ($3)
             ORDER BY id LIMIT 1 FOR NO KEY UPDATE SKIP LOCKED",
            line.project_id.0,
            line.priority,
            &ids as _
        );
        if let Some(id) = claimed.fetch_optional(&mut *db).await? {
            return Ok(Some((id, tasks.remove(&id))));
        }
        (from, count) = (last.successor(), count * 4);
    }
}

/// For the jobs that measure stored builds. It takes those out of `ids` for which the host can do nothing now.
async fn tasks(
    db: &mut PgConnection,
    ids: &mut Vec<JobId>,
    host: &Taker<'_>,
) -> Result<HashMap<JobId, Task>> {
    let lab = Vec::from_iter(host.lab.iter().map(Host::candidate));
    let Some(candidate) = lab.iter().find(|it| it.name == host.name) else { return Ok(HashMap::new()) };
    let demands = demands::of_jobs(db, Some(ids)).await?;
    let tasks = demands.iter().filter_map(|(id, demand)| Some((*id, demand.task_for(candidate, &lab)?)));
    let tasks: HashMap<JobId, Task> = tasks.collect();
    ids.retain(|id| tasks.contains_key(id) || !demands.contains_key(id));
    Ok(tasks)
}

async fn assign(
    db: &mut PgConnection,
    job_id: JobId,
    host: &Taker<'_>,
    is_build: bool,
) -> Result<Assignment> {
    let (host_id, rules) = (host.id, host.rules);
    let job = sqlx::query!(
        r#"UPDATE jobs j SET state = 'running', blocked_since = NULL, preferred_host_id = NULL FROM projects p
           WHERE p.id = j.project_id AND j.id = $1
           RETURNING from_fork, project_id, p.name AS project, repo, sha, base_sha, config_sha, plan AS "plan!", needs"#,
        job_id.0
    );
    let job = job.fetch_one(&mut *db).await?;
    let lease = sqlx::query!(
        r#"INSERT INTO leases (job_id, fence, host_id, epoch_id, deadline_at, is_build)
           VALUES ($1, (SELECT count(*) + 1 FROM leases WHERE job_id = $1), $2,
                   (SELECT id FROM epochs WHERE host_id = $2 ORDER BY number DESC LIMIT 1), now() + make_interval(secs => $3), $4)
           RETURNING id, fence"#,
        job_id.0,
        host_id.0,
        (job.plan.longest_seconds(rules) + DEADLINE_MARGIN_SECONDS).min(MAX_DEADLINE_SECONDS),
        is_build,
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
