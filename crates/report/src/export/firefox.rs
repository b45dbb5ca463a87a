//! The Firefox Profiler's processed format, as `src/types/profile.ts` of its repository defines it.
//!
//! The frames that have slices are one process, with a marker for every frame. The whole run is another, in which
//! each thread's stacks lie end to end. A sample's weight is its time.

mod tables;

use std::io::{self, Write};

use itertools::Itertools;
use pacegate_analysis::Trace;
use pacegate_frames::stacks::{Cost, Slice, Stacks, Thread};
use serde_json::{Value, json};

use self::tables::{CATEGORIES, Table, Tables};
use super::names::Names;

/// The profiler upgrades any earlier version.
const VERSION: u32 = 70;
const GECKO_VERSION: u32 = 36;
/// A long slice becomes several samples, so that a selection can cut it.
const MAX_SAMPLES_OF_SLICE: u64 = 16;
const INTERVAL_MARKER: u8 = 1;
const AROUND_SLOW_FRAMES: (&str, &str) = ("1", "Around slow frames");
const WHOLE_RUN: (&str, &str) = ("2", "Whole run, not in order of time");

pub(super) fn write(trace: &Trace, names: &Names, mut out: impl Write) -> io::Result<()> {
    let none = Stacks { interval_us: 1000, ..Stacks::default() };
    let stacks = trace.detail.stacks.as_ref().unwrap_or(&none);
    let mut tables = Tables::new(stacks, names);
    let is_frames = |thread: u32| Some(thread) == stacks.frame_thread;

    let mut timed = stacks.slices.chunk_by(|a, b| a.1.thread == b.1.thread).collect_vec();
    timed.sort_by_key(|slices| !is_frames(slices[0].1.thread));
    // The markers need a track.
    if timed.is_empty() {
        timed.push(&[]);
    }
    let mut tracks = Vec::new();
    for slices in timed {
        let thread = slices.first().map(|it| &stacks.threads[it.1.thread as usize]);
        let samples = samples(&mut tables, slices, stacks.interval_us.into());
        tracks.push(track(AROUND_SLOW_FRAMES, tracks.len(), thread, names, samples));
    }
    tracks[0]["markers"] = markers(trace, tables.string("Frame"));
    tracks[0]["showMarkersInTimeline"] = true.into();

    let key = |it: &Cost| (!is_frames(it.thread), it.thread, it.stack, it.state);
    let costs = stacks.profile().sorted_by_key(key);
    let costs = costs.coalesce(|a, b| {
        if key(&a) == key(&b) { Ok(Cost { us: a.us.saturating_add(b.us), ..a }) } else { Err((a, b)) }
    });
    for costs in costs.collect_vec().chunk_by(|a, b| a.thread == b.thread) {
        let slices = costs.iter().scan(0, |clock_us: &mut i64, &cost| {
            Some(Slice(std::mem::replace(clock_us, clock_us.saturating_add_unsigned(cost.us)), cost))
        });
        let samples = samples(&mut tables, &slices.collect_vec(), u64::MAX);
        let thread = &stacks.threads[costs[0].thread as usize];
        tracks.push(track(WHOLE_RUN, tracks.len(), Some(thread), names, samples));
    }

    let (libs, shared) = tables.finish();
    let mut profile = json!({ "meta": meta(trace, stacks) });
    (profile["libs"], profile["shared"], profile["threads"]) = (libs, shared, tracks.into());
    serde_json::to_writer(&mut out, &profile)?;
    out.flush()
}

