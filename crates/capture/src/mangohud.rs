//! MangoHud's CSV log, as MangoHud writes it or as a spreadsheet saves it again.

use std::borrow::Cow;
use std::io::BufRead;

use csv_core::{ReadRecordResult, Reader, ReaderBuilder};
use pacegate_core::frames::Capture;

use crate::lines::Lines;
use crate::{MAX_VALUE, ReadError, push_frame};

const SEPARATORS: [u8; 4] = *b",;\t|";
const MAX_LINES_ABOVE_HEADER: usize = 100;
const MAX_COLUMNS: usize = 1024;
/// The unit is settled by this many rows.
const UNIT_SAMPLE: usize = 1001;

struct Layout {
    cells: Cells,
    width: usize,
    fps: usize,
    frametime: usize,
    elapsed: Option<usize>,
}

struct Row {
    fps: f64,
    frametime: f64,
    elapsed_ms: Option<f64>,
}

pub(crate) fn read(lines: &mut Lines<impl BufRead>) -> Result<Capture, ReadError> {
    let mut layout = find_header(lines)?;
    let mut capture =
        Capture { interval_source: Some("MangoHud present call".to_owned()), ..Capture::default() };
    let mut products = Vec::new();
    let (mut first_elapsed, mut last_elapsed) = (None, None);
    while lines.advance()? {
        match layout.parse(lines.row()) {
            Ok(None) => {}
            Ok(Some(row)) if row.elapsed_ms < last_elapsed => lines.reject("`elapsed` goes backwards")?,
            Ok(Some(row)) => {
                push_frame(&mut capture, row.frametime)?;
                let product = row.fps * row.frametime;
                if products.len() < UNIT_SAMPLE && product.is_normal() {
                    products.push(product);
                }
                first_elapsed = first_elapsed.or(row.elapsed_ms);
                last_elapsed = row.elapsed_ms;
            }
            // A row of units, added below the header.
            Err(_) if capture.interval_ms.is_empty() && !lines.text().iter().any(u8::is_ascii_digit) => {}
            Err(problem) => lines.reject(&problem)?,
        }
    }
    if capture.interval_ms.is_empty() {
        return Ok(capture);
    }
    let units_per_ms = units_per_ms(products)?;
    capture.interval_ms.iter_mut().for_each(|interval| *interval /= units_per_ms);
    match first_elapsed.zip(last_elapsed) {
        Some((first, last)) => check_against_clock(&mut capture, first, last),
        None => {
            capture.flaws.push("the log has no `elapsed` column to show that it holds every frame".to_owned())
        }
    }
    Ok(capture)
}

fn find_header(lines: &mut Lines<impl BufRead>) -> Result<Layout, ReadError> {
    let unusable = |why: &str| Err(ReadError::Unusable(why.to_owned()));
    loop {
        for separator in SEPARATORS {
            let mut cells = Cells::new(separator);
            let width = cells.split(lines.row());
            let find = |name: &str| (0..width).find(|&index| cells.get(index).eq_ignore_ascii_case(name));
            match (find("fps"), find("frametime"), find("elapsed")) {
                (Some(fps), Some(frametime), elapsed) => {
                    return Ok(Layout { cells, width, fps, frametime, elapsed });
                }
                (Some(_), None, _) if width > 1 => {
                    return unusable("it has no `frametime` column; MangoHud writes one from version 0.6");
                }
                _ if find("0.1% Min FPS").is_some() => {
                    return unusable("it is MangoHud's summary, which has no frames; use the log beside it");
                }
                _ => {}
            }
        }
        if lines.number() >= MAX_LINES_ABOVE_HEADER || !lines.advance()? {
            return Err(ReadError::Unrecognised);
        }
    }
}

