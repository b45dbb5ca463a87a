//! Trends and the status of a branch, which are read without going through the whole history.

use itertools::Itertools;
use pacegate_api::{JobId, ProjectId, TrendPoint};
use pacegate_store::projects::commits;
use pacegate_store::trends::Branch;
use pacegate_store::{PgPool, connect, jobs, trends};

use crate::support::*;

async fn positions(db: &PgPool, commits: u32, before: Option<i32>, branch: Option<Branch>) -> Vec<i32> {
    let trends = trends::read(db, ProjectId(1), &filter(commits, before, branch), usize::MAX).await.unwrap();
    trends.iter().flat_map(|trend| &trend.points).map(|point| point.position).collect()
}

async fn measured(positions: &[i32]) -> Lab {
    let lab = Lab::with_jobs(0).await;
    for &position in positions {
        lab.submit(position, "", 0).await;
        lab.complete(&lab.take("a").await, 16.0).await;
    }
    lab
}

#[tokio::test]
async fn a_trend_has_the_newest_measured_commits_however_far_apart() {
    let lab = measured(&[900, 0, 5, 899, 40, 40]).await;
    assert_eq!(positions(&lab.db, 1, None, None).await, [900]);
    assert_eq!(positions(&lab.db, 3, None, None).await, [40, 40, 899, 900]);
    assert_eq!(positions(&lab.db, 2, Some(899), None).await, [5, 40, 40]);
    assert_eq!(positions(&lab.db, 60, Some(6), None).await, [0, 5]);
    assert!(positions(&lab.db, 60, Some(i32::MIN), None).await.is_empty());

    let branch =
        || Some(Branch { fork: 5, id: None, shas: [899, 7, 900].map(|it| format!("{it:040x}")).into() });
    assert_eq!(positions(&lab.db, 3, None, branch()).await, [5, 6, 8]);
    assert_eq!(positions(&lab.db, 60, Some(8), branch()).await, [0, 5, 6]);
}

#[tokio::test]
async fn points_move_with_their_commits_even_while_they_are_being_stored() {
    let lab = measured(&[0, 1, 2]).await;
    lab.submit(3, "", 0).await;
    let last = lab.take("a").await;

    let line = [commit(0, Some(0)), commit(2, Some(1)), commit(3, Some(2))];
    let mut tx = lab.db.begin().await.unwrap();
    commits::forget_places(&mut tx, ProjectId(1), &line).await.unwrap();
    commits::save(&mut tx, ProjectId(1), &line).await.unwrap();
    let commit_once_waited_for = async {
        let waiting = "SELECT FROM pg_stat_activity WHERE wait_event_type = 'Lock'";
        while sqlx::query(waiting).fetch_optional(&lab.db).await.unwrap().is_none() {}
        tx.commit().await.unwrap();
    };
    let both = async { tokio::join!(lab.complete(&last, 17.0), commit_once_waited_for) };
    tokio::time::timeout(std::time::Duration::from_secs(180), both).await.expect("the run did not wait");
    assert_eq!(positions(&lab.db, 60, None, None).await, [0, 1, 2]);
    assert_eq!(lab.trend("a").await, [(1, 16.0), (1, 16.0), (1, 17.0)]);
}

#[tokio::test]
async fn a_long_trend_has_the_highest_run_of_each_column_and_none_from_beyond_its_ends() {
    let lab = measured(&[0]).await;
    for statement in [
        "INSERT INTO commits SELECT 1, lpad(to_hex(n), 40, '0'), '{}', '', '', now(), n FROM generate_series(1, 1300) n",
        "INSERT INTO runs (project_id, sha, purpose, epoch_id, scenario, preset, repeat, superseded, record, envelope, started_at)
         SELECT 1, sha, 'measure', 1, 's', 'b', repeat, false, '{}', '{}', now() FROM commits, generate_series(1, 2) repeat",
        "INSERT INTO verdicts (run_id, outcome, headline, budget, engine_version, verdict)
         SELECT id, 'pass', '', '{}', 1, '{}' FROM runs WHERE id > 1",
        "INSERT INTO points SELECT r.id, s.id, r.id * 7919 % 10007 FROM runs r, series s WHERE r.id > 1 AND metric = 'interval_p95_ms'",
        // A force-push drops the commits that have the highest runs.
        "UPDATE commits SET position = NULL WHERE sha IN (SELECT sha FROM runs JOIN points ON run_id = id WHERE value > 9500)",
    ] {
        lab.sql(statement).await.unwrap();
    }
    for commits in [300, 1100] {
        let read = async |most| {
            trends::read(&lab.db, ProjectId(1), &filter(commits, Some(1275), None), most)
                .await
                .unwrap()
                .remove(0)
        };
        let (every_run, thinned) = (read(usize::MAX).await.points, read(trends::COLUMNS).await);
        let newest =
            "SELECT c.position, value FROM points JOIN runs r ON r.id = run_id JOIN commits c USING (sha)
                      WHERE c.position < 1275 ORDER BY c.position DESC, r.id DESC LIMIT 2 * $1";
        let expected: Vec<(i32, f64)> =
            sqlx::query_as(newest).bind(commits as i32).fetch_all(&lab.db).await.unwrap();
        assert_eq!(
            Vec::from_iter(every_run.iter().rev().map(|point| (point.position, point.value))),
            expected
        );

        // The first commit keeps both its runs and the last one its own, so the columns share the rest.
        let positions = expected.iter().rev().map(|run| run.0).dedup().collect_vec();
        let unit = if commits > 1000 { 8 } else { 1 };
        let starts = positions.iter().map(|position| position / unit * unit).dedup().collect_vec();
        let starts = starts.iter().step_by(starts.len().div_ceil(trends::COLUMNS)).collect_vec();
        let (first, rest) = every_run.split_at(2);
        let (rest, last) = rest.split_at(rest.len() - 2);
        let column = |point: &TrendPoint| starts.partition_point(|&&start| start <= point.position);
        let highest = rest.chunk_by(|a, b| column(a) == column(b)).chain([last]);
        let highest = highest.map(|runs| runs.iter().max_by(|a, b| a.value.total_cmp(&b.value)).unwrap());
        let kept = first.iter().chain(highest).map(|point| point.run_id).collect_vec();
        assert_eq!(thinned.points.iter().map(|point| point.run_id).collect_vec(), kept);
        assert_eq!(thinned.thinned.unwrap().commits, commits as usize);
    }
}

