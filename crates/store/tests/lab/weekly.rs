//! Several servers share the sending of weekly reports.

use pacegate_api::NewProject;
use pacegate_store::projects;
use pacegate_store::readiness::weekly;

use crate::support::Lab;

#[tokio::test]
async fn one_server_gets_a_report_and_another_does_only_once_that_one_has_gone_silent() {
    let lab = Lab::with_jobs(0).await;
    let new = NewProject {
        notify_url: Some("sealed".into()),
        weekly_report: Some(true),
        ..NewProject::new("game".into(), "/game".parse().unwrap(), None)
    };
    let project = projects::replace(&lab.db, &new, &"main".parse().unwrap(), None).await.unwrap();
    let claims = async || {
        let (one, other) = tokio::join!(weekly::claim(&lab.db), weekly::claim(&lab.db));
        one.unwrap().into_iter().chain(other.unwrap()).count()
    };
    assert_eq!([claims().await, claims().await], [1, 0]);

    let an_hour_passes = || sqlx::query("UPDATE weekly_reports SET due_at = due_at - interval '1 hour'");
    an_hour_passes().execute(&lab.db).await.unwrap();
    assert_eq!(claims().await, 1);

    // However long the address is down, it is tried again within the hour.
    sqlx::query("UPDATE weekly_reports SET tries = 5000").execute(&lab.db).await.unwrap();
    weekly::settle(&lab.db, project.id, Some("it answered 503")).await.unwrap();
    assert_eq!(claims().await, 0);
    an_hour_passes().execute(&lab.db).await.unwrap();
    assert_eq!(claims().await, 1);

    weekly::settle(&lab.db, project.id, None).await.unwrap();
    assert_eq!(weekly::of_project(&lab.db, project.id).await.unwrap().unwrap().problem, None);
}
