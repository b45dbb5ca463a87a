//! The parts of a frame's line that judging ignores. No fault in them costs the frame, so that a capture
//! has the same frames for every command.

use std::borrow::Cow;
use std::collections::BTreeMap;

use pacegate_frames::detail::{Detail, SpanText, token};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;
use serde_json::value::RawValue;

use super::Number;
use crate::{Result, push_named};

#[derive(Default, Deserialize)]
struct Line<'a> {
    #[serde(borrow)]
    spans: Option<&'a RawValue>,
    entity_counts: Option<&'a RawValue>,
    uploads: Option<&'a RawValue>,
    assets: Option<&'a RawValue>,
    state_hash: Option<&'a RawValue>,
    input: Option<Value>,
}

#[derive(Deserialize)]
struct LineSpan<'a> {
    #[serde(borrow)]
    name: Cow<'a, str>,
    start_ms: f64,
    duration_ms: f64,
    track: Option<&'a RawValue>,
    category: Option<&'a RawValue>,
    entity: Option<&'a RawValue>,
    args: Option<&'a RawValue>,
}

pub(super) fn add_header(detail: &mut Detail, header: &Value) {
    detail.gpu_every =
        header["gpu_every"].as_u64().and_then(|every| every.try_into().ok()).filter(|&it| it > 0);
    detail.spike_frame = header["spike"]["frame"].as_u64().map(|frame| frame as usize);
    detail.replay = header["replay"].as_str().map(String::from);
    detail.start_seconds = header["start_seconds"].as_f64().filter(|&seconds| seconds >= 0.0);
}

pub(super) fn add_line(detail: &mut Detail, frame: usize, line: &[u8]) -> Result<()> {
    let line: Line = serde_json::from_slice(line).unwrap_or_default();
    let spans: Vec<&RawValue> =
        line.spans.and_then(|raw| serde_json::from_str(raw.get()).ok()).unwrap_or_default();
    for span in spans {
        let Ok(span) = serde_json::from_str::<LineSpan>(span.get()) else {
            detail.unusable_spans += 1;
            continue;
        };
        let (track, entity) = (span.track.map(text_of), span.entity.map(text_of));
        let text = SpanText {
            name: &span.name,
            track: track.as_deref().unwrap_or("main"),
            category: span.category.and_then(|category| text_of(category).parse().ok()),
            entity: entity.as_deref(),
            arguments: span.args.map(RawValue::get),
        };
        detail.add_span(text, span.start_ms, span.duration_ms);
    }
    detail.states.extend(line.state_hash.map(|hash| (frame as u32, token(&text_of(hash).to_lowercase()))));
    let pressed =
        line.input.map(|input| input.to_string()).filter(|it| !["{}", "[]", "\"\""].contains(&it.as_str()));
    detail.inputs.extend(pressed.map(|input| (frame as u32, token(&input))));
    for (entity, counts) in map_of::<BTreeMap<String, Number>>(line.entity_counts) {
        counts.iter().for_each(|(name, value)| detail.add_entity_count(frame, &entity, name, value.0));
    }
    for (table, kinds) in [(&mut detail.uploads, line.uploads), (&mut detail.assets, line.assets)] {
        map_of::<Number>(kinds)
            .iter()
            .try_for_each(|(kind, value)| push_named(table, frame, kind, value.0))?;
    }
    Ok(())
}

fn map_of<T: DeserializeOwned>(raw: Option<&RawValue>) -> BTreeMap<String, T> {
    raw.and_then(|raw| serde_json::from_str(raw.get()).ok()).unwrap_or_default()
}

/// Tracks and entities are numbers as often as names.
fn text_of(raw: &RawValue) -> Cow<'_, str> {
    match raw.get() {
        escaped if escaped.contains('\\') => serde_json::from_str(escaped).unwrap_or(escaped.into()),
        plain => plain.trim_matches('"').into(),
    }
}
