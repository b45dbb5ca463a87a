//! What a culprit's verification says of the other series of its regression.
//!
//! Two commits between the same two measured ones look like one change, until a bisection finds the first of them.

use itertools::Itertools;
use pacegate_analysis::diff::{self, Figures};
use pacegate_analysis::shift;
use pacegate_api::{JobId, RegressionId};
use pacegate_frames::metric::Metric;
use pacegate_lab::comparison;
use pacegate_store::jobs::comparisons;
use pacegate_store::regressions::bisections;
use pacegate_store::{PgConnection, StoreError, regressions};

use crate::app::App;
use crate::error::Result;

/// A culprit explains a series' rise unless it surely made less than this share of it.
const LEAST_EXPLAINED: f64 = 0.5;

/// The runs of a culprit's parent, and its own.
pub(super) struct Proof(pub [Vec<Figures>; 2]);

/// Gives the series that the culprit did not move a regression and a bisection of their own, if one of them is telling.
pub(super) async fn split_off_unexplained(
    app: &App,
    db: &mut PgConnection,
    id: RegressionId,
    job_id: JobId,
    part: [&str; 2],
) -> Result<()> {
    let (proof, series) = (Proof::of(app, job_id, part).await?, regressions::get(&app.db, id).await?.series);
    let (unexplained, rest): (Vec<_>, Vec<_>) = series.iter().filter(|it| !it.is_gone).partition(|it| {
        [it.scenario.as_str(), it.preset.as_str()] == part && proof.rules_out(it.metric, it.before, it.after)
    });
    if !rest.is_empty() && unexplained.iter().any(|it| proof.is_telling(it.metric, it.before, it.after)) {
        let series_ids = unexplained.iter().map(|it| it.series_id).collect_vec();
        if let Some(new) = bisections::split_off(db, id, &series_ids).await? {
            start_bisection(db, new).await?;
        }
    }
    Ok(())
}

/// A regression that cannot be bisected is still announced.
pub(super) async fn start_bisection(db: &mut PgConnection, id: RegressionId) -> Result<()> {
    match bisections::start_for(db, id, None).await {
        Err(StoreError::Conflict(why)) => tracing::warn!(regression = id.0, "not bisected: {why}"),
        started => drop(started?),
    }
    Ok(())
}

impl Proof {
    /// It has no runs, and so rules nothing out, if the job played another scenario and preset than `part`.
    pub(super) async fn of(app: &App, job_id: JobId, part: [&str; 2]) -> Result<Self> {
        let runs = comparisons::runs_of(&app.db, job_id).await?;
        Ok(Self(comparison::sides(
            runs.iter().filter(|it| [it.scenario.as_str(), it.preset.as_str()] == part),
        )))
    }

    /// Whether the culprit is not what took a series from `before` to `after`.
    pub(super) fn rules_out(&self, metric: Metric, before: f64, after: f64) -> bool {
        let samples = diff::samples_of(metric, &self.0[0], &self.0[1]);
        let shift = shift::once(&samples);
        // The series may be a slower host's, on which the same change is larger.
        let is_slower = !samples.traits.is_signed && before > shift.before && shift.before > 0.0;
        let rise = (after - before).abs() * if is_slower { shift.before / before } else { 1.0 };
        shift.band.is_some_and(|band| samples.traits.most_worsening(band) < LEAST_EXPLAINED * rise)
    }

    /// A small rise in a time may be noise that happened to join the regression.
    fn is_telling(&self, metric: Metric, before: f64, after: f64) -> bool {
        let traits = diff::samples_of(metric, &self.0[0], &self.0[1]).traits;
        traits.is_count || (after - before).abs() >= traits.large_change(before)
    }
}
