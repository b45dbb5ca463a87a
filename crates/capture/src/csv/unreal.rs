//! Unreal Engine's CSV Profiler. Its rows grow as new stats appear, and only the closing header names those.

use std::collections::{BTreeSet, HashMap, HashSet};

use pacegate_frames::capture::{Capture, UNREAL_FRAME, push_gently};
use pacegate_frames::choices::Choices;

use super::table::{Header, Row, RowError, Table, Tool};
use crate::clock::disagreement;
use crate::{MAX_NAMED_VALUES, MAX_VALUE, ReadError, Result, is_work_time, push_frame, push_named};

/// Never `loginid` or `commandline`, which identify a person or a machine.
const DETAILS: [&str; 10] = [
    "platform",
    "config",
    "engineversion",
    "buildversion",
    "os",
    "cpu",
    "gpu",
    "gpudriver",
    "deviceprofile",
    "targetframerate",
];

enum Meaning {
    GameThread,
    RenderThread,
    Gpu,
    Job(String),
    RenderThreadWait,
    Count(String),
}

#[derive(Default)]
struct Profile {
    capture: Capture,
    frame_time: usize,
    /// The columns that a project's metrics are made of, such as `RHI/DrawCalls`.
    counts: BTreeSet<String>,
    meanings: Vec<Option<Meaning>>,
    /// (frame, column, value), where the column means something or has no name yet.
    values: Vec<(u32, u32, f64)>,
    /// Of the latest frame's row.
    width: usize,
    is_finished: bool,
    /// From the closing rows.
    duration_seconds: Option<f64>,
}

pub(super) const TOOL: Tool = Tool {
    name: "Unreal",
    is_header: |header| header.find(&["EVENTS"]) == Some(0) && header.has(&["FrameTime"]),
    telling_columns: &["GameThreadTime"],
    read,
};

fn read(table: &mut Table, choices: &Choices) -> Result<Capture> {
    let header = &table.row.header;
    let mut profile = Profile {
        capture: Capture::new("unreal-csv", UNREAL_FRAME),
        frame_time: header.find(&["FrameTime"]).unwrap_or_default(),
        counts: choices.counts.clone(),
        meanings: meanings(header, &choices.counts),
        width: header.names.len(),
        ..Profile::default()
    };
    while table.next_row(|row| profile.add(row))? {}
    profile.capture.notes.append(&mut table.notes);
    profile.finish()
}

/// When a name is repeated, only its first column counts.
fn meanings(header: &Header, counts: &BTreeSet<String>) -> Vec<Option<Meaning>> {
    let mut seen = HashSet::new();
    let meaning = |name: &String| {
        let lower = name.to_ascii_lowercase();
        let meaning = match lower.split('/').collect::<Vec<_>>()[..] {
            ["gamethreadtime"] => Meaning::GameThread,
            ["renderthreadtime"] => Meaning::RenderThread,
            ["exclusive", "renderthread", "eventwait", ..] => Meaning::RenderThreadWait,
            ["gputime"] => Meaning::Gpu,
            ["exclusive", _, stat, ..] if stat != "eventwait" => {
                Meaning::Job(name.split_once('/')?.1.to_owned())
            }
            _ => Meaning::Count(counts.iter().find(|it| it.eq_ignore_ascii_case(name))?.clone()),
        };
        seen.insert(lower).then_some(meaning)
    };
    header.names.iter().map(meaning).collect()
}

impl Profile {
    fn add(&mut self, row: &mut Row) -> Result<(), RowError> {
        let first = row.cells.get(0);
        if first.eq_ignore_ascii_case("EVENTS") {
            let header = Header::of(&row.cells);
            let width = header.names.len();
            if width < self.width {
                return Err(format!(
                    "it names {width} columns, and rows above it have {}; a decimal comma does this",
                    self.width
                )
                .into());
            }
            self.meanings = meanings(&header, &self.counts);
        } else if first.starts_with('[') && first.ends_with(']') && row.cells.get(2).starts_with('[')
            || first.eq_ignore_ascii_case("[HasHeaderRowAtEnd]")
        {
            self.add_metadata(&row.cells.to_vec());
        } else {
            self.add_frame(row)?;
        }
        Ok(())
    }

    fn add_metadata(&mut self, cells: &[String]) {
        self.is_finished = true;
        for pair in cells.windows(2) {
            let Some(key) =
                pair[0].strip_prefix('[').and_then(|key| key.strip_suffix(']')).map(str::to_lowercase)
            else {
                continue;
            };
            if key == "commandline" {
                break;
            } else if key == "captureduration" {
                self.duration_seconds = pair[1].replace(',', ".").parse().ok();
            } else if DETAILS.contains(&key.as_str()) {
                self.capture.is_debug_build |= key == "config" && pair[1].to_lowercase().starts_with("debug");
                self.capture.add_detail(&key, &pair[1]);
            }
        }
    }

