//! Rows under a header, as a tool writes them or as a spreadsheet saves them again.

use pacegate_frames::capture::Capture;
use pacegate_frames::choices::Choices;
use pacegate_frames::text::excerpt;

use super::cells::Cells;
use super::numbers::Numbers;
use crate::text::Text;
use crate::{MAX_FRAME_MS, ReadError, Result};

const MAX_EMPTY_ROWS_IN_A_ROW: usize = 2_000_000;

/// What people add below a column.
const TOTALS: [&str; 9] = ["total", "totals", "sum", "average", "avg", "mean", "median", "min", "max"];

pub(super) type Reader = fn(&mut Table, &Choices) -> Result<Capture>;

/// A tool's kind of table.
pub(super) struct Tool {
    /// As messages call it.
    pub name: &'static str,
    pub is_header: fn(&Header) -> bool,
    /// Columns that only this tool writes. With them, a file cannot be read by `--column` instead.
    pub telling_columns: &'static [&'static str],
    pub read: Reader,
}

#[derive(Default)]
pub(super) struct Header {
    pub names: Vec<String>,
    /// With the empty cells at the end.
    cells: usize,
}

pub(super) struct Table<'t, 'a> {
    pub text: &'t mut Text<'a>,
    pub row: Row,
    /// The cells of the lines above the header.
    pub titles: Vec<Vec<String>>,
    pub notes: Vec<String>,
    has_begun: bool,
}

pub(super) struct Row {
    pub header: Header,
    pub cells: Cells,
    first_row_cells: Option<usize>,
    numbers: Numbers,
}

/// Why a row gave no frame.
pub(super) enum RowError {
    Damage(String),
    Fatal(ReadError),
}

impl From<String> for RowError {
    fn from(problem: String) -> Self {
        Self::Damage(problem)
    }
}

impl From<ReadError> for RowError {
    fn from(error: ReadError) -> Self {
        Self::Fatal(error)
    }
}

impl Header {
    pub(super) fn of(cells: &Cells) -> Self {
        Self { names: cells.to_vec(), cells: cells.count }
    }

    /// The place of the first of `names` that it has, whatever the letter case, spaces and underscores.
    /// Quotes stay in a name that follows a space, and a header can be written as a comment.
    pub(super) fn find(&self, names: &[&str]) -> Option<usize> {
        fn letters(name: &str) -> impl Iterator<Item = char> {
            name.chars().filter(|letter| !" _\"#".contains(*letter)).flat_map(char::to_lowercase)
        }
        let place = |wanted: &&str| {
            let exact = self.names.iter().position(|name| name == wanted);
            exact.or_else(|| self.names.iter().position(|name| letters(name).eq(letters(wanted))))
        };
        names.iter().find_map(place)
    }

    /// A column by its name, or else by its number from 1.
    pub(super) fn place_of(&self, wanted: &str) -> Option<usize> {
        self.find(&[wanted]).or(column_number(wanted))
    }

    /// Numbers the columns of a table that has no header.
    pub(super) fn numbered(cells: &Cells) -> Self {
        Self { names: (1..=cells.filled()).map(|number| number.to_string()).collect(), cells: cells.count }
    }

    pub(super) fn has(&self, names: &[&str]) -> bool {
        names.iter().all(|name| self.find(&[name]).is_some())
    }

    /// How many cells could be names.
    pub(super) fn words(&self) -> usize {
        self.names.iter().filter(|name| name.contains(char::is_alphabetic)).count()
    }
}

pub(super) fn column_number(wanted: &str) -> Option<usize> {
    wanted.trim().parse::<usize>().ok()?.checked_sub(1)
}

impl<'t, 'a> Table<'t, 'a> {
    pub(super) fn new(text: &'t mut Text<'a>, mut cells: Cells, header: Header, titles: &[Vec<u8>]) -> Self {
        let titles =
            titles.iter().map(|line| cells.split(line).to_vec()).filter(|row| !row.is_empty()).collect();
        let row = Row { header, cells, first_row_cells: None, numbers: Numbers::default() };
        Self { text, row, titles, notes: Vec::new(), has_begun: false }
    }

