//! Searches the series that have new results, and opens a regression for each rise that is new.

use pacegate_analysis::changes::Change;
use pacegate_api::{BranchId, ProjectId, RegressionId};
use pacegate_frames::metric::Metric;
use pacegate_store::jobs::repeats;
use pacegate_store::regressions::series::{self, Point, Series};
use pacegate_store::regressions::{SeriesChange, bisections};
use pacegate_store::{PgConnection, regressions};

use super::proofs::{self, Proof};
use super::rises::{Rise, Searched};
use crate::app::App;
use crate::error::Result;

/// What these mean depends on how long they are measured for.
const RATES: [Metric; 2] = [Metric::HITCHES_PER_MINUTE, Metric::MEMORY_GROWTH_MIB_PER_MINUTE];

pub(super) async fn search(app: &App) -> Result<()> {
    let _permit = app.measurement_lock.background_permit().await;
    let mut tx = app.db.begin().await?;
    let stale = series::claim(&mut tx).await?;
    let Some(&Series { project_id, branch, .. }) = stale.first() else { return Ok(()) };
    let (mut known, mut rises) =
        (regressions::series_changes(&mut tx, project_id, branch).await?, Vec::new());
    for series in &stale {
        let points = series::points(&mut tx, series, series.id).await?;
        let seconds = match RATES.contains(&series.metric.whole()) {
            true => series::run_seconds(&mut tx, series).await?,
            false => None,
        };
        let has_moved = known.iter().any(|moved| moved.series_id == series.id);
        let later = if has_moved { later_epochs(&mut tx, series).await? } else { Vec::new() };
        let searched = Searched::new(series, &points, &later, seconds.unwrap_or(f64::INFINITY));
        series::save(&mut tx, series, &searched.stretches()).await?;
        rises.extend(searched.reconcile(&mut known));
    }
    let inherited = regressions::inherited(&mut tx, branch).await?;
    rises.retain(|rise| !rise.is_among(&inherited));
    let opened = group(app, &mut tx, project_id, branch, rises, &mut known).await?;
    known.retain(|moved| stale.iter().any(|series| series.id == moved.series_id));
    regressions::save_series_changes(&mut tx, &known).await?;
    if !app.timing.affinity_wait.is_zero() {
        repeats::fill_gaps(&mut tx, project_id, branch).await?;
    }
    for id in opened {
        proofs::start_bisection(&mut tx, id).await?;
    }
    Ok(tx.commit().await?)
}

/// Adds each rise to `known`, in another series' regression or in a new one, and returns the new ones. A rise that is
/// too faint to open a regression can still join one, or else waits for more points.
async fn group(
    app: &App,
    db: &mut PgConnection,
    project_id: ProjectId,
    branch: Option<BranchId>,
    mut rises: Vec<Rise>,
    known: &mut Vec<SeriesChange>,
) -> Result<Vec<RegressionId>> {
    let mut opened = Vec::new();
    rises.sort_by(Rise::surest_first);
    for rise in rises {
        let (family, mut companion) = (series::family(db, rise.moved.series_id).await?, None);
        for id in rise.companions(known) {
            let proof = match bisections::proof_of(db, id).await? {
                Some(job_id) => Some(Proof::of(app, job_id, [&family.scenario, &family.preset]).await?),
                None => None,
            };
            if !proof.is_some_and(|it| it.rules_out(rise.metric, rise.moved.before, rise.moved.after)) {
                companion = Some(id);
                break;
            }
        }
        let regression_id = match companion {
            Some(id) => id,
            None if rise.strength < Change::least_strength(family.size as usize) => continue,
            None => {
                opened.push(regressions::open(db, project_id, branch).await?);
                opened[opened.len() - 1]
            }
        };
        known.push(SeriesChange { regression_id, ..rise.moved });
    }
    Ok(opened)
}

/// The series' points in each of its host's later epochs, until there are a history's worth.
async fn later_epochs(db: &mut PgConnection, series: &Series) -> Result<Vec<Vec<Point>>> {
    let (mut epochs, mut count) = (Vec::new(), 0);
    for id in series::later_series(db, series.id).await? {
        let points = series::points(db, series, id).await?;
        count += points.len() as i64;
        epochs.push(points);
        if count >= series::MAX_COMMITS {
            break;
        }
    }
    Ok(epochs)
}
