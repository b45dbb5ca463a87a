//! GitHub's side: webhook signatures and payloads, the App's calls, sign-in and Actions OIDC.

mod app;
pub mod checks;
mod client;
mod dispatch;
pub mod events;
mod login;
mod manifest;
mod oidc;
mod pace;
pub mod pairing;
mod repository;
mod signature;
mod site;

pub use app::{DeliveryAttempt, GitHubApp, Grants, Installation, Registration};
pub use client::GitHubError;
pub use dispatch::Dispatch;
pub use login::{Person, SignIn};
pub use manifest::{Features, Manifest, convert_manifest};
pub use oidc::{ActionsIdentity, ActionsIssuer};
pub use repository::{Found, Repository};
pub use signature::WebhookSecret;
pub use site::{Address, Site};

pub const EVENT_HEADER: &str = "x-github-event";
pub const DELIVERY_HEADER: &str = "x-github-delivery";
pub const SIGNATURE_HEADER: &str = "x-hub-signature-256";
pub const DISPATCH_EVENT: &str = "workflow_dispatch";
/// GitHub drops larger events itself.
pub const MAX_BODY_BYTES: usize = 25 << 20;

type Result<T, E = GitHubError> = std::result::Result<T, E>;
