//! Any CSV, by the column and the unit that the user names.

use pacegate_core::choices::{Choices, Unit};
use pacegate_core::frames::Capture;
use pacegate_core::text::{decimal, excerpt};

use super::table::Table;
use crate::clock::median;
use crate::{ReadError, Result, push_frame};

/// From 20,000 frames a second to one in two seconds.
const USUAL_FRAME_MS: std::ops::Range<f64> = 0.05..2000.0;
/// No game slows down in this many frames in a row.
const RISING_ROWS: usize = 30;

pub(super) fn read(table: &mut Table, choices: &Choices) -> Result<Capture> {
    let (name, unit) = (choices.column.as_deref().unwrap_or_default(), choices.unit.unwrap_or(Unit::Ms));
    let column = table.row.header.find(&[name]).unwrap_or_default();
    let name = excerpt(&name.trim().to_lowercase(), 80);
    let mut capture = Capture::new("csv", &format!("column `{name}`"));
    let mut has_line_end = true;
    while table.next_row(|row| {
        row.check_width()?;
        let ms = unit.to_ms(row.number(column)?);
        push_frame(&mut capture, row.check_frame_time(column, ms)?)?;
        Ok(())
    })? {
        has_line_end = table.text.has_line_end();
    }
    if !has_line_end && column + 1 == table.row.cells.count {
        capture.notes.push("the last row has no line end, so its number may be cut short".to_owned());
    }
    capture.notes.append(&mut table.notes);

    let intervals = &capture.interval_ms;
    if intervals.len() >= RISING_ROWS && intervals.is_sorted_by(|earlier, later| earlier < later) {
        let problem =
            format!("`{name}` only ever rises, so it is a clock or is sorted; name each frame's length");
        return Err(ReadError::Unusable(problem));
    }
    match median(&mut intervals.clone()).filter(|ms| !USUAL_FRAME_MS.contains(ms)) {
        Some(ms) => Err(ReadError::Unusable(format!(
            "read as {unit}, `{name}` gives frames of about {} ms; check --unit",
            decimal(ms, 6)
        ))),
        None => Ok(capture),
    }
}
