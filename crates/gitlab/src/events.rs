//! Webhook payloads. Only the fields that we use are read.

use chrono::{DateTime, Utc};
use pacegate_frames::text::excerpt;
use pacegate_lab::forge::{PullRequest, Push};
use pacegate_plan::git::Sha;
use serde::Deserialize;
use serde::de::{DeserializeOwned, IgnoredAny};

/// A comment of these words and a commit's id approves a fork's commit.
pub const APPROVE_COMMAND: &str = "pacegate approve";

#[derive(Debug, PartialEq)]
pub enum Event {
    Push(Push),
    /// With its source branch, unless that is a fork's.
    MergeRequest(PullRequest, Option<String>),
    Approval {
        sha: Sha,
        user_id: i64,
    },
    /// One of this commit's pipelines has begun or moved on.
    Pipeline {
        sha: Sha,
        merge_request: Option<i32>,
    },
    /// It asks nothing of us.
    Other,
}

/// What every payload may say.
#[derive(Debug, Default, Deserialize)]
pub struct Metadata {
    #[serde(default)]
    pub object_kind: String,
    project: Option<Identified<i64>>,
    user: Option<User>,
    /// A push has this in place of `user`.
    user_username: Option<String>,
}

#[derive(Debug, Deserialize)]
struct Identified<T> {
    id: T,
}

#[derive(Debug, Deserialize)]
struct User {
    id: Option<i64>,
    username: Option<String>,
}

#[derive(Deserialize)]
struct Payload<T> {
    object_attributes: T,
    changes: Option<Changes>,
}

#[derive(Deserialize)]
struct Changes {
    draft: Option<IgnoredAny>,
    target_branch: Option<IgnoredAny>,
}

#[derive(Deserialize)]
struct MergeRequest {
    iid: i32,
    action: Option<String>,
    /// Only an update that brings commits has it.
    oldrev: Option<IgnoredAny>,
    state: String,
    #[serde(default)]
    draft: bool,
    /// Null while its branch has no commit.
    last_commit: Option<Identified<Sha>>,
    source_branch: String,
    target_branch: String,
    /// Null once a fork has been deleted.
    source_project_id: Option<i64>,
    target_project_id: i64,
    updated_at: String,
    /// Since GitLab 18.10.
    actioned_at: Option<String>,
}

#[derive(Deserialize)]
struct Note {
    note: String,
    noteable_type: String,
    action: Option<String>,
}

#[derive(Deserialize)]
struct PipelinePayload {
    object_attributes: Pipeline,
    merge_request: Option<Numbered>,
}

#[derive(Deserialize)]
struct Pipeline {
    sha: Sha,
}

#[derive(Deserialize)]
struct Numbered {
    iid: i32,
}

impl Metadata {
    pub fn parse(body: &[u8]) -> Result<Self, String> {
        read(body)
    }

    /// GitLab's own.
    pub fn project_id(&self) -> Option<i64> {
        self.project.as_ref().map(|project| project.id)
    }

    pub fn sender(&self) -> &str {
        let name = self.user.as_ref().and_then(|user| user.username.as_ref()).or(self.user_username.as_ref());
        name.map_or("GitLab", String::as_str)
    }
}

impl Event {
    pub fn parse(metadata: &Metadata, body: &[u8]) -> Result<Self, String> {
        match metadata.object_kind.as_str() {
            "push" => read(body).map(Self::Push),
            "merge_request" => of_merge_request(read(body)?),
            "note" => of_note(read::<Payload<Note>>(body)?.object_attributes, metadata),
            "pipeline" => {
                let PipelinePayload { object_attributes: Pipeline { sha }, merge_request } = read(body)?;
                Ok(Self::Pipeline { sha, merge_request: merge_request.map(|request| request.iid) })
            }
            _ => Ok(Self::Other),
        }
    }
}

fn of_merge_request(
    Payload { object_attributes: request, changes }: Payload<MergeRequest>,
) -> Result<Event, String> {
    let matters = match request.action.as_deref() {
        Some("open" | "reopen" | "close" | "merge") => true,
        Some("update") => {
            request.oldrev.is_some() || changes.is_some_and(|it| it.draft.or(it.target_branch).is_some())
        }
        _ => false,
    };
    let Some(head) = request.last_commit.filter(|_| matters) else { return Ok(Event::Other) };
    let is_from_fork = request.source_project_id != Some(request.target_project_id);
    let pull = PullRequest {
        number: request.iid,
        head: head.id,
        git_ref: head_ref(request.iid),
        into: request.target_branch,
        base: None,
        updated_at: time(request.actioned_at.as_ref().unwrap_or(&request.updated_at))?,
        is_open: request.state == "opened",
        is_draft: request.draft,
        is_from_fork,
    };
    Ok(Event::MergeRequest(pull, Some(request.source_branch).filter(|_| !is_from_fork)))
}

