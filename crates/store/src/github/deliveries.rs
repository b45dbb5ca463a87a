//! Webhook deliveries: stored once, answered, and only then acted on.

use std::time::Duration;

use chrono::{DateTime, Utc};
use pacegate_api::{Delivery, DeliveryFilter, DeliveryId, DeliveryState, JobId, ProjectId};
use pacegate_frames::text::{excerpt, printable};
use pacegate_lab::forge::Push;
use pacegate_plan::git::Sha;
use sqlx::PgExecutor;

use crate::jobs::requests;
use crate::wake_ups::CHANNEL;
use crate::{PgConnection, PgPool, Result, StoreError, Topic, execute, from_now, wake};

/// Anyone can send a wrong signature, so only this many refusals are kept.
const REFUSALS_KEPT: i64 = 20;
pub const PAGE_LENGTH: usize = 100;
/// The event of a push that was found by asking the remote.
pub const POLL_EVENT: &str = "poll";

pub struct Arrival<'a> {
    pub guid: &'a str,
    pub event: &'a str,
    pub action: Option<&'a str>,
    pub repository: &'a str,
    /// Set by a poll and by GitLab's webhook. GitHub's events are given their project later.
    pub project_id: Option<ProjectId>,
    pub body: &'a [u8],
    /// When GitHub sent it, if we had to fetch it.
    pub missed_at: Option<DateTime<Utc>>,
    /// Set if it needs no acting on.
    pub ignored_because: Option<&'a str>,
}

pub struct Pending {
    pub id: DeliveryId,
    pub event: String,
    pub repository: String,
    pub project_id: Option<ProjectId>,
    pub body: Vec<u8>,
    pub sent_at: DateTime<Utc>,
    pub tries: i32,
    /// Its commit, if it named only a ref and has been handled before.
    pub sha: Option<String>,
}

/// False if this delivery was stored before. One statement, since GitHub is waiting.
pub async fn receive(db: impl PgExecutor<'_>, arrival: Arrival<'_>) -> Result<bool> {
    let inserted = sqlx::query!(
        "WITH stored AS (
             INSERT INTO deliveries (guid, event, action, repository, body, missed_at, message, project_id, state)
             VALUES ($1, $2, $3, $4, $5, $6, $9, $10, CASE WHEN $9::text IS NULL THEN 'pending' ELSE 'ignored' END)
             ON CONFLICT DO NOTHING RETURNING state
         )
         SELECT CASE WHEN state = 'pending' THEN pg_notify($7, $8)::text END AS sent FROM stored",
        arrival.guid,
        arrival.event,
        arrival.action.map(|action| excerpt(action, 80)),
        excerpt(arrival.repository, 200),
        arrival.body,
        arrival.missed_at,
        CHANNEL,
        <&str>::from(Topic::Deliveries),
        arrival.ignored_because,
        arrival.project_id as _,
    );
    Ok(inserted.fetch_optional(db).await?.is_some())
}

pub async fn note_refusal(db: &PgPool, guid: &str, event: &str, reason: &str) -> Result<()> {
    execute!(
        db,
        "WITH trimmed AS (
             DELETE FROM deliveries WHERE id IN (SELECT id FROM deliveries WHERE state = 'refused' ORDER BY id DESC OFFSET $4)
         )
         INSERT INTO deliveries (guid, event, body, state, message) VALUES ($1, $2, '', 'refused', $3)",
        excerpt(guid, 80),
        excerpt(event, 80),
        reason,
        REFUSALS_KEPT - 1,
    )
}

/// Those of `guids` that are stored.
pub async fn known(db: &PgPool, guids: &[String]) -> Result<Vec<String>> {
    let known = sqlx::query_scalar!(
        "SELECT guid FROM deliveries WHERE guid = ANY ($1) AND state <> 'refused'",
        guids
    );
    Ok(known.fetch_all(db).await?)
}

/// The time until a delivery of a repository that is not `busy` is due, if one is pending.
pub async fn next_due(db: &PgPool, busy: &[String]) -> Result<Option<Duration>> {
    let seconds = sqlx::query_scalar!(
        "SELECT extract(epoch FROM min(next_try_at) - now())::float8 FROM deliveries
         WHERE state = 'pending' AND repository <> ALL ($1)",
        busy
    );
    Ok(from_now(seconds.fetch_one(db).await?))
}