    fn add_frame(&mut self, row: &mut Row) -> Result<(), RowError> {
        let width = row.cells.filled();
        let before = std::mem::replace(&mut self.width, width.max(row.header.names.len()));
        if self.is_finished {
            return Err("it comes after the capture's closing rows".to_owned().into());
        } else if width < before {
            return Err(format!(
                "it has {width} cells and the row before has {before}; a decimal comma there does this"
            )
            .into());
        }
        let ms = row.number(self.frame_time)?;
        let frame = push_frame(&mut self.capture, row.check_frame_time(self.frame_time, ms)?)?;
        for event in row.cells.get(0).split(';') {
            // An event can end in `##` and a time.
            let name = event.split("##").next().unwrap_or_default().trim();
            if !name.is_empty() {
                push_named(&mut self.capture.events, frame, name, 1.0)?;
            }
        }
        for column in (1..width).filter(|&column| self.meanings.get(column).is_none_or(Option::is_some)) {
            let value = if column < self.meanings.len() {
                row.optional(Some(column))?
            } else {
                row.number(column).ok()
            };
            let may_count = !self.counts.is_empty()
                && matches!(self.meanings.get(column), None | Some(Some(Meaning::Count(_))));
            if let Some(ms) = value.filter(|it| is_work_time(it) || (may_count && it.abs() <= MAX_VALUE)) {
                push_gently(&mut self.values, (frame as u32, column as u32, ms));
            }
        }
        if self.values.len() > MAX_NAMED_VALUES {
            return Err(ReadError::PastLimit(format!("{MAX_NAMED_VALUES} job times")).into());
        }
        Ok(())
    }

    /// Some threads log a frame's times a row early or late. Such a column follows `FrameTime` far better once it
    /// is moved.
    fn align(&mut self) {
        let intervals = &self.capture.interval_ms;
        let mean_ms = intervals.iter().sum::<f64>() / intervals.len() as f64;
        let excess = |frame: i64| {
            usize::try_from(frame).ok().and_then(|it| intervals.get(it)).map_or(0.0, |ms| ms - mean_ms)
        };
        let variation: f64 = intervals.iter().map(|ms| (ms - mean_ms).powi(2)).sum();
        let mut fits = HashMap::<u32, [f64; 3]>::new();
        for &(frame, column, ms) in &self.values {
            let fit = fits.entry(column).or_default();
            (0..3).for_each(|shift| fit[shift] += ms * excess(i64::from(frame) + shift as i64 - 1));
        }
        let is_spiky = intervals.iter().any(|&ms| ms > 1.5 * mean_ms);
        let shift_of = |[early, same, late]: [f64; 3]| match early.max(late) {
            best if !is_spiky || best < 2.0 * same || best < 0.1 * variation => 0,
            best if best == late => 1,
            _ => -1,
        };
        self.values.retain_mut(|(frame, column, _)| {
            *frame = frame.wrapping_add_signed(shift_of(fits[column]));
            (*frame as usize) < intervals.len()
        });
        self.values.sort_by_key(|&(frame, ..)| frame);
    }

    fn finish(mut self) -> Result<Capture> {
        self.align();
        let mut capture = self.capture;
        for values in self.values.chunk_by(|a, b| a.0 == b.0) {
            let frame = values[0].0 as usize;
            let [mut game_ms, mut render_ms, mut render_jobs_ms, mut render_waits_ms] = [0.0; 4];
            for &(_, column, ms) in values {
                match self.meanings.get(column as usize).and_then(Option::as_ref) {
                    Some(Meaning::Count(name)) => push_named(&mut capture.counts, frame, name, ms)?,
                    _ if !is_work_time(&ms) => {}
                    Some(Meaning::GameThread) => game_ms = ms,
                    Some(Meaning::RenderThread) => render_ms = ms,
                    Some(Meaning::RenderThreadWait) => render_waits_ms += ms,
                    Some(Meaning::Gpu) => capture.gpu_ms.set(frame, ms),
                    Some(Meaning::Job(name)) => {
                        let is_renders =
                            name.get(..13).is_some_and(|it| it.eq_ignore_ascii_case("renderthread/"));
                        render_jobs_ms += if is_renders { ms } else { 0.0 };
                        push_named(&mut capture.phases, frame, name, ms)?;
                    }
                    None => {}
                }
            }
            // Newer engines count the thread's waits in its time, which is then nearer to its jobs with them.
            if render_ms > render_jobs_ms + render_waits_ms / 2.0 && render_ms >= render_waits_ms {
                render_ms -= render_waits_ms;
            }
            Some(f64::max(game_ms, render_ms))
                .filter(is_work_time)
                .inspect(|&ms| capture.cpu_ms.set(frame, ms));
        }
        if let Some(seconds) = self.duration_seconds {
            let (frames, frames_ms) = (capture.interval_ms.len(), capture.total_seconds() * 1000.0);
            let gap = disagreement(frames, frames_ms, seconds * 1000.0, frames_ms * 0.001);
            capture.flaws.extend(gap.map(|gap| format!("the capture has lost rows: {gap}")));
        }
        if !self.is_finished {
            let flaw =
                "the capture is unfinished: its closing rows are missing, so it was read by its first header";
            capture.flaws.push(flaw.to_owned());
        }
        Ok(capture)
    }
}