fn meta(trace: &Trace, stacks: &Stacks) -> Value {
    let categories =
        CATEGORIES.map(|(name, color)| json!({"name": name, "color": color, "subcategories": ["Other"]}));
    let frame = json!({
        "name": "Frame",
        "display": ["marker-chart", "marker-table", "timeline-overview"],
        "chartLabel": "{marker.data.frame}",
        "tableLabel": "Frame {marker.data.frame}",
        "tooltipLabel": "Frame {marker.data.frame}",
        "fields": [{"key": "frame", "label": "Frame", "format": "integer"}],
    });
    let sampling = trace.sampling.clone().unwrap_or_default().summary();
    json!({
        "version": GECKO_VERSION,
        "preprocessedProfileVersion": VERSION,
        "product": "pacegate",
        "interval": f64::from(stacks.interval_us) / 1000.0,
        "sampleUnits": {"time": "ms", "eventDelay": "ms", "threadCPUDelta": "µs"},
        "startTime": 0,
        "profilingStartTime": 0,
        "profilingEndTime": intervals_ms(trace).iter().sum::<f64>(),
        "processType": 0,
        "stackwalk": 1,
        "symbolicated": true,
        "symbolicationNotSupported": true,
        "usesOnlyOneStackType": true,
        "sourceCodeIsNotOnSearchfox": true,
        "keepProfileThreadOrder": true,
        "initialSelectedThreads": [0],
        "categories": categories,
        "markerSchema": [frame],
        "extra": [{"label": "pacegate", "entries": [{"label": "Sampling", "format": "string", "value": sampling}]}],
    })
}

fn track(
    (pid, process): (&str, &str),
    place: usize,
    thread: Option<&Thread>,
    names: &Names,
    samples: Value,
) -> Value {
    let name = thread.map_or("Frames".into(), |thread| names.shown(&thread.name));
    let mut track = json!({
        "name": name,
        "pid": pid,
        "tid": place + 1,
        "processName": process,
        "processType": "default",
        "isMainThread": false,
        "processStartupTime": 0,
        "processShutdownTime": null,
        "registerTime": 0,
        "unregisterTime": null,
        "pausedRanges": [],
        "markers": marker_table().finish(),
    });
    track["samples"] = samples;
    track
}

/// The profiler draws a sample until the next one, so a sample without a stack begins each gap. A sample states
/// the CPU time since the one before.
fn samples(tables: &mut Tables, slices: &[Slice], step_us: u64) -> Value {
    let (mut samples, mut cpu_us) = (Table::new(["stack", "time", "weight", "threadCPUDelta"]), 0);
    for (place, Slice(start_us, cost)) in slices.iter().enumerate() {
        let (stack, start_ms) = (tables.stack(cost), *start_us as f64 / 1000.0);
        let count = cost.us.div_ceil(step_us).clamp(1, MAX_SAMPLES_OF_SLICE);
        let at_ms = |part: u64| start_ms + cost.ms() * part as f64 / count as f64;
        for part in 0..count {
            samples.push([
                stack.into(),
                at_ms(part).into(),
                (cost.ms() / count as f64).into(),
                cpu_us.into(),
            ]);
            cpu_us = if cost.state.is_busy() { cost.us / count } else { 0 };
        }
        if slices.get(place + 1).is_none_or(|next| next.0 > start_us.saturating_add_unsigned(cost.us)) {
            samples.push([Value::Null, at_ms(count).into(), 0.into(), std::mem::take(&mut cpu_us).into()]);
        }
    }
    let mut samples = samples.finish();
    samples["weightType"] = "tracing-ms".into();
    samples
}

fn markers(trace: &Trace, name: usize) -> Value {
    let (mut markers, mut clock_ms) = (marker_table(), 0.0);
    for (frame, ms) in intervals_ms(trace).into_iter().enumerate() {
        let data = json!({"type": "Frame", "frame": frame});
        markers.push([
            name.into(),
            clock_ms.into(),
            (clock_ms + ms).into(),
            INTERVAL_MARKER.into(),
            0.into(),
            data,
        ]);
        clock_ms += ms;
    }
    markers.finish()
}

fn marker_table() -> Table<6> {
    Table::new(["name", "startTime", "endTime", "phase", "category", "data"])
}

/// Of the launch that was sampled.
fn intervals_ms(trace: &Trace) -> Vec<f64> {
    let other = trace.detail.stacks.as_ref().and_then(|stacks| stacks.other_launch_ms.clone());
    other.unwrap_or_else(|| (0..trace.frames()).map(|frame| trace.interval_ms(frame)).collect())
}
