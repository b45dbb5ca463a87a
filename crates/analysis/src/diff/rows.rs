//! Each figure's change, with its noise band.

use std::collections::{BTreeMap, BTreeSet};

use itertools::Itertools;
use pacegate_frames::gate::Verdict;
use pacegate_frames::metric::{Metric, PerFrame, Source};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::Method;
use super::summary::Window;
use crate::figures::{mean, median, ms, quoted};
use crate::shift::{self, Direction, LEAST_PAIRS, Samples, Shift};

const SPANS_TESTED: usize = 30;
/// How far a lone run is taken to be from the next.
const ASSUMED_NOISE: f64 = 0.1;
const ASSUMED_PACE_NOISE: f64 = 0.02;
/// About the least that one slow frame loses.
const ONE_SLOW_FRAME_MS: f64 = 10.0;

/// What the gate measured in one run.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Figures {
    pub metrics: BTreeMap<Metric, f64>,
    pub seconds: f64,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Row {
    pub name: String,
    /// Null for anything else, which is in milliseconds.
    pub metric: Option<Metric>,
    #[serde(flatten)]
    pub shift: Shift,
}

/// The two figures that a player would feel.
pub(super) struct FrameRows {
    pub pace: Row,
    pub lost: Row,
}

impl Figures {
    pub fn of(verdict: &Verdict) -> Self {
        Self { metrics: verdict.metrics.clone(), seconds: verdict.summary.elapsed_seconds }
    }
}

impl Row {
    pub fn format(&self, value: f64) -> String {
        self.metric.map_or_else(|| ms(value), |metric| metric.format(value))
    }

    pub fn change(&self) -> f64 {
        self.shift.after - self.shift.before
    }

    pub fn signed(&self, value: f64) -> String {
        let size = self.format(value.abs());
        let sign = if value < 0.0 { "−" } else { "+" };
        if size == self.format(0.0) { size } else { format!("{sign}{size}") }
    }

    pub fn band(&self) -> String {
        self.shift.band.map_or("too few runs".to_owned(), |[low, high]| {
            format!("{} to {}", self.signed(low), self.signed(high))
        })
    }

    pub fn tell(&self) -> String {
        let verb = match self.shift.direction {
            Direction::Worse => "rose",
            Direction::Better => "fell",
            Direction::Same | Direction::Inconclusive => "went",
        };
        let [before, after] = self.levels();
        format!("{} {verb} from {before} to {after}", self.name)
    }

    pub(super) fn tell_of_job(&self) -> String {
        format!("{} a frame", Self { name: quoted(&self.name), ..self.clone() }.tell())
    }

    /// The values before and after, as text.
    pub fn levels(&self) -> [String; 2] {
        [self.shift.before, self.shift.after].map(|value| self.format(value))
    }
}

/// Gathers a metric's values from the runs that measured it.
pub fn samples_of(metric: Metric, before: &[Figures], after: &[Figures]) -> Samples {
    let values =
        |side: &[Figures]| side.iter().filter_map(|run| run.metrics.get(&metric).copied()).collect_vec();
    let seconds = mean(before.iter().chain(after).map(|run| run.seconds)).unwrap_or(0.0);
    let least_change = metric.least_change(median(values(before)).unwrap_or(0.0));
    Samples {
        before: values(before),
        after: values(after),
        least_change,
        step: metric.source().step(seconds),
        can_snap: matches!(metric.source(), Source::Frames(PerFrame::Interval, _)),
    }
}

/// Makes a row for each metric of the game that both sides measured.
pub fn metric_rows(before: &[Figures], after: &[Figures], method: Method) -> Vec<Row> {
    let is_shared = |metric: &Metric| {
        !metric.judges_evidence() && after.iter().any(|run| run.metrics.contains_key(metric))
    };
    let measured: BTreeSet<Metric> = before.iter().flat_map(|run| run.metrics.keys().copied()).collect();
    let metrics = measured.into_iter().filter(is_shared).collect_vec();
    let samples = metrics.iter().map(|&metric| samples_of(metric, before, after)).collect_vec();
    let shifts = match method {
        Method::Once | Method::Proof => samples.iter().map(shift::once).collect(),
        Method::Sequential { parts } => shift::look_in_part(&samples, parts),
    };
    let row = |(metric, shift): (Metric, Shift)| Row {
        name: metric.title().to_owned(),
        metric: Some(metric),
        shift,
    };
    metrics.into_iter().zip(shifts).map(row).collect()
}

