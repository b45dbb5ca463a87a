//! Which commits the trends show, and their points.
//!
//! The table `blocks` is an index of `points` that triggers keep. For each eight positions of a series, it says which
//! were measured and which point is the worst. A long trend would take too long if it read every point.

use std::ops::Range;

use itertools::{Itertools, izip};
use pacegate_api::{BranchId, ProjectId, RunId, SeriesId};
use pacegate_frames::metric::{Metric, ProjectMetric};
use pacegate_frames::text::printable;

use crate::{PgPool, Result, jsonb};

pub(super) const BLOCK_LENGTH: i32 = 8;

/// Which part of a project's history to read.
pub struct TrendFilter<'a> {
    pub metric: Metric,
    /// For a project's own metric. Series that measure something else under its name are left out.
    pub defined_as: Option<ProjectMetric>,
    /// Only commits before this position.
    pub before: Option<i32>,
    /// The newest so many measured ones.
    pub commits: u32,
    pub scenario: Option<&'a str>,
    pub preset: Option<&'a str>,
    pub host: Option<&'a str>,
    /// Instead of the default branch.
    pub branch: Option<Branch>,
}

pub struct Branch {
    /// The last position that it shares with the default branch, or -1.
    pub fork: i32,
    /// Set if it is or was tracked, so that its line is stored.
    pub id: Option<BranchId>,
    /// Or else its own commits, oldest first.
    pub shas: Vec<String>,
}

impl From<&pacegate_api::Branch> for Branch {
    fn from(stored: &pacegate_api::Branch) -> Self {
        Self { fork: stored.fork, id: Some(stored.id), shas: Vec::new() }
    }
}

pub(super) struct Window {
    /// The part of the default branch that is shown.
    pub shared: Range<i32>,
    /// Those that have a point in that part.
    pub blocks: Vec<Block>,
    pub on_branch: Vec<Point>,
}

pub(super) struct Block {
    /// A bit for each position.
    measured: i32,
    pub worst: Point,
}

/// One run's value.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) struct Point {
    pub position: i32,
    pub series_id: SeriesId,
    pub run_id: RunId,
    pub value: f64,
}

impl TrendFilter<'_> {
    /// Of a built-in metric, on the whole default branch.
    pub fn of(metric: Metric, commits: u32) -> Self {
        Self {
            metric,
            defined_as: None,
            before: None,
            commits,
            scenario: None,
            preset: None,
            host: None,
            branch: None,
        }
    }

    pub(super) fn branch_id(&self) -> Option<BranchId> {
        self.branch.as_ref().and_then(|branch| branch.id)
    }
}

impl Window {
    pub(super) async fn of(db: &PgPool, project_id: ProjectId, filter: &TrendFilter<'_>) -> Result<Self> {
        let series = sqlx::query_scalar!(
            "SELECT s.id FROM series s JOIN epochs e ON e.id = s.epoch_id JOIN hosts h ON h.id = e.host_id
             WHERE project_id = $1 AND metric = $2 AND measure = measure_of($6)
               AND coalesce(scenario = $3, true) AND coalesce(preset = $4, true) AND coalesce(name = $5, true)",
            project_id.0,
            filter.metric as _,
            filter.scenario.map(printable),
            filter.preset.map(printable),
            filter.host.map(printable),
            filter.defined_as.as_ref().map(jsonb),
        );
        let (series, before) = (series.fetch_all(db).await?, filter.before.unwrap_or(i32::MAX));
        let (end, on_branch) = match &filter.branch {
            Some(branch) => {
                (before.min(branch.fork + 1), on_branch(db, project_id, &series, branch, before).await?)
            }
            None => (before, Vec::new()),
        };
        Self::of_series(db, &series, end, filter.commits as usize, on_branch).await
    }

    /// Reads backwards from `end` in growing steps, since any share of the commits may have been measured.
    async fn of_series(
        db: &PgPool,
        series: &[SeriesId],
        end: i32,
        commits: usize,
        on_branch: Vec<Point>,
    ) -> Result<Self> {
        let newest = sqlx::query_scalar!(
            "SELECT max((SELECT max(position) FROM points WHERE series_id = id AND position < $2)) FROM unnest($1::bigint[]) id",
            series as _,
            end
        );
        let mut unread = newest.fetch_one(db).await?.map_or(0, |position| position / BLOCK_LENGTH + 1);
        let (mut window, mut step) =
            (Self { shared: 0..end, blocks: Vec::new(), on_branch }, commits as i32 / BLOCK_LENGTH + 2);
        let mut positions = window.positions();
        while unread > 0 && positions.len() < commits {
            window.blocks.extend(blocks(db, series, unread - step..unread).await?);
            (positions, unread, step) = (window.positions(), unread - step, step.saturating_mul(2));
        }
        let start = positions.iter().nth_back(commits - 1).copied().unwrap_or(0);
        window.shared.start = start;
        window.blocks.retain(|block| block.positions().any(|position| (start..end).contains(&position)));
        window.on_branch.retain(|point| point.position >= start);
        Ok(window)
    }

