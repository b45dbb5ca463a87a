//! Writes any capture as a native trace.

use std::collections::BTreeMap;
use std::io::{self, Write};

use pacegate_frames::capture::{Capture, Span};
use serde_json::{Map, Value, json};

use crate::native::FORMAT;

/// Each span goes on the line of the frame in which it starts.
pub fn write(capture: &Capture, mut spans: Vec<Span>, mut out: impl Write) -> io::Result<()> {
    let measured = capture.columns().into_iter().filter(|(_, column)| column.is_measured());
    let header = [
        ("interval_source", json!(capture.interval_source)),
        ("preset", json!(capture.preset)),
        ("measures", measured.map(|(name, _)| name).collect()),
        ("clock_origin_ns", json!(capture.clock_origin_ns)),
        ("load_frames", json!((capture.load_frames > 0).then_some(capture.load_frames))),
        ("details", json!(capture.details)),
        // Or converting a damaged capture would let it pass.
        ("flaws", json!(capture.flaws)),
    ];
    write_line(&mut out, ("format", FORMAT.into()), header)?;

    spans.sort_by(|a, b| a.start_ms.total_cmp(&b.start_ms));
    let (mut spans, mut clock_ms) = (&spans[..], 0.0);
    for frame in 0..capture.interval_ms.len() {
        clock_ms += capture.duration_ms(frame);
        let is_last = frame + 1 == capture.interval_ms.len();
        // The sum's rounding must not pull in the span that starts the next frame.
        let own = spans.split_off(..spans.partition_point(|span| is_last || span.start_ms < clock_ms - 1e-6));
        let columns = capture.columns().map(|(name, column)| (name, json!(column.get(frame))));
        let tables = [("phases", &capture.phases), ("events", &capture.events), ("counts", &capture.counts)];
        let tables = tables.map(|(key, table)| {
            let mut sums = BTreeMap::new();
            table.of_frame(frame).for_each(|(name, value)| *sums.entry(name).or_insert(0.0) += value);
            (key, json!(sums))
        });
        let is_untimed = capture.untimed_frames.binary_search(&frame).is_ok();
        let later = capture.displayed.partition_point(|it| (it.0 as usize) < frame);
        let shown = capture.displayed[later..].iter().take_while(|it| it.0 as usize == frame);
        let rest = [
            ("display_ms", shown.map(|it| it.1).collect()),
            ("timed", json!(is_untimed.then_some(false))),
            ("spans", json!(own)),
        ];
        // JSON has no NaN, and 0 is as invalid.
        let interval_ms = Some(capture.interval_ms[frame]).filter(|ms| ms.is_finite()).unwrap_or(0.0);
        write_line(
            &mut out,
            ("interval_ms", interval_ms.into()),
            columns.into_iter().chain(tables).chain(rest),
        )?;
    }
    out.flush()
}

/// Leaves out what is null or empty.
fn write_line<'a>(
    out: &mut impl Write,
    (first_key, first): (&str, Value),
    rest: impl IntoIterator<Item = (&'a str, Value)>,
) -> io::Result<()> {
    write!(out, r#"{{"{first_key}":{first}"#)?;
    let nothing = [Value::Null, Value::Array(Vec::new()), Value::Object(Map::new())];
    for (key, value) in rest.into_iter().filter(|(_, value)| !nothing.contains(value)) {
        write!(out, r#","{key}":{value}"#)?;
    }
    writeln!(out, "}}")
}
