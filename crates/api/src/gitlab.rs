//! A project's tie to GitLab.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::Unsent;

/// It has no `Debug`, so that its secrets cannot be logged. What is null stays as it was.
#[derive(Clone, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct NewGitLabLink {
    /// An access token with the scope `api`.
    pub token: String,
    /// Such as `https://gitlab.com`. At first, null takes the host of the project's repository.
    pub site: Option<String>,
    /// `group/name`. At first, null takes the path of the project's repository.
    pub path: Option<String>,
    /// The webhook's secret token, or its signing token. At first, null makes a secret token.
    pub webhook_secret: Option<String>,
    /// Where people open the dashboard. At first, null takes the address of this request.
    pub dashboard_url: Option<String>,
    /// Whether a pass on a `software` host lets a merge through. At first, null is false.
    pub allows_software: Option<bool>,
}

#[derive(Clone, Serialize, Deserialize, ToSchema)]
pub struct GitLabLink {
    /// The project's page on GitLab.
    pub web_url: String,
    pub webhook_url: String,
    /// Set only in the answer to the request that made it.
    pub webhook_secret: Option<String>,
    pub allows_software: bool,
    /// Commits whose statuses are waiting to be sent.
    pub unsent: Vec<Unsent>,
}