#[tokio::test]
async fn points_from_before_they_had_positions_get_them() {
    let postgres = Postgres::start();
    let old = PgPool::connect(&postgres.cluster.url()).await.unwrap();
    sqlx::migrate!("../../migrations").run_to(1, &old).await.unwrap();
    sqlx::raw_sql(include_str!("first_schema.sql")).execute(&old).await.unwrap();
    let point =
        "UPDATE commits SET position = 7; UPDATE runs SET record = record || '{\"is_baseline\": true}';
        INSERT INTO series VALUES (DEFAULT, 1, 'interval_p95_ms', 'walk', 'quick', 1, '', '');
        INSERT INTO points SELECT 1, max(id), 16 FROM series";
    sqlx::raw_sql(point).execute(&old).await.unwrap();
    let db = connect(&postgres.cluster.url()).await.unwrap();
    assert_eq!(positions(&db, 60, None, None).await, [7]);
    assert!(jobs::get(&db, JobId(1)).await.unwrap().runs[0].is_baseline);
}

#[tokio::test]
async fn a_project_stands_where_its_newest_telling_job_does() {
    let lab = measured(&[0, 1, 3, 2]).await;
    let after = async |change| {
        lab.sql(change).await.unwrap();
        Vec::from_iter(
            jobs::branch_status::of_project(&lab.db, ProjectId(1)).await.unwrap().iter().map(|job| job.id.0),
        )
    };
    assert_eq!(after("UPDATE jobs SET outcome = 'pass'").await, [3]);
    assert_eq!(after("UPDATE jobs SET part = 'x' WHERE id = 3").await, [4]);
    assert_eq!(after("UPDATE jobs SET part = 'y', outcome = 'fail' WHERE id = 4").await, [4]);
    assert_eq!(after("UPDATE jobs SET part = 'x' WHERE id = 4").await, [2]);
    assert_eq!(after("UPDATE jobs SET outcome = 'cancelled' WHERE id = 2").await, [1]);
    assert_eq!(after("UPDATE jobs SET part = 'x'").await, [3]);
    let unconfigured = "UPDATE jobs SET target_id = NULL, part = NULL, planned_runs = 0 WHERE id = 4";
    assert_eq!(after(unconfigured).await, [3]);
    assert_eq!(after("UPDATE jobs SET purpose = 'bridge' WHERE id = 3").await, [4]);
}

#[tokio::test]
async fn jobs_are_listed_by_any_mix_of_filters() {
    let lab = Lab::with_jobs(4).await;
    let first = lab.take("a").await;
    lab.take("b").await;
    lab.finish(&first, pacegate_api::AttemptEnding::Interrupted).await;
    lab.complete(&lab.take("a").await, 16.0).await;
    let listed = async |filter, only: Option<&[String]>| {
        let jobs = jobs::list(&lab.db, &serde_json::from_str(filter).unwrap(), only).await.unwrap();
        Vec::from_iter(jobs.iter().map(|job| job.id.0))
    };
    for (filter, ids) in [
        ("{}", &[4, 3, 2, 1][..]),
        (r#"{"project": "game", "before": 4, "limit": 2}"#, &[3, 2]),
        (r#"{"project": "other"}"#, &[]),
        (r#"{"host": "a"}"#, &[1]),
        (r#"{"host": "b"}"#, &[2]),
        (r#"{"host": "b", "state": "finished"}"#, &[]),
        (r#"{"host": "b", "state": "running"}"#, &[2]),
        (r#"{"host": "a", "state": "running"}"#, &[]),
        (r#"{"state": "queued"}"#, &[4, 3]),
        (r#"{"state": "finished"}"#, &[1]),
    ] {
        assert_eq!(listed(filter, Some(&["game".into()])).await, ids, "{filter}");
        assert!(listed(filter, Some(&["other".into()])).await.is_empty(), "{filter}");
    }
}