    /// Each series and position that was measured.
    pub(super) fn measured(&self) -> impl Iterator<Item = (SeriesId, i32)> {
        let shared = self
            .blocks
            .iter()
            .flat_map(|block| block.positions().map(|position| (block.worst.series_id, position)));
        shared
            .filter(|(_, position)| self.shared.contains(position))
            .chain(self.on_branch.iter().map(|point| (point.series_id, point.position)))
    }

    /// In order, and each once.
    pub(super) fn positions(&self) -> Vec<i32> {
        self.measured().map(|(_, position)| position).sorted().dedup().collect()
    }

    pub(super) fn covers(&self, block: &Block) -> bool {
        block.positions().all(|position| self.shared.contains(&position))
    }

    /// Every point of these blocks that is shown. As arrays they cost a fraction of what rows would.
    pub(super) async fn points(&self, db: &PgPool, blocks: &[&Block]) -> Result<Vec<Point>> {
        let (series, starts): (Vec<_>, Vec<_>) =
            blocks.iter().map(|block| (block.worst.series_id, block.span().start)).unzip();
        let rows = sqlx::query!(
            r#"SELECT id AS "id!: SeriesId", positions AS "positions!", run_ids AS "run_ids!: Vec<RunId>", values AS "values!"
               FROM unnest($1::bigint[], $2::int[]) wanted (id, start), LATERAL (
                   SELECT array_agg(position) AS positions, array_agg(run_id) AS run_ids, array_agg(value) AS values
                   FROM points WHERE series_id = id AND position >= start AND position < start + $3
               ) own WHERE positions IS NOT NULL"#,
            &series as _,
            &starts,
            BLOCK_LENGTH,
        );
        let points = rows
            .fetch_all(db)
            .await?
            .into_iter()
            .flat_map(|row| zipped(row.id, row.positions, row.run_ids, row.values));
        Ok(points.filter(|point| self.shared.contains(&point.position)).collect())
    }
}

impl Block {
    pub(super) fn span(&self) -> Range<i32> {
        let start = self.worst.position / BLOCK_LENGTH * BLOCK_LENGTH;
        start..start + BLOCK_LENGTH
    }

    fn positions(&self) -> impl Iterator<Item = i32> {
        self.span().filter(|position| self.measured >> (position % BLOCK_LENGTH) & 1 == 1)
    }
}

async fn blocks(
    db: &PgPool,
    series: &[SeriesId],
    numbers: Range<i32>,
) -> Result<impl Iterator<Item = Block> + use<>> {
    let rows = sqlx::query!(
        r#"SELECT id AS "id!: SeriesId", measured AS "measured!", positions AS "positions!", run_ids AS "run_ids!: Vec<RunId>", values AS "values!"
           FROM unnest($1::bigint[]) id, LATERAL (
               SELECT array_agg(measured) AS measured, array_agg(position) AS positions, array_agg(run_id) AS run_ids, array_agg(value) AS values
               FROM blocks WHERE series_id = id AND number >= $2 AND number < $3
           ) own WHERE positions IS NOT NULL"#,
        series as _,
        numbers.start,
        numbers.end,
    );
    Ok(rows.fetch_all(db).await?.into_iter().flat_map(|row| {
        zipped(row.id, row.positions, row.run_ids, row.values)
            .zip(row.measured)
            .map(|(worst, measured)| Block { measured, worst })
    }))
}

fn zipped(
    series_id: SeriesId,
    positions: Vec<i32>,
    run_ids: Vec<RunId>,
    values: Vec<f64>,
) -> impl Iterator<Item = Point> {
    izip!(positions, run_ids, values).map(move |(position, run_id, value)| Point {
        position,
        series_id,
        run_id,
        value,
    })
}

/// A branch's own commits take the positions after its fork.
async fn on_branch(
    db: &PgPool,
    project_id: ProjectId,
    series: &[SeriesId],
    branch: &Branch,
    before: i32,
) -> Result<Vec<Point>> {
    let points = sqlx::query_as!(
        Point,
        r#"SELECT series_id AS "series_id!: SeriesId", $3 + place::int AS "position!", run_id AS "run_id!: RunId", value AS "value!"
           FROM unnest($2::text[]) WITH ORDINALITY own (sha, place) JOIN runs r USING (sha) JOIN points ON run_id = r.id
           WHERE project_id = $1 AND $3 + place::int < $4 AND series_id = ANY ($5)
           UNION ALL SELECT series_id, position, run_id, value FROM branch_points WHERE branch_id = $6 AND position < $4 AND series_id = ANY ($5)"#,
        project_id.0,
        &branch.shas,
        branch.fork,
        before,
        series as _,
        branch.id as _,
    );
    Ok(points.fetch_all(db).await?)
}
