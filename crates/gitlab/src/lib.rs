//! GitLab's side: webhook secrets and payloads, and the calls that post statuses and comments. It never knows SQL.

mod client;
pub mod events;
mod home;
mod secret;
pub mod statuses;

pub use client::{GitLabError, Http, Identity, Repository};
pub use home::Home;
pub use secret::{Credentials, WebhookSecret};
