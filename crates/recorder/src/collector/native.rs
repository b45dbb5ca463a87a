//! `pacegate-trace/1`.

use std::collections::BTreeMap;
use std::io::{self, Write};

use serde_json::{Value, json};

use super::frame::{Frame, ms};
use crate::Config;
use crate::clock::load_average;
use crate::name::Names;
use crate::record::{Kind, Record};

/// Readers refuse a number above this as no measurement.
const MAX_VALUE: f64 = 1e15;

/// What every trace is written with.
pub(super) struct Context {
    pub config: Config,
    pub names: Names,
    /// `CLOCK_MONOTONIC` at the recorder's 0.
    pub origin_ns: Option<u64>,
}

impl Context {
    /// The counts are those of `frames`' last.
    pub(super) fn header(&self, frames: &[&Frame], spike: Option<Value>) -> Value {
        let (config, scene) = (&self.config, &self.config.scene);
        let details = json!({
            "scene": scene.name,
            "seed": scene.seed.map(|seed| seed.to_string()),
            "renderer": config.renderer,
            "replay": scene.replay,
        });
        without_nulls(json!({
            "format": "pacegate-trace/1",
            "interval_source": config.interval_source,
            "preset": config.preset,
            "clock_origin_ns": self.origin_ns.zip(frames.first()).map(|(origin_ns, first)| origin_ns + first.start_ns),
            "start_seconds": frames.first().filter(|first| first.number > 0).map(|first| ms(first.start_ns) / 1000.0),
            "gpu_every": config.gpu_every,
            "scene": scene.name,
            "seed": scene.seed,
            "replay": scene.replay,
            "renderer": config.renderer,
            "counts": frames.last().map(|last| self.sums(last.records(Kind::Count))),
            "load_average": load_average(),
            "spike": spike,
            "details": without_nulls(details),
        }))
    }

    /// `zero_ns` is the start of the trace's first frame.
    pub(super) fn write_frame(&self, out: &mut impl Write, frame: &Frame, zero_ns: u64) -> io::Result<()> {
        write!(
            out,
            r#"{{"interval_ms":{},"gpu_ms":{}"#,
            ms(frame.interval_ns()),
            json!(frame.gpu_ns().map(ms))
        )?;
        let (uploads, assets) =
            (self.sums(frame.records(Kind::Upload)), self.sums(frame.records(Kind::AssetWork)));
        let total =
            |sums: &BTreeMap<&str, f64>| sums.values().fold(0.0, |total, sum| total + sum).min(MAX_VALUE);
        let phases =
            frame.self_ns_by(|span| self.names.text(span.name)).into_iter().map(|(name, ns)| (name, ms(ns)));
        let inputs = frame.records(Kind::Input).map(|input| (self.names.text(input.name), input.number()));
        let members = [
            ("cpu_ms", json!(frame.cpu_ns.map(ms))),
            ("upload_bytes", json!((!uploads.is_empty()).then(|| total(&uploads)))),
            ("uploads", json!(uploads)),
            ("asset_work", json!(frame.is_playable.then(|| total(&assets)))),
            ("assets", json!(assets)),
            ("phases", phases.collect()),
            ("events", json!(self.sums(frame.records(Kind::Event)))),
            ("counts", json!(self.sums(frame.records(Kind::Count)))),
            ("entity_counts", self.entity_counts(frame)),
            ("input", inputs.collect()),
            (
                "state_hash",
                json!(frame.records(Kind::StateHash).last().map(|hash| format!("{:016x}", hash.value))),
            ),
            ("lost_records", json!((frame.lost > 0).then_some(frame.lost))),
        ];
        for (key, value) in members
            .iter()
            .filter(|(_, value)| !value.is_null() && value.as_object().is_none_or(|it| !it.is_empty()))
        {
            write!(out, r#","{key}":{value}"#)?;
        }
        self.write_spans(out, frame, zero_ns)?;
        out.write_all(b"}\n")
    }

    /// Written directly, since a frame can have thousands.
    fn write_spans(&self, out: &mut impl Write, frame: &Frame, zero_ns: u64) -> io::Result<()> {
        out.write_all(br#","spans":["#)?;
        for (index, span) in frame.spans().enumerate() {
            out.write_all(if index == 0 { br#"{"name":"# } else { br#",{"name":"# })?;
            serde_json::to_writer(&mut *out, self.names.text(span.name))?;
            out.write_all(br#","track":"#)?;
            serde_json::to_writer(&mut *out, span.track)?;
            let (start_ms, duration_ms) = ((span.start_ns as f64 - zero_ns as f64) / 1e6, ms(span.length_ns));
            write!(
                out,
                r#","start_ms":{start_ms},"duration_ms":{duration_ms},"category":"{}""#,
                span.category
            )?;
            span.entity.map_or(Ok(()), |entity| write!(out, r#","entity":{entity}"#))?;
            span.args.map_or(Ok(()), |args| write!(out, r#","args":{}"#, json!(args)))?;
            out.write_all(b"}")?;
        }
        out.write_all(b"]")
    }

    /// By name. A number that is not finite is left out, since it would cost the frame its line.
    pub(super) fn sums<'r>(&self, records: impl Iterator<Item = &'r Record>) -> BTreeMap<&str, f64> {
        let mut sums = BTreeMap::new();
        for record in records.filter(|record| record.number().is_finite()) {
            let sum: &mut f64 = sums.entry(self.names.text(record.name)).or_default();
            *sum = (*sum + record.number()).clamp(-MAX_VALUE, MAX_VALUE);
        }
        sums
    }

    fn entity_counts(&self, frame: &Frame) -> Value {
        let mut owned: Vec<&Record> =
            frame.records(Kind::Count).filter(|count| count.entity().is_some()).collect();
        owned.sort_by_key(|count| count.extra);
        let of_entity = |counts: &[&Record]| {
            ((counts[0].extra - 1).to_string(), json!(self.sums(counts.iter().copied())))
        };
        owned.chunk_by(|a, b| a.extra == b.extra).map(of_entity).collect()
    }
}

fn without_nulls(mut object: Value) -> Value {
    object.as_object_mut().into_iter().for_each(|members| members.retain(|_, value| !value.is_null()));
    object
}
