//! What the database's space is used for.

use pacegate_api::{BuildStorage, Pin, ProjectFiles, Storage, StorageUse};

use super::retention;
use crate::{PgPool, Result, execute, from_row, jsonb};

/// Up to this many, the files are counted whenever someone asks.
const FEW_FILES: i64 = 20_000;

pub async fn report(db: &PgPool, builds: BuildStorage) -> Result<Storage> {
    let lab = sqlx::query!(
        r#"SELECT pg_database_size(current_database()) AS "bytes!", coalesce((SELECT max(id) FROM artifacts), 0) AS "files!""#
    );
    let lab = lab.fetch_one(db).await?;
    if lab.files <= FEW_FILES {
        count_files(db).await?;
    }
    let counts = sqlx::query!("SELECT projects, counted_at FROM storage_counts");
    let (projects, counted_at) =
        counts.fetch_optional(db).await?.map(|row| (row.projects.0, row.counted_at)).unzip();
    let uses = sqlx::query!(
        r#"SELECT name AS "name!", sum(bytes)::bigint AS "bytes!" FROM (
               SELECT pg_total_relation_size(oid) AS bytes, CASE
                   WHEN relname IN ('artifacts', 'blobs', 'blob_chunks', 'stack_files', 'symbol_files') THEN 'Files'
                   WHEN relname IN ('digests', 'comparisons', 'named_stacks') THEN 'Findings and drawings'
                   WHEN relname IN ('runs', 'verdicts', 'disturbances') THEN 'Runs and verdicts'
                   WHEN relname ~ 'series|points|blocks|histories' THEN 'Metrics'
                   WHEN relname IN ('jobs', 'leases', 'requests', 'request_jobs', 'events') THEN 'Jobs and their history'
                   WHEN relname IN ('builds', 'job_builds', 'chunks', 'packs', 'listings', 'listing_packs') THEN 'The index of builds'
                   WHEN relname = 'deliveries' THEN 'Webhook deliveries'
                   WHEN relname = 'audit_log' THEN 'Audit log'
                   ELSE 'The rest'
               END AS name
               FROM pg_class WHERE relkind = 'r' AND relnamespace = current_schema()::regnamespace
           ) tables GROUP BY name ORDER BY sum(bytes) DESC, name"#
    );
    let uses = uses.map(|row| StorageUse { name: row.name, bytes: row.bytes as u64 });
    let pins = sqlx::query_as!(
        Pin,
        r#"SELECT r.id AS run_id, r.job_id, p.name AS "project?", r.pinned_by AS "pinned_by!"
           FROM runs r LEFT JOIN projects p ON p.id = r.project_id WHERE r.pinned_by IS NOT NULL ORDER BY r.id DESC LIMIT 100"#
    );
    Ok(Storage {
        database_bytes: lab.bytes as u64,
        uses: uses.fetch_all(db).await?,
        projects: projects.unwrap_or_default(),
        counted_at,
        keep_artifacts_seconds: retention::period(db).await?.map(|age| age.as_secs()),
        pins: pins.fetch_all(db).await?,
        builds,
    })
}

pub async fn is_count_due(db: &PgPool) -> Result<bool> {
    let due = sqlx::query_scalar!(
        r#"SELECT NOT EXISTS (SELECT FROM storage_counts WHERE counted_at > now() - interval '6 hours') AS "due!""#
    );
    Ok(due.fetch_one(db).await?)
}

pub async fn count_files(db: &PgPool) -> Result<()> {
    let projects = sqlx::query!(
        r#"SELECT p.name AS "project?", count(*) AS "files!", sum(b.size)::bigint AS "bytes!" FROM (
               SELECT j.project_id, a.sha256 FROM artifacts a JOIN jobs j ON j.id = a.job_id
               UNION ALL SELECT r.project_id, a.sha256 FROM artifacts a JOIN runs r ON r.id = a.run_id WHERE a.job_id IS NULL
               UNION ALL SELECT project_id, sha256 FROM symbol_files
           ) a JOIN blobs b USING (sha256) LEFT JOIN projects p ON p.id = a.project_id GROUP BY p.name ORDER BY sum(b.size) DESC"#
    );
    let projects = projects.map(|row| from_row!(row => ProjectFiles { project, files, bytes }));
    execute!(
        db,
        "INSERT INTO storage_counts (projects) VALUES ($1) ON CONFLICT (is_the_only) DO UPDATE SET projects = $1, counted_at = now()",
        jsonb(&projects.fetch_all(db).await?)
    )
}
