//! Trends as bare numbers, which one index holds.

use std::collections::{BTreeSet, HashMap};
use std::ops::Range;

use pacegate_api::{EpochChange, MAX_COMMITS_IN_FULL, ProvenRise, Stretch, Trend};
use pacegate_hardware::profile::Profile;
use sqlx::types::Json;

use super::Reach;
use super::extent::{BLOCK, Extent};
use crate::{PgPool, Result};

/// A trend that has no points yet.
#[derive(Debug, Clone)]
pub struct Outline {
    pub trend: Trend,
    /// The positions of its measured commits, in order.
    pub commits: Vec<i32>,
    /// In the order of a trend's points.
    pub dots: Vec<Dot>,
    /// 1, if the dots are all of its runs. A longer trend has only the highest of each block of so many
    /// positions, except in the blocks where a series or a level begins or ends.
    pub grain: i32,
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

/// Where every run of a series is wanted.
type Wanted = (i64, Range<i32>);

pub async fn outline(db: &PgPool, project_id: i64, reach: &Reach<'_>) -> Result<Vec<Outline>> {
    let extent = Extent::of(db, project_id, reach).await?;
    let mut outlines = without_dots(db, &extent, reach).await?;
    let wanted: Vec<Wanted> = outlines.iter_mut().flat_map(|outline| sketch(outline, &extent)).collect();
    for runs in every_run(db, &wanted).await? {
        if let Some(outline) = outlines.iter_mut().find(|it| it.series.contains_key(&runs[0].series_id)) {
            outline.dots.extend(runs);
        }
    }
    outlines.iter_mut().for_each(|it| it.dots.sort_by_key(|dot| (dot.position, dot.series_id, dot.run_id)));
    Ok(outlines)
}

async fn without_dots(db: &PgPool, extent: &Extent, reach: &Reach<'_>) -> Result<Vec<Outline>> {
    let series = sqlx::query!(
        r#"SELECT s.id, s.scenario, s.preset, s.workload, h.name AS host, e.number AS epoch, to_json(e.profile) AS "profile!: Json<Profile>",
                  s.id IN (SELECT id FROM muted_series) AS "is_muted!", stretches AS "stretches?: Json<Vec<Stretch>>", (
                      SELECT json_agg(json_build_object('number', number, 'changes', changes) ORDER BY number)
                      FROM epochs WHERE host_id = h.id AND number > e.number
                  ) AS "later_epochs: Json<Vec<EpochChange>>", (
                      SELECT json_agg(json_build_object('series_id', s.id, 'first', bad.position, 'sha', c.sha, 'subject', c.subject))
                      FROM moved_series m JOIN commits bad ON (bad.project_id, bad.sha) = (s.project_id, m.bad_sha)
                      JOIN commits c ON c.project_id = s.project_id AND c.sha = (
                          SELECT culprit ->> 'sha' FROM bisections
                          WHERE regression_id = m.regression_id AND (scenario, preset) = (s.scenario, s.preset) AND culprit -> 'metrics' ? s.metric
                          ORDER BY id DESC LIMIT 1
                      ) WHERE m.series_id = s.id AND NOT m.is_gone AND bad.position + c.position IS NOT NULL
                  ) AS "culprits: Json<Vec<ProvenRise>>"
           FROM series s JOIN epochs e ON e.id = s.epoch_id JOIN hosts h ON h.id = e.host_id LEFT JOIN histories ON series_id = s.id
           WHERE s.id = ANY ($1) ORDER BY s.scenario, s.preset, h.name, e.number, s.id"#,
        &Vec::from_iter(extent.series.keys().copied()),
    );
    let series = series.fetch_all(db).await?;
    let trends =
        series.chunk_by(|a, b| (&a.scenario, &a.preset, &a.host) == (&b.scenario, &b.preset, &b.host));
    let outlines = trends.map(|series| {
        let mut commits: Vec<i32> = series.iter().flat_map(|it| extent.series[&it.id].positions()).collect();
        commits.sort();
        commits.dedup();
        let shown = commits[0]..=commits[commits.len() - 1].min(reach.last_shared());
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
            culprits: series.iter().filter_map(|it| it.culprits.as_deref()).flatten().cloned().collect(),
            host_effects: Vec::new(),
            is_muted: series.iter().any(|it| it.is_muted),
            thinned: None,
        };
        let series = series.iter().map(|it| {
            (it.id, Series { epoch: it.epoch, workload: it.workload.clone(), profile: *it.profile })
        });
        let grain = if commits.len() > MAX_COMMITS_IN_FULL as usize { BLOCK } else { 1 };
        Outline { trend, commits, dots: Vec::new(), grain, series: series.collect() }
    });
    Ok(outlines.collect())
}

/// Gives it the dots that the extent has, and says which others it needs.
fn sketch(outline: &mut Outline, extent: &Extent) -> Vec<Wanted> {
    let series = Vec::from_iter(outline.series.keys().map(|&id| (id, &extent.series[&id])));
    outline.dots.extend(series.iter().flat_map(|(_, found)| &found.on_branch));
    if outline.grain == 1 {
        return series.iter().map(|&(id, _)| (id, extent.shared.clone())).collect();
    }
    // The extent may cover only a part of a series' first and last blocks.
    let ends = series.iter().flat_map(|(_, found)| [found.blocks.first(), found.blocks.last()]).flatten();
    let levels =
        outline.trend.stretches.iter().flat_map(|stretch| [stretch.first / BLOCK, stretch.last / BLOCK]);
    let in_full: BTreeSet<i32> = ends.map(|block| block.number).chain(levels).collect();
    let mut wanted = Vec::new();
    for (id, block) in
        series.iter().flat_map(|&(id, found)| found.blocks.iter().map(move |block| (id, block)))
    {
        if in_full.contains(&block.number) {
            let first = block.number * BLOCK;
            wanted.push((id, first.max(extent.shared.start)..(first + BLOCK).min(extent.shared.end)));
        } else {
            outline.dots.push(block.highest);
        }
    }
    wanted
}

/// None of the lists is empty. As arrays they cost a fraction of what rows would.
async fn every_run(db: &PgPool, wanted: &[Wanted]) -> Result<impl Iterator<Item = Vec<Dot>> + use<>> {
    let (series, (starts, ends)): (Vec<i64>, (Vec<i32>, Vec<i32>)) =
        wanted.iter().map(|(id, positions)| (*id, (positions.start, positions.end))).unzip();
    let rows = sqlx::query!(
        r#"SELECT id AS "id!", positions AS "positions!", run_ids AS "run_ids!", values AS "values!"
           FROM unnest($1::bigint[], $2::int[], $3::int[]) wanted (id, start, stop), LATERAL (
               SELECT array_agg(position) AS positions, array_agg(run_id) AS run_ids, array_agg(value) AS values
               FROM points WHERE series_id = id AND position >= start AND position < stop
           ) own WHERE positions IS NOT NULL"#,
        &series,
        &starts,
        &ends,
    );
    Ok(rows.fetch_all(db).await?.into_iter().map(|row| {
        let runs = row.positions.into_iter().zip(row.run_ids).zip(row.values);
        runs.map(|((position, run_id), value)| Dot { position, series_id: row.id, run_id, value }).collect()
    }))
}
