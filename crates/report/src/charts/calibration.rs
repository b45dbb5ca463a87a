//! The smallest regression that a host could detect, at each of its calibrations.

use pacegate_api::CalibrationRecord;

use super::{Axis, Tick, rounded};
use crate::words::{calibration_facts, moment};

const MOST_DATE_LABELS: usize = 6;

pub(crate) struct CalibrationChart<'a> {
    pub y_ticks: Vec<Tick>,
    pub x_ticks: Vec<Tick>,
    pub marks: Vec<CalibrationMark<'a>>,
    /// SVG `points`, one line for each epoch.
    pub lines: Vec<String>,
    pub breaks: Vec<Tick>,
}

pub(crate) struct CalibrationMark<'a> {
    pub x: f64,
    pub y: f64,
    pub tip: String,
    pub record: &'a CalibrationRecord,
}

impl<'a> CalibrationChart<'a> {
    /// `records` come newest first. Returns `None` if none has figures.
    pub(crate) fn new(records: &'a [CalibrationRecord]) -> Option<Self> {
        let measured: Vec<_> =
            records.iter().rev().filter_map(|record| Some((record, record.figures.as_ref()?))).collect();
        let highest =
            measured.iter().map(|(_, figures)| figures.smallest_regression_percent).reduce(f64::max)?;
        let axis = Axis::covering(highest * 1.08, 4.0);
        let width = 100.0 / measured.len() as f64;
        let marks: Vec<CalibrationMark> = (measured.iter().enumerate())
            .map(|(place, &(record, figures))| {
                let facts =
                    calibration_facts(figures).into_iter().map(|(name, value)| format!("\n{name}: {value}"));
                CalibrationMark {
                    x: rounded((place as f64 + 0.5) * width),
                    y: axis.y(figures.smallest_regression_percent),
                    tip: moment(&record.at) + &facts.collect::<String>(),
                    record,
                }
            })
            .collect();
        let epochs = || marks.chunk_by(|a, b| a.record.epoch == b.record.epoch);
        let dated = marks.iter().rev().step_by(marks.len().div_ceil(MOST_DATE_LABELS));
        let start_of = |epoch: &[CalibrationMark]| Tick {
            at: rounded(epoch[0].x - width / 2.0),
            label: format!("epoch {}", epoch[0].record.epoch),
        };
        Some(Self {
            y_ticks: axis.ticks("%", |value| axis.y(value)),
            x_ticks: dated
                .map(|mark| Tick { at: mark.x, label: mark.record.at.format("%b %-d %H:%M").to_string() })
                .collect(),
            lines: epochs()
                .map(|epoch| epoch.iter().map(|mark| format!("{},{} ", mark.x, mark.y)).collect())
                .collect(),
            breaks: epochs().skip(1).map(start_of).collect(),
            marks,
        })
    }
}
