//! Finds what the store has lost, and forgets it, so that the next sender sends it again.

use axum::body::Bytes;
use pacegate_api::ProjectId;
use pacegate_builds::chunk::PackReader;
use pacegate_store::chunks::packs::{self, Pack};
use tokio::task::block_in_place;

use super::BuildStore;
use crate::error::Result;
use crate::measurement_lock::BackgroundPermit;

/// Looks for every object of the project, and reads the `suspects` whole. One loss seldom comes alone, and finding
/// them one at a time would cost a rebuild for each.
pub(super) async fn search(
    store: &BuildStore,
    project_id: ProjectId,
    suspects: impl Future<Output = pacegate_store::Result<Vec<i64>>>,
    permit: &mut BackgroundPermit,
) -> Result<()> {
    *permit = None;
    let _alone = store.upkeep.lock().await;
    // Only now, since the search before this one may have cleared them.
    let suspects = suspects.await?;
    // The index first, so that every object that it names was written before the store is listed.
    let indexed = packs::list(&store.db, Some(project_id)).await?;
    let objects = store.objects.list(Some(project_id)).await?;
    for pack in &indexed {
        let is_there = objects.get(&pack.object).is_some_and(|object| object.bytes == pack.bytes as u64);
        if !is_there || suspects.contains(&pack.id) {
            store.lock.give_way(permit).await;
            check(store, pack, permit).await?;
        }
    }
    Ok(())
}

/// Forgets whatever of the pack is damaged, and gives the object's content if it is there.
pub(super) async fn check(
    store: &BuildStore,
    pack: &Pack,
    permit: &mut BackgroundPermit,
) -> Result<Option<Bytes>> {
    let whole = 0..pack.bytes as usize;
    let read = store.objects.read(&pack.object, pack.bytes as u64, std::slice::from_ref(&whole));
    let Some(content) = store.lock.wait_for(read, permit).await?.and_then(|mut parts| parts.pop()) else {
        tracing::warn!(object = pack.object, "the store for builds has lost an object");
        packs::lose(&store.db, pack, None).await?;
        return Ok(None);
    };
    let mut chunks = packs::chunks_of(&store.db, pack).await?;
    block_in_place(|| {
        chunks.retain(|(hash, at)| !content.get(at.place()).is_some_and(|frame| is_whole(frame, hash)))
    });
    if !chunks.is_empty() {
        tracing::warn!(
            object = pack.object,
            chunks = chunks.len(),
            "the store for builds has damaged chunks"
        );
        packs::lose(&store.db, pack, Some(&Vec::from_iter(chunks.iter().map(|(_, at)| at.slot)))).await?;
    }
    Ok(Some(content))
}

fn is_whole(frame: &[u8], hash: &[u8]) -> bool {
    PackReader::new(frame).is_ok_and(|mut reader| {
        reader
            .next_frame()
            .is_ok_and(|read| read.is_some_and(|it| it.chunk.hash == hash && it.place.end == frame.len()))
    })
}
