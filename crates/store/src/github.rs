//! What GitHub has told us, and what we have told it or still must.

pub mod app;
pub mod deliveries;
pub mod holds;
pub mod outbox;
pub mod posts;
pub mod pull_requests;
pub mod workflow_runs;
