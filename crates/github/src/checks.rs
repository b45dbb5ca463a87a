//! What we post: check runs, and comments on pull requests.

use pacegate_lab::merge::Conclusion;
use pacegate_plan::git::Sha;
use serde::Serialize;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

#[derive(Debug, Clone)]
pub enum Post {
    Check { sha: Sha, check: CheckRun },
    Comment { pull_request: i32, text: String },
}

#[derive(Debug, Clone)]
pub struct CheckRun {
    pub name: String,
    pub status: Status,
    pub title: String,
    pub summary: String,
    /// For a workflow that waits on this check. It is hidden on the page.
    pub facts: Value,
    pub details_url: String,
    pub button: Option<Button>,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Status {
    Queued,
    InProgress,
    Completed(Conclusion),
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize)]
pub struct Button {
    pub identifier: &'static str,
    label: &'static str,
    description: &'static str,
}

pub const APPROVE: Button = Button {
    identifier: "approve",
    label: "Approve and measure",
    description: "Run this commit's code in the lab",
};
pub const ACCEPT: Button = Button {
    identifier: "accept",
    label: "Accept the workload",
    description: "The change to what is played is meant",
};
pub const MEASURE_AGAIN: Button =
    Button { identifier: "again", label: "Measure again", description: "Queue a new job for this commit" };

impl Status {
    pub fn conclusion(self) -> Option<Conclusion> {
        match self {
            Self::Completed(conclusion) => Some(conclusion),
            _ => None,
        }
    }
}

impl Post {
    pub fn conclusion(&self) -> Option<Conclusion> {
        match self {
            Self::Check { check, .. } => check.status.conclusion(),
            Self::Comment { .. } => None,
        }
    }

    /// Equal for posts that read the same.
    pub fn content_hash(&self) -> String {
        hex::encode(Sha256::digest(self.body("").to_string()))
    }

    pub(crate) fn collection(&self) -> String {
        match self {
            Self::Check { .. } => "/check-runs".to_owned(),
            Self::Comment { pull_request, .. } => format!("/issues/{pull_request}/comments"),
        }
    }

    pub(crate) fn member(&self, id: i64) -> String {
        match self {
            Self::Check { .. } => format!("/check-runs/{id}"),
            Self::Comment { .. } => format!("/issues/comments/{id}"),
        }
    }

    pub(crate) fn body(&self, tag: &str) -> Value {
        let check = match self {
            Self::Comment { text, .. } => {
                return json!({ "body": format!("<!-- pacegate {tag} -->\n{text}") });
            }
            Self::Check { check, .. } => check,
        };
        let mut body = json!({
            "name": check.name,
            "external_id": tag,
            "details_url": check.details_url,
            "status": match check.status {
                Status::Queued => "queued",
                Status::InProgress => "in_progress",
                Status::Completed(_) => "completed",
            },
            "output": {
                "title": check.title,
                "summary": check.summary,
                "text": format!("<!-- pacegate {} -->", check.facts),
            },
            "actions": check.button.as_slice(),
        });
        if let Some(conclusion) = self.conclusion() {
            body["conclusion"] = json!(conclusion);
        }
        body
    }
}
