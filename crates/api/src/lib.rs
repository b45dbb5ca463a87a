//! What travels over `/api/v1`, and a client for it. Fields are only ever added.

pub mod agent;
#[cfg(feature = "client")]
mod client;
mod deliveries;
mod github;
mod hosts;
mod jobs;
mod projects;
mod tokens;
mod uploads;

#[cfg(feature = "client")]
pub use client::{Client, ClientError};
pub use deliveries::*;
pub use github::*;
pub use hosts::*;
pub use jobs::*;
pub use projects::*;
use serde::{Deserialize, Serialize};
pub use tokens::*;
pub use uploads::*;
use utoipa::ToSchema;

/// The body of every refusal.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct Problem {
    pub error: String,
}
