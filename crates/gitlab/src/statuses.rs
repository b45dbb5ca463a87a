//! Which statuses to post, given those that GitLab has.
//!
//! A status is a job in one pipeline of its commit, and a merge request goes by its newest pipeline. So each ref's
//! newest pipeline must have them all. GitLab changes a status that is pending or running, and replaces one that has
//! ended. It refuses to post `pending` over either of the two, and `running` or `skipped` over `running`.

use pacegate_frames::text::excerpt;
use pacegate_lab::merge::Conclusion;
use pacegate_plan::git::Sha;
use serde::{Deserialize, Serialize};

/// Of a description, in characters.
const LONGEST_TEXT: usize = 255;

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum State {
    Pending,
    Running,
    Success,
    Failed,
    Canceled,
    Skipped,
    /// One that we never post.
    #[serde(other)]
    Other,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Status {
    pub name: String,
    #[serde(rename(deserialize = "status"))]
    pub state: State,
    pub description: Option<String>,
    pub target_url: Option<String>,
}

#[derive(Debug, Clone, Deserialize)]
pub struct Pipeline {
    pub id: i64,
    pub project_id: i64,
    pub sha: Sha,
    #[serde(rename = "ref")]
    pub git_ref: String,
}

impl State {
    /// GitLab has no neutral state, and a pipeline with only `skipped` jobs blocks a merge.
    pub fn of(conclusion: Conclusion) -> Self {
        match conclusion {
            Conclusion::Success | Conclusion::Neutral | Conclusion::Skipped => Self::Success,
            Conclusion::Failure | Conclusion::ActionRequired => Self::Failed,
            Conclusion::Cancelled => Self::Canceled,
        }
    }

    fn is_open(self) -> bool {
        matches!(self, Self::Pending | Self::Running)
    }
}

impl Status {
    pub fn new(name: &str, state: State, description: &str, url: &str) -> Self {
        Self {
            name: excerpt(name, LONGEST_TEXT - 1),
            state,
            description: Some(excerpt(description, LONGEST_TEXT - 1)),
            target_url: Some(url.to_owned()).filter(|url| url.len() <= LONGEST_TEXT),
        }
    }
}

/// What to post in a pipeline that has `shown` of ours. One that a newer pipeline of its ref has replaced only has
/// its open statuses seen through, or it would never end.
pub fn to_post(wanted: &[Status], shown: &[Status], is_newest: bool) -> Vec<Status> {
    let is_due = |new: &&Status| match shown.iter().find(|old| old.name == new.name) {
        Some(old) if old.state.is_open() => old.state != new.state && new.state != State::Pending,
        old => is_newest && old != Some(*new),
    };
    let mut due: Vec<Status> = wanted.iter().filter(is_due).cloned().collect();
    // A pipeline passes, and may be merged, as soon as all that it has so far have passed.
    due.sort_by_key(|status| status.state == State::Success);
    for old in shown.iter().filter(|old| wanted.iter().all(|new| new.name != old.name)) {
        // It is another gate's, or nothing stands behind it any more. It must not block what has taken its place.
        let is_replaced = is_newest && !wanted.is_empty();
        let states: &[State] = match old.state {
            State::Running if is_replaced => &[State::Canceled, State::Skipped],
            State::Pending | State::Failed | State::Canceled if is_replaced => &[State::Skipped],
            State::Pending | State::Running => &[State::Canceled],
            _ => &[],
        };
        let description = Some("Not measured under this name".to_owned());
        due.extend(states.iter().map(|&state| Status {
            state,
            description: description.clone(),
            ..old.clone()
        }));
    }
    due
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each is `NAME:STATE`, and may go on with `:DESCRIPTION`.
    fn statuses(text: &str) -> Vec<Status> {
        let status = |word: &str| {
            let parts: Vec<&str> = word.split(':').collect();
            let state = serde_json::from_value(parts[1].into()).unwrap();
            Status::new(parts[0], state, parts.get(2).unwrap_or(&""), "")
        };
        text.split_whitespace().map(status).collect()
    }

    #[test]
    fn only_what_differs_and_what_gitlab_allows_is_posted() {
        for (wanted, shown, is_newest, expected) in [
            ("a:pending", "", true, "a:Pending"),
            ("a:pending:new", "a:pending:old", true, ""),
            ("a:pending", "a:running", true, ""),
            ("a:running", "a:pending", true, "a:Running"),
            ("a:running:comparing", "a:running", true, ""),
            ("a:success", "a:success", true, ""),
            ("a:failed:new", "a:failed:old", true, "a:Failed"),
            ("a:pending", "a:success", true, "a:Pending"),
            ("a:success b:pending c:failed", "", true, "b:Pending c:Failed a:Success"),
            ("a:success b:success c:failed", "a:running c:success", false, "a:Success"),
            ("a:pending", "b:running c:pending", true, "a:Pending b:Canceled b:Skipped c:Skipped"),
            ("", "a:pending b:failed", true, "a:Canceled"),
            ("a:pending", "b:failed c:success", true, "a:Pending b:Skipped"),
        ] {
            let due = to_post(&statuses(wanted), &statuses(shown), is_newest);
            let due: Vec<String> = due.iter().map(|it| format!("{}:{:?}", it.name, it.state)).collect();
            assert_eq!(due.join(" "), expected, "{wanted} over {shown}");
        }
    }

    #[test]
    fn texts_are_cut_to_gitlabs_limit() {
        let status = Status::new("a", State::Failed, &"é".repeat(300), &"x".repeat(256));
        assert_eq!((status.description.unwrap().chars().count(), status.target_url), (255, None));
    }
}
