//! A tracked branch's line, beside the default branch's.

use pacegate_api::{Branch, ProjectId};
use pacegate_store::jobs::branch_status;
use pacegate_store::operations::deletion::{self, Subject};
use pacegate_store::projects::branches::{self, Line};
use pacegate_store::projects::{self, commits};
use pacegate_store::regressions::{announcements, series};
use pacegate_store::trends;

use crate::support::*;

const GAME: ProjectId = ProjectId(1);

/// The default branch has measured commits 0 to 2. `release` leaves it after commit 1, and has commits 12 and 13.
async fn with_release() -> (Lab, Branch) {
    let lab = Lab::with_jobs(3).await;
    for _ in 0..3 {
        lab.complete(&lab.take("a").await, 16.0).await;
    }
    let (name, own) = ("release".parse().unwrap(), [commit(12, None), commit(13, None)]);
    let line = Line { name: &name, tip: &own[1].sha, fork: 1, own: &own, defines: None };
    branches::save(&mut lab.db.acquire().await.unwrap(), GAME, &line).await.unwrap();
    let branch = release(&lab).await;
    (lab, branch)
}

async fn release(lab: &Lab) -> Branch {
    branches::named(&lab.db, GAME, "release").await.unwrap().unwrap()
}

async fn measure(lab: &Lab, branch: &Branch, number: i32, interval_ms: f64) {
    lab.submit_under(Some(branch.id), commit(number, None), "", 0).await;
    lab.complete(&lab.take("a").await, interval_ms).await;
}

async fn trend(lab: &Lab, branch: Option<&Branch>) -> Vec<(i32, f64)> {
    let trends =
        trends::read(&lab.db, GAME, &filter(60, None, branch.map(Into::into)), usize::MAX).await.unwrap();
    trends.iter().flat_map(|trend| &trend.points).map(|point| (point.position, point.value)).collect()
}

async fn move_default_branch(lab: &Lab, numbers: &[i32]) {
    let line = Vec::from_iter(numbers.iter().zip(0..).map(|(&number, place)| commit(number, Some(place))));
    let mut tx = lab.db.begin().await.unwrap();
    commits::forget_places(&mut tx, GAME, &line).await.unwrap();
    commits::save(&mut tx, GAME, &line).await.unwrap();
    tx.commit().await.unwrap();
}

#[tokio::test]
async fn a_branch_keeps_its_line_whatever_becomes_of_the_default_one() {
    let (lab, branch) = with_release().await;
    for (number, interval_ms) in [(1, 17.0), (12, 18.0), (13, 19.0)] {
        measure(&lab, &branch, number, interval_ms).await;
    }
    let whole = [(0, 16.0), (1, 16.0), (1, 17.0), (2, 18.0), (3, 19.0)];
    assert_eq!(trend(&lab, Some(&branch)).await, whole);
    assert_eq!(trend(&lab, None).await, [(0, 16.0), (1, 16.0), (2, 16.0)]);

    for (numbers, fork) in [(&[0, 21, 22][..], 0), (&[30], -1), (&[0, 1, 12], 2)] {
        move_default_branch(&lab, numbers).await;
        let branch = release(&lab).await;
        assert_eq!((branch.fork, trend(&lab, Some(&branch)).await), (fork, whole.to_vec()));
    }
    assert_eq!(trend(&lab, None).await, [(0, 16.0), (1, 16.0)], "another gate judged commit 12");
    let newest = async |branch| branch_status::of_branch(&lab.db, GAME, branch).await.unwrap()[0].id.0;
    assert_eq!([newest(None).await, newest(Some(branch.id)).await], [2, 6]);

    deletion::delete(&lab.db, &Subject::Project("game".to_owned()), "admin").await.unwrap();
    assert!(projects::list(&lab.db).await.unwrap().is_empty());
}

#[tokio::test]
async fn a_branch_that_aims_at_another_frame_rate_is_not_searched_against_the_shared_hitches() {
    let (lab, branch) = with_release().await;
    lab.sql("DELETE FROM stale_series").await.unwrap();
    lab.submit_under(Some(branch.id), commit(12, None), "", 0).await;
    lab.sql("UPDATE jobs SET plan = jsonb_set(plan, '{scenarios,0,budgets,0,hitch_ms}', '10') WHERE state = 'queued'")
        .await
        .unwrap();
    lab.complete(&lab.take("a").await, 16.0).await;

    let mut tx = lab.db.begin().await.unwrap();
    let stale = series::claim(&mut tx).await.unwrap();
    assert!(stale.iter().all(|series| series.branch == Some(branch.id)));
    for (metric, expected) in [("interval_p95_ms", &[0, 1, 2][..]), ("hitches_per_minute", &[2])] {
        let series = stale.iter().find(|series| series.metric.to_string() == metric).unwrap();
        let points = series::points(&mut tx, series, series.id).await.unwrap();
        assert_eq!(Vec::from_iter(points.iter().map(|point| point.position)), expected, "{metric}");
    }
    assert!(series::claim(&mut tx).await.unwrap().is_empty(), "the default branch has no news");
}

#[tokio::test]
async fn a_culprit_in_shared_history_is_announced_only_for_the_default_branch() {
    let (lab, _) = with_release().await;
    // Each has a branch, a good and a bad commit, and a culprit.
    let found = "WITH found (id, branch_id, good, bad, culprit) AS (
            SELECT id, branch_id, lpad(good, 40, '0'), lpad(bad, 40, '0'), lpad(culprit, 40, '0')
            FROM (VALUES (1, 1, '0', 'c', '1'), (2, NULL, '0', '2', '1'), (3, 1, '0', 'd', 'c')) given (id, branch_id, good, bad, culprit)
        ), opened AS (
            INSERT INTO regressions (id, project_id, branch_id) OVERRIDING SYSTEM VALUE SELECT id, 1, branch_id FROM found
        ), moved AS (
            INSERT INTO moved_series SELECT id, (SELECT min(id) FROM series), 16, 24, 1, good, bad, good, bad, false, NULL, false FROM found
        )
        INSERT INTO bisections (project_id, regression_id, requested_by, scenario, preset, target, commits, minutes, outcome, culprit)
        SELECT 1, id, '', 's', 'b', '', '{}', 1, 'culprit', jsonb_build_object('sha', culprit) FROM found";
    lab.sql(found).await.unwrap();
    announcements::announce(&lab.db).await.unwrap();
    let announced = sqlx::query_scalar::<_, i64>(
        "SELECT id FROM regressions WHERE announced_sha IS NOT NULL ORDER BY id",
    );
    assert_eq!(announced.fetch_all(&lab.db).await.unwrap(), [2, 3]);
}