/// The oldest delivery that is due, kept from other servers until the transaction ends. New ones go before those
/// that are being tried again, so that a backlog of those delays no cancellation. With `only`, nothing if another
/// server has taken or handled that one meanwhile.
pub async fn claim(
    db: &mut PgConnection,
    busy: &[String],
    only: Option<DeliveryId>,
) -> Result<Option<Pending>> {
    let pending = sqlx::query_as!(
        Pending,
        r#"SELECT id, event, repository, project_id, body, tries, sha, coalesce(missed_at, received_at) AS "sent_at!" FROM deliveries
           WHERE state = 'pending' AND next_try_at <= now() AND repository <> ALL ($1) AND coalesce(id = $2, true)
           ORDER BY message IS NOT NULL, id LIMIT 1 FOR NO KEY UPDATE SKIP LOCKED"#,
        busy,
        only as _
    );
    Ok(pending.fetch_optional(db).await?)
}

pub async fn note_commit(db: &mut PgConnection, id: DeliveryId, sha: &Sha) -> Result<()> {
    execute!(db, "UPDATE deliveries SET sha = $2 WHERE id = $1", id.0, sha.as_str())
}

/// How often deliveries with this one's body have had the commit measured in the last day, and the time since the
/// last. Those that shared a job count once. Nothing if none has, or if this one has its jobs already.
pub async fn times_measured(
    db: &mut PgConnection,
    id: DeliveryId,
    project_id: ProjectId,
    sha: &Sha,
) -> Result<Option<(u32, Duration)>> {
    let row = sqlx::query!(
        r#"WITH copies AS (
               SELECT min(job_id) AS job_id, min(q.created_at) AS at
               FROM requests q JOIN deliveries d ON d.id = q.delivery_id JOIN request_jobs ON request_id = q.id
               WHERE q.project_id = $2 AND q.sha = $3 AND q.created_at > now() - interval '1 day'
                 AND d.body = (SELECT body FROM deliveries WHERE id = $1)
               GROUP BY d.id
           )
           SELECT count(*) AS "times!", extract(epoch FROM now() - max(at))::float8 AS seconds
           FROM (SELECT min(at) AS at FROM copies GROUP BY job_id) firsts
           WHERE NOT EXISTS (SELECT FROM requests WHERE delivery_id = $1)"#,
        id.0,
        project_id.0,
        sha.as_str(),
    );
    let row = row.fetch_one(db).await?;
    Ok(from_now(row.seconds).map(|since_last| (row.times as u32, since_last)))
}

/// The id of another delivery with this one's body and commit that is waiting, if there is one.
pub async fn waiting_copy(db: &mut PgConnection, id: DeliveryId) -> Result<Option<String>> {
    let guid = sqlx::query_scalar!(
        "SELECT other.guid FROM deliveries own JOIN deliveries other ON other.body = own.body AND other.event = own.event
         WHERE own.id = $1 AND other.state = 'pending' AND other.id < $1 AND other.sha IS NOT DISTINCT FROM own.sha
         ORDER BY other.id LIMIT 1",
        id.0
    );
    Ok(guid.fetch_optional(db).await?)
}

/// The id of another delivery that has had this push measured, if a poll found either of the two. No other can
/// until the transaction ends.
pub async fn twin_of_push(
    db: &mut PgConnection,
    own: &Pending,
    project_id: ProjectId,
    push: &Push,
) -> Result<Option<String>> {
    requests::lock_project(db, Some(project_id)).await?;
    let guid = sqlx::query_scalar!(
        "SELECT guid FROM requests q JOIN deliveries d ON d.id = q.delivery_id
         WHERE q.project_id = $1 AND q.sha = $2 AND git_ref = $3 AND source = 'push' AND d.id <> $4 AND $6 IN (d.event, $5) LIMIT 1",
        project_id.0,
        push.after.as_str(),
        excerpt(&push.git_ref, 300),
        own.id.0,
        own.event,
        POLL_EVENT,
    );
    Ok(guid.fetch_optional(db).await?)
}

/// Whether a delivery that came after this one, and was handled first, told of the end of this merge group.
pub async fn is_group_gone(db: &mut PgConnection, own: &Pending, head: &Sha) -> Result<bool> {
    let is_gone = sqlx::query_scalar!(
        r#"SELECT EXISTS (
               SELECT FROM deliveries WHERE state = 'noted' AND id > $1 AND repository = $2 AND sha = $3 AND event IN ('merge_group', 'push')
           ) AS "is_gone!""#,
        own.id.0,
        own.repository,
        head.as_str(),
    );
    Ok(is_gone.fetch_one(db).await?)
}

