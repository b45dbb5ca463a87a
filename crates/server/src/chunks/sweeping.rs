//! Keeps the store within its retention period and its cap.

use std::time::Duration;

use chrono::Utc;
use itertools::Itertools;
use pacegate_api::ProjectId;
use pacegate_store::chunks::sweeping as index;
use pacegate_store::chunks::{listings, packs};

use super::{BuildStore, losses};
use crate::error::{AppError, ErrorKind, Result};
use crate::measurement_lock::BackgroundPermit;

/// An upload can resume for this long. One that takes longer sends some chunks twice.
const ABANDONED_AFTER: Duration = Duration::from_secs(86_400);
/// The same, when nothing else is left to remove.
const ABANDONED_WHEN_FULL: Duration = Duration::from_secs(3600);
/// Far longer than an object waits for its row.
const ORPHANED_AFTER: Duration = Duration::from_secs(3600);
const PACKS_AT_ONCE: usize = 256;

/// Returns how many builds it removed.
pub(crate) async fn sweep(store: &BuildStore) -> Result<u64> {
    let (_alone, mut permit) = (store.upkeep.lock().await, store.lock.background_permit().await);
    let removed = shrink(store, 0, &mut permit).await?;
    let mut orphans = store.lock.wait_for(store.objects.list(None), &mut permit).await?;
    for pack in packs::list(&store.db, None).await? {
        orphans.remove(&pack.object);
    }
    let long_ago = Utc::now() - ORPHANED_AFTER;
    orphans.retain(|_, object| object.written_at < long_ago);
    for names in orphans.into_keys().collect_vec().chunks(PACKS_AT_ONCE) {
        store.lock.give_way(&mut permit).await;
        store.lock.wait_for(store.objects.delete(names), &mut permit).await?;
    }
    tokio::task::block_in_place(|| store.objects.delete_half_written(long_ago));
    Ok(removed)
}

/// Uploads that pass this at the same moment can exceed the cap by a pack each.
pub(super) async fn make_room(store: &BuildStore, bytes: u64, permit: &mut BackgroundPermit) -> Result<()> {
    if shortage(store, bytes).await?.is_none() {
        return Ok(());
    }
    *permit = None;
    let _alone = store.upkeep.lock().await;
    store.lock.give_way(permit).await;
    if shortage(store, bytes).await?.is_some() {
        shrink(store, bytes, permit).await?;
    }
    let Some(remedy) = shortage(store, bytes).await? else { return Ok(()) };
    let message = format!("the store is full of builds that are new or still needed; {remedy}");
    Err(AppError::new(ErrorKind::Conflict, message))
}

/// Deletes the objects of packs that have gone, as those of a deleted project have.
pub(crate) async fn delete_dead_objects(store: &BuildStore, permit: &mut BackgroundPermit) -> Result<()> {
    loop {
        let names = index::some_dead_objects(&store.db).await?;
        if names.is_empty() {
            return Ok(());
        }
        store.lock.give_way(permit).await;
        store.lock.wait_for(store.objects.delete(&names), permit).await?;
        index::note_deleted(&store.db, &names).await?;
    }
}

/// Says how to mend it.
async fn shortage(store: &BuildStore, incoming: u64) -> Result<Option<&'static str>> {
    let stored = index::size(&store.db).await?.bytes;
    Ok(match stored + incoming {
        wanted if wanted > store.max_bytes => Some("raise the server's --max-builds"),
        wanted if wanted > store.objects.capacity(stored) => Some("free some of the server's disk"),
        _ => None,
    })
}

async fn shrink(store: &BuildStore, incoming: u64, permit: &mut BackgroundPermit) -> Result<u64> {
    let (db, mut removed) = (&store.db, 0);
    let cap = store.max_bytes.min(store.objects.capacity(index::size(db).await?.bytes));
    // A tenth below the cap, so that the next pack does not start it all again.
    let is_full = shortage(store, incoming).await?.is_some();
    let goal = if is_full { (cap - cap / 10).saturating_sub(incoming) } else { u64::MAX };

    drop_all_unlisted(store, ABANDONED_AFTER, permit).await?;
    let unneeded = index::unneeded(&mut *db.acquire().await?, None).await?;
    for listing in unneeded {
        let is_old = store.keep.is_some_and(|keep| listing.idle_seconds > keep.as_secs_f64());
        if !is_old && index::size(db).await?.live_bytes <= goal {
            break;
        }
        let its_packs = listings::packs_of(db, listing.id).await?;
        removed += u64::from(index::remove(db, &listing).await?);
        drop_unlisted(store, listing.project_id, &its_packs, ABANDONED_AFTER, permit).await?;
    }
    if index::size(db).await?.live_bytes > goal {
        drop_all_unlisted(store, ABANDONED_WHEN_FULL, permit).await?;
    }
    delete_dead_objects(store, permit).await?;

    let mut stored = index::size(db).await?.bytes;
    for (pack, dead_bytes) in index::wasteful(db).await? {
        if dead_bytes * 2 < pack.bytes as u64 && stored <= goal {
            break;
        }
        store.lock.give_way(permit).await;
        rewrite(store, &pack, permit).await?;
        delete_dead_objects(store, permit).await?;
        stored = stored.saturating_sub(dead_bytes);
    }
    if removed > 0 {
        tracing::info!(builds = removed, stored_bytes = stored, "retention removed builds");
    }
    Ok(removed)
}

async fn drop_all_unlisted(
    store: &BuildStore,
    patience: Duration,
    permit: &mut BackgroundPermit,
) -> Result<()> {
    let by_project =
        packs::list(&store.db, None).await?.into_iter().map(|it| (it.project_id, it.id)).into_group_map();
    for (project_id, ids) in by_project {
        drop_unlisted(store, project_id, &ids, patience, permit).await?;
    }
    Ok(())
}

async fn drop_unlisted(
    store: &BuildStore,
    project_id: ProjectId,
    pack_ids: &[i64],
    patience: Duration,
    permit: &mut BackgroundPermit,
) -> Result<()> {
    for ids in pack_ids.chunks(PACKS_AT_ONCE) {
        store.lock.give_way(permit).await;
        index::drop_unlisted(&store.db, project_id, ids, patience).await?;
    }
    Ok(())
}

/// Without its dead chunks.
async fn rewrite(store: &BuildStore, pack: &packs::Pack, permit: &mut BackgroundPermit) -> Result<()> {
    let Some(content) = losses::check(store, pack, permit).await? else { return Ok(()) };
    let kept =
        Vec::from_iter(packs::chunks_of(&store.db, pack).await?.into_iter().map(|(_, location)| location));
    if kept.is_empty() {
        return Ok(());
    }
    let frames = Vec::from_iter(kept.iter().map(|location| &content[location.place()])).concat();
    let object = store.lock.wait_for(store.objects.put(pack.project_id, frames.into()), permit).await?;
    Ok(packs::replace(&store.db, pack, &object, &kept).await?)
}
