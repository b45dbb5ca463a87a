//! A project's own metrics: their series, and the catching up that gives them a past.

use itertools::Itertools;
use pacegate_api::{ProjectId, RunId};
use pacegate_frames::metric::ProjectMetrics;
use pacegate_plan::config::Config;
use pacegate_store::projects::{commits, metrics};
use pacegate_store::runs::{self, catch_ups};
use pacegate_store::trends::{self, TrendFilter};

use crate::support::*;

const GAME: ProjectId = ProjectId(1);
const UNITS: &str = "[metric.units]\ncount = 'units'\n";

async fn define(lab: &Lab, tables: &str) -> ProjectMetrics {
    let (own, tip) =
        (Config::parse(tables).unwrap().metrics, commits::tip(&lab.db, GAME).await.unwrap().unwrap());
    metrics::note(&lab.db, GAME, &tip.sha, &own).await.unwrap();
    own
}

async fn count(lab: &Lab, query: &'static str) -> i64 {
    sqlx::query_scalar(query).fetch_one(&lab.db).await.unwrap()
}

/// Each run gets its verdict as a stand-in for its capture.
async fn measured(commits: i32) -> Lab {
    let lab = Lab::with_jobs(commits).await;
    for _ in 0..commits {
        lab.complete(&lab.take("a").await, 16.0).await;
    }
    let captures = "UPDATE runs r SET record = record || jsonb_build_object('capture', path) FROM artifacts WHERE run_id = r.id";
    lab.sql(captures).await.unwrap();
    lab.sql("DELETE FROM stale_series").await.unwrap();
    lab
}

#[tokio::test]
async fn catching_up_goes_newest_first_survives_a_lost_server_and_is_searched_only_at_its_end() {
    let lab = measured(3).await;
    lab.sql("DELETE FROM artifacts WHERE run_id = 2").await.unwrap();
    let own = define(&lab, UNITS).await;
    let work = async |catch_up| {
        let id = catch_ups::next_run(&lab.db, catch_up).await.unwrap()?;
        let run = runs::get(&lab.db, id).await.unwrap();
        let mut afresh = run.verdict.clone();
        afresh.metrics.insert("units".parse().unwrap(), 7.0);
        afresh.budget.metrics = own.clone();
        catch_ups::save(&lab.db, catch_up, &run, &afresh).await.unwrap();
        Some(id)
    };
    let claim = async || catch_ups::claim(&lab.db).await.unwrap();

    let stalled = claim().await.unwrap();
    assert!(claim().await.is_none());
    lab.sql("UPDATE catch_ups SET due_at = now()").await.unwrap();
    let first = claim().await.unwrap();
    assert_eq!(work(&first).await, Some(RunId(3)));
    let second = claim().await.unwrap();
    assert_eq!(work(&second).await, Some(RunId(1)));
    assert_eq!(work(&stalled).await, Some(RunId(3)));
    assert_eq!(count(&lab, "SELECT count(*) FROM stale_series").await, 0);

    let last = claim().await.unwrap();
    assert_eq!(work(&last).await, None);
    assert_eq!(catch_ups::next_due(&lab.db).await.unwrap(), None);
    assert_eq!(count(&lab, "SELECT count(*) FROM points WHERE is_computed").await, 2);
    assert_eq!(count(&lab, "SELECT count(*) FROM stale_series").await, 1);

    // Its plan lacks the metric.
    lab.submit(3, "", 0).await;
    lab.complete(&lab.take("a").await, 16.0).await;
    assert_eq!(
        count(&lab, "SELECT count(*) FROM catch_ups WHERE (oldest_run_id, newest_run_id) = (4, 4)").await,
        1
    );
}

#[tokio::test]
async fn a_new_direction_keeps_the_series_and_its_long_trend_then_keeps_the_dip() {
    let lab = measured(1).await;
    for statement in [
        "INSERT INTO commits SELECT 1, lpad(to_hex(n), 40, '0'), '{}', '', '', now(), n FROM generate_series(1, 1300) n",
        "INSERT INTO runs (project_id, sha, purpose, epoch_id, scenario, preset, repeat, superseded, record, envelope, started_at)
         SELECT 1, sha, 'measure', 1, 's', 'b', 1, false, '{}', '{}', now() FROM commits WHERE position > 0",
        "INSERT INTO verdicts (run_id, outcome, headline, budget, engine_version, verdict)
         SELECT id, 'pass', '', '{}', 1, '{}' FROM runs WHERE id > 1",
        r#"INSERT INTO series (project_id, metric, scenario, preset, epoch_id, workload, interval_source, definition)
           VALUES (1, 'units', 's', 'b', 1, '', '', '{"count": "units", "statistic": "p95", "better": "lower"}')"#,
        "INSERT INTO points SELECT r.id, s.id, CASE r.id WHEN 500 THEN -3 WHEN 900 THEN 99 ELSE 50 END
         FROM runs r, series s WHERE metric = 'units'",
    ] {
        lab.sql(statement).await.unwrap();
    }
    let shown = async |tables: &str| {
        let metric = "units".parse().unwrap();
        let defined_as = define(&lab, tables).await.get(metric).cloned();
        let filter = TrendFilter { defined_as, ..TrendFilter::of(metric, 10_000) };
        let trends = trends::read(&lab.db, GAME, &filter, trends::COLUMNS).await.unwrap();
        trends
            .iter()
            .flat_map(|trend| &trend.points)
            .map(|point| point.value as i32)
            .sorted()
            .dedup()
            .collect_vec()
    };
    assert_eq!(shown(UNITS).await, [50, 99]);
    lab.sql("DELETE FROM catch_ups").await.unwrap();
    assert_eq!(shown(&format!("{UNITS}better = 'higher'\nunit = 'men'")).await, [-3, 50]);
    assert_eq!(catch_ups::next_due(&lab.db).await.unwrap(), None);
    assert_eq!(shown(&format!("{UNITS}statistic = 'max'")).await, [0; 0]);
}
