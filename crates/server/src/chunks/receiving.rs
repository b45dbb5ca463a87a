//! Takes in packs and listings. Nothing is recorded that the server has not checked for itself.

use std::collections::HashSet;

use axum::body::Bytes;
use pacegate_api::{ListingState, MAX_MISSING_CHUNKS, ProjectId, StoredFiles};
use pacegate_builds::chunk::{self, Chunk, Hash, PackReader};
use pacegate_builds::listing::{self, ListingReader, Record};
use pacegate_store::chunks::listings::{self, Slots};
use pacegate_store::chunks::packs::{self, Location, NewChunk};
use tokio::task::block_in_place;

use super::{BuildStore, losses, reading, sweeping};
use crate::error::{AppError, ErrorKind, Result};
use crate::measurement_lock::BackgroundPermit;

const LOOKUPS_AT_ONCE: usize = 16_384;

pub(crate) async fn add_pack(
    store: &BuildStore,
    project_id: ProjectId,
    pack: Bytes,
    permit: &mut BackgroundPermit,
) -> Result<()> {
    let chunks = block_in_place(|| verified(&pack)).map_err(|error| AppError::invalid(error.to_string()))?;
    if chunks.is_empty() {
        return Err(AppError::invalid("the pack has no chunks"));
    }
    sweeping::make_room(store, pack.len() as u64, permit).await?;
    let object = store.lock.wait_for(store.objects.put(project_id, pack), permit).await?;
    Ok(packs::add(&store.db, project_id, &object, &chunks).await?)
}

fn verified(pack: &[u8]) -> anyhow::Result<Vec<NewChunk>> {
    let (mut reader, mut chunks) = (PackReader::new(pack)?, Vec::new());
    while let Some(frame) = reader.next_frame()? {
        chunks.push(NewChunk { hash: frame.chunk.hash, size: frame.chunk.size, place: frame.place });
    }
    Ok(chunks)
}

/// Accepts the listing if it is valid and the project has all its chunks, and else says which it lacks.
pub(crate) async fn offer(store: &BuildStore, project_id: ProjectId, root: Hash) -> Result<ListingState> {
    let (name, mut permit) = (chunk::to_hex(&root), store.lock.background_permit().await);
    let known = listings::renew(&mut *store.db.acquire().await?, project_id, &name).await?;
    if let Some(files) = known {
        return Ok(ListingState::Stored(files));
    }
    let mut check = Check { store, project_id, slots: Slots::default(), missing: HashSet::new() };
    let reader = match check.read_listing(root, &mut permit).await {
        Err(error) if error.kind == ErrorKind::BuildLost => {
            losses::search(store, project_id, std::future::ready(Ok(check.slots.packs())), &mut permit)
                .await?;
            return Err(changed());
        }
        read => read?,
    };
    if !check.missing.is_empty() {
        packs::want(&store.db, project_id, &check.slots).await?;
        let missing = check.missing.iter().take(MAX_MISSING_CHUNKS);
        return Ok(ListingState::Missing(missing.map(chunk::to_hex).collect()));
    }
    reader.finish().map_err(invalid)?;
    let files = StoredFiles { listing: name, files: reader.files, bytes: reader.bytes };
    match listings::add(&store.db, project_id, &files, &check.slots).await? {
        true => Ok(ListingState::Stored(files)),
        false => Err(changed()),
    }
}

struct Check<'a> {
    store: &'a BuildStore,
    project_id: ProjectId,
    slots: Slots,
    missing: HashSet<Hash>,
}

impl Check<'_> {
    /// It stops early where it cannot read on, or has found enough that is missing.
    async fn read_listing(&mut self, root: Hash, permit: &mut BackgroundPermit) -> Result<ListingReader> {
        let (mut reader, mut chunks) = (ListingReader::default(), Vec::new());
        self.look_up(&[root]).await?;
        if !self.missing.is_empty() {
            return Ok(reader);
        }
        let root = reading::contents(self.store, self.project_id, &[root], permit).await?.concat();
        let pieces = listing::pieces_of(&root).map_err(invalid)?;
        self.look_up(pieces).await?;
        if !self.missing.is_empty() {
            return Ok(reader);
        }
        for batch in pieces.chunks(listing::PIECES_AT_ONCE) {
            for piece in reading::contents(self.store, self.project_id, batch, permit).await? {
                let read = reader.read(&piece, |record| {
                    if let Record::Chunk(chunk) = record {
                        chunks.push(chunk);
                    }
                });
                read.map_err(invalid)?;
                if chunks.len() >= LOOKUPS_AT_ONCE {
                    self.check_chunks(&std::mem::take(&mut chunks)).await?;
                }
            }
            if self.missing.len() >= MAX_MISSING_CHUNKS {
                break;
            }
            self.store.lock.give_way(permit).await;
        }
        self.check_chunks(&chunks).await?;
        Ok(reader)
    }

    async fn check_chunks(&mut self, chunks: &[Chunk]) -> Result<()> {
        let found = self.look_up(&Vec::from_iter(chunks.iter().map(|chunk| chunk.hash))).await?;
        match chunks
            .iter()
            .zip(found)
            .all(|(chunk, found)| found.is_none_or(|it| it.size as u32 == chunk.size))
        {
            true => Ok(()),
            false => Err(invalid(anyhow::anyhow!("it is wrong about a chunk's size"))),
        }
    }

    async fn look_up(&mut self, hashes: &[Hash]) -> Result<Vec<Option<Location>>> {
        let found = packs::locate(&self.store.db, self.project_id, hashes).await?;
        for (hash, location) in hashes.iter().zip(&found) {
            match location {
                Some(location) => self.slots.insert(location.pack_id, location.slot),
                None => _ = self.missing.insert(*hash),
            }
        }
        Ok(found)
    }
}

fn invalid(error: anyhow::Error) -> AppError {
    AppError::invalid(format!("the listing is not valid: {error:#}"))
}

fn changed() -> AppError {
    AppError::new(ErrorKind::Unavailable, "chunks of this build have just left the store; offer it again")
}
