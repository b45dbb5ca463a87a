//! `X-Hub-Signature-256`.

use hmac::{Hmac, KeyInit, Mac};
use octocrab::models::webhook_events::verify_signature;
use sha2::Sha256;

/// Never empty, since anyone can sign with an empty secret.
#[derive(Clone)]
pub struct WebhookSecret(String);

impl WebhookSecret {
    pub fn new(secret: String) -> Option<Self> {
        (!secret.is_empty()).then_some(Self(secret))
    }

    pub fn verifies(&self, signature: &str, body: &[u8]) -> bool {
        verify_signature(signature, &self.0, body).is_ok()
    }

    /// The header's value, for sending a delivery as GitHub would.
    pub fn sign(&self, body: &[u8]) -> String {
        let mac = Hmac::<Sha256>::new_from_slice(self.0.as_bytes()).expect("HMAC takes a key of any length");
        format!("sha256={}", hex::encode(mac.chain_update(body).finalize().into_bytes()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn githubs_documented_signature_is_made_and_verified() {
        let secret = WebhookSecret::new("It's a Secret to Everybody".to_owned()).unwrap();
        let signature = "sha256=757107ea0eb2509fc211221cce984b8a37570b6d7586c22c46f4379c8b043e17";
        assert_eq!(secret.sign(b"Hello, World!"), signature);
        assert!(secret.verifies(signature, b"Hello, World!"));
        assert!(!secret.verifies(signature, b"Hello, World?") && !secret.verifies("", b"Hello, World!"));
        assert!(WebhookSecret::new(String::new()).is_none());
    }
}
