//! Walks a JSON document one value at a time, so that it may be huge, be cut, or have a trailing comma.

use pacegate_frames::text::excerpt;
use serde::de::DeserializeOwned;

use crate::text::Text;
use crate::{ReadError, Result};

const MAX_DEPTH: usize = 100;

pub(super) struct Cursor<'t, 'a> {
    text: &'t mut Text<'a>,
    /// How many bytes of the current line have been taken. Many traces are one line.
    column: usize,
}

/// Where a scan for a value's end stands.
#[derive(Default)]
struct Scan {
    depth: usize,
    in_string: bool,
    is_escaped: bool,
}

impl<'t, 'a> Cursor<'t, 'a> {
    pub(super) fn new(text: &'t mut Text<'a>) -> Self {
        Self { text, column: 0 }
    }

    /// The next byte that is not white space.
    pub(super) fn peek(&mut self) -> Result<Option<u8>> {
        loop {
            let unread = self.text.unread();
            if let Some(&next) = unread.trim_ascii_start().first() {
                self.take(unread.len() - unread.trim_ascii_start().len());
                return Ok(Some(next));
            } else if !self.text.read_more()? {
                return Ok(None);
            }
        }
    }

    /// Calls `each` with every key, in lower case, to take or skip its value.
    pub(super) fn members(&mut self, mut each: impl FnMut(&mut Self, &str) -> Result<()>) -> Result<()> {
        self.sequence(*b"{}", false, |json| {
            if json.peek()? != Some(b'"') {
                return Err(json.broken("a key"));
            }
            let key = String::from_utf8_lossy(json.value()?).trim_matches('"').to_ascii_lowercase();
            json.expect(b':')?;
            each(json, &key)
        })
    }

    pub(super) fn items(
        &mut self,
        may_stay_open: bool,
        each: impl FnMut(&mut Self) -> Result<()>,
    ) -> Result<()> {
        self.sequence(*b"[]", may_stay_open, each)
    }

    fn sequence(
        &mut self,
        [open, close]: [u8; 2],
        may_stay_open: bool,
        mut each: impl FnMut(&mut Self) -> Result<()>,
    ) -> Result<()> {
        self.expect(open)?;
        let mut needs_comma = false;
        loop {
            match self.peek()? {
                None if may_stay_open => return Ok(()),
                Some(next) if next == close => return self.expect(close),
                _ if needs_comma => self.expect(b',')?,
                _ => each(self)?,
            }
            needs_comma = !needs_comma;
        }
    }

    /// Returns `None` if the value is damaged.
    pub(super) fn parse<T: DeserializeOwned>(&mut self) -> Result<Option<T>> {
        match serde_json::from_str(&String::from_utf8_lossy(self.value()?)) {
            Ok(parsed) => Ok(Some(parsed)),
            Err(error) => self.reject(&error.to_string()).map(|()| None),
        }
    }

    /// The text of the next value.
    pub(super) fn value(&mut self) -> Result<&[u8]> {
        self.pass(true)?;
        Ok(self.text.line())
    }

    /// Passes a value of any size.
    pub(super) fn skip(&mut self) -> Result<()> {
        self.pass(false)
    }

    fn pass(&mut self, keep: bool) -> Result<()> {
        if self.peek()?.is_none_or(|next| b",:]}".contains(&next)) {
            return Err(self.broken("a value"));
        }
        let (mut scan, mut scanned) = (Scan::default(), 0);
        loop {
            let unread = self.text.unread();
            if let Some(length) = scan.end_in(&unread[scanned..])? {
                self.take(scanned + length);
                return Ok(());
            } else if keep {
                scanned = unread.len();
            } else {
                self.take(unread.len());
            }
            if !self.text.read_more()? {
                self.take(scanned);
                return Err(self.broken("a value"));
            }
        }
    }

    /// Records that the value just taken is unusable, which makes the capture invalid.
    pub(super) fn reject(&mut self, problem: &str) -> Result<()> {
        // The parser counts lines from the value's start.
        let problem = excerpt(problem.split(" at line ").next().unwrap_or(problem), 200);
        self.text.note_damage(format!("the value that ends at {} cannot be read: {problem}", self.place()))
    }

    fn expect(&mut self, sign: u8) -> Result<()> {
        if self.peek()? != Some(sign) {
            return Err(self.broken(&format!("`{}`", char::from(sign))));
        }
        self.take(1);
        Ok(())
    }

    fn take(&mut self, length: usize) {
        self.text.take(length);
        let taken = self.text.line();
        match memchr::memrchr(b'\n', taken) {
            Some(last) => {
                self.column = length - last - 1;
                self.text.lines += memchr::memchr_iter(b'\n', taken).count();
            }
            None => self.column += length,
        }
    }

    fn broken(&self, expected: &str) -> ReadError {
        ReadError::Broken(if self.text.unread().trim_ascii().is_empty() {
            format!("the capture is cut at {}", self.place())
        } else {
            format!("the JSON cannot be followed past {}, where {expected} was expected", self.place())
        })
    }

    fn place(&self) -> String {
        format!("line {}, column {}", self.text.lines + 1, self.column)
    }
}

impl Scan {
    /// How many of these bytes belong to the value, if it ends among them.
    fn end_in(&mut self, bytes: &[u8]) -> Result<Option<usize>> {
        for (at, &byte) in bytes.iter().enumerate() {
            match byte {
                _ if self.is_escaped => self.is_escaped = false,
                b'\\' if self.in_string => self.is_escaped = true,
                b'"' if self.in_string && self.depth == 0 => return Ok(Some(at + 1)),
                b'"' => self.in_string = !self.in_string,
                _ if self.in_string => {}
                b'{' | b'[' if self.depth == MAX_DEPTH => {
                    return Err(ReadError::PastLimit(format!("{MAX_DEPTH} levels of JSON")));
                }
                b'{' | b'[' => self.depth += 1,
                b'}' | b']' if self.depth == 1 => return Ok(Some(at + 1)),
                b'}' | b']' if self.depth > 1 => self.depth -= 1,
                b'}' | b']' | b',' | b' ' | b'\t' | b'\r' | b'\n' if self.depth == 0 => return Ok(Some(at)),
                _ => {}
            }
        }
        Ok(None)
    }
}
