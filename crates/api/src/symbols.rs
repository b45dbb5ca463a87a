//! Files that name the stacks of a project's runs afterwards.

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

#[derive(Debug, Clone, Default, Serialize, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct NewSymbolFile {
    /// To tell it by in the list.
    pub file_name: Option<String>,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct SymbolFile {
    /// In lower-case hexadecimal.
    pub build_id: String,
    pub name: String,
    pub size: u64,
    /// False if it has only the names of functions.
    pub has_lines: bool,
    pub uploaded_by: String,
    pub uploaded_at: DateTime<Utc>,
}