/// Waits until no other server is acting on a delivery of the same repository.
pub async fn take_turn(db: &mut PgConnection, delivery: &Pending) -> Result<()> {
    execute!(db, "SELECT FROM pg_advisory_xact_lock(hashtext('delivery'), hashtext($1))", delivery.repository)
}

pub async fn body(db: &mut PgConnection, id: DeliveryId) -> Result<Vec<u8>> {
    Ok(sqlx::query_scalar!("SELECT body FROM deliveries WHERE id = $1", id.0).fetch_one(db).await?)
}

/// A delivery that stays pending is due again after a pause that doubles each time. A `pause` that
/// GitHub asks for is taken instead, and uses up no try.
pub async fn settle(
    db: &mut PgConnection,
    id: DeliveryId,
    state: DeliveryState,
    message: &str,
    pause: Option<Duration>,
) -> Result<()> {
    execute!(
        db,
        "UPDATE deliveries SET state = $2, message = $3, tries = tries + ($4::float8 IS NULL)::int,
             next_try_at = clock_timestamp() + make_interval(secs => coalesce($4, 5 * 2 ^ tries))
         WHERE id = $1",
        id.0,
        state as _,
        printable(message),
        pause.map(|pause| pause.as_secs_f64()),
    )
}

/// Gives the repository's waiting deliveries of one event an extra try, now.
pub async fn hasten(db: &mut PgConnection, repository: &str, event: &str) -> Result<()> {
    execute!(
        db,
        "UPDATE deliveries SET next_try_at = now(), tries = greatest(tries - 1, 0) WHERE id IN (
             SELECT id FROM deliveries WHERE state = 'pending' AND repository = $1 AND event = $2 FOR NO KEY UPDATE SKIP LOCKED
         )",
        repository,
        event
    )
}

/// Has a delivery acted on again.
pub async fn replay(db: &PgPool, guid: &str, by: &str) -> Result<Delivery> {
    let mut tx = db.begin().await?;
    let id = sqlx::query_scalar!(
        "UPDATE deliveries SET state = 'pending', tries = 0, next_try_at = now(), message = $2
         WHERE guid = $1 AND state <> 'refused' AND length(body) > 0 RETURNING id",
        excerpt(guid, 200),
        format!("replayed by {by}"),
    );
    let missing = || {
        StoreError::NotFound(format!(
            "there is no signed delivery `{}` whose body is kept",
            excerpt(guid, 80)
        ))
    };
    let id = id.fetch_optional(&mut *tx).await?.ok_or_else(missing)?;
    let replayed = list(&mut *tx, &DeliveryFilter { state: None, before: Some(id.successor()) }, true)
        .await?
        .swap_remove(0);
    wake(&mut tx, Topic::Deliveries).await?;
    tx.commit().await?;
    Ok(replayed)
}

/// A page of them, newest first. The App also hears repositories that are no project, whose names only an
/// admin may learn.
pub async fn list(
    db: impl PgExecutor<'_>,
    filter: &DeliveryFilter,
    for_admin: bool,
) -> Result<Vec<Delivery>> {
    let deliveries = sqlx::query_as!(
        Delivery,
        r#"SELECT guid AS id, d.id AS number, event, action, repository, state, message, received_at,
                  missed_at IS NOT NULL AS "recovered!", ARRAY(
                      SELECT DISTINCT job_id FROM requests q JOIN request_jobs ON request_id = q.id WHERE delivery_id = d.id ORDER BY job_id
                  ) AS "job_ids!: Vec<JobId>"
           FROM deliveries d WHERE ($1::text IS NULL OR state = $1) AND d.id < $2
             AND ($4 OR repository = '' OR event = 'schedule' OR lower(repository) IN (SELECT lower(github) FROM projects)
                  OR d.project_id IS NOT NULL)
           ORDER BY d.id DESC LIMIT $3"#,
        filter.state as _,
        filter.before.map_or(i64::MAX, i64::from),
        PAGE_LENGTH as i64,
        for_admin,
    );
    Ok(deliveries.fetch_all(db).await?)
}