/// The whole comment must be the command, so that quoting it approves nothing.
fn of_note(note: Note, metadata: &Metadata) -> Result<Event, String> {
    let is_new = note.noteable_type == "MergeRequest" && note.action.is_none_or(|action| action == "create");
    let command = note.note.trim().trim_matches('`').strip_prefix(APPROVE_COMMAND).filter(|_| is_new);
    let Some((named, user_id)) = command.zip(metadata.user.as_ref().and_then(|user| user.id)) else {
        return Ok(Event::Other);
    };
    // A stranger can make two commits whose short ids are the same.
    let sha =
        named.parse().map_err(|_| format!("`{APPROVE_COMMAND}` takes all 40 digits of a commit's id"))?;
    Ok(Event::Approval { sha, user_id })
}

/// GitLab's own ref for a merge request's head.
pub fn head_ref(number: i32) -> String {
    format!("refs/merge-requests/{number}/head")
}

/// GitLab writes both `2030-01-04T03:00:00.000Z` and `2030-01-04 03:00:00 UTC`, or there an offset.
fn time(text: &str) -> Result<DateTime<Utc>, String> {
    DateTime::parse_from_rfc3339(text)
        .or_else(|_| DateTime::parse_from_str(&text.replace("UTC", "+0000"), "%F %T %z"))
        .map(|time| time.to_utc())
        .map_err(|_| format!("`{}` is not a time", excerpt(text, 80)))
}

fn read<T: DeserializeOwned>(body: &[u8]) -> Result<T, String> {
    serde_json::from_slice(body).map_err(|error| {
        format!("the payload is not an event of GitLab's: {}", excerpt(&error.to_string(), 200))
    })
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn parse(payload: Value) -> Result<Event, String> {
        let body = payload.to_string();
        Event::parse(&Metadata::parse(body.as_bytes())?, body.as_bytes())
    }

    #[test]
    fn only_what_changes_the_measurement_of_a_merge_request_matters() {
        let gist = |own: Value, changes: Value| {
            let mut request = json!({
                "iid": 5, "action": "update", "state": "opened", "last_commit": { "id": "a".repeat(40) }, "source_branch": "side",
                "target_branch": "main", "source_project_id": 1, "target_project_id": 1, "updated_at": "2030-01-04 03:00:00 UTC",
            });
            request.as_object_mut().unwrap().extend(own.as_object().unwrap().clone());
            match parse(
                json!({ "object_kind": "merge_request", "object_attributes": request, "changes": changes }),
            ) {
                Ok(Event::MergeRequest(pull, branch)) => {
                    format!("{} {} {branch:?}", pull.is_open, pull.is_from_fork)
                }
                other => format!("{other:?}"),
            }
        };
        let change = json!({ "previous": "a", "current": "b" });
        for (own, changes, expected) in [
            (json!({}), json!({ "title": change }), "Ok(Other)"),
            (json!({ "action": "approved" }), json!({}), "Ok(Other)"),
            (json!({ "action": "open", "last_commit": null }), json!({}), "Ok(Other)"),
            (json!({ "oldrev": "b" }), json!({}), r#"true false Some("side")"#),
            (json!({}), json!({ "draft": change }), r#"true false Some("side")"#),
            (json!({ "source_project_id": 2 }), json!({ "target_branch": change }), "true true None"),
            (
                json!({ "action": "close", "state": "closed", "source_project_id": null }),
                json!({}),
                "false true None",
            ),
        ] {
            assert_eq!(gist(own.clone(), changes), expected, "{own}");
        }
    }

    #[test]
    fn times_are_read_in_each_of_their_forms() {
        for text in ["2030-01-04 03:00:00 UTC", "2030-01-04 04:00:00 +0100", "2030-01-04T03:00:00.000Z"] {
            assert_eq!(time(text).unwrap().to_string(), "2030-01-04 03:00:00 UTC");
        }
    }

    #[test]
    fn only_a_new_comment_that_is_the_whole_command_approves() {
        let comment = |text: &str, action: &str| {
            let note = json!({ "note": text, "noteable_type": "MergeRequest", "action": action });
            parse(json!({ "object_kind": "note", "user": { "id": 7 }, "object_attributes": note }))
        };
        let (sha, command) =
            ("a".repeat(40).parse().unwrap(), format!("{APPROVE_COMMAND} {}", "a".repeat(40)));
        assert_eq!(comment(&format!("`{command}`\n"), "create"), Ok(Event::Approval { sha, user_id: 7 }));
        assert_eq!(comment(&format!("> {command}"), "create"), Ok(Event::Other));
        assert_eq!(comment(&command, "update"), Ok(Event::Other));
        assert!(comment(&command[..30], "create").is_err());
    }
}
