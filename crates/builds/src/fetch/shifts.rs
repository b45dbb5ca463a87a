//! Moves the chunks that a file keeps to their new places within it, which costs far less than writing a new file.
//!
//! Only chunks that keep their order are moved. Those that go towards the start go first to last, and the others last
//! to first, so that none lands on one that has yet to move.

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::sync::mpsc;
use std::thread;

use anyhow::Result;

use crate::chunk::Chunk;

const STEP_BYTES: u64 = 512 << 10;
const STEPS_AHEAD: usize = 4;

#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) struct Shift {
    from: u64,
    to: u64,
    length: u64,
}

/// Also says which of the `wanted` chunks are in place after them.
pub(super) fn plan(had: &[Chunk], wanted: &[Chunk]) -> (Vec<Shift>, Vec<bool>) {
    let (from, to) = (offsets(had), offsets(wanted));
    let (mut shifts, mut is_placed) = (Vec::<Shift>::new(), vec![false; wanted.len()]);
    for (new, old) in longest_in_order(&matches(had, wanted)) {
        is_placed[new] = true;
        let next = Shift { from: from[old], to: to[new], length: wanted[new].size.into() };
        match shifts.last_mut() {
            Some(last) if (last.from + last.length, last.to + last.length) == (next.from, next.to) => {
                last.length += next.length;
            }
            _ if next.from != next.to => shifts.push(next),
            _ => {}
        }
    }
    (shifts, is_placed)
}

/// One thread reads ahead while the other writes, which halves the time. A file takes only one writer at once.
pub(super) fn apply(file: &File, shifts: &[Shift], go_on: impl Fn() -> Result<()>) -> Result<()> {
    if shifts.is_empty() {
        return Ok(());
    }
    let steps = |&Shift { from, to, length }: &Shift| {
        (0..length.div_ceil(STEP_BYTES)).map(|step| step * STEP_BYTES).map(move |done| Shift {
            from: from + done,
            to: to + done,
            length: STEP_BYTES.min(length - done),
        })
    };
    let down = shifts.iter().filter(|it| it.to < it.from).flat_map(steps);
    let up = shifts.iter().filter(|it| it.to > it.from).flat_map(steps).rev();
    thread::scope(|scope| {
        let ((to_writer, read), (to_reader, written)) = (mpsc::sync_channel(STEPS_AHEAD), mpsc::channel());
        scope.spawn(move || {
            down.chain(up).try_for_each(|step| {
                let mut buffer: Vec<u8> = written.try_recv().unwrap_or_default();
                buffer.resize(step.length as usize, 0);
                to_writer.send(file.read_exact_at(&mut buffer, step.from).map(|()| (buffer, step.to))).ok()
            })
        });
        for step in read {
            let (buffer, offset) = step?;
            file.write_all_at(&buffer, offset)?;
            to_reader.send(buffer).ok();
            go_on()?;
        }
        Ok(())
    })
}

pub(super) fn offsets(chunks: &[Chunk]) -> Vec<u64> {
    chunks.iter().scan(0, |end, chunk| Some(std::mem::replace(end, *end + u64::from(chunk.size)))).collect()
}

/// Pairs of a new index and an old one. Of equal chunks, it takes the next after the last match.
fn matches(had: &[Chunk], wanted: &[Chunk]) -> Vec<(usize, usize)> {
    let mut sorted = Vec::from_iter(0..had.len());
    sorted.sort_unstable_by_key(|&old| (&had[old].hash, old));
    let mut pairs: Vec<(usize, usize)> = Vec::new();
    for (new, chunk) in wanted.iter().enumerate() {
        let next = pairs.last().map_or(0, |(_, old)| old + 1);
        let at = sorted.partition_point(|&old| (&had[old].hash, old) < (&chunk.hash, next));
        let mut nearest = sorted.get(at).into_iter().chain(sorted[..at].last());
        pairs.extend(nearest.find(|&&old| had[old] == *chunk).map(|&old| (new, old)));
    }
    pairs
}

/// The longest run of `pairs`, with gaps, whose old indexes rise.
fn longest_in_order(pairs: &[(usize, usize)]) -> Vec<(usize, usize)> {
    let (mut ends, mut before) = (Vec::<usize>::new(), Vec::new());
    for (index, &(_, old)) in pairs.iter().enumerate() {
        let length = ends.partition_point(|&end| pairs[end].1 < old);
        before.push(ends[..length].last().copied());
        match ends.get_mut(length) {
            Some(end) => *end = index,
            None => ends.push(index),
        }
    }
    let mut run = Vec::from_iter(std::iter::successors(ends.last().copied(), |&index| before[index]));
    run.reverse();
    run.into_iter().map(|index| pairs[index]).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each letter is a chunk with a size of its own. Gives those that are in place afterwards.
    fn kept(had: &str, wanted: &str) -> String {
        let content = |letter: u8| {
            let mut bytes = vec![0; 30_011 * usize::from(letter - b'a' + 1)];
            blake3::Hasher::new().update(&[letter]).finalize_xof().fill(&mut bytes);
            bytes
        };
        let chunks = |text: &str| Vec::from_iter(text.bytes().map(|letter| Chunk::of(&content(letter))));
        let file = tempfile::tempfile().unwrap();
        file.write_all_at(&Vec::from_iter(had.bytes().map(content)).concat(), 0).unwrap();
        let (shifts, is_placed) = plan(&chunks(had), &chunks(wanted));
        apply(&file, &shifts, || Ok(())).unwrap();
        let placed = wanted.bytes().zip(offsets(&chunks(wanted))).zip(is_placed).filter(|it| it.1);
        let check = |((letter, offset), _)| {
            let mut found = vec![0; content(letter).len()];
            file.read_exact_at(&mut found, offset).unwrap();
            assert!(found == content(letter), "{had} to {wanted}");
            char::from(letter)
        };
        placed.map(check).collect()
    }

    #[test]
    fn chunks_that_keep_their_order_survive_any_mix_of_insertions_and_removals() {
        assert_eq!(kept("defgh", "adefgh"), "defgh");
        assert_eq!(kept("adefgh", "defgh"), "defgh");
        assert_eq!(kept("bchdeafg", "abcdekfg"), "bcdefg");
        assert_eq!(kept("abcdef", "fabcde"), "abcde");
        assert_eq!(kept("aaabaaa", "caaabaaaa"), "aaabaaa");
        assert_eq!(kept("abc", "def"), "");
    }
}
