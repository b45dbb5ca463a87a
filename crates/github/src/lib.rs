//! GitHub's side of intake: webhook signatures and payloads.

mod dispatch;
mod signature;

pub use dispatch::{Dispatch, PayloadError};
pub use signature::WebhookSecret;

pub const EVENT_HEADER: &str = "x-github-event";
pub const DELIVERY_HEADER: &str = "x-github-delivery";
pub const SIGNATURE_HEADER: &str = "x-hub-signature-256";
pub const DISPATCH_EVENT: &str = "workflow_dispatch";
/// GitHub drops larger events itself.
pub const MAX_BODY_BYTES: usize = 25 << 20;
