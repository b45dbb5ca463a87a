//! Chrome's Trace Event format, which Perfetto opens.

use std::collections::HashMap;
use std::io::{self, Write};

use serde_json::{Value, json};

use super::frame::Frame;
use super::native::Context;
use crate::record::Kind;

/// Frames have a track of their own, and threads follow it.
const FRAME_TRACK: usize = 1;

pub(super) fn write(
    out: &mut impl Write,
    frames: &[&Frame],
    context: &Context,
    header: &Value,
) -> io::Result<()> {
    // A span can begin before the first frame, and viewers want no negative times.
    let zero_ns = frames
        .iter()
        .flat_map(|frame| frame.spans().map(|span| span.start_ns).chain([frame.start_ns]))
        .min()
        .unwrap_or(0);
    let us = |nanoseconds: u64| nanoseconds as f64 / 1e3;
    let track_name = |tid: usize, name: &str| json!({"ph": "M", "name": "thread_name", "pid": 1, "tid": tid, "args": {"name": name}});
    write!(out, r#"{{"otherData":{header},"traceEvents":[{}"#, track_name(FRAME_TRACK, "Frames"))?;
    let mut emit = |event: Value| write!(out, ",\n{event}");
    let mut tracks: HashMap<&str, usize> = HashMap::new();
    for frame in frames {
        let ts = us(frame.start_ns - zero_ns);
        emit(json!({"ph": "i", "s": "t", "name": "frame", "pid": 1, "tid": FRAME_TRACK, "ts": ts}))?;
        for (name, value) in context.sums(frame.records(Kind::Count)) {
            emit(
                json!({"ph": "C", "name": name, "pid": 1, "tid": FRAME_TRACK, "ts": ts, "args": {"value": value}}),
            )?;
        }
        for event in frame.records(Kind::Event) {
            let (name, ts) = (context.names.text(event.name), us(event.at_ns.saturating_sub(zero_ns)));
            emit(json!({"ph": "i", "s": "t", "name": name, "pid": 1, "tid": FRAME_TRACK, "ts": ts}))?;
        }
        for span in frame.spans() {
            let unused = FRAME_TRACK + 1 + tracks.len();
            let tid = *tracks.entry(span.track).or_insert(unused);
            if tid == unused {
                emit(track_name(tid, span.track))?;
            }
            let [arg, arg2] = span.args.map_or([None; 2], |args| args.map(Some));
            let args = [("entity", span.entity.map(|id| id as f64)), ("arg", arg), ("arg2", arg2)];
            emit(json!({
                "ph": "X", "name": context.names.text(span.name), "cat": span.category, "pid": 1, "tid": tid,
                "ts": us(span.start_ns - zero_ns), "dur": us(span.length_ns),
                "args": Value::from_iter(args.into_iter().filter_map(|(key, value)| Some((key, value?)))),
            }))?;
        }
    }
    // A last marker, or the last frame would have no end.
    if let Some(last) = frames.last() {
        emit(
            json!({"ph": "i", "s": "t", "name": "frame", "pid": 1, "tid": FRAME_TRACK, "ts": us(last.end_ns.saturating_sub(zero_ns))}),
        )?;
    }
    out.write_all(b"]}\n")
}
