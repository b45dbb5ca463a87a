//! Builds that are made once, or supplied, and then sent to every host that measures them.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

/// A folder that the store has whole.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct StoredFiles {
    /// The hash of the list of its files and their chunks.
    pub listing: String,
    pub files: u64,
    pub bytes: u64,
}
