//! A trace's events in order of time, in bounded memory: sorted stretches go to temporary files and are merged.

use std::cmp::Ordering;
use std::collections::HashMap;
use std::fs::File;
use std::io::{self, BufReader, BufWriter, Read, Seek, Write};

use itertools::{Either, Itertools};

use crate::{ReadError, Result};

/// 32 MiB.
const MARKS_IN_MEMORY: usize = if cfg!(test) { 4 } else { 1 << 20 };
const MAX_OPEN: usize = 1_000_000;
const MARK_BYTES: usize = 25;

#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) struct Mark {
    pub at_us: f64,
    /// A whole span's length, or a counter's value.
    pub value: f64,
    pub name: u32,
    pub track: u32,
    pub kind: Kind,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum Kind {
    Whole,
    Begin,
    End,
    Instant,
    Counter,
}

#[derive(Default)]
pub(super) struct Sorter {
    marks: Vec<Mark>,
    spilled: Vec<File>,
    has_beginnings: bool,
}

impl Sorter {
    pub(super) fn push(&mut self, mark: Mark) -> io::Result<()> {
        self.has_beginnings |= mark.kind == Kind::Begin;
        self.marks.push(mark);
        if self.marks.len() == MARKS_IN_MEMORY { self.spill() } else { Ok(()) }
    }

    /// The places in time of the beginnings that have no end, in order.
    pub(super) fn unclosed(&mut self) -> Result<Vec<usize>> {
        let (mut stacks, mut open) = (HashMap::<u32, Vec<usize>>::new(), 0);
        if self.has_beginnings {
            self.for_each_in_order(|place, mark| {
                match mark.kind {
                    Kind::Begin if open == MAX_OPEN => {
                        return Err(ReadError::PastLimit(format!("{MAX_OPEN} open spans")));
                    }
                    Kind::Begin => {
                        stacks.entry(mark.track).or_default().push(place);
                        open += 1;
                    }
                    Kind::End => {
                        open -= usize::from(stacks.get_mut(&mark.track).and_then(Vec::pop).is_some())
                    }
                    _ => {}
                }
                Ok(())
            })?;
        }
        Ok(stacks.into_values().flatten().sorted().collect())
    }

    /// Visits each mark in order of time, with its place in that order. Marks that tie keep the file's order.
    pub(super) fn for_each_in_order(
        &mut self,
        mut each: impl FnMut(usize, Mark) -> Result<()>,
    ) -> Result<()> {
        self.marks.sort_by(Mark::order);
        self.spilled.iter_mut().try_for_each(Seek::rewind)?;
        let spilled = self.spilled.iter().map(|file| {
            let mut file = BufReader::with_capacity(1 << 16, file);
            Either::Left(std::iter::from_fn(move || Mark::read(&mut file).transpose()))
        });
        let stretches = spilled.chain([Either::Right(self.marks.iter().copied().map(Ok))]).enumerate();
        let merged =
            stretches.map(|(stretch, marks)| marks.map_ok(move |mark| (mark, stretch))).kmerge_by(|a, b| {
                match (a, b) {
                    (Ok(a), Ok(b)) => a.0.order(&b.0).then(a.1.cmp(&b.1)).is_lt(),
                    _ => a.is_err(),
                }
            });
        merged.enumerate().try_for_each(|(place, mark)| each(place, mark?.0))
    }

    fn spill(&mut self) -> io::Result<()> {
        self.marks.sort_by(Mark::order);
        let mut file = BufWriter::new(tempfile::tempfile()?);
        self.marks.drain(..).try_for_each(|mark| mark.write(&mut file))?;

        self.spilled.push(file.into_inner()?);
        Ok(())
    }
}

impl Mark {
    /// At one moment a parent comes before its children, and what has no length comes last.
    fn order(&self, other: &Self) -> Ordering {
        let reach = |mark: &Self| match mark.kind {
            Kind::Begin | Kind::End => f64::INFINITY,
            Kind::Whole => mark.value,
            Kind::Instant | Kind::Counter => -1.0,
        };
        self.at_us.total_cmp(&other.at_us).then_with(|| reach(other).total_cmp(&reach(self)))
    }

    fn write(self, file: &mut impl Write) -> io::Result<()> {
        let ids = u64::from(self.name) << 32 | u64::from(self.track);
        file.write_all(
            [self.at_us.to_bits(), self.value.to_bits(), ids].map(u64::to_ne_bytes).as_flattened(),
        )?;
        file.write_all(&[self.kind as u8])
    }

    fn read(file: &mut impl Read) -> io::Result<Option<Self>> {
        let mut bytes = [0; MARK_BYTES];
        match file.read_exact(&mut bytes) {
            Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => return Ok(None),
            read => read?,
        }
        let [at_us, value, ids] = std::array::from_fn(|word| u64::from_ne_bytes(bytes.as_chunks().0[word]));
        Ok(Some(Self {
            at_us: f64::from_bits(at_us),
            value: f64::from_bits(value),
            name: (ids >> 32) as u32,
            track: ids as u32,
            kind: [Kind::Whole, Kind::Begin, Kind::End, Kind::Instant, Kind::Counter]
                [usize::from(bytes[MARK_BYTES - 1])],
        }))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn spilling_to_files_gives_the_order_of_a_stable_sort() {
        for count in [3, 4, 8, 23] {
            let mark = |index: u32| Mark {
                at_us: f64::from(index * 7 % 3),
                value: f64::from(index % 4),
                name: index,
                track: index + 9,
                kind: [Kind::End, Kind::Whole, Kind::Begin, Kind::Counter, Kind::Instant][index as usize % 5],
            };
            let mut sorter = Sorter::default();
            (0..count).try_for_each(|index| sorter.push(mark(index))).unwrap();
            let mut merged = Vec::new();
            let keep = |_, mark| {
                merged.push(mark);
                Ok(())
            };
            sorter.for_each_in_order(keep).unwrap();
            assert_eq!(merged, (0..count).map(mark).sorted_by(Mark::order).collect_vec());
        }
    }
}
