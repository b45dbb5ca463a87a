//! The store for builds. Its packs are objects in a folder or a bucket, and its index is in Postgres.
//!
//! An object is written before its row and deleted after it, so a kill leaves only an object for the sweep to find.

pub(crate) mod losses;
pub(crate) mod objects;
pub(crate) mod reading;
pub(crate) mod receiving;
pub(crate) mod sweeping;

use std::time::Duration;

use pacegate_api::BuildStorage;
use pacegate_store::PgPool;
use tokio::sync::{Mutex, Semaphore};

use self::objects::Objects;
use crate::error::Result;
use crate::measurement_lock::MeasurementLock;

/// Each holds a pack in memory.
const TRANSFERS_AT_ONCE: usize = 12;

pub struct BuildStoreOptions {
    pub objects: Objects,
    pub max_bytes: u64,
    /// How long a build is kept after its last use, unless for ever.
    pub keep: Option<Duration>,
}

pub(crate) struct BuildStore {
    db: PgPool,
    lock: MeasurementLock,
    objects: Objects,
    max_bytes: u64,
    keep: Option<Duration>,
    pub transfers: Semaphore,
    /// One sweep or one search for losses at a time, since a second would find the same.
    upkeep: Mutex<()>,
}

impl BuildStore {
    pub(crate) fn new(db: PgPool, lock: MeasurementLock, options: BuildStoreOptions) -> Self {
        let BuildStoreOptions { objects, max_bytes, keep } = options;
        Self {
            db,
            lock,
            objects,
            max_bytes,
            keep,
            transfers: Semaphore::new(TRANSFERS_AT_ONCE),
            upkeep: Mutex::new(()),
        }
    }

    pub(crate) async fn report(&self) -> Result<BuildStorage> {
        Ok(BuildStorage {
            max_bytes: self.max_bytes,
            keep_seconds: self.keep.map(|keep| keep.as_secs()),
            projects: pacegate_store::chunks::sweeping::by_project(&self.db).await?,
        })
    }
}
