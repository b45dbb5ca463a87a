//! The whole time of the jobs that a project's metrics are made of, on any thread and with the jobs inside them.

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet};

use itertools::Itertools;
use pacegate_frames::capture::Capture;
use serde::Deserialize;
use serde_json::value::RawValue;

use super::Number;
use crate::{Result, push_named};

#[derive(Deserialize)]
struct Span<'a> {
    #[serde(borrow)]
    name: Cow<'a, str>,
    start_ms: Number,
    duration_ms: Number,
    track: Option<&'a RawValue>,
}

/// Adds those of the frame that is about to be pushed. A span counts for the frame that lists it.
pub(super) fn add(
    capture: &mut Capture,
    wanted: &BTreeSet<String>,
    phases: Option<&BTreeMap<String, Number>>,
    spans: Option<&RawValue>,
) -> Result<()> {
    let listed = spans.filter(|_| !wanted.is_empty()).and_then(|raw| serde_json::from_str(raw.get()).ok());
    let listed: Vec<&RawValue> = listed.unwrap_or_default();
    let spans = listed.iter().filter_map(|raw| serde_json::from_str::<Span>(raw.get()).ok()).collect_vec();
    for name in wanted {
        let own = spans.iter().filter(|span| span.name == **name);
        let tracks =
            own.into_group_map_by(|span| span.track.map(RawValue::get)).into_iter().sorted_by_key(|it| it.0);
        let of_spans = tracks.map(|(_, spans)| covered_ms(spans)).reduce(|a, b| a + b);
        let of_phase = phases.and_then(|phases| phases.get(name)).map(|ms| ms.0);
        if let Some(ms) = of_spans.into_iter().chain(of_phase).reduce(f64::max) {
            push_named(&mut capture.job_totals, capture.interval_ms.len(), name, ms)?;
        }
    }
    Ok(())
}

/// A job that calls itself counts once.
fn covered_ms(mut spans: Vec<&Span>) -> f64 {
    spans.sort_by(|a, b| a.start_ms.0.total_cmp(&b.start_ms.0));
    let (mut total_ms, mut until_ms) = (0.0, f64::MIN);
    for span in spans {
        let overlap_ms = (until_ms - span.start_ms.0).max(0.0);
        total_ms += (span.duration_ms.0 - overlap_ms).max(0.0);
        until_ms = until_ms.max(span.start_ms.0 + span.duration_ms.0);
    }
    total_ms
}
