//! Migrations meet populated tables.

use pacegate_api::{Health, JobId, ProjectId, RegressionFilter, RunId, TokenId};
use pacegate_store::access::tokens;
use pacegate_store::github::deliveries;
use pacegate_store::jobs::scheduling;
use pacegate_store::operations::{retention, storage};
use pacegate_store::postgres::backup;
use pacegate_store::regressions::{self, bisections, series};
use pacegate_store::runs::uploads;
use pacegate_store::trends;
use pacegate_store::{PgPool, connect, events, hosts, jobs, open, projects, runs, schema};

use crate::support::{Postgres, filter};

#[tokio::test]
async fn a_lab_of_the_first_schema_opens_whole() {
    let postgres = Postgres::start();
    let old = PgPool::connect(&postgres.cluster.url()).await.unwrap();
    sqlx::migrate!("../../migrations").run_to(1, &old).await.unwrap();
    sqlx::raw_sql(include_str!("first_schema.sql")).execute(&old).await.unwrap();
    let db = connect(&postgres.cluster.url()).await.unwrap();

    let host = hosts::named(&db, "rig").await.unwrap();
    assert_eq!((host.health, host.qualifying), (Health::Unknown, true));
    assert_eq!(host.epoch.fingerprint.get("driver"), Ok("Mesa 22.3.6"));
    assert_eq!(jobs::get(&db, JobId(1)).await.unwrap().runs.len(), 1);
    assert!(runs::get(&db, RunId(1)).await.unwrap().record.timeline.is_none());
    assert!(uploads::list(&db, &Default::default(), None).await.unwrap().is_empty());
    let as_upload = sqlx::query("UPDATE runs SET purpose = 'upload'").execute(&db).await;
    assert!(as_upload.unwrap_err().to_string().contains("uploads_have_no_host"));
    assert!(!events::of_host(&db, "rig").await.unwrap().is_empty());
    assert_eq!(hosts::track_records::by_host(&db, None).await.unwrap()["rig"].spoiled_runs, 0);

    let project = projects::named(&db, "game").await.unwrap();
    assert_eq!((project.github_id, project.report_only), (None, false));
    assert_eq!((project.gate, project.notifies), (Default::default(), false));
    assert_eq!(jobs::get(&db, JobId(1)).await.unwrap().purpose, pacegate_api::Purpose::Check);
    let delivery = deliveries::list(&db, &Default::default(), false).await.unwrap().remove(0);
    assert_eq!((delivery.id.as_str(), delivery.recovered), ("old", false));
    assert!(deliveries::claim(&mut db.acquire().await.unwrap(), &[], None).await.unwrap().is_some());

    // The job that was queued can still be leased.
    sqlx::query("UPDATE hosts SET recheck = NULL, rules = $1")
        .bind(serde_json::json!(pacegate_hardware::profile::Rules::from(host.profile)))
        .execute(&db)
        .await
        .unwrap();
    let identity = pacegate_api::agent::Identity { name: "rig".into(), key: "key".into() };
    let orders = scheduling::next(&db, TokenId(1), &identity, 0.0).await.unwrap();
    assert!(
        matches!(orders, pacegate_api::agent::Orders::Measure { assignment } if assignment.job_id.0 == 2)
    );
}

#[tokio::test]
async fn a_backup_of_the_sixth_schema_is_restored_and_migrated_whole() {
    let (source, target, folder) = (Postgres::start(), Postgres::start(), tempfile::tempdir().unwrap());
    let old = PgPool::connect(&source.cluster.url()).await.unwrap();
    for (version, rows) in [(1, include_str!("first_schema.sql")), (6, include_str!("sixth_schema.sql"))] {
        sqlx::migrate!("../../migrations").run_to(version, &old).await.unwrap();
        sqlx::raw_sql(rows).execute(&old).await.unwrap();
    }
    let file = folder.path().join("backup");
    backup::save(&source.cluster.url(), &file).await.unwrap();
    backup::restore(&target.cluster.url(), std::fs::File::open(&file).unwrap(), false).await.unwrap();
    let db = open(&target.cluster.url()).await.unwrap();
    assert_eq!(schema::version(&db).await.unwrap(), Some(schema::own_version()));

    let names: Vec<String> = tokens::list(&db).await.unwrap().into_iter().map(|token| token.name).collect();
    assert_eq!(names, ["agent"], "a workflow's token is still not the operator's");
    assert!(!tokens::authenticate(&db, tokens::Kind::Api, "lent").await.unwrap().unwrap().may_sign_in());
    assert_eq!(storage::report(&db, Default::default()).await.unwrap().projects[0].bytes, 100_000);
    let pruned = retention::prune_some(&db).await.unwrap().unwrap();
    assert_eq!((pruned.files, jobs::get(&db, JobId(1)).await.unwrap().runs.len()), (1, 1));
}

