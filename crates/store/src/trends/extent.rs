//! Which commits a trend shows, found from each series' blocks.

use std::collections::HashMap;
use std::ops::Range;

use pacegate_frames::text::printable;

use super::{Branch, Dot, Reach};
use crate::{PgPool, Result};

/// The positions in a row of `blocks`.
pub(super) const BLOCK: i32 = 8;

pub(super) struct Extent {
    /// The part of the default branch that is shown.
    pub shared: Range<i32>,
    /// Those that have runs in it, or on the branch.
    pub series: HashMap<i64, Found>,
}

#[derive(Default)]
pub(super) struct Found {
    /// In order.
    pub blocks: Vec<Block>,
    pub on_branch: Vec<Dot>,
}

pub(super) struct Block {
    pub number: i32,
    /// A bit for each position.
    measured: i32,
    pub highest: Dot,
}

impl Extent {
    /// Reads backwards in growing steps, since any share of the commits may have been measured.
    pub(super) async fn of(db: &PgPool, project_id: i64, reach: &Reach<'_>) -> Result<Self> {
        let before = reach.before.unwrap_or(i32::MAX);
        let shared_end = reach.last_shared().saturating_add(1).min(before);
        let wanted = wanted_series(db, project_id, reach, shared_end).await?;
        let mut start = match &reach.branch {
            Some(branch) => before.min(branch.fork + 1 + branch.shas.len() as i32),
            None => wanted.iter().filter_map(|series| series.last).max().map_or(0, |last| last + 1),
        };
        let mut series: HashMap<i64, Found> = HashMap::new();
        let (mut missing, mut step) = (reach.commits as usize, reach.commits as i32);
        while start > 0 && missing > 0 {
            let window = (start - step).max(0) / BLOCK * BLOCK..start;
            let shared = window.start..window.end.min(shared_end);
            let reaching = wanted.iter().filter(|it| it.last >= Some(window.start)).map(|it| it.id);
            let mut is_measured = vec![false; window.len()];
            let mut note = |position: i32| is_measured[(position - window.start) as usize] = true;
            for mut block in blocks(db, &Vec::from_iter(reaching), &shared).await? {
                block.keep(&shared);
                block.positions().for_each(&mut note);
                series.entry(block.highest.series_id).or_default().blocks.push(block);
            }
            if let Some(branch) = reach.branch.as_ref().filter(|_| window.end > shared_end) {
                for dot in on_branch(db, project_id, &wanted, branch, &window).await? {
                    note(dot.position);
                    series.entry(dot.series_id).or_default().on_branch.push(dot);
                }
            }
            let measured = Vec::from_iter(window.clone().zip(is_measured).filter(|it| it.1).map(|it| it.0));
            start = measured.iter().nth_back(missing - 1).copied().unwrap_or(window.start);
            (missing, step) = (missing.saturating_sub(measured.len()), step.saturating_mul(2));
        }
        let shared = start..shared_end;
        series.retain(|_, found| found.keep(&shared));
        Ok(Self { shared, series })
    }
}

impl Found {
    pub(super) fn positions(&self) -> impl Iterator<Item = i32> {
        self.blocks.iter().flat_map(Block::positions).chain(self.on_branch.iter().map(|dot| dot.position))
    }

    /// Returns whether anything is left.
    fn keep(&mut self, shared: &Range<i32>) -> bool {
        self.blocks.retain_mut(|block| block.keep(shared));
        self.blocks.sort_by_key(|block| block.number);
        self.on_branch.retain(|dot| dot.position >= shared.start);
        self.positions().next().is_some()
    }
}

impl Block {
    fn positions(&self) -> impl Iterator<Item = i32> {
        (0..BLOCK).filter(|bit| self.measured >> bit & 1 == 1).map(|bit| self.number * BLOCK + bit)
    }

    /// Returns whether anything is left.
    fn keep(&mut self, positions: &Range<i32>) -> bool {
        self.measured =
            self.positions().filter(|it| positions.contains(it)).map(|it| 1 << (it % BLOCK)).sum();
        self.measured != 0
    }
}

struct Wanted {
    id: i64,
    /// Its last measured position before the end.
    last: Option<i32>,
}

async fn wanted_series(db: &PgPool, project_id: i64, reach: &Reach<'_>, end: i32) -> Result<Vec<Wanted>> {
    let series = sqlx::query_as!(
        Wanted,
        "SELECT s.id, (SELECT max(position) FROM points WHERE series_id = s.id AND position < $6) AS last
         FROM series s JOIN epochs e ON e.id = s.epoch_id JOIN hosts h ON h.id = e.host_id
         WHERE s.project_id = $1 AND s.metric = $2 AND coalesce(s.scenario = $3, true) AND coalesce(s.preset = $4, true) AND coalesce(h.name = $5, true)",
        project_id,
        reach.metric.to_string(),
        reach.scenario.map(printable),
        reach.preset.map(printable),
        reach.host.map(printable),
        end,
    );
    Ok(series.fetch_all(db).await?)
}

async fn blocks(db: &PgPool, series: &[i64], positions: &Range<i32>) -> Result<Vec<Block>> {
    if positions.is_empty() {
        return Ok(Vec::new());
    }
    let rows = sqlx::query!(
        r#"SELECT id AS "id!", numbers AS "numbers!", measured AS "measured!", highest AS "highest!" FROM unnest($1::bigint[]) id, LATERAL (
               SELECT array_agg(number) AS numbers, array_agg(measured) AS measured,
                      array_agg(highest[1]) || array_agg(highest[2]) || array_agg(highest[3]) AS highest
               FROM blocks WHERE series_id = id AND number BETWEEN $2 AND $3
           ) own WHERE numbers IS NOT NULL"#,
        series,
        positions.start / BLOCK,
        (positions.end - 1) / BLOCK,
    );
    let rows = rows.fetch_all(db).await?;
    let blocks = rows.iter().flat_map(|row| {
        row.numbers.iter().zip(&row.measured).enumerate().map(|(place, (&number, &measured))| {
            let [value, run_id, position] =
                [0, 1, 2].map(|part| row.highest[part * row.numbers.len() + place]);
            let highest = Dot { position: position as i32, series_id: row.id, run_id: run_id as i64, value };
            Block { number, measured, highest }
        })
    });
    Ok(blocks.collect())
}

async fn on_branch(
    db: &PgPool,
    project_id: i64,
    series: &[Wanted],
    branch: &Branch,
    positions: &Range<i32>,
) -> Result<Vec<Dot>> {
    let own = branch
        .shas
        .iter()
        .cloned()
        .zip(branch.fork + 1..)
        .filter(|(_, position)| positions.contains(position));
    let (shas, positions): (Vec<String>, Vec<i32>) = own.unzip();
    let dots = sqlx::query_as!(
        Dot,
        r#"SELECT series_id, own.position AS "position!", r.id AS run_id, value FROM unnest($2::text[], $3::int[]) own (sha, position),
           LATERAL (SELECT id FROM runs WHERE project_id = $1 AND sha = own.sha OFFSET 0) r,
           LATERAL (SELECT series_id, value FROM points WHERE run_id = r.id OFFSET 0) p WHERE series_id = ANY ($4)"#,
        project_id,
        &shas,
        &positions,
        &Vec::from_iter(series.iter().map(|series| series.id)),
    );
    Ok(dots.fetch_all(db).await?)
}
