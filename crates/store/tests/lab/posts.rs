//! What is noted before a post to GitHub.

use pacegate_api::ProjectId;
use pacegate_store::github::posts;

use crate::support::Lab;

#[tokio::test]
async fn a_sender_that_lost_its_turn_cannot_make_a_check_run_forgotten() {
    let lab = Lab::with_jobs(0).await;
    let begin = async |seen| posts::begin(&lab.db, ProjectId(1), "commit", "pacegate / default", seen).await;
    let first = begin(None).await.unwrap();
    assert!(begin(None).await.is_err());
    let second = begin(Some(&first)).await.unwrap();
    assert!(begin(Some(&first)).await.is_err());
    assert_eq!(posts::at(&lab.db, ProjectId(1), "commit").await.unwrap()[0].tag, second);
}
