//! Finds regressions as results arrive, bisects them, and announces each once.

mod bisecting;
pub(crate) mod briefing;
mod moves;
mod recovery;
mod steps;
mod webhook;

use std::time::Duration;

use pacegate_analysis::changes;
use pacegate_frames::metric::Metric;
use pacegate_store::histories::Point;
use pacegate_store::{
    self as store, PgConnection, StoreError, bisections, histories, notices, queue, regressions, repeats,
};

use crate::error::Result;
use crate::{App, chores};

/// Returns the time until it has more to do, if it knows of any.
pub(crate) async fn step(app: App) -> Result<Option<Duration>> {
    if !histories::are_current(&app.db).await? {
        search(&app).await?;
        return Ok(Some(Duration::ZERO));
    }
    if bisecting::advance_one(&app).await? {
        return Ok(Some(Duration::ZERO));
    }
    for job_id in queue::stranded(&app.db).await? {
        queue::give_up(&app.db, job_id, "gave up after a day: the one host that can take it has not").await?;
    }
    notices::announce(&app.db).await?;
    webhook::send_next(&app).await
}

async fn search(app: &App) -> Result<()> {
    let _chore = chores::turn().await;
    let mut tx = store::begin(&app.db).await?;
    let mut stale = histories::claim(tx.connection()).await?;
    let Some(project_id) = stale.first().map(|series| series.project_id) else { return Ok(()) };
    stale.sort_by_key(|series| moves::rank(*series.metric));
    let (mut known, mut opened) = (regressions::moves(tx.connection(), project_id).await?, Vec::new());
    for series in &stale {
        let points = histories::points(tx.connection(), series.id).await?;
        let seconds = match *series.metric {
            Metric::HitchesPerMinute => histories::run_seconds(tx.connection(), series.id).await?,
            _ => None,
        };
        let values: Vec<_> = points.iter().map(|point| point.value).collect();
        let count_step = series.metric.source().step(seconds.unwrap_or(f64::INFINITY));
        let history = changes::detect_with_step(&values, count_step);
        let has_moved = known.iter().any(|moved| moved.series_id == series.id);
        let later = if has_moved { later_epochs(tx.connection(), series.id).await? } else { Vec::new() };
        let mut later_steps = Vec::new();
        if !later.is_empty() {
            // A change in its last two points could not show by itself.
            let first = points.len().saturating_sub(2);
            later_steps = recovery::steps_from(first, &recovery::continued(&points, &later), count_step);
        }
        let found = moves::Found { series, points: &points, history: &history, later_steps };
        histories::save(tx.connection(), series.id, &found.stretches()).await?;
        for mut rise in found.reconcile(&mut known) {
            rise.moved.regression_id = match rise.companion(&known) {
                Some(id) => id,
                None => {
                    opened.push(regressions::open(tx.connection(), project_id).await?);
                    opened[opened.len() - 1]
                }
            };
            known.push(rise.moved);
        }
    }
    known.retain(|moved| stale.iter().any(|series| series.id == moved.series_id));
    regressions::save_moves(tx.connection(), &known).await?;
    if !app.timing.affinity_wait.is_zero() {
        repeats::fill_gaps(tx.connection(), project_id).await?;
    }
    for id in opened {
        match bisections::start_for(tx.connection(), id, None).await {
            Err(StoreError::Conflict(why)) => tracing::warn!(regression = id, "not bisected: {why}"),
            started => drop(started?),
        }
    }
    Ok(tx.commit().await?)
}

/// The series' points in each of its host's later epochs, until there are a history's worth.
async fn later_epochs(db: &mut PgConnection, series_id: i64) -> Result<Vec<Vec<Point>>> {
    let (mut epochs, mut count) = (Vec::new(), 0);
    for id in histories::later_series(db, series_id).await? {
        let points = histories::points(db, id).await?;
        count += points.len() as i64;
        epochs.push(points);
        if count >= histories::MAX_COMMITS {
            break;
        }
    }
    Ok(epochs)
}
