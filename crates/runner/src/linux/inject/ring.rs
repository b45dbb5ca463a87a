//! Reads one process's ring while it is written. The game can write anything to it, so nothing is trusted.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::path::Path;

use pacegate_inject::wire::{Record, SLOT_BYTES, SLOT_WORDS, SLOTS, header};

pub(super) type Slot = [u8; SLOT_BYTES];

pub(super) struct Ring {
    pub pid: u32,
    pub opened_ns: u64,
    /// Records that were written over before we came to them.
    pub lost: u64,
    file: File,
    next: u64,
}

impl Ring {
    pub(super) fn new(path: &Path, file: File) -> Option<Self> {
        let (pid, opened_ns) = path.file_stem()?.to_str()?.split_once('-')?;
        Some(Self { pid: pid.parse().ok()?, opened_ns: opened_ns.parse().ok()?, lost: 0, file, next: 0 })
    }

    /// False once the process has ended, or become another program.
    pub(super) fn is_mapped(&self) -> bool {
        self.file.try_lock().is_err()
    }

    /// Its code, if the process has called `exit`.
    pub(super) fn exit_code(&self) -> io::Result<Option<i32>> {
        let words = self.header()?;
        Ok((words[header::EXITED_NS] != 0).then_some(words[header::EXIT_CODE] as i32))
    }

    /// The slots that have been finished since the last call. A killed writer leaves one that never is.
    pub(super) fn take(&mut self, has_writer: bool) -> io::Result<Vec<Slot>> {
        let count = self.header()?[header::WRITTEN].saturating_sub(self.next).min(SLOTS as u64) as usize;
        let is_finished = |&(slot, number): &(&Slot, u64)| words(slot)[0] == number.wrapping_add(1);
        let first_pass = self.slots(count)?;
        let numbered = || first_pass.iter().zip(self.next..);
        let count = if has_writer { numbered().take_while(is_finished).count() } else { count };
        // A copy is not made in order, so only a second one is sure to hold what the first saw finished.
        let second_pass = self.slots(count)?;
        let written = self.header()?[header::WRITTEN];
        if written.saturating_sub(self.next) > SLOTS as u64 {
            self.lost = self.lost.saturating_add(written - self.next);
            self.next = written.min(u64::MAX / 2);
            return Ok(Vec::new());
        }
        let slots = second_pass.iter().zip(self.next..).filter(is_finished).map(|(slot, _)| *slot).collect();
        self.next += count as u64;
        Ok(slots)
    }

    fn header(&self) -> io::Result<[u64; SLOT_WORDS]> {
        let mut slot = [0; SLOT_BYTES];
        self.file.read_exact_at(&mut slot, 0).map(|()| words(&slot))
    }

    fn slots(&self, count: usize) -> io::Result<Vec<Slot>> {
        let (mut slots, first) = (vec![[0; SLOT_BYTES]; count], self.next as usize % SLOTS);
        let (to_the_end, wrapped) = slots.split_at_mut(count.min(SLOTS - first));
        self.file.read_exact_at(to_the_end.as_flattened_mut(), ((1 + first) * SLOT_BYTES) as u64)?;
        self.file.read_exact_at(wrapped.as_flattened_mut(), SLOT_BYTES as u64)?;
        Ok(slots)
    }
}

fn words(slot: &Slot) -> [u64; SLOT_WORDS] {
    std::array::from_fn(|index| u64::from_ne_bytes(slot.as_chunks().0[index]))
}

pub(super) fn decode(slot: &Slot) -> Option<Record> {
    let [_, words @ ..] = words(slot);
    Record::decode(&words)
}

#[cfg(test)]
mod tests {
    use pacegate_inject::wire::FILE_BYTES;

    use super::*;

    /// A ring to which these records were written, all of them finished but `unfinished`.
    fn write(ring: &Ring, numbers: std::ops::Range<u64>, unfinished: Option<u64>) {
        ring.file.write_all_at(&numbers.end.to_ne_bytes(), 0).unwrap();
        for number in numbers {
            let mark = if Some(number) == unfinished { 0 } else { number + 1 };
            ring.file
                .write_all_at(&mark.to_ne_bytes(), (1 + number % SLOTS as u64) * SLOT_BYTES as u64)
                .unwrap();
        }
    }

    fn taken(ring: &mut Ring, has_writer: bool) -> Vec<u64> {
        ring.take(has_writer).unwrap().iter().map(|slot| words(slot)[0] - 1).collect()
    }

    #[test]
    fn records_come_once_and_in_order_or_are_counted_as_lost() {
        let mut ring = Ring::new(Path::new("7-9.ring"), tempfile::tempfile().unwrap()).unwrap();
        ring.file.set_len(FILE_BYTES as u64).unwrap();
        let size = SLOTS as u64;
        write(&ring, 0..4, Some(2));
        assert_eq!(taken(&mut ring, true), [0, 1]);
        assert_eq!(taken(&mut ring, false), [3], "its writer was killed");
        write(&ring, 4..size + 2, None);
        assert!(taken(&mut ring, true).into_iter().eq(4..size + 2));
        assert_eq!(ring.lost, 0);
        write(&ring, size + 2..2 * size + 3, None);
        assert_eq!((taken(&mut ring, true), ring.lost), (Vec::new(), size + 1));
    }
}
