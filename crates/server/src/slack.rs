//! Posts a message in the form that Slack's incoming webhooks take.

use std::time::Duration;

use reqwest::redirect::Policy;
use serde_json::json;

const PATIENCE: Duration = Duration::from_secs(10);

/// The error leaves out the address, which is a secret.
pub(crate) async fn post(url: &str, text: &str) -> Result<(), String> {
    let sent = async {
        let client = reqwest::Client::builder().redirect(Policy::none()).timeout(PATIENCE).build()?;
        client.post(url).json(&json!({ "text": text })).send().await
    };
    let status = sent.await.map_err(|error| error.without_url().to_string())?.status();
    status.is_success().then_some(()).ok_or_else(|| format!("it answered {status}"))
}

/// Slack takes `&`, `<` and `>` for its links and mentions.
pub(crate) fn escaped(text: &str) -> String {
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;")
}

pub fn check_notify_url(url: &str) -> Result<(), String> {
    let is_web = url.len() <= 2048
        && !url.contains('\0')
        && reqwest::Url::parse(url).is_ok_and(|url| ["http", "https"].contains(&url.scheme()));
    is_web.then_some(()).ok_or_else(|| "the webhook's address must begin with https:// or http://".to_owned())
}
