//! Trends as bare numbers, which one index holds.

use std::collections::{BTreeSet, HashMap};
use std::ops::Range;

use pacegate_api::{EpochChange, Stretch, Trend};
use pacegate_core::profile::Profile;
use pacegate_core::text::printable;
use sqlx::types::Json;

use super::{Branch, Reach};
use crate::{PgPool, Result};

/// A trend that has no points yet.
#[derive(Debug, Clone)]
pub struct Outline {
    pub trend: Trend,
    /// In the order of a trend's points.
    pub dots: Vec<Dot>,
    pub series: HashMap<i64, Series>,
}

/// One run's value.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Dot {
    pub position: i32,
    pub series_id: i64,
    pub run_id: i64,
    pub value: f64,
}

#[derive(Debug, Clone)]
pub struct Series {
    pub(super) epoch: i32,
    pub(super) workload: String,
    pub(super) profile: Profile,
}

/// By series, none of them empty.
type Dots = HashMap<i64, Vec<Dot>>;

pub async fn outline(db: &PgPool, project_id: i64, reach: &Reach<'_>) -> Result<Vec<Outline>> {
    let mut dots = newest_dots(db, project_id, reach).await?;
    let series = sqlx::query!(
        r#"SELECT s.id, s.scenario, s.preset, s.workload, h.name AS host, e.number AS epoch, to_json(e.profile) AS "profile!: Json<Profile>",
                  s.id IN (SELECT id FROM muted_series) AS "is_muted!", stretches AS "stretches?: Json<Vec<Stretch>>", (
                      SELECT json_agg(json_build_object('number', number, 'changes', changes) ORDER BY number)
                      FROM epochs WHERE host_id = h.id AND number > e.number
                  ) AS "later_epochs: Json<Vec<EpochChange>>"
           FROM series s JOIN epochs e ON e.id = s.epoch_id JOIN hosts h ON h.id = e.host_id LEFT JOIN histories ON series_id = s.id
           WHERE s.id = ANY ($1) ORDER BY s.scenario, s.preset, h.name, e.number, s.id"#,
        &Vec::from_iter(dots.keys().copied()),
    );
    let series = series.fetch_all(db).await?;
    let trends =
        series.chunk_by(|a, b| (&a.scenario, &a.preset, &a.host) == (&b.scenario, &b.preset, &b.host));
    let outlines = trends.map(|series| {
        let mut dots: Vec<Dot> = series.iter().filter_map(|it| dots.remove(&it.id)).flatten().collect();
        dots.sort_by_key(|dot| (dot.position, dot.series_id, dot.run_id));
        let shown = dots[0].position..=dots[dots.len() - 1].position.min(last_shared(reach));
        let stretches = series.iter().filter_map(|it| it.stretches.as_deref()).flatten();
        let (oldest, newest) = (&series[0], &series[series.len() - 1]);
        let epochs = oldest.later_epochs.as_deref().into_iter().flatten();
        let trend = Trend {
            scenario: oldest.scenario.clone(),
            preset: oldest.preset.clone(),
            host: oldest.host.clone(),
            metric: reach.metric,
            points: Vec::new(),
            epochs: epochs
                .filter(|it| reach.before.is_none() || it.number <= newest.epoch)
                .cloned()
                .collect(),
            stretches: stretches
                .filter(|it| it.first <= *shown.end() && it.last >= *shown.start())
                .cloned()
                .collect(),
            host_effects: Vec::new(),
            is_muted: series.iter().any(|it| it.is_muted),
            thinned: None,
        };
        let series = series.iter().map(|it| {
            (it.id, Series { epoch: it.epoch, workload: it.workload.clone(), profile: *it.profile })
        });
        Outline { trend, dots, series: series.collect() }
    });
    Ok(outlines.collect())
}

/// The last position that is the default branch's.
fn last_shared(reach: &Reach) -> i32 {
    reach.branch.as_ref().map_or(i32::MAX, |branch| branch.fork)
}

