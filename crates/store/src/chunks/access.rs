//! What a lease may do in the store.

use pacegate_api::ProjectId;

use crate::jobs::leases::Lease;
use crate::{PgPool, Result, StoreError};

pub struct Access {
    pub project_id: ProjectId,
    pub may_send: bool,
    /// Of its job's builds. One that has been removed or lost has none.
    pub listings: Vec<Option<String>>,
}

pub async fn of_lease(db: &PgPool, lease: Lease) -> Result<Access> {
    let access = sqlx::query_as!(
        Access,
        r#"SELECT j.project_id, l.is_build AS may_send,
                  ARRAY(SELECT b.listing FROM job_builds w LEFT JOIN builds b ON b.id = w.build_id WHERE w.job_id = j.id)
                      AS "listings!: Vec<Option<String>>"
           FROM leases l JOIN jobs j ON j.id = l.job_id WHERE l.id = $1 AND l.ended_at IS NULL"#,
        lease.id.0
    );
    access
        .fetch_optional(db)
        .await?
        .ok_or_else(|| StoreError::Conflict(format!("lease {} has ended", lease.id)))
}
