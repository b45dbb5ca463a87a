//! Creating the App from a manifest, with no more rights than its features need.

use http::Method;
use serde_json::{Map, Value, json};

use crate::client::{Client, http_client};
use crate::{DISPATCH_EVENT, Registration, Result, Site};

pub(crate) const QUEUE_PERMISSION: &str = "merge_queues";
pub(crate) const QUEUE_EVENT: &str = "merge_group";

/// What a lab wants besides dispatches and check runs.
#[derive(Debug, Clone, Copy, Default)]
pub struct Features {
    pub pushes: bool,
    /// With the merge queues that they pass through.
    pub pull_requests: bool,
}

pub struct Manifest<'a> {
    pub name: &'a str,
    pub homepage: &'a str,
    pub webhook: &'a str,
    /// Where the browser goes once the App is created, once it is installed, and after signing in.
    pub created: String,
    pub installed: String,
    pub signed_in: String,
    pub features: Features,
}

impl Features {
    pub fn permissions(self) -> impl Iterator<Item = (&'static str, &'static str)> {
        let always = [("metadata", "read"), ("contents", "read"), ("actions", "read"), ("checks", "write")];
        let chosen = self.pull_requests.then_some([("pull_requests", "write"), (QUEUE_PERMISSION, "read")]);
        always.into_iter().chain(chosen.into_iter().flatten())
    }

    /// Those about checks and installations come without asking.
    pub fn events(self) -> impl Iterator<Item = &'static str> {
        let chosen = [
            self.pushes.then_some("push"),
            self.pull_requests.then_some("pull_request"),
            self.pull_requests.then_some(QUEUE_EVENT),
        ];
        [DISPATCH_EVENT, "workflow_run"].into_iter().chain(chosen.into_iter().flatten())
    }
}

impl Manifest<'_> {
    pub fn to_json(&self) -> String {
        let permissions = self.features.permissions().map(|(name, level)| (name.to_owned(), level.into()));
        let manifest = json!({
            "name": self.name,
            "description": "Qualifies frame pacing on real hardware.",
            "url": self.homepage,
            "public": false,
            "hook_attributes": { "url": self.webhook, "active": true },
            "redirect_url": self.created,
            "setup_url": self.installed,
            "setup_on_update": true,
            "callback_urls": [self.signed_in],
            "default_permissions": permissions.collect::<Map<String, Value>>(),
            "default_events": self.features.events().collect::<Vec<_>>(),
        });
        manifest.to_string()
    }

    /// Where the browser posts it. Without an organisation the App belongs to whoever is signed in.
    pub fn form_action(site: &Site, organisation: Option<&str>, state: &str) -> String {
        let owner = organisation.map_or(String::new(), |name| format!("/organizations/{name}"));
        format!("{}{owner}/settings/apps/new?state={state}", site.web())
    }
}

/// Trades the code that the browser brings back, once and within an hour, for the App's secrets.
pub async fn convert_manifest(site: &Site, code: &str) -> Result<Registration> {
    let code: String = url::form_urlencoded::byte_serialize(code.as_bytes()).collect();
    let client = Client::connect(site, &http_client()?, None)?;
    client.send(Method::POST, &format!("/app-manifests/{code}/conversions"), None).await
}
