//! How a delivery proves that it is GitLab's: by a secret token that it carries, or by a signature.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use hmac::{Hmac, KeyInit, Mac};
use sha2::Sha256;

const SIGNING_PREFIX: &str = "whsec_";
const LENGTHS: std::ops::RangeInclusive<usize> = 16..=200;

/// It has no `Debug`, so that it cannot be logged.
pub enum WebhookSecret {
    Token(String),
    SigningKey(Vec<u8>),
}

/// A delivery's headers. One that is absent is empty.
pub struct Credentials<'a> {
    token: &'a str,
    /// It stays the same when GitLab sends the delivery again.
    pub id: &'a str,
    timestamp: &'a str,
    signatures: &'a str,
}

impl<'a> Credentials<'a> {
    pub fn read(header: impl Fn(&'static str) -> &'a str) -> Self {
        // Each is older than the one before. The last is new with each attempt.
        let ids = ["webhook-id", "idempotency-key", "x-gitlab-webhook-uuid"].map(&header);
        Self {
            token: header("x-gitlab-token"),
            id: ids.into_iter().find(|id| !id.is_empty()).unwrap_or_default(),
            timestamp: header("webhook-timestamp"),
            signatures: header("webhook-signature"),
        }
    }
}

impl WebhookSecret {
    pub fn parse(text: &str) -> Result<Self, String> {
        if !LENGTHS.contains(&text.len()) || !text.chars().all(|c| c.is_ascii_graphic()) {
            let (least, most) = LENGTHS.into_inner();
            return Err(format!(
                "the webhook's secret must be {least} to {most} ASCII characters, with no spaces"
            ));
        }
        let Some(encoded) = text.strip_prefix(SIGNING_PREFIX) else {
            return Ok(Self::Token(text.to_owned()));
        };
        let key = STANDARD.decode(encoded).map_err(|_| "a signing token is `whsec_` and then Base64")?;
        Ok(Self::SigningKey(key))
    }

    /// In constant time. A signature's age is not checked: it covers the id, and each id is acted on once.
    pub fn verifies(&self, given: &Credentials, body: &[u8]) -> bool {
        match self {
            Self::Token(token) => {
                let digest = |text: &str| mac(token.as_bytes()).chain_update(text);
                digest(given.token).verify_slice(&digest(token).finalize().into_bytes()).is_ok()
            }
            Self::SigningKey(key) => {
                let signed =
                    mac(key).chain_update(format!("{}.{}.", given.id, given.timestamp)).chain_update(body);
                let mut signatures = given
                    .signatures
                    .split(' ')
                    .filter_map(|it| STANDARD.decode(it.strip_prefix("v1,")?).ok());
                signatures.any(|signature| signed.clone().verify_slice(&signature).is_ok())
            }
        }
    }
}

fn mac(key: &[u8]) -> Hmac<Sha256> {
    Hmac::new_from_slice(key).expect("HMAC takes a key of any length")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn verifies(secret: &str, headers: &[(&str, &str)], body: &str) -> bool {
        let header =
            |name: &'static str| headers.iter().find(|(given, _)| *given == name).map_or("", |it| it.1);
        WebhookSecret::parse(secret).unwrap().verifies(&Credentials::read(header), body.as_bytes())
    }

    #[test]
    fn a_token_must_be_the_whole_secret() {
        let secret = "sixteen-letters!";
        assert!(verifies(secret, &[("x-gitlab-token", secret)], ""));
        assert!(!verifies(secret, &[("x-gitlab-token", &secret[..15])], "") && !verifies(secret, &[], ""));
        assert!(
            ["", "short", "whsec_not*base64*at*all"].iter().all(|text| WebhookSecret::parse(text).is_err())
        );
    }

    /// The signature is that of `printf 'one.1800000000.{}' | openssl dgst -sha256 -hmac KEY -binary | base64`.
    #[test]
    fn a_signature_covers_the_id_the_time_and_the_body() {
        let secret = format!("whsec_{}", STANDARD.encode("a key of just thirty-two letters"));
        let signatures = ("webhook-signature", "v1,AAAA v1,QvMpG7YiPN8GkFJD0QisILJTsBJJftXAbYFid5uAmeg=");
        let signed = |id, time, body| {
            verifies(&secret, &[("webhook-id", id), ("webhook-timestamp", time), signatures], body)
        };
        assert!(signed("one", "1800000000", "{}"));
        assert!(
            !signed("two", "1800000000", "{}")
                && !signed("one", "1", "{}")
                && !signed("one", "1800000000", "[]")
        );
        assert!(!verifies(&secret, &[("x-gitlab-token", &secret)], "{}"));
    }
}
