//! CapFrameX's JSON: runs of parallel arrays. Each run is a repeat of its own.

use pacegate_frames::capture::Capture;
use pacegate_frames::choices::{Choices, Interval};
use pacegate_frames::text::counted;
use serde_json::Value;

use super::cursor::Cursor;
use crate::clock::Clock;
use crate::csv::presentmon::{DISPLAY_CHANGE, PRESENT_CALL, detail_name, dropped_note, lengthless_note};
use crate::{MAX_FRAME_MS, ReadError, Result, check_frame_count, is_work_time};

const MAX_RUNS: usize = 100;

#[derive(Default)]
pub(super) struct Runs(Vec<Run>);

/// NaN stands for anything that is no number.
#[derive(Default)]
struct Run {
    presents: Vec<f64>,
    displays: Vec<f64>,
    clock: Vec<f64>,
    dropped: Vec<f64>,
    cpu: Vec<f64>,
    gpu: Vec<f64>,
}

impl Runs {
    pub(super) fn read(&mut self, json: &mut Cursor, choices: &Choices) -> Result<()> {
        let mut frames = 0;
        json.items(false, |json| {
            if json.peek()? != Some(b'{') {
                return json.skip();
            }
            json.members(|json, key| {
                if key != "capturedata" || json.peek()? != Some(b'{') {
                    return json.skip();
                } else if self.0.len() == MAX_RUNS {
                    return Err(ReadError::PastLimit(format!("{MAX_RUNS} runs")));
                }
                let run = self.0.push_mut(Run::default());
                json.members(|json, key| run.read_array(json, key, choices, frames))?;
                frames += run.presents.len().max(run.clock.len());
                Ok(())
            })
        })
    }

    pub(super) fn have_frames(&self) -> bool {
        self.0.iter().any(|run| !run.presents.is_empty())
    }

    pub(super) fn into_captures(self, info: &Value, choices: &Choices) -> Result<Vec<Capture>> {
        let count = self.0.len();
        let chosen =
            self.0.into_iter().zip(1..).filter(|&(_, number)| choices.run.is_none_or(|run| run == number));
        let describe = |(run, number): (Run, usize)| {
            let mut capture = run.into_capture(choices.interval == Some(Interval::Display));
            for (key, value) in info.as_object().into_iter().flatten() {
                let name = detail_name(key).or((key == "ProcessName").then_some("application"));
                name.zip(value.as_str()).inspect(|(name, value)| capture.add_detail(name, value));
            }
            if count > 1 {
                capture.add_detail("run", &number.to_string());
            }
            capture
        };
        Some(chosen.map(describe).collect::<Vec<_>>())
            .filter(|captures| !captures.is_empty())
            .ok_or_else(|| ReadError::Unusable(format!("it holds {}, counted from 1", counted(count, "run"))))
    }
}

impl Run {
    fn read_array(
        &mut self,
        json: &mut Cursor,
        key: &str,
        choices: &Choices,
        earlier_frames: usize,
    ) -> Result<()> {
        let is_list = json.peek()? == Some(b'[');
        let by_presents = choices.interval == Some(Interval::Present);
        let (values, are_intervals) = match key {
            "msbetweenpresents" if is_list => (&mut self.presents, true),
            "msbetweendisplaychange" if is_list && !by_presents => {
                (&mut self.displays, choices.interval.is_some())
            }
            "timeinseconds" if is_list => (&mut self.clock, false),
            "dropped" if is_list => (&mut self.dropped, false),
            "cpuactive" if is_list => (&mut self.cpu, false),
            "gpuactive" if is_list => (&mut self.gpu, false),
            _ => return json.skip(),
        };
        json.items(false, |json| {
            let value = match json.value()? {
                b"true" => 1.0,
                b"false" => 0.0,
                text => match fast_float2::parse::<f64, _>(text) {
                    Ok(ms) if are_intervals && ms > MAX_FRAME_MS => {
                        let problem = format!("no frame takes {ms} ms; a wrapped counter does this");
                        json.reject(&problem).map(|()| f64::NAN)?
                    }
                    parsed => parsed.unwrap_or(f64::NAN),
                },
            };
            values.push(value);
            check_frame_count(earlier_frames + values.len())
        })
    }

    fn into_capture(self, by_display: bool) -> Capture {
        let mut capture =
            Capture::new("capframex-json", if by_display { DISPLAY_CHANGE } else { PRESENT_CALL });
        let is_dropped = |row: usize| self.dropped.get(row) == Some(&1.0);
        let intervals = if by_display { &self.displays } else { &self.presents };
        for (row, &ms) in intervals.iter().enumerate() {
            if (by_display && is_dropped(row)) || ms == 0.0 {
                continue;
            }
            for (column, times) in [(&mut capture.cpu_ms, &self.cpu), (&mut capture.gpu_ms, &self.gpu)] {
                times
                    .get(row)
                    .copied()
                    .filter(is_work_time)
                    .inspect(|&ms| column.set(capture.interval_ms.len(), ms));
            }
            let shown_ms = self.displays.get(row).copied().filter(|_| !by_display && !is_dropped(row));
            let frame = capture.interval_ms.len() as u32;
            capture.displayed.extend(shown_ms.filter(is_work_time).map(|ms| (frame, ms)));
            capture.interval_ms.push(ms);
        }
        // A first frame has none before it, and a generated one may be no present of its own.
        capture.notes.extend(lengthless_note(self.presents.iter().filter(|&&ms| ms == 0.0).count()));
        let mut clock = Clock::default();
        self.clock.iter().zip(&self.presents).for_each(|(&reading, &ms)| clock.read(reading, ms));
        let rows = self.presents.len();
        if !self.clock.is_empty() && self.clock.len() != rows {
            capture
                .flaws
                .push(format!("the run has {rows} intervals for {} times on its clock", self.clock.len()));
        } else {
            capture.flaws.extend(clock.flaw(true));
        }
        capture.notes.extend(
            dropped_note((0..rows).filter(|&row| is_dropped(row)).count(), rows).filter(|_| !by_display),
        );
        capture
    }
}
