//! Brings files up to date. Each chunk comes from the file itself, from another file of the folder, or from the store.

use std::borrow::Cow;
use std::collections::HashMap;
use std::fs::File;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

use super::shifts::{self, Shift};
use super::{download, survey};
use crate::chunk::{self, Chunk, Hash};
use crate::parallel;
use crate::transfer::Transfer;

/// What a file of the folder has now, as far as we know.
pub(super) struct Held<'a> {
    pub path: &'a Path,
    pub chunks: Cow<'a, [Chunk]>,
    /// The record vouches for it.
    pub is_trusted: bool,
}

pub(super) struct Edit<'a> {
    pub path: PathBuf,
    /// Nothing for a new file.
    pub had: Option<&'a [Chunk]>,
    pub wanted: &'a [Chunk],
}

pub(super) struct Plan<'a> {
    files: Vec<(&'a Edit<'a>, Vec<Shift>)>,
    gaps: Vec<Gap<'a>>,
    /// Copies of chunks from other places in the folder, which may be gone by the time that they are needed.
    spare: File,
}

/// A chunk, and the places that lack it once the shifts are done.
struct Gap<'a> {
    chunk: &'a Chunk,
    places: Vec<(&'a Path, u64)>,
    spare_offset: Option<u64>,
}

/// Call it before anything in the folder is changed.
pub(super) fn plan<'a>(
    transfer: &Transfer,
    edits: &'a [Edit<'a>],
    held: &[Held],
    folder: &Path,
    state: &Path,
) -> Result<Plan<'a>> {
    let (mut files, mut gaps, mut index_of) = (Vec::new(), Vec::<Gap>::new(), HashMap::<&Hash, usize>::new());
    for edit in edits {
        let (shifts, is_placed) = shifts::plan(edit.had.unwrap_or_default(), edit.wanted);
        files.push((edit, shifts));
        for ((chunk, offset), _) in
            edit.wanted.iter().zip(shifts::offsets(edit.wanted)).zip(is_placed).filter(|it| !it.1)
        {
            let index = *index_of.entry(&chunk.hash).or_insert_with(|| {
                gaps.push(Gap { chunk, places: Vec::with_capacity(1), spare_offset: None });
                gaps.len() - 1
            });
            ensure!(gaps[index].chunk == chunk, "the listing gives one chunk two sizes");
            gaps[index].places.push((&edit.path, offset));
        }
    }
    let spare =
        tempfile::tempfile_in(state).with_context(|| format!("cannot write to {}", state.display()))?;
    let (mut spare_bytes, mut buffer) = (0, Vec::new());
    for file in held {
        let mut offset = 0;
        for chunk in file.chunks.iter() {
            if let Some(&index) =
                index_of.get(&chunk.hash).filter(|&&index| gaps[index].spare_offset.is_none())
            {
                buffer.resize(chunk.size as usize, 0);
                let read =
                    File::open(folder.join(file.path)).and_then(|it| it.read_exact_at(&mut buffer, offset));
                if read.is_ok() && Chunk::of(&buffer) == *gaps[index].chunk {
                    spare.write_all_at(&buffer, spare_bytes)?;
                    gaps[index].spare_offset = Some(spare_bytes);
                    spare_bytes += u64::from(chunk.size);
                }
                transfer.go_on()?;
            }
            offset += u64::from(chunk.size);
        }
    }
    Ok(Plan { files, gaps, spare })
}

impl Plan<'_> {
    /// The folders exist by now, and nothing lies where a new file goes.
    pub(super) fn carry_out(self, transfer: &Transfer, listing: &str, total_bytes: u64) -> Result<()> {
        parallel::map(&self.files, |(edit, shifts), _| {
            let prepared = prepare(transfer, edit, shifts);
            prepared.with_context(|| format!("stopped writing {}", edit.path.display()))
        })?;
        let (at_hand, absent): (Vec<&Gap>, Vec<&Gap>) =
            self.gaps.iter().partition(|it| it.spare_offset.is_some());
        let (mut writer, mut buffer) = (Writer::default(), Vec::new());
        for gap in at_hand {
            buffer.resize(gap.chunk.size as usize, 0);
            self.spare.read_exact_at(&mut buffer, gap.spare_offset.unwrap_or_default())?;
            writer.fill(gap, &buffer)?;
            transfer.go_on()?;
        }
        writer.flush()?;
        drop(self.spare);

        let bytes_of = |gaps: &[&Gap]| -> u64 {
            gaps.iter().map(|it| u64::from(it.chunk.size) * it.places.len() as u64).sum()
        };
        transfer.expect(total_bytes, bytes_of(&absent))?;
        parallel::map(&chunk::batches(&absent, |gap| gap.chunk.size), |batch, _| {
            let (hashes, mut writer) =
                (Vec::from_iter(batch.iter().map(|gap| gap.chunk.hash)), Writer::default());
            download::chunks(transfer, listing, &hashes, |index, content| {
                writer.fill(batch[index], content)
            })?;
            writer.flush()?;
            transfer.advance(bytes_of(batch))
        })
        .map(drop)
    }
}

fn prepare(transfer: &Transfer, edit: &Edit, shifts: &[Shift]) -> Result<()> {
    if edit.had.is_none() {
        File::create_new(&edit.path)?;
        return transfer.go_on();
    }
    survey::set_mode(&edit.path, 0o600)?;
    let file = File::options().read(true).write(true).open(&edit.path)?;
    shifts::apply(&file, shifts, || transfer.go_on())?;
    Ok(file.set_len(chunk::bytes_of(edit.wanted))?)
}

/// Joins neighbouring chunks into one write. The kernel then caches the file in large pieces, which later shift faster.
#[derive(Default)]
struct Writer<'a> {
    start: Option<(&'a Path, u64)>,
    pending: Vec<u8>,
}

impl<'a> Writer<'a> {
    fn fill(&mut self, gap: &Gap<'a>, content: &[u8]) -> Result<()> {
        ensure!(content.len() == gap.chunk.size as usize, "the listing is wrong about a chunk's size");
        for &(path, offset) in &gap.places {
            let follows = self.start.is_some_and(|(last, start)| {
                std::ptr::eq(last, path) && start + self.pending.len() as u64 == offset
            });
            if !follows || self.pending.len() >= chunk::MAX_PACK_CONTENT {
                self.flush()?;
                self.start = Some((path, offset));
            }
            self.pending.extend_from_slice(content);
        }
        Ok(())
    }

    fn flush(&mut self) -> Result<()> {
        let Some((path, offset)) = self.start.take() else { return Ok(()) };
        let written =
            File::options().write(true).open(path).and_then(|it| it.write_all_at(&self.pending, offset));
        self.pending.clear();
        written.with_context(|| format!("cannot write {}", path.display()))
    }
}
