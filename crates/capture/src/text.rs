//! A window on a capture's text, with a record of where it was damaged.

use std::io::ErrorKind;
use std::ops::Range;

use pacegate_frames::text::{counted, excerpt};

use crate::unpack::Source;
use crate::{ReadError, Result};

const MAX_LINE_MIB: usize = 16;
const MAX_DAMAGED_LINES: usize = 1000;
const MAX_BLANK_LINES_IN_A_ROW: usize = 2_000_000;
const READ_BYTES: usize = 1 << 16;

#[derive(Default)]
pub(crate) struct Text<'a> {
    /// It is `None` after its end.
    source: Option<Source<'a>>,
    buffer: Vec<u8>,
    unread: Range<usize>,
    line: Range<usize>,
    /// How many lines have been taken.
    pub lines: usize,
    damaged: usize,
    first_damage: Option<String>,
}

impl<'a> Text<'a> {
    pub(crate) fn new(source: Source<'a>) -> Self {
        Self { source: Some(source), ..Self::default() }
    }

    pub(crate) fn unread(&self) -> &[u8] {
        &self.buffer[self.unread.clone()]
    }

    /// Makes the next `length` bytes the current line.
    pub(crate) fn take(&mut self, length: usize) {
        self.line = self.unread.start..self.unread.start + length;
        self.unread.start = self.line.end;
    }

    /// Lengthens what is unread. False at the end, or where a compressed stream breaks off.
    pub(crate) fn read_more(&mut self) -> Result<bool> {
        let kept = self.unread.len();
        if kept > MAX_LINE_MIB << 20 {
            let line = self.lines + 1;
            return Err(ReadError::PastLimit(format!(
                "{MAX_LINE_MIB} MiB a line or JSON value, at line {line}"
            )));
        }
        let mut buffer = std::mem::take(&mut self.buffer);
        if self.unread.start > 0 {
            buffer.copy_within(self.unread.clone(), 0);
        }
        buffer.resize(buffer.len().max(kept + READ_BYTES), 0);
        let read = self.read_into(&mut buffer[kept..]);
        (self.buffer, self.line, self.unread) = (buffer, 0..0, 0..kept + *read.as_ref().unwrap_or(&0));
        Ok(read? > 0)
    }

    fn read_into(&mut self, space: &mut [u8]) -> Result<usize> {
        match self.source.as_mut().map_or(Ok(0), |source| source.read(space)) {
            Ok(0) => {}
            Ok(length) => return Ok(length),
            Err(error) if error.kind() == ErrorKind::FileTooLarge => {
                return Err(ReadError::PastLimit(error.to_string()));
            }
            Err(error) if error.kind() == ErrorKind::OutOfMemory => return Err(error.into()),
            Err(error) => {
                self.note_damage(format!("the file is cut or corrupt after line {}: {error}", self.lines))?
            }
        }
        self.source = None;
        Ok(0)
    }

    /// Moves to the next line that is not blank. A line ends in LF, CRLF or, from a Mac spreadsheet, CR alone.
    pub(crate) fn advance(&mut self) -> Result<bool> {
        for _ in 0..MAX_BLANK_LINES_IN_A_ROW {
            let mut searched = 0;
            let length = loop {
                let unread = self.unread();
                let end = memchr::memchr2(b'\n', b'\r', &unread[searched..]).map(|at| searched + at);
                match end.map(|end| (end, &unread[end..])) {
                    Some((end, [b'\r', b'\n', ..])) => break end + 2,
                    Some((end, [b'\n', ..] | [_, _, ..])) => break end + 1,
                    _ => searched = unread.len().saturating_sub(1),
                }
                if !self.read_more()? {
                    break self.unread.len();
                }
            };
            if length == 0 {
                return Ok(false);
            }
            self.take(length);
            self.lines += 1;
            if !self.line().trim_ascii().is_empty() {
                return Ok(true);
            }
        }
        Err(ReadError::PastLimit(format!("{MAX_BLANK_LINES_IN_A_ROW} blank lines in a row")))
    }

    /// Returns the current line, with its line end.
    pub(crate) fn line(&self) -> &[u8] {
        &self.buffer[self.line.clone()]
    }

    pub(crate) fn has_line_end(&self) -> bool {
        matches!(self.line().last(), Some(b'\n' | b'\r'))
    }

    /// Fills `block` with whole lines, for the caller to count or to put back. Returns their length.
    pub(crate) fn take_block(&mut self, block: &mut [u8]) -> Result<usize> {
        let mut filled = self.unread.len();
        let Some(start) = block.get_mut(..filled) else { return Ok(0) };
        start.copy_from_slice(self.unread());
        while filled < block.len() && self.source.is_some() {
            filled += self.read_into(&mut block[filled..])?;
        }
        let length = memchr::memrchr(b'\n', &block[..filled]).map_or(0, |last| last + 1);
        self.unread = 0..0;
        self.put_back(&block[length..filled]);
        Ok(length)
    }

    /// Makes the next `advance` read the current line again.
    pub(crate) fn put_line_back(&mut self) {
        self.unread.start = self.line.start;
        self.lines -= 1;
    }

    pub(crate) fn put_back(&mut self, bytes: &[u8]) {
        self.buffer = [bytes, self.unread()].concat();
        (self.line, self.unread) = (0..0, 0..self.buffer.len());
    }

    /// Records that the current line is unusable, which makes the capture invalid.
    pub(crate) fn reject(&mut self, problem: &str) -> Result<()> {
        self.note_damage(if self.has_line_end() {
            format!("line {} cannot be read: {}", self.lines, excerpt(problem, 300))
        } else {
            format!("the capture is cut in the middle of line {}", self.lines)
        })
    }

    pub(crate) fn note_damage(&mut self, description: String) -> Result<()> {
        self.damaged += 1;
        let first = self.first_damage.get_or_insert(description);
        if self.damaged > MAX_DAMAGED_LINES {
            return Err(ReadError::Unusable(format!("{first} (over {MAX_DAMAGED_LINES} damaged places)")));
        }
        Ok(())
    }

    pub(crate) fn damage(&self) -> Option<String> {
        let first = self.first_damage.clone()?;
        Some(if self.damaged > 1 {
            format!("{first} ({} in all)", counted(self.damaged, "damaged place"))
        } else {
            first
        })
    }
}