impl Layout {
    /// Nothing, for a row of empty cells.
    fn parse(&mut self, line: &[u8]) -> Result<Option<Row>, String> {
        let count = self.cells.split(line);
        if count == 0 {
            return Ok(None);
        }
        if count != self.width {
            let hint = if count > self.width { "; a decimal comma does this" } else { "" };
            return Err(format!("it has {count} cells and the header has {}{hint}", self.width));
        }
        let number = |index: usize, column: &str| {
            let cell = self.cells.get(index);
            // A comma that did not end the cell is a decimal comma.
            let value = cell.parse::<f64>().or_else(|_| cell.replace(',', ".").parse());
            let plausible = |value: &f64| !value.is_finite() || value.abs() <= MAX_VALUE;
            value.ok().filter(plausible).ok_or_else(|| format!("`{column}` is `{cell}`, not a plain number"))
        };
        let elapsed_ns = self.elapsed.map(|index| number(index, "elapsed")).transpose()?;
        if elapsed_ns.is_some_and(|elapsed| !elapsed.is_finite()) {
            return Err("`elapsed` is not a finite number".to_owned());
        }
        Ok(Some(Row {
            fps: number(self.fps, "fps")?,
            frametime: number(self.frametime, "frametime")?,
            elapsed_ms: elapsed_ns.map(|elapsed| elapsed / 1e6),
        }))
    }
}

/// Versions to 0.6.8 write microseconds and later ones milliseconds, under the same header.
fn units_per_ms(mut fps_times_frametime: Vec<f64>) -> Result<f64, ReadError> {
    fps_times_frametime.sort_by(f64::total_cmp);
    match fps_times_frametime.get(fps_times_frametime.len() / 2) {
        Some(2e2..5e3) => Ok(1.0),
        Some(2e5..5e6) => Ok(1000.0),
        _ => Err(ReadError::Unusable(
            "`fps` and `frametime` agree neither as milliseconds nor as microseconds".to_owned(),
        )),
    }
}

/// The log's own clock shows whether every frame has a row.
fn check_against_clock(capture: &mut Capture, first_elapsed_ms: f64, last_elapsed_ms: f64) {
    let rows = capture.interval_ms.len();
    let clock_ms = last_elapsed_ms - first_elapsed_ms;
    let frames_ms: f64 = (1..rows).map(|frame| capture.duration_ms(frame)).sum();
    // Each row can be rounded by a microsecond, and the two ends are read a moment apart.
    if (clock_ms - frames_ms).abs() > 50.0 + rows as f64 * 0.001 {
        capture.flaws.push(format!(
            "the log is sampled or has lost rows: its frames add up to {:.2} s while its clock shows {:.2} s; \
             record with log_interval=0",
            frames_ms / 1000.0,
            clock_ms / 1000.0
        ));
    }
    if capture.interval_ms[0] > first_elapsed_ms + 1000.0 {
        let seconds = capture.interval_ms.remove(0) / 1000.0;
        capture
            .notes
            .push(format!("the first row ({seconds:.0} s) began before the log did, and was left out"));
    }
}

/// One row's cells, in buffers that are used again for the next.
struct Cells {
    parser: Reader,
    text: Vec<u8>,
    ends: Vec<usize>,
}

impl Cells {
    fn new(separator: u8) -> Self {
        Self {
            parser: ReaderBuilder::new().delimiter(separator).build(),
            text: Vec::new(),
            ends: vec![0; MAX_COLUMNS],
        }
    }

    /// Returns the number of cells, not counting empty ones at the end.
    fn split(&mut self, line: &[u8]) -> usize {
        self.parser.reset();
        self.text.resize(line.len(), 0);
        let (result, _, written, mut count) = self.parser.read_record(line, &mut self.text, &mut self.ends);
        if matches!(result, ReadRecordResult::InputEmpty) {
            count += self.parser.read_record(&[], &mut self.text[written..], &mut self.ends[count..]).3;
        }
        (0..count).rfind(|&index| !self.get(index).is_empty()).map_or(0, |last| last + 1)
    }

    fn get(&self, index: usize) -> Cow<'_, str> {
        let start = index.checked_sub(1).map_or(0, |previous| self.ends[previous]);
        String::from_utf8_lossy(self.text[start..self.ends[index]].trim_ascii())
    }
}