/// Reads backwards in growing steps, since any share of the commits may have been measured.
async fn newest_dots(db: &PgPool, project_id: i64, reach: &Reach<'_>) -> Result<Dots> {
    let before = reach.before.unwrap_or(i32::MAX);
    let shared_end = last_shared(reach).saturating_add(1).min(before);
    let wanted = sqlx::query!(
        "SELECT s.id, (SELECT max(position) FROM points WHERE series_id = s.id AND position < $6) AS last
         FROM series s JOIN epochs e ON e.id = s.epoch_id JOIN hosts h ON h.id = e.host_id
         WHERE s.project_id = $1 AND s.metric = $2 AND coalesce(s.scenario = $3, true) AND coalesce(s.preset = $4, true) AND coalesce(h.name = $5, true)",
        project_id,
        reach.metric.to_string(),
        reach.scenario.map(printable),
        reach.preset.map(printable),
        reach.host.map(printable),
        shared_end,
    );
    let wanted = wanted.fetch_all(db).await?;
    let mut end = match &reach.branch {
        Some(branch) => before.min(branch.fork + 1 + branch.shas.len() as i32),
        None => wanted.iter().filter_map(|series| series.last).max().map_or(0, |last| last + 1),
    };
    let (mut dots, mut measured, mut step) = (Dots::new(), BTreeSet::new(), reach.commits as i32);
    while end > 0 && measured.len() < reach.commits as usize {
        let start = (end - step).max(0);
        let reaching: Vec<i64> = wanted.iter().filter(|it| it.last >= Some(start)).map(|it| it.id).collect();
        let mut found = on_default_branch(db, &reaching, start..end.min(shared_end)).await?;
        if let Some(branch) = reach.branch.as_ref().filter(|_| end > shared_end) {
            let all: Vec<i64> = wanted.iter().map(|series| series.id).collect();
            found.extend(on_branch(db, project_id, &all, branch, start..end).await?);
        }
        let mut is_measured = vec![false; (end - start) as usize];
        for series in found {
            series.iter().for_each(|dot| is_measured[(dot.position - start) as usize] = true);
            dots.entry(series[0].series_id).or_default().extend(series);
        }
        measured.extend((start..end).zip(is_measured).filter_map(|(position, is)| is.then_some(position)));
        (end, step) = (start, step.saturating_mul(2));
    }
    if let Some(&too_old) = measured.iter().nth_back(reach.commits as usize) {
        dots.values_mut().for_each(|series| series.retain(|dot| dot.position > too_old));
        dots.retain(|_, series| !series.is_empty());
    }
    Ok(dots)
}

/// One series' dots. As arrays they cost a fraction of what rows would.
struct Columns {
    id: i64,
    positions: Vec<i32>,
    run_ids: Vec<i64>,
    values: Vec<f64>,
}

impl Columns {
    fn into_dots(self) -> Vec<Dot> {
        let rows = self.positions.into_iter().zip(self.run_ids).zip(self.values);
        rows.map(|((position, run_id), value)| Dot { position, series_id: self.id, run_id, value }).collect()
    }
}

async fn on_default_branch(db: &PgPool, series: &[i64], positions: Range<i32>) -> Result<Vec<Vec<Dot>>> {
    let series = sqlx::query_as!(
        Columns,
        r#"SELECT id AS "id!", positions AS "positions!", run_ids AS "run_ids!", values AS "values!" FROM unnest($1::bigint[]) id, LATERAL (
               SELECT array_agg(position) AS positions, array_agg(run_id) AS run_ids, array_agg(value) AS values
               FROM points WHERE series_id = id AND position >= $2 AND position < $3
           ) own WHERE positions IS NOT NULL"#,
        series,
        positions.start,
        positions.end,
    );
    Ok(series.fetch_all(db).await?.into_iter().map(Columns::into_dots).collect())
}

async fn on_branch(
    db: &PgPool,
    project_id: i64,
    series: &[i64],
    branch: &Branch,
    positions: Range<i32>,
) -> Result<Vec<Vec<Dot>>> {
    let own = branch
        .shas
        .iter()
        .cloned()
        .zip(branch.fork + 1..)
        .filter(|(_, position)| positions.contains(position));
    let (shas, positions): (Vec<String>, Vec<i32>) = own.unzip();
    let series = sqlx::query_as!(
        Columns,
        r#"SELECT series_id AS id, array_agg(own.position) AS "positions!", array_agg(r.id) AS "run_ids!", array_agg(value) AS "values!"
           FROM unnest($2::text[], $3::int[]) own (sha, position),
           LATERAL (SELECT id FROM runs WHERE project_id = $1 AND sha = own.sha OFFSET 0) r,
           LATERAL (SELECT series_id, value FROM points WHERE run_id = r.id OFFSET 0) p
           WHERE series_id = ANY ($4) GROUP BY series_id"#,
        project_id,
        &shas,
        &positions,
        series,
    );
    Ok(series.fetch_all(db).await?.into_iter().map(Columns::into_dots).collect())
}
