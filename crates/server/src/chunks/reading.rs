//! Reads chunks from their packs.

use std::collections::HashMap;

use axum::body::Bytes;
use futures_util::{StreamExt, TryStreamExt, stream};
use itertools::Itertools;
use pacegate_api::ProjectId;
use pacegate_builds::chunk::{Hash, MAX_PACK_BYTES, MAX_PACK_CONTENT, PackReader};
use pacegate_store::chunks::listings::{self, Slots};
use pacegate_store::chunks::packs::{self, Location, Pack};
use tokio::task::block_in_place;

use super::{BuildStore, losses};
use crate::error::{AppError, ErrorKind, Result};
use crate::measurement_lock::BackgroundPermit;

/// A bucket is slow to answer, and a build that is many commits old lies in many packs.
const PACKS_AT_ONCE: usize = 4;

/// Gives a pack of these chunks, which the listing must have. A loss is recorded before it is answered.
pub(crate) async fn for_fetcher(
    store: &BuildStore,
    (project_id, listing_id): (ProjectId, i64),
    hashes: &[Hash],
    verify: bool,
    permit: &mut BackgroundPermit,
) -> Result<Vec<u8>> {
    let (db, mut slots) = (&store.db, Slots::default());
    let found = Vec::from_iter(packs::locate(db, project_id, hashes).await?.into_iter().flatten());
    found.iter().for_each(|location| slots.insert(location.pack_id, location.slot));
    if found.len() < hashes.len() || !listings::has_all(db, listing_id, &slots).await? {
        let is_gone = listings::packs_of(db, listing_id).await?.is_empty();
        return Err(if is_gone {
            lost()
        } else {
            AppError::invalid("the build does not have all of these chunks")
        });
    }
    let read = store.lock.wait_for(frames(store, &found), permit).await?;
    if let Some(pack) = read.filter(|pack| !verify || block_in_place(|| unpacked(pack, hashes)).is_some()) {
        return Ok(pack);
    }
    losses::search(store, project_id, listings::packs_of(db, listing_id), permit).await?;
    match listings::packs_of(db, listing_id).await?.is_empty() {
        true => Err(lost()),
        false => Err(AppError::new(ErrorKind::Unavailable, "these chunks have just moved; ask again")),
    }
}

/// Verified, for the server's own use. It records no loss.
pub(super) async fn contents(
    store: &BuildStore,
    project_id: ProjectId,
    hashes: &[Hash],
    permit: &mut BackgroundPermit,
) -> Result<Vec<Vec<u8>>> {
    let found = Vec::from_iter(packs::locate(&store.db, project_id, hashes).await?.into_iter().flatten());
    let pack = store.lock.wait_for(frames(store, &found), permit).await?;
    pack.and_then(|pack| unpacked(&pack, hashes)).ok_or_else(lost)
}

pub(crate) fn lost() -> AppError {
    AppError::new(ErrorKind::BuildLost, "the store no longer has all of this build")
}

/// Nothing if a pack is gone. If one has just been rewritten, the bytes are wrong, and no hash will match.
async fn frames(store: &BuildStore, found: &[Location]) -> Result<Option<Vec<u8>>> {
    let (mut length, mut content) = (0, 0);
    let mut by_pack = HashMap::<i64, Vec<(usize, Location)>>::new();
    for location in found {
        by_pack.entry(location.pack_id).or_default().push((length, *location));
        length += location.length as usize;
        content += location.size as usize;
    }
    if length > MAX_PACK_BYTES || content > MAX_PACK_CONTENT {
        return Err(AppError::new(ErrorKind::TooLarge, "ask for at most 4 MiB of chunks at a time"));
    }
    let packs = packs::get(&store.db, &by_pack.keys().copied().collect_vec()).await?;
    if packs.len() < by_pack.len() {
        return Ok(None);
    }
    let reads = Vec::from_iter(packs.iter().map(|pack| read_from(store, pack, &by_pack[&pack.id])));
    let (mut reads, mut answer) = (stream::iter(reads).buffer_unordered(PACKS_AT_ONCE), vec![0; length]);
    while let Some(read) = reads.try_next().await? {
        let Some(parts) = read else { return Ok(None) };
        for (offset, part) in parts {
            answer[offset..][..part.len()].copy_from_slice(&part);
        }
    }
    Ok(Some(answer))
}

/// Each of `wanted` comes with its offset in the answer.
async fn read_from(
    store: &BuildStore,
    pack: &Pack,
    wanted: &[(usize, Location)],
) -> Result<Option<Vec<(usize, Bytes)>>> {
    let places = Vec::from_iter(wanted.iter().map(|(_, location)| location.place()));
    let parts = store.objects.read(&pack.object, pack.bytes as u64, &places).await?;
    Ok(parts.map(|parts| wanted.iter().map(|(offset, _)| *offset).zip(parts).collect()))
}

fn unpacked(pack: &[u8], hashes: &[Hash]) -> Option<Vec<Vec<u8>>> {
    let mut reader = PackReader::new(pack).ok()?;
    let next = |hash: &Hash| {
        let frame = reader.next_frame().ok()??;
        (frame.chunk.hash == *hash).then(|| frame.content.to_vec())
    };
    hashes.iter().map(next).collect()
}
