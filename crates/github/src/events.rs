//! Webhook payloads. Only the fields that we use are read. octocrab's types leave workflow runs and checks untyped, and
//! demand fields that a delivery made by hand or by a script does not have.

use std::borrow::Cow;

use chrono::{DateTime, Utc};
use pacegate_lab::forge::{MergeGroup, PullRequest, Push};
use pacegate_plan::git::Sha;
use serde::Deserialize;
use serde::de::{DeserializeOwned, IgnoredAny};

use crate::dispatch::file_name;
use crate::{DISPATCH_EVENT, Dispatch};

#[derive(Debug)]
pub enum Event {
    Dispatch(Dispatch),
    Run(WorkflowRun),
    Push(Push),
    PullRequest(PullRequest),
    MergeGroup(MergeGroup),
    /// Someone asked for one check again, or for all of a commit's, or pressed a check's button.
    Check {
        sha: Sha,
        name: Option<String>,
        button: Option<String>,
    },
    /// The App was installed, removed or suspended somewhere, or its repositories changed.
    Installation {
        action: String,
    },
    /// It asks nothing of us.
    Other,
}

/// What every payload may say.
#[derive(Debug, Default, Deserialize)]
pub struct Metadata {
    pub action: Option<String>,
    pub repository: Option<RepositoryRef>,
    pub sender: Option<Account>,
    /// Only an App's deliveries have it.
    pub installation: Option<IgnoredAny>,
    workflow_run: Option<RunGist>,
}

#[derive(Debug, Deserialize)]
struct RunGist {
    event: Option<String>,
    conclusion: Option<String>,
}

#[derive(Debug, Clone, Deserialize)]
pub struct RepositoryRef {
    /// Absent from a payload that was not made by GitHub.
    pub id: Option<i64>,
    pub full_name: String,
    #[serde(default)]
    pub private: bool,
}

#[derive(Debug, Clone, Deserialize)]
pub struct Account {
    #[serde(default)]
    pub login: String,
}

#[derive(Debug, Clone, Deserialize)]
pub struct WorkflowRun {
    pub id: i64,
    #[serde(default = "first_attempt")]
    pub run_attempt: i32,
    pub event: String,
    pub head_sha: Sha,
    pub head_branch: Option<String>,
    pub conclusion: Option<String>,
    pub created_at: DateTime<Utc>,
    pub actor: Option<Account>,
    #[serde(default)]
    pub display_title: String,
    #[serde(default)]
    path: String,
}

#[derive(Deserialize)]
struct Pull {
    number: i32,
    head: Branch,
    base: Branch,
    updated_at: DateTime<Utc>,
    state: String,
    #[serde(default)]
    draft: bool,
}

#[derive(Deserialize)]
struct Branch {
    #[serde(rename = "ref")]
    name: String,
    sha: Sha,
    repo: Option<RepositoryRef>,
}

#[derive(Debug, thiserror::Error)]
#[error("the payload is not a {event} event: {problem}")]
pub struct PayloadError {
    event: String,
    problem: String,
}

/// Whether an event can ask anything of us.
pub fn matters(event: &str, action: Option<&str>) -> bool {
    matches!(
        (event, action.unwrap_or_default()),
        (DISPATCH_EVENT | "workflow_run" | "push" | "installation" | "installation_repositories", _)
            | (
                "pull_request",
                "opened" | "reopened" | "synchronize" | "ready_for_review" | "edited" | "closed"
            )
            | ("merge_group", "checks_requested" | "destroyed")
            | ("check_run", "rerequested" | "requested_action")
            | ("check_suite", "rerequested")
    )
}

impl Metadata {
    pub fn parse(event: &str, body: &[u8]) -> Result<Self, PayloadError> {
        read(event, body)
    }

    /// As [`matters`], but of the workflow runs only those that were dispatched or cancelled.
    pub fn matters(&self, event: &str) -> bool {
        let is_news = |run: &RunGist| {
            run.event.as_deref() == Some(DISPATCH_EVENT) || run.conclusion.as_deref() == Some("cancelled")
        };
        matters(event, self.action.as_deref()) && self.workflow_run.as_ref().is_none_or(is_news)
    }

    pub fn sender(&self) -> &str {
        self.sender
            .as_ref()
            .map(|sender| sender.login.as_str())
            .filter(|login| !login.is_empty())
            .unwrap_or("GitHub")
    }
}

impl Event {
    pub fn parse(event: &str, metadata: &Metadata, body: &[u8]) -> Result<Self, PayloadError> {
        #[derive(Deserialize)]
        struct RunPayload {
            workflow_run: WorkflowRun,
        }
        #[derive(Deserialize)]
        struct PullPayload {
            pull_request: Pull,
            #[serde(default)]
            changes: serde_json::Value,
        }
        #[derive(Deserialize)]
        struct GroupPayload {
            merge_group: Group,
        }
        #[derive(Deserialize)]
        struct Group {
            head_sha: Sha,
            head_ref: String,
            base_ref: String,
        }
        #[derive(Deserialize)]
        struct CheckPayload {
            #[serde(alias = "check_suite")]
            check_run: Check,
            requested_action: Option<Pressed>,
        }
        #[derive(Deserialize)]
        struct Check {
            head_sha: Sha,
            name: Option<String>,
        }
        #[derive(Deserialize)]
        struct Pressed {
            identifier: String,
        }

        let action = metadata.action.as_deref();
        Ok(match event {
            _ if !matters(event, action) => Self::Other,
            DISPATCH_EVENT => Self::Dispatch(read(event, body)?),
            "workflow_run" => Self::Run(read::<RunPayload>(event, body)?.workflow_run),
            "push" => Self::Push(read(event, body)?),
            "pull_request" => match read(event, body)? {
                // Of all edits, only another base branch can change what is measured.
                PullPayload { changes, .. } if action == Some("edited") && changes["base"].is_null() => {
                    Self::Other
                }
                PullPayload { pull_request, .. } => Self::PullRequest(pull_request.into()),
            },
            "merge_group" => {
                let Group { head_sha, head_ref, base_ref } = read::<GroupPayload>(event, body)?.merge_group;
                Self::MergeGroup(MergeGroup {
                    head: head_sha,
                    git_ref: format!("refs/heads/{}", head_ref.trim_start_matches("refs/heads/")),
                    into: base_ref.trim_start_matches("refs/heads/").to_owned(),
                    is_gone: action == Some("destroyed"),
                })
            }
            "check_run" | "check_suite" => {
                let CheckPayload { check_run, requested_action } = read(event, body)?;
                let button = requested_action.map(|pressed| pressed.identifier);
                Self::Check { sha: check_run.head_sha, name: check_run.name, button }
            }
            _ => Self::Installation { action: action.unwrap_or_default().to_owned() },
        })
    }
}

