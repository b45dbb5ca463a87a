//! `pacegate-trace/1`: a header line, then one JSON object for each frame.

use std::collections::BTreeMap;
use std::io::BufRead;

use pacegate_core::frames::{Capture, Column};
use pacegate_core::text::excerpt;
use serde::Deserialize;

use crate::lines::Lines;
use crate::{MAX_VALUE, ReadError, push_frame};

const FORMAT: &str = "pacegate-trace/1";
const MAX_NAME_LENGTH: usize = 200;
const MAX_NAMES: usize = 10_000;
const MAX_NAMED_VALUES: usize = 50_000_000;

#[derive(Deserialize)]
struct Header {
    interval_source: Option<String>,
    preset: Option<String>,
    measures: Option<Vec<String>>,
    clock_origin_ns: Option<f64>,
}

#[derive(Deserialize)]
struct Frame {
    interval_ms: Number,
    cpu_ms: Option<Number>,
    gpu_ms: Option<Number>,
    render_elapsed_ms: Option<Number>,
    upload_bytes: Option<Number>,
    asset_work: Option<Number>,
    timed: Option<bool>,
    lost_records: Option<Number>,
    phases: Option<BTreeMap<String, Number>>,
    events: Option<BTreeMap<String, Number>>,
    counts: Option<BTreeMap<String, Number>>,
}

#[derive(Clone, Copy, Deserialize)]
#[serde(try_from = "f64")]
struct Number(f64);

impl TryFrom<f64> for Number {
    type Error = &'static str;

    fn try_from(value: f64) -> Result<Self, Self::Error> {
        (value.abs() <= MAX_VALUE).then_some(Self(value)).ok_or("a number is too large to be a measurement")
    }
}

pub(crate) fn read(lines: &mut Lines<impl BufRead>) -> Result<Capture, ReadError> {
    let mut capture = start(lines.text())?;
    let mut lost_records = 0.0;
    while lines.advance()? {
        match serde_json::from_slice::<Frame>(lines.text()) {
            // serde would also take an array as a struct's fields in order.
            Ok(_) if !lines.text().starts_with(b"{") => lines.reject("a frame is a JSON object")?,
            Ok(frame) => {
                lost_records += frame.lost_records.map_or(0.0, |Number(lost)| lost.abs());
                add(&mut capture, frame)?;
            }
            Err(error) => lines.reject(&error.to_string().replace("line 1 column", "column"))?,
        }
    }
    if lost_records > 0.0 {
        capture.flaws.push(format!("the game's recorder lost {lost_records} records"));
    }
    Ok(capture)
}

fn start(line: &[u8]) -> Result<Capture, ReadError> {
    let unusable =
        |problem: String| ReadError::Unusable(format!("its first line is not a trace header: {problem}"));
    let header: serde_json::Value =
        serde_json::from_slice(line).map_err(|error| unusable(error.to_string()))?;
    if header["format"] != FORMAT {
        let found = excerpt(&header["format"].to_string(), 60);
        return Err(unusable(format!(r#"`format` must be "{FORMAT}", and is {found}"#)));
    }
    let header = Header::deserialize(header).map_err(|error| unusable(excerpt(&error.to_string(), 200)))?;
    let name = |text: String| excerpt(&text, MAX_NAME_LENGTH);
    let mut capture = Capture {
        preset: header.preset.map(name),
        interval_source: header.interval_source.map(name),
        clock_origin_ns: header.clock_origin_ns,
        ..Capture::default()
    };
    for measure in header.measures.unwrap_or_default() {
        if let Some((_, column)) = columns(&mut capture).into_iter().find(|(name, _)| *name == measure) {
            column.declare();
        }
    }
    Ok(capture)
}

fn columns(capture: &mut Capture) -> [(&'static str, &mut Column); 5] {
    [
        ("cpu_ms", &mut capture.cpu_ms),
        ("gpu_ms", &mut capture.gpu_ms),
        ("render_elapsed_ms", &mut capture.render_elapsed_ms),
        ("upload_bytes", &mut capture.upload_bytes),
        ("asset_work", &mut capture.asset_work),
    ]
}

fn add(capture: &mut Capture, frame: Frame) -> Result<(), ReadError> {
    let index = push_frame(capture, frame.interval_ms.0)?;
    let values = [frame.cpu_ms, frame.gpu_ms, frame.render_elapsed_ms, frame.upload_bytes, frame.asset_work];
    for ((_, column), value) in columns(capture).into_iter().zip(values) {
        if let Some(Number(value)) = value {
            column.set(index, value);
        }
    }
    if frame.timed == Some(false) {
        capture.untimed_frames.push(index);
    }
    let tables = [&mut capture.phases, &mut capture.events, &mut capture.counts];
    for (table, values) in tables.into_iter().zip([frame.phases, frame.events, frame.counts]) {
        for (name, Number(value)) in values.unwrap_or_default() {
            table.push(index, &excerpt(&name, MAX_NAME_LENGTH), value);
        }
        if table.name_count() > MAX_NAMES || table.value_count() > MAX_NAMED_VALUES {
            let limit =
                format!("{MAX_NAMES} names and {MAX_NAMED_VALUES} values each for phases, events and counts");
            return Err(ReadError::PastLimit(limit));
        }
    }
    Ok(())
}
