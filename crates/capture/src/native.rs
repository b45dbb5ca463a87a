//! `pacegate-trace/1`: a header line, then one JSON object for each frame.

mod detail;
mod job_totals;
mod slowest;
mod span_clock;

use std::collections::BTreeMap;

use pacegate_frames::capture::{Capture, Column, Span};
use pacegate_frames::choices::Choices;
use pacegate_frames::text::excerpt;
use serde::Deserialize;
use serde_json::Value;
use serde_json::value::RawValue;

use self::span_clock::SpanClock;
use crate::text::Text;
use crate::{MAX_NAME_LENGTH, MAX_VALUE, ReadError, Result, Sink, SpanSink, push_frame, push_named};

pub const FORMAT: &str = "pacegate-trace/1";
pub(crate) const HEADER_KEYS: [&str; 12] = [
    "format",
    "interval_source",
    "preset",
    "measures",
    "clock_origin_ns",
    "load_frames",
    "details",
    "flaws",
    "gpu_every",
    "spike",
    "replay",
    "start_seconds",
];
const MAX_FLAWS: usize = 10;

#[derive(Deserialize)]
struct Header {
    interval_source: Option<String>,
    preset: Option<String>,
    measures: Option<Vec<String>>,
    clock_origin_ns: Option<f64>,
    load_frames: Option<usize>,
    #[serde(default)]
    details: Value,
    flaws: Option<Vec<String>>,
}

#[derive(Deserialize)]
struct Frame<'a> {
    interval_ms: Number,
    cpu_ms: Option<Number>,
    gpu_ms: Option<Number>,
    render_elapsed_ms: Option<Number>,
    upload_bytes: Option<Number>,
    asset_work: Option<Number>,
    display_ms: Option<Vec<Number>>,
    timed: Option<bool>,
    lost_records: Option<Number>,
    phases: Option<BTreeMap<String, Number>>,
    events: Option<BTreeMap<String, Number>>,
    counts: Option<BTreeMap<String, Number>>,
    #[serde(borrow)]
    spans: Option<&'a RawValue>,
}

#[derive(Deserialize)]
struct Spans {
    spans: Option<Vec<Span>>,
}

#[derive(Clone, Copy, Deserialize)]
#[serde(try_from = "f64")]
pub(crate) struct Number(pub f64);

impl TryFrom<f64> for Number {
    type Error = &'static str;

    fn try_from(value: f64) -> Result<Self, Self::Error> {
        (value.abs() <= MAX_VALUE).then_some(Self(value)).ok_or("a number is too large to be a measurement")
    }
}

pub(crate) fn read(text: &mut Text, header: Value, choices: &Choices, mut sink: SpanSink) -> Result<Capture> {
    if let Some(Sink::Packed(detail)) = &mut sink {
        detail::add_header(detail, &header);
    }
    let mut capture = start(header)?;
    let (mut lost_records, mut span_clock) = (0.0, SpanClock::new(&capture));
    while text.advance()? {
        let line = text.line().trim_ascii();
        let parsed = serde_json::from_slice::<Frame>(line).and_then(|frame| {
            if let Some(Sink::Whole(spans)) = &mut sink {
                spans.extend(serde_json::from_slice::<Spans>(line)?.spans.into_iter().flatten());
            }
            Ok(frame)
        });
        match parsed {
            // serde would also take an array as a struct's fields in order.
            Ok(_) if !line.starts_with(b"{") => text.reject("a frame is a JSON object")?,
            Ok(frame) => {
                lost_records += frame.lost_records.map_or(0.0, |Number(lost)| lost.abs());
                if let Some(Sink::Packed(detail)) = &mut sink {
                    detail::add_line(detail, capture.interval_ms.len(), line)?;
                }
                span_clock.read(capture.interval_ms.len(), frame.interval_ms.0, frame.spans);
                job_totals::add(&mut capture, &choices.jobs, frame.phases.as_ref(), frame.spans)?;
                add(&mut capture, frame)?;
                if matches!(sink, Some(Sink::Verdict)) {
                    slowest::thin(&mut capture);
                }
            }
            Err(error) => text.reject(&error.to_string().replace("line 1 column", "column"))?,
        }
    }
    capture.flaws.extend(span_clock.flaw());
    if lost_records > 0.0 {
        capture.flaws.push(format!("the game's recorder lost {lost_records} records"));
    }
    Ok(capture)
}

fn start(header: Value) -> Result<Capture> {
    let header = Header::deserialize(header).map_err(|error| {
        ReadError::Unusable(format!(
            "its first line is not a trace header: {}",
            excerpt(&error.to_string(), 200)
        ))
    })?;
    let name = |text: String| excerpt(&text, MAX_NAME_LENGTH);
    let mut capture = Capture {
        format: Some("pacegate-trace"),
        preset: header.preset.map(name),
        interval_source: header.interval_source.map(name),
        clock_origin_ns: header.clock_origin_ns,
        load_frames: header.load_frames.unwrap_or(0),
        flaws: header.flaws.into_iter().flatten().take(MAX_FLAWS).map(name).collect(),
        ..Capture::default()
    };
    for (name, value) in header.details.as_object().into_iter().flatten() {
        capture.add_detail(name, value.as_str().unwrap_or_default());
    }
    let names = capture.columns().map(|(name, _)| name);
    let measures = header.measures.unwrap_or_default();
    for (name, column) in names.into_iter().zip(columns(&mut capture)) {
        if measures.iter().any(|measure| measure == name) {
            column.declare();
        }
    }
    Ok(capture)
}

/// In the order of [`Capture::columns`].
fn columns(capture: &mut Capture) -> [&mut Column; 5] {
    let Capture { cpu_ms, gpu_ms, render_elapsed_ms, upload_bytes, asset_work, .. } = capture;
    [cpu_ms, gpu_ms, render_elapsed_ms, upload_bytes, asset_work]
}

fn add(capture: &mut Capture, frame: Frame) -> Result<()> {
    let index = push_frame(capture, frame.interval_ms.0)?;
    let values = [frame.cpu_ms, frame.gpu_ms, frame.render_elapsed_ms, frame.upload_bytes, frame.asset_work];
    for (column, value) in columns(capture).into_iter().zip(values) {
        if let Some(Number(value)) = value {
            column.set(index, value);
        }
    }
    capture.displayed.extend(frame.display_ms.into_iter().flatten().map(|ms| (index as u32, ms.0)));
    if frame.timed == Some(false) {
        capture.untimed_frames.push(index);
    }
    let tables = [&mut capture.phases, &mut capture.events, &mut capture.counts];
    for (table, values) in tables.into_iter().zip([frame.phases, frame.events, frame.counts]) {
        for (name, Number(value)) in values.unwrap_or_default() {
            push_named(table, index, &name, value)?;
        }
    }
    Ok(())
}
