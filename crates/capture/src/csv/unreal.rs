//! Unreal Engine's CSV Profiler. Its rows grow as new stats appear, and only the closing header names those.

use std::collections::HashSet;

use pacegate_core::choices::Choices;
use pacegate_core::frames::Capture;

use super::table::{Header, Row, Table, Trouble};
use crate::{MAX_NAMED_VALUES, ReadError, Result, is_work_time, push_frame, push_named};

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
    Cpu,
    Gpu,
    Job(String),
}

struct Profile {
    capture: Capture,
    frame_time: usize,
    meanings: Vec<Option<Meaning>>,
    /// (frame, column, value), where the column means something or has no name yet.
    values: Vec<(u32, u32, f64)>,
    /// Of the latest frame's row.
    width: usize,
    is_finished: bool,
}

pub(super) fn read(table: &mut Table, _: &Choices) -> Result<Capture> {
    let header = &table.row.header;
    let mut profile = Profile {
        capture: Capture::new("unreal-csv", "Unreal engine frame"),
        frame_time: header.find(&["FrameTime"]).unwrap_or_default(),
        meanings: meanings(header),
        values: Vec::new(),
        width: header.names.len(),
        is_finished: false,
    };
    while table.next_row(|row| profile.add(row))? {}
    profile.capture.notes.append(&mut table.notes);
    profile.finish()
}

/// Of names that repeat, the first counts.
fn meanings(header: &Header) -> Vec<Option<Meaning>> {
    let mut seen = HashSet::new();
    let meaning = |name: &String| {
        let lower = name.to_ascii_lowercase();
        let meaning = match lower.split('/').collect::<Vec<_>>()[..] {
            ["gamethreadtime" | "renderthreadtime"] => Meaning::Cpu,
            ["gputime"] => Meaning::Gpu,
            ["exclusive", _, stat, ..] if stat != "eventwait" => {
                Meaning::Job(name.split_once('/')?.1.to_owned())
            }
            _ => return None,
        };
        seen.insert(lower).then_some(meaning)
    };
    header.names.iter().map(meaning).collect()
}

impl Profile {
    fn add(&mut self, row: &mut Row) -> Result<(), Trouble> {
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
            self.meanings = meanings(&header);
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
            } else if DETAILS.contains(&key.as_str()) {
                self.capture.add_detail(&key, &pair[1]);
            }
        }
    }

    fn add_frame(&mut self, row: &mut Row) -> Result<(), Trouble> {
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
            self.values.extend(value.filter(is_work_time).map(|ms| (frame as u32, column as u32, ms)));
        }
        if self.values.len() > MAX_NAMED_VALUES {
            return Err(ReadError::PastLimit(format!("{MAX_NAMED_VALUES} job times")).into());
        }
        Ok(())
    }

    fn finish(self) -> Result<Capture> {
        let mut capture = self.capture;
        for (frame, column, ms) in self.values {
            let frame = frame as usize;
            match self.meanings.get(column as usize).and_then(Option::as_ref) {
                Some(Meaning::Cpu) => {
                    capture.cpu_ms.set(frame, capture.cpu_ms.get(frame).map_or(ms, |other| other.max(ms)))
                }
                Some(Meaning::Gpu) => capture.gpu_ms.set(frame, ms),
                Some(Meaning::Job(name)) => push_named(&mut capture.phases, frame, name, ms)?,
                None => {}
            }
        }
        if !self.is_finished {
            let flaw =
                "the capture is unfinished: its closing rows are missing, so it was read by its first header";
            capture.flaws.push(flaw.to_owned());
        }
        Ok(capture)
    }
}
