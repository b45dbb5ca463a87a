//! GitHub's record of the App's webhook deliveries, failed ones included.

use chrono::{DateTime, Utc};
use serde::Deserialize;
use serde_json::Value;

use crate::{GitHubApp, Result};

/// One try at a delivery.
#[derive(Debug, Deserialize)]
pub struct DeliveryAttempt {
    id: u64,
    pub guid: String,
    pub event: String,
    pub action: Option<String>,
    pub delivered_at: DateTime<Utc>,
}

impl GitHubApp {
    /// Oldest first.
    pub async fn attempts_since(&self, since: DateTime<Utc>) -> Result<Vec<DeliveryAttempt>> {
        let is_recent = |attempt: &DeliveryAttempt| attempt.delivered_at >= since;
        let attempts = self.client.list_while("/app/hook/deliveries", is_recent).await?;
        Ok(attempts.into_iter().rev().filter(is_recent).collect())
    }

    /// Nothing if GitHub has not kept it.
    pub async fn payload_of(&self, attempt: &DeliveryAttempt) -> Result<Option<Vec<u8>>> {
        let delivery = match self.client.get(&format!("/app/hook/deliveries/{}", attempt.id)).await {
            Err(error) if error.is_not_found() => Value::Null,
            delivery => delivery?,
        };
        let payload = &delivery["request"]["payload"];
        Ok((!payload.is_null()).then(|| payload.to_string().into_bytes()))
    }
}