/// Sums up all the metrics. One that is worse outweighs the rest, and then one that is unclear does.
pub fn direction_of(rows: &[Row]) -> Direction {
    let has = |&direction: &Direction| {
        rows.iter().any(|row| row.metric.is_some() && row.shift.direction == direction)
    };
    let order = [Direction::Worse, Direction::Inconclusive, Direction::Better, Direction::Same];
    order.into_iter().find(has).unwrap_or(Direction::Inconclusive)
}

/// Compares the frames, and finds the spans that moved. A game's report has neither.
pub(super) fn of_frames(sides: &[Vec<Window>; 2], method: Method) -> (Option<FrameRows>, Vec<Row>) {
    if sides.iter().flatten().any(|run| run.pace_ms().is_none()) {
        return (None, Vec::new());
    }
    let one_frame_ms = sides[0][0].per_thousand(ONE_SLOW_FRAME_MS);
    let pace = gather(sides, |run| run.pace_ms().unwrap_or(0.0), (0.02, 0.1));
    let lost = Samples { step: one_frame_ms, ..gather(sides, |run| run.lost_ms(), (0.1, one_frame_ms)) };
    let frames = FrameRows {
        pace: row("Usual frame", &Samples { can_snap: true, ..pace }, ASSUMED_PACE_NOISE, method, 2),
        lost: row("Time lost in 1,000 frames", &lost, ASSUMED_NOISE, method, 2),
    };
    let names = sides.iter().flatten().flat_map(Window::jobs).sorted().dedup();
    let size = |name: &str| sides.iter().flatten().map(|run| run.job_ms(name)).sum::<f64>();
    let tested = names
        .map(|name| (name, size(name)))
        .k_largest_by(SPANS_TESTED, |a, b| a.1.total_cmp(&b.1))
        .collect_vec();
    let spans = tested.iter().map(|(name, _)| of_job(sides, name, method, tested.len()));
    let moved = spans.filter(|row| matches!(row.shift.direction, Direction::Better | Direction::Worse));
    (Some(frames), moved.sorted_by(|a, b| b.change().abs().total_cmp(&a.change().abs())).collect())
}

/// Compares one job. It shares the risk of a false alarm with the others among `tested` rows.
pub(super) fn of_job(sides: &[Vec<Window>; 2], name: &str, method: Method, tested: usize) -> Row {
    row(name, &gather(sides, |run| run.job_ms(name), (0.1, 0.05)), ASSUMED_NOISE, method, tested)
}

/// A change matters once it is `share` of the typical value, and at least `least`.
fn gather(sides: &[Vec<Window>; 2], figure: impl Fn(&Window) -> f64, (share, least): (f64, f64)) -> Samples {
    let [before, after] = sides.each_ref().map(|side| side.iter().map(&figure).collect_vec());
    let least_change = f64::max(share * median(before.iter().copied()).unwrap_or(0.0), least);
    Samples { before, after, least_change, step: 0.0, can_snap: false }
}

fn row(name: &str, samples: &Samples, assumed_noise: f64, method: Method, tested: usize) -> Row {
    let shift = match method {
        _ if samples.before.len().min(samples.after.len()) < LEAST_PAIRS => by_spread(samples, assumed_noise),
        Method::Once | Method::Proof => shift::once(samples),
        Method::Sequential { .. } => shift::look_in_part(std::slice::from_ref(samples), tested)[0],
    };
    Row { name: name.to_owned(), metric: None, shift }
}

/// With too few runs for a test, each side's noise is half the spread of its runs, or what is assumed.
fn by_spread(samples: &Samples, assumed_noise: f64) -> Shift {
    let [(before, noise_before), (after, noise_after)] = [&samples.before, &samples.after].map(|side| {
        let typical = median(side.iter().copied()).unwrap_or(0.0);
        let spread = side.iter().minmax().into_option().map_or(0.0, |(least, most)| most - least);
        (typical, f64::max(spread / 2.0, assumed_noise * typical / side.len().max(1) as f64))
    });
    let (change, noise) = (after - before, noise_before + noise_after + samples.step);
    let direction = match change {
        _ if change.abs() < samples.least_change => Direction::Same,
        _ if change.abs() <= noise => Direction::Inconclusive,
        0.0.. => Direction::Worse,
        _ => Direction::Better,
    };
    Shift { before, after, band: Some([change - noise, change + noise]), direction }
}
