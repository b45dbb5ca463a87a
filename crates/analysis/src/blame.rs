//! Cost by job, span, entity or function, over a range of frames.

mod functions;

use std::collections::{BTreeMap, HashMap};

use itertools::Itertools;
use pacegate_frames::category::Category;
use pacegate_frames::choice;
use pacegate_frames::detail::NONE;
use pacegate_frames::stacks::Activity;
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use self::functions::FunctionCosts;
use crate::figures::largest;
use crate::{FrameRange, SourcePlace, Trace};

const MAX_ROWS: usize = 1000;

#[derive(Debug, Clone, Default, Serialize, Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct BlameQuery {
    /// `job` by default.
    pub by: Option<By>,
    /// The first frame. By default, the first after the warm-up.
    pub from: Option<usize>,
    /// The last frame.
    pub to: Option<usize>,
    /// How many rows: 15 by default, and at most 1000.
    pub limit: Option<usize>,
}

choice! {
    #[derive(Default)]
    pub enum By {
        /// What the frame's thread did.
        #[default]
        Job,
        /// What any thread or the GPU did.
        Span,
        Entity,
        /// What any thread did, as the run's stacks tell.
        Function,
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Blame {
    pub by: By,
    pub range: FrameRange,
    pub elapsed_ms: f64,
    /// By function: how many frames the figures come from. Of a part of a run, only those around slow frames
    /// have stacks.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub sampled_frames: Option<usize>,
    /// The part of that time which no job covers, or by function no stack of the frame's thread.
    pub uncovered_ms: f64,
    /// The costliest first.
    pub rows: Vec<BlameRow>,
    pub rows_left_out: usize,
}

/// Times are self times: a span's, less its children's. A function of the game also has the time of the
/// libraries that it calls.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct BlameRow {
    pub name: String,
    /// A span's track, a function's thread, or the span in which an entity spends most.
    pub place: Option<String>,
    pub category: Category,
    pub self_ms: f64,
    pub ms_per_frame: f64,
    /// Of the range's time.
    pub share: f64,
    /// Null for jobs and functions, which are sums.
    pub calls: Option<usize>,
    /// Both are null for a function that no frame with stacks of its own has.
    pub worst_frame: Option<usize>,
    pub worst_ms: Option<f64>,
    /// What a function spends most of its time on.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub activity: Option<Activity>,
    /// The outline of its heaviest stack, the outermost call first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub stack: Vec<SourcePlace>,
}

#[derive(Default)]
struct Tally {
    self_ms: f64,
    calls: usize,
    /// The frame that is being added up, and its sum.
    current: (usize, f64),
    worst: (usize, f64),
}

pub fn blame(trace: &Trace, query: &BlameQuery) -> Result<Blame, String> {
    let (range, by) = (FrameRange::of(trace, query.from, query.to)?, query.by.unwrap_or_default());
    let limit = query.limit.unwrap_or(15).min(MAX_ROWS);
    if by == By::Function {
        return FunctionCosts::of(trace, range, limit).map(by_function);
    }
    let elapsed_ms: f64 = range.frames().map(|frame| trace.interval_ms(frame)).sum();
    let covered_ms = |frame| trace.costs(frame).map(|(_, ms)| ms).sum::<f64>().min(trace.interval_ms(frame));
    let mut places = BTreeMap::new();
    let tallies = if by == By::Job { of_jobs(trace, range) } else { of_spans(trace, range, by, &mut places) };
    let count = tallies.len();
    let order = |a: &(Key, Tally), b: &(Key, Tally)| b.1.self_ms.total_cmp(&a.1.self_ms).then(a.0.cmp(&b.0));
    let row = |((first, second), mut tally): (Key, Tally)| {
        tally.add(usize::MAX, 0.0);
        let main_span = || {
            largest(places.range((first, 0)..=(first, NONE)).map(|(key, &ms)| (key.1, ms)))
                .map_or(0, |it| it.0)
        };
        let (name, place, job) = match by {
            By::Job | By::Function => (trace.name(first), None, first),
            By::Span => (trace.name(first), Some(trace.detail.tracks.get(second)), first),
            By::Entity => (trace.detail.entities.get(first), Some(trace.name(main_span())), main_span()),
        };
        BlameRow {
            name: name.to_owned(),
            place: place.map(String::from),
            category: trace.category(job),
            self_ms: tally.self_ms.max(0.0),
            ms_per_frame: tally.self_ms.max(0.0) / range.count() as f64,
            share: tally.self_ms.max(0.0) / elapsed_ms.max(1e-9),
            calls: (by != By::Job).then_some(tally.calls),
            worst_frame: Some(tally.worst.0.max(range.from)),
            worst_ms: Some(tally.worst.1),
            activity: None,
            stack: Vec::new(),
        }
    };
    let rows = tallies.into_iter().k_smallest_by(limit, order).map(row).collect_vec();
    let uncovered_ms = (elapsed_ms - range.frames().map(covered_ms).sum::<f64>()).max(0.0);
    Ok(Blame {
        by,
        range,
        elapsed_ms,
        sampled_frames: None,
        uncovered_ms,
        rows_left_out: count - rows.len(),
        rows,
    })
}

fn by_function(costs: FunctionCosts) -> Blame {
    let FunctionCosts { range, frames, elapsed_ms, covered_ms, costliest, left_out } = costs;
    let rows = costliest.into_iter().map(|it| BlameRow {
        name: it.name,
        place: Some(it.thread),
        category: if it.is_wait { Category::Wait } else { Category::Other },
        self_ms: it.ms,
        ms_per_frame: it.ms / frames as f64,
        share: it.ms / elapsed_ms.max(1e-9),
        calls: None,
        worst_frame: it.worst.map(|worst| worst.0),
        worst_ms: it.worst.map(|worst| worst.1),
        activity: Some(it.activity),
        stack: it.stack,
    });
    Blame {
        by: By::Function,
        range,
        elapsed_ms,
        sampled_frames: Some(frames),
        uncovered_ms: (elapsed_ms - covered_ms).max(0.0),
        rows: rows.collect(),
        rows_left_out: left_out,
    }
}

/// A name or an entity, and a track.
type Key = (u32, u32);

fn of_jobs(trace: &Trace, range: FrameRange) -> HashMap<Key, Tally> {
    let mut tallies = HashMap::<Key, Tally>::new();
    for frame in range.frames() {
        trace.costs(frame).for_each(|(job, ms)| tallies.entry((job, NONE)).or_default().add(frame, ms));
    }
    tallies
}

/// A span counts as part of the frame in which it starts. `places` gets each entity's time by span.
fn of_spans(
    trace: &Trace,
    range: FrameRange,
    by: By,
    places: &mut BTreeMap<Key, f64>,
) -> HashMap<Key, Tally> {
    let (mut tallies, time) = (HashMap::<Key, Tally>::new(), trace.time_of(range.frames()));
    for track in &trace.tracks {
        let mut self_ms: Vec<(usize, f64)> = Vec::new();
        let (spans, mut open) = (trace.spans_in(track, time.clone()).collect_vec(), Vec::new());
        for (place, &(span, ms)) in spans.iter().enumerate() {
            open.truncate(span.depth as usize);
            open.last().into_iter().for_each(|&parent: &usize| self_ms[parent].1 -= ms);
            open.push(place);
            self_ms.push((trace.frame_at(span.start_ns).max(range.from), ms));
        }
        for ((span, _), (frame, ms)) in spans.into_iter().zip(self_ms) {
            let key = match by {
                By::Entity if span.entity == NONE => continue,
                By::Entity => (span.entity, NONE),
                _ => (span.name, span.track),
            };
            if by == By::Entity {
                *places.entry((span.entity, span.name)).or_insert(0.0) += ms;
            }
            let tally = tallies.entry(key).or_default();
            tally.add(frame, ms);
            tally.calls += 1;
        }
    }
    tallies
}

impl Tally {
    fn add(&mut self, frame: usize, ms: f64) {
        if frame != self.current.0 {
            let ended = std::mem::replace(&mut self.current, (frame, 0.0));
            self.worst = if ended.1 > self.worst.1 { ended } else { self.worst };
        }
        self.current.1 += ms;
        self.self_ms += ms;
    }
}