#[tokio::test]
async fn the_jobs_verdicts_and_blocks_of_the_eleventh_schema_give_the_same_answers() {
    let postgres = Postgres::start();
    let old = PgPool::connect(&postgres.cluster.url()).await.unwrap();
    for (version, rows) in [
        (1, include_str!("first_schema.sql")),
        (6, include_str!("sixth_schema.sql")),
        (11, include_str!("eleventh_schema.sql")),
    ] {
        sqlx::migrate!("../../migrations").run_to(version, &old).await.unwrap();
        sqlx::raw_sql(rows).execute(&old).await.unwrap();
    }
    let db = connect(&postgres.cluster.url()).await.unwrap();

    let comparison = jobs::get(&db, JobId(3)).await.unwrap();
    assert_eq!(
        (comparison.purpose, comparison.base_sha),
        (pacegate_api::Purpose::Compare, Some(comparison.sha))
    );
    assert_eq!(
        jobs::branch_status::of_project(&db, ProjectId(1)).await.unwrap()[0].runs[0].headline,
        "Within budget"
    );

    let sides =
        sqlx::query_scalar::<_, Option<pacegate_api::Side>>("SELECT failed_side FROM jobs ORDER BY id");
    assert_eq!(sides.fetch_all(&db).await.unwrap(), [None, None, Some(pacegate_api::Side::Baseline)]);

    sqlx::query("UPDATE hosts SET name = 'renamed'").execute(&db).await.unwrap();
    let told = jobs::log(&db, JobId(3)).await.unwrap().events.into_iter().map(|mut event| {
        if let Some(actor) = event.actor {
            event.message.insert(actor.end, ']');
            event.message.insert(actor.start, '[');
        }
        event.message
    });
    assert_eq!(
        Vec::from_iter(told),
        [
            "Requested by [admin], under the gate of 1a2b",
            "Also requested by admin-2",
            "Attempt 1 began on renamed",
            "[j.doe] asked the host to stop",
            "Also requested by jxdoe",
            "If that is meant, an admin can accept it",
            "Ended as cancelled: Cancelled by [j.doe]",
        ]
    );
    assert_eq!(bisections::list(&db, None).await.unwrap()[0].cancelled_by.as_deref(), Some("j.doe"));
    sqlx::query("UPDATE hosts SET name = 'rig'").execute(&db).await.unwrap();

    let highest = async || {
        let trend = trends::read(&db, ProjectId(1), &filter(10_000, None, None), trends::COLUMNS)
            .await
            .unwrap()
            .remove(0);
        assert_eq!(trend.thinned.unwrap().commits, 1300);
        let point = trend.points.into_iter().max_by(|a, b| a.value.total_cmp(&b.value)).unwrap();
        (point.run_id.0, point.position, point.value)
    };
    assert_eq!(highest().await, (701, 700, 44.5));
    sqlx::query("UPDATE points SET value = 50 WHERE run_id = 700").execute(&db).await.unwrap();
    assert_eq!(highest().await, (700, 699, 50.0));

    let second =
        sqlx::query("INSERT INTO verdicts SELECT * FROM verdicts WHERE run_id = 1").execute(&db).await;
    assert!(second.unwrap_err().to_string().contains("verdicts_pkey"));
}

#[tokio::test]
async fn what_the_seventeenth_schema_found_belongs_to_the_default_branch() {
    let postgres = Postgres::start();
    let old = PgPool::connect(&postgres.cluster.url()).await.unwrap();
    for (version, rows) in [
        (1, include_str!("first_schema.sql")),
        (6, include_str!("sixth_schema.sql")),
        (11, include_str!("eleventh_schema.sql")),
        (17, include_str!("seventeenth_schema.sql")),
    ] {
        sqlx::migrate!("../../migrations").run_to(version, &old).await.unwrap();
        sqlx::raw_sql(rows).execute(&old).await.unwrap();
    }
    let db = connect(&postgres.cluster.url()).await.unwrap();

    let gate = jobs::get(&db, JobId(1)).await.unwrap().gate.unwrap();
    assert_eq!((gate.to_string().as_str(), gate.is_the_only), ("`main` at `330d8ada`", true));
    let of_main = RegressionFilter { branch: Some("main".to_owned()), ..Default::default() };
    let regression = regressions::list(&db, &of_main, None).await.unwrap().remove(0);
    assert_eq!((regression.branch, regression.suspects), (None, Some(3)));
    let stretches = async || {
        trends::read(&db, ProjectId(1), &filter(60, None, None), usize::MAX).await.unwrap()[0].stretches.len()
    };
    assert_eq!(stretches().await, 1);

    let connection = &mut db.acquire().await.unwrap();
    let stale = series::claim(connection).await.unwrap().into_iter().find(|it| it.id.0 == 1).unwrap();
    assert_eq!(series::points(connection, &stale, stale.id).await.unwrap().len(), 1300);
    series::save(connection, &stale, &[]).await.unwrap();
    assert_eq!(stretches().await, 0);
}
