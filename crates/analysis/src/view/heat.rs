//! The costliest entities, along a range of frames.

use std::collections::BTreeMap;

use itertools::Itertools;
use pacegate_frames::detail::NONE;
use pacegate_frames::text::{excerpt, quoted_list};
use serde::{Deserialize, Serialize};

use super::columns;
use crate::figures::largest;
use crate::{FrameRange, Trace};

const MAX_ROWS: usize = 12;
const MAX_COLUMNS: usize = 48;
const MAX_MEASURES: usize = 12;
const TIME: &str = "time";

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Heat {
    /// `time`, in ms, or a count's name.
    pub measure: String,
    /// Those that the capture has for entities.
    pub measures: Vec<String>,
    pub rows: Vec<HeatRow>,
    /// How many have any in the range.
    pub entities: usize,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct HeatRow {
    pub entity: String,
    /// The span that it spends most in, if it has any.
    pub span: Option<String>,
    pub mean: f64,
    /// For each column, the most in one frame.
    pub peaks: Vec<f64>,
}

impl Heat {
    pub(super) fn of(trace: &Trace, range: FrameRange, measure: Option<&str>) -> Result<Self, String> {
        let detail = &trace.detail;
        let has_times = detail.spans.iter().any(|span| span.entity != NONE);
        let measures = has_times.then_some(TIME).into_iter().chain(detail.count_names.iter()).collect_vec();
        let measure = match measure.filter(|_| !measures.is_empty()) {
            None => measures.first().unwrap_or(&TIME),
            Some(wanted) => {
                measures.iter().find(|name| name.eq_ignore_ascii_case(wanted)).ok_or_else(|| {
                    format!(
                        "no entity has `{}`; choose from {}",
                        excerpt(wanted, 60),
                        quoted_list(measures.iter().take(MAX_MEASURES))
                    )
                })?
            }
        };
        let count = detail.count_names.find(measure).filter(|_| *measure != TIME || !has_times);
        let time = trace.time_of(range.frames());
        let spans = || {
            trace
                .tracks
                .iter()
                .flat_map(|track| trace.self_times(track, time.clone()))
                .filter(|it| it.0.entity != NONE)
        };
        // Entity, when, and how much.
        let values = || -> Box<dyn Iterator<Item = (u32, i64, f64)>> {
            let Some(count) = count else {
                return Box::new(spans().map(|(span, ms)| (span.entity, span.start_ns, ms)));
            };
            let counts = detail
                .entity_counts
                .iter()
                .filter(move |it| it.name == count && range.frames().contains(&(it.frame as usize)));
            Box::new(counts.map(|it| {
                (it.entity, trace.time_of(it.frame as usize..it.frame as usize).start, f64::from(it.value))
            }))
        };

        let mut totals = vec![0.0; detail.entities.iter().len()];
        values().for_each(|(entity, _, value)| totals[entity as usize] += value);
        let present =
            (0u32..).zip(totals).filter(|it| it.1 > 0.0).sorted_by(|a, b| b.1.total_cmp(&a.1)).collect_vec();
        let shown = &present[..present.len().min(MAX_ROWS)];
        let row_of = |entity: u32| shown.iter().position(|it| it.0 == entity);
        let mut by_frame = vec![vec![0.0f32; range.count()]; shown.len()];
        for (row, at_ns, value) in
            values().filter_map(|(entity, at_ns, value)| Some((row_of(entity)?, at_ns, value)))
        {
            by_frame[row][trace.frame_at(at_ns).clamp(range.from, range.to) - range.from] += value as f32;
        }
        let mut by_span = vec![BTreeMap::new(); shown.len()];
        for (row, name, ms) in spans().filter_map(|(span, ms)| Some((row_of(span.entity)?, span.name, ms))) {
            *by_span[row].entry(name).or_insert(0.0) += ms;
        }
        let rows = shown.iter().zip(by_frame).zip(by_span).map(|((&(entity, total), frames), spans)| {
            let peak = |column: std::ops::Range<usize>| {
                column.map(|frame| frames[frame - range.from]).fold(0.0, f32::max)
            };
            HeatRow {
                entity: excerpt(detail.entities.get(entity), 40),
                span: largest(spans).map(|(name, _)| excerpt(trace.name(name), 40)),
                mean: total / range.count() as f64,
                peaks: columns(range, MAX_COLUMNS)
                    .map(|column| (f64::from(peak(column)) * 1e5).round() / 1e5)
                    .collect(),
            }
        });
        Ok(Self {
            measure: (*measure).to_owned(),
            measures: measures.iter().take(MAX_MEASURES).map(|&name| name.to_owned()).collect(),
            rows: rows.collect(),
            entities: present.len(),
        })
    }
}
