//! Adds a run's metrics to their series.

use itertools::Itertools;
use pacegate_api::{RunId, SeriesId};
use pacegate_frames::gate::Verdict;
use pacegate_frames::metric::{Metric, ProjectMetrics};
use pacegate_frames::text::printable;
use pacegate_plan::run::RunRecord;
use sha2::{Digest, Sha256};

use crate::{PgConnection, Result, execute, jsonb};

pub(super) struct Points<'a> {
    pub run_id: RunId,
    pub record: &'a RunRecord,
    pub verdict: &'a Verdict,
    /// The verdict is not the run's own, but was made from its capture afterwards.
    pub is_computed: bool,
}

/// A point that the run has already stays as it is. Returns the series that gained one. The caller holds the places.
pub(super) async fn add(
    db: &mut PgConnection,
    Points { run_id, record, verdict, is_computed }: Points<'_>,
    in_force: &ProjectMetrics,
) -> Result<Vec<SeriesId>> {
    let (metrics, values, workloads, definitions, signs): (Vec<_>, Vec<_>, Vec<_>, Vec<_>, Vec<_>) = verdict
        .metrics
        .iter()
        .map(|(&metric, &value)| {
            // A job that was planned before a change of unit or direction must not bring the old one back.
            let own = verdict.budget.metrics.get(metric).map(|judged| {
                in_force.get(metric).filter(|current| current.measures_same_as(judged)).unwrap_or(judged)
            });
            let sign = metric.defined_by(own).better.sign() as i16;
            (metric, value, workload(record, verdict, metric), own.map(jsonb), sign)
        })
        .multiunzip();
    let source = verdict.interval_source.as_deref().unwrap_or_default();
    // Apart, since an upsert would lock existing series, which regression detection holds in another order.
    execute!(
        &mut *db,
        "INSERT INTO series (project_id, metric, scenario, preset, epoch_id, workload, interval_source, definition, sign)
         SELECT project_id, metric, scenario, preset, epoch_id, workload, $2, definition, sign
         FROM runs, unnest($3::text[], $4::text[], $5::jsonb[], $6::smallint[]) m (metric, workload, definition, sign) WHERE id = $1
         ON CONFLICT DO NOTHING",
        run_id.0,
        source,
        &metrics as _,
        &workloads,
        &definitions as _,
        &signs,
    )?;
    let added = sqlx::query_scalar!(
        "INSERT INTO points (run_id, series_id, value, is_computed)
         SELECT $1, (
             SELECT id FROM series WHERE (project_id, metric, scenario, preset, epoch_id, workload, interval_source, measure)
                 = (r.project_id, m.metric, r.scenario, r.preset, r.epoch_id, m.workload, $2, measure_of(m.definition))
         ), value, $7
         FROM runs r, unnest($3::text[], $4::text[], $5::jsonb[], $6::float8[]) m (metric, workload, definition, value) WHERE r.id = $1
         ON CONFLICT DO NOTHING RETURNING series_id",
        run_id.0,
        source,
        &metrics as _,
        &workloads,
        &definitions as _,
        &values,
        is_computed,
    );
    Ok(added.fetch_all(db).await?)
}

/// A section that starts or ends elsewhere is another workload.
fn workload(record: &RunRecord, verdict: &Verdict, metric: Metric) -> String {
    match verdict.sections.iter().find(|section| Some(section.name) == metric.section()) {
        Some(section) => hex::encode(Sha256::digest(format!("{} {}", record.workload, section.markers))),
        None => printable(&record.workload),
    }
}
