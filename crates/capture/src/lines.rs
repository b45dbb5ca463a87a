//! The non-blank lines of a capture, within limits, with a record of those that were damaged.

use std::io::{self, BufRead};

use pacegate_core::text::{counted, excerpt};

use crate::ReadError;

const MAX_LINE_MIB: u64 = 16;
const MAX_TEXT_GIB: u64 = 8;
const MAX_DAMAGED_LINES: usize = 1000;
const MAX_BLANK_LINES_IN_A_ROW: usize = 100_000;

pub(crate) struct Lines<R> {
    source: R,
    line: Vec<u8>,
    number: usize,
    bytes: u64,
    damaged: usize,
    first_damage: Option<String>,
}

impl<R: BufRead> Lines<R> {
    pub(crate) fn new(source: R) -> Self {
        Self { source, line: Vec::new(), number: 0, bytes: 0, damaged: 0, first_damage: None }
    }

    /// Moves to the next line that is not blank. False at the end, or where a compressed stream breaks off.
    pub(crate) fn advance(&mut self) -> Result<bool, ReadError> {
        for _ in 0..MAX_BLANK_LINES_IN_A_ROW {
            self.number += 1;
            let length = match self.read_line() {
                Ok(0) => return Ok(false),
                Ok(length) => length as u64,
                Err(error) => {
                    self.note_damage(format!("the file is cut or corrupt at line {}: {error}", self.number))?;
                    return Ok(false);
                }
            };
            self.bytes += length;
            if length > MAX_LINE_MIB << 20 {
                return Err(ReadError::PastLimit(format!(
                    "{MAX_LINE_MIB} MiB a line, at line {}",
                    self.number
                )));
            }
            if self.bytes > MAX_TEXT_GIB << 30 {
                return Err(ReadError::PastLimit(format!("{MAX_TEXT_GIB} GiB of text")));
            }
            if !self.text().is_empty() {
                return Ok(true);
            }
        }
        Err(ReadError::PastLimit(format!("{MAX_BLANK_LINES_IN_A_ROW} blank lines in a row")))
    }

    /// A line ends in LF, CRLF or, from a Mac spreadsheet, CR alone.
    fn read_line(&mut self) -> io::Result<usize> {
        if self.line.ends_with(b"\r") && self.source.fill_buf()?.starts_with(b"\n") {
            self.source.consume(1);
        }
        self.line.clear();
        while self.line.len() as u64 <= MAX_LINE_MIB << 20 {
            let buffer = self.source.fill_buf()?;
            let end = memchr::memchr2(b'\n', b'\r', buffer);
            let length = end.map_or(buffer.len(), |end| end + 1);
            self.line.extend_from_slice(&buffer[..length]);
            self.source.consume(length);
            if end.is_some() || length == 0 {
                break;
            }
        }
        Ok(self.line.len())
    }

    pub(crate) fn text(&self) -> &[u8] {
        self.line.trim_ascii()
    }

    /// The line with its leading separators, which matter when they are tabs.
    pub(crate) fn row(&self) -> &[u8] {
        &self.line
    }

    pub(crate) fn number(&self) -> usize {
        self.number
    }

    /// Records that the current line is unusable, which makes the capture invalid.
    pub(crate) fn reject(&mut self, problem: &str) -> Result<(), ReadError> {
        self.note_damage(if matches!(self.line.last(), Some(b'\n' | b'\r')) {
            format!("line {} cannot be read: {}", self.number, excerpt(problem, 200))
        } else {
            format!("the capture is cut in the middle of line {}", self.number)
        })
    }

    pub(crate) fn damage(&self) -> Option<String> {
        let first = self.first_damage.clone()?;
        Some(if self.damaged > 1 {
            format!("{first} ({} in all)", counted(self.damaged, "damaged line"))
        } else {
            first
        })
    }

    fn note_damage(&mut self, description: String) -> Result<(), ReadError> {
        self.damaged += 1;
        let first = self.first_damage.get_or_insert(description);
        if self.damaged > MAX_DAMAGED_LINES {
            return Err(ReadError::Unusable(format!("{first} (over {MAX_DAMAGED_LINES} damaged lines)")));
        }
        Ok(())
    }
}
