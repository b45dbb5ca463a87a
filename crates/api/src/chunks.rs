//! The store for builds: sending a folder in chunks, and fetching one.

use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use crate::StoredFiles;

/// One answer names at most this many.
pub const MAX_MISSING_CHUNKS: usize = 50_000;

#[derive(Debug, Clone, Serialize, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct ListingOffer {
    /// The hash of the listing's root.
    pub listing: String,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum ListingState {
    Stored(StoredFiles),
    /// Send the chunks with these hashes, and offer the listing again.
    Missing(Vec<String>),
}

#[derive(Debug, Clone, Serialize, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct ChunkRead {
    /// The listing that has these chunks.
    pub listing: String,
    /// Has the server check them against their hashes first.
    #[serde(default)]
    pub verify: bool,
}
