//! Deleting beside other work.

use pacegate_store::operations::deletion::{self, Subject};
use pacegate_store::{StoreError, projects};

use crate::support::*;

#[tokio::test]
async fn a_deletion_that_loses_a_deadlock_starts_again() {
    let lab = Lab::with_jobs(1).await;
    let mut other = lab.db.begin().await.unwrap();
    // Postgres ends the transaction whose own timeout finds the deadlock.
    let first_lock = "SET LOCAL deadlock_timeout = '20s'; SELECT FROM commits FOR KEY SHARE";
    sqlx::raw_sql(first_lock).execute(&mut *other).await.unwrap();
    let close_the_circle = async {
        let waits =
            "SELECT FROM pg_stat_activity WHERE datname = current_database() AND wait_event_type = 'Lock'";
        while sqlx::query(waits).fetch_optional(&lab.db).await.unwrap().is_none() {}
        sqlx::raw_sql("SELECT FROM projects FOR KEY SHARE").execute(&mut *other).await.ok();
        other.rollback().await.unwrap();
    };
    let project = Subject::Project("game".to_owned());
    let (deleted, ()) = tokio::join!(deletion::delete(&lab.db, &project, "admin"), close_the_circle);
    deleted.unwrap();
    assert!(matches!(projects::named(&lab.db, "game").await, Err(StoreError::NotFound(_))));
}