    /// Gives `take` the next row that could be a frame. False at the end.
    pub(super) fn next_row(&mut self, take: impl FnOnce(&mut Row) -> Result<(), RowError>) -> Result<bool> {
        for _ in 0..MAX_EMPTY_ROWS_IN_A_ROW {
            if !self.text.advance()? {
                return Ok(false);
            }
            if self.is_at_closing_marker() {
                return self.skip_the_rest().map(|()| false);
            }
            let cells = self.row.cells.split(self.text.line());
            // A spreadsheet's errors start with `#` too.
            let is_units = || {
                !self.has_begun && !self.text.line().iter().any(|byte| byte.is_ascii_digit() || *byte == b'#')
            };
            if cells.filled() == 0 || is_units() || cells.bytes(0).starts_with(b"# ") {
                continue;
            }
            let label = cells.bytes(0).strip_suffix(b":").unwrap_or(cells.bytes(0));
            if self.notes.len() < TOTALS.len()
                && TOTALS.iter().any(|total| label.eq_ignore_ascii_case(total.as_bytes()))
            {
                self.notes.push(format!(
                    "line {} (`{}`) is no frame, and was left out",
                    self.text.lines,
                    cells.get(0)
                ));
                continue;
            }
            self.has_begun = true;
            return match take(&mut self.row) {
                Ok(()) => Ok(true),
                Err(RowError::Damage(problem)) => self.text.reject(&problem).map(|()| true),
                Err(RowError::Fatal(error)) => Err(error),
            };
        }
        Err(ReadError::PastLimit(format!("{MAX_EMPTY_ROWS_IN_A_ROW} empty rows in a row")))
    }

    /// Android puts its table between two such lines, amid other output.
    fn is_at_closing_marker(&self) -> bool {
        let marker = self.titles.last().map(|cells| cells[0].as_bytes()).filter(|it| it.starts_with(b"---"));
        self.has_begun && marker == Some(self.text.line().trim_ascii())
    }

    fn skip_the_rest(&mut self) -> Result<()> {
        while self.text.advance()? {
            if self.row.cells.split(self.text.line()).to_vec() == self.row.header.names {
                return self.text.reject("a second table starts here; keep one in each file");
            }
        }
        Ok(())
    }
}

impl Row {
    /// If this row is another header with that name in it, it becomes the table's.
    pub(super) fn take_as_header_of(&mut self, name: &str) -> bool {
        let header = Header::of(&self.cells);
        let is_header =
            column_number(name).is_none() && header.has(&[name]) && header.names != self.header.names;
        if is_header {
            (self.header, self.first_row_cells) = (header, None);
        }
        is_header
    }

    pub(super) fn check_width(&mut self) -> Result<(), String> {
        self.check_width_is(self.header.names.len())
    }

    /// One cell too many or too few shifts every column after it.
    pub(super) fn check_width_is(&mut self, width: usize) -> Result<(), String> {
        let (count, filled) = (self.cells.count, self.cells.filled());
        // Some loggers end every row with a separator. Where that is a comma, only a point shows that it split no number.
        let has_point =
            || self.cells.separator != b',' || (0..filled).any(|cell| self.cells.bytes(cell).contains(&b'.'));
        let first = *self.first_row_cells.get_or_insert(count);
        let padded = if first > self.header.cells && has_point() { first } else { self.header.cells };
        if filled > width || count > padded {
            let found = if filled > width { filled } else { count };
            Err(format!("it has {found} cells and the header has {width}; a decimal comma does this"))
        } else if count < width {
            Err(format!("it has {count} cells and the header has {width}"))
        } else {
            Ok(())
        }
    }

    pub(super) fn number(&mut self, column: usize) -> Result<f64, String> {
        let parsed = self.numbers.parse(self.cells.bytes(column), self.cells.separator);
        parsed.map_err(|problem| self.complain(column, problem))
    }

    /// Returns `None` where the file has no such column or no value in it.
    pub(super) fn optional(&mut self, column: Option<usize>) -> Result<Option<f64>, String> {
        let is_given = |&column: &usize| {
            let cell = self.cells.bytes(column);
            !["", "NA", "N/A", "NaN", "-"].iter().any(|none| cell.eq_ignore_ascii_case(none.as_bytes()))
        };
        column.filter(is_given).map(|column| self.number(column)).transpose()
    }

    /// `ms` was read from `column`.
    pub(super) fn check_frame_time(&self, column: usize, ms: f64) -> Result<f64, String> {
        if (0.0..=MAX_FRAME_MS).contains(&ms) {
            Ok(ms)
        } else {
            Err(self.complain(column, "which no frame can take; a wrapped counter does this"))
        }
    }

    pub(super) fn complain(&self, column: usize, problem: &str) -> String {
        let name =
            self.header.names.get(column).map_or(format!("column {}", column + 1), |name| excerpt(name, 60));
        format!("`{name}` is `{}`, {problem}", excerpt(&self.cells.get(column), 40))
    }
}
