//! Searches the series that have new results, and opens a regression for each rise that is new.

use pacegate_analysis::changes;
use pacegate_api::SeriesId;
use pacegate_frames::metric::Metric;
use pacegate_store::jobs::repeats;
use pacegate_store::regressions::bisections;
use pacegate_store::regressions::series::{self, Point};
use pacegate_store::{PgConnection, StoreError, regressions};

use super::{recovery, rises};
use crate::app::App;
use crate::error::Result;

pub(super) async fn search(app: &App) -> Result<()> {
    let _permit = app.measurement_lock.background_permit().await;
    let mut tx = app.db.begin().await?;
    let mut stale = series::claim(&mut tx).await?;
    let Some(project_id) = stale.first().map(|series| series.project_id) else { return Ok(()) };
    stale.sort_by_key(|series| rises::rank(series.metric));
    let (mut known, mut opened) = (regressions::series_changes(&mut tx, project_id).await?, Vec::new());
    for series in &stale {
        let points = series::points(&mut tx, series.id).await?;
        let seconds = match series.metric {
            Metric::HITCHES_PER_MINUTE => series::run_seconds(&mut tx, series.id).await?,
            _ => None,
        };
        let values: Vec<_> = points.iter().map(|point| point.value).collect();
        let count_step = series.metric.source().step(seconds.unwrap_or(f64::INFINITY));
        let history = changes::detect_with_step(&values, count_step);
        let has_moved = known.iter().any(|moved| moved.series_id == series.id);
        let later = if has_moved { later_epochs(&mut tx, series.id).await? } else { Vec::new() };
        let mut later_steps = Vec::new();
        if !later.is_empty() {
            // A change in its last two points could not show by itself.
            let first = points.len().saturating_sub(2);
            later_steps = recovery::steps_from(first, &recovery::continued(&points, &later), count_step);
        }
        let searched = rises::Searched { series, points: &points, history: &history, later_steps };
        series::save(&mut tx, series.id, &searched.stretches()).await?;
        for mut rise in searched.reconcile(&mut known) {
            rise.moved.regression_id = match rise.companion(&known) {
                Some(id) => id,
                None => {
                    opened.push(regressions::open(&mut tx, project_id).await?);
                    opened[opened.len() - 1]
                }
            };
            known.push(rise.moved);
        }
    }
    known.retain(|moved| stale.iter().any(|series| series.id == moved.series_id));
    regressions::save_series_changes(&mut tx, &known).await?;
    if !app.timing.affinity_wait.is_zero() {
        repeats::fill_gaps(&mut tx, project_id).await?;
    }
    for id in opened {
        match bisections::start_for(&mut tx, id, None).await {
            Err(StoreError::Conflict(why)) => tracing::warn!(regression = id.0, "not bisected: {why}"),
            started => drop(started?),
        }
    }
    Ok(tx.commit().await?)
}

/// The series' points in each of its host's later epochs, until there are a history's worth.
async fn later_epochs(db: &mut PgConnection, series_id: SeriesId) -> Result<Vec<Vec<Point>>> {
    let (mut epochs, mut count) = (Vec::new(), 0);
    for id in series::later_series(db, series_id).await? {
        let points = series::points(db, id).await?;
        count += points.len() as i64;
        epochs.push(points);
        if count >= series::MAX_COMMITS {
            break;
        }
    }
    Ok(epochs)
}