impl WorkflowRun {
    pub fn workflow(&self) -> &str {
        file_name(&self.path)
    }

    pub fn was_cancelled(&self) -> bool {
        self.conclusion.as_deref() == Some("cancelled")
    }
}

impl From<Pull> for PullRequest {
    fn from(Pull { number, head, base, updated_at, state, draft }: Pull) -> Self {
        let id = |branch: &Branch| branch.repo.as_ref().and_then(|repository| repository.id);
        Self {
            // A fork that has been deleted leaves no repository.
            is_from_fork: id(&head).is_none() || id(&head) != id(&base),
            number,
            head: head.sha,
            git_ref: format!("refs/pull/{number}/head"),
            into: base.name,
            base: Some(base.sha),
            updated_at,
            is_open: state == "open",
            is_draft: draft,
        }
    }
}

fn first_attempt() -> i32 {
    1
}

/// Takes both of GitHub's encodings: JSON, and a form with the JSON in `payload`.
fn read<T: DeserializeOwned>(event: &str, body: &[u8]) -> Result<T, PayloadError> {
    let form = body.starts_with(b"payload=").then(|| url::form_urlencoded::parse(body).next()).flatten();
    let json = form.map_or(Cow::Borrowed(body), |(_, json)| Cow::Owned(json.into_owned().into_bytes()));
    serde_json::from_slice(&json)
        .map_err(|error| PayloadError { event: event.to_owned(), problem: error.to_string() })
}

#[cfg(test)]
mod tests {
    use pacegate_plan::plan::Selection;

    use super::*;

    #[test]
    #[ignore = "needs PACEGATE_TEST_DATA"]
    fn githubs_sample_payloads_are_understood() {
        let data = std::env::var("PACEGATE_TEST_DATA").unwrap();
        for (file, expected) in [
            ("workflow_dispatch.app", "main.yml"),
            ("workflow_dispatch.null-inputs.derived", "main.yml"),
            ("workflow_dispatch.example", "hello-world-workflow.yml"),
            ("workflow_run.completed-dispatch", "workflow_dispatch dbea8d8b"),
            ("push.tag-deleted", "deleted: true"),
            ("pull_request.opened", "fork: false"),
            ("pull_request.opened-fork.derived", "fork: true"),
            ("pull_request.labeled", "other"),
            ("merge_group.checks_requested", "2ffea6db into main"),
            ("check_run.requested_action", r#"Some("API Review") Some("lgtm|26764")"#),
            ("check_suite.rerequested", "None None"),
            ("installation.suspend", "suspend"),
        ] {
            let body = std::fs::read(format!("{data}/github/payloads/{file}.json")).unwrap();
            let name = file.split('.').next().unwrap();
            let gist = match Event::parse(name, &Metadata::parse(name, &body).unwrap(), &body).unwrap() {
                Event::Dispatch(dispatch) => dispatch.workflow().to_owned(),
                Event::Run(run) => format!("{} {}", run.event, run.head_sha.short()),
                Event::Push(push) => format!("deleted: {}", push.is_deletion()),
                Event::PullRequest(pull) => format!("fork: {}", pull.is_from_fork),
                Event::MergeGroup(group) => format!("{} into {}", group.head.short(), group.into),
                Event::Check { name, button, .. } => format!("{name:?} {button:?}"),
                Event::Installation { action } => action,
                Event::Other => "other".to_owned(),
            };
            assert_eq!(gist, expected, "{file}");
        }
    }

    const BODY: &str = r#"{"ref":"refs/heads/main","workflow":".github/workflows/frame-pacing.yml",
        "inputs":{"Preset":" high, low,","repeats":5,"sha":"","scenario":null,"target":true}}"#;

    #[test]
    fn inputs_of_any_type_become_text_in_either_encoding() {
        let form = url::form_urlencoded::Serializer::new(String::new()).append_pair("payload", BODY).finish();
        for body in [BODY, &form] {
            let event = Event::parse("workflow_dispatch", &Metadata::default(), body.as_bytes());
            let Ok(Event::Dispatch(dispatch)) = event else { panic!("{event:?}") };
            assert_eq!((dispatch.workflow(), dispatch.pinned()), ("frame-pacing.yml", Ok(None)));
            let (targets, presets) = (vec!["true".into()], vec!["high".into(), "low".into()]);
            assert_eq!(
                dispatch.selection(),
                Ok(Selection { targets, scenarios: vec![], presets, repeats: Some(5) })
            );
        }
    }
}
