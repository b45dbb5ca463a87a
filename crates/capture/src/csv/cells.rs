//! One row's cells, in buffers that are used again for the next.

use std::borrow::Cow;

use csv_core::{ReadRecordResult, Reader, ReaderBuilder};

/// Unreal writes a few thousand at most.
const MAX_COLUMNS: usize = 16_384;

pub(super) struct Cells {
    pub separator: u8,
    /// With the empty ones at the end.
    pub count: usize,
    parser: Reader,
    text: Vec<u8>,
    ends: Vec<usize>,
}

impl Cells {
    pub(super) fn new(separator: u8) -> Self {
        let parser = ReaderBuilder::new().delimiter(separator).build();
        Self { separator, count: 0, parser, text: Vec::new(), ends: vec![0; MAX_COLUMNS] }
    }

    pub(super) fn split(&mut self, line: &[u8]) -> &Self {
        self.parser.reset();
        self.text.resize(line.len() + 1, 0);
        let (result, _, written, count) = self.parser.read_record(line, &mut self.text, &mut self.ends);
        self.count = count;
        if matches!(result, ReadRecordResult::InputEmpty) {
            self.count += self.parser.read_record(&[], &mut self.text[written..], &mut self.ends[count..]).3;
        }
        self
    }

    /// Without the empty cells at the end, with which a spreadsheet pads its rows.
    pub(super) fn filled(&self) -> usize {
        (0..self.count).rfind(|&index| !self.bytes(index).is_empty()).map_or(0, |last| last + 1)
    }

    /// Empty past the row's end.
    pub(super) fn bytes(&self, index: usize) -> &[u8] {
        let Some(&end) = self.ends[..self.count].get(index) else { return &[] };
        self.text[index.checked_sub(1).map_or(0, |previous| self.ends[previous])..end].trim_ascii()
    }

    pub(super) fn get(&self, index: usize) -> Cow<'_, str> {
        String::from_utf8_lossy(self.bytes(index))
    }

    pub(super) fn to_vec(&self) -> Vec<String> {
        (0..self.filled()).map(|index| self.get(index).into_owned()).collect()
    }
}
