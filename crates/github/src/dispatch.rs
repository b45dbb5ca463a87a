//! The `workflow_dispatch` payload.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::Value;

/// Only the fields that we use: GitHub's payloads vary too much for a complete model to accept them all.
#[derive(Debug, Clone, PartialEq)]
pub struct Dispatch {
    /// `owner/name`.
    pub repository: String,
    pub git_ref: String,
    /// The workflow's file name, without its folder.
    pub workflow: String,
    pub sender: Option<String>,
    inputs: BTreeMap<String, String>,
}

#[derive(Debug, thiserror::Error)]
#[error("the payload is not a workflow_dispatch event: {0}")]
pub struct PayloadError(String);

#[derive(Deserialize)]
struct Payload {
    #[serde(rename = "ref")]
    git_ref: String,
    workflow: String,
    repository: Repository,
    sender: Option<Sender>,
    inputs: Option<BTreeMap<String, Value>>,
}

#[derive(Deserialize)]
struct Repository {
    full_name: String,
}

#[derive(Deserialize)]
struct Sender {
    login: Option<String>,
}

#[derive(Deserialize)]
struct Form {
    payload: String,
}

impl Dispatch {
    /// Takes both of GitHub's encodings: JSON, and a form with the JSON in `payload`.
    pub fn parse(body: &[u8]) -> Result<Self, PayloadError> {
        let form = body.starts_with(b"payload=").then(|| serde_urlencoded::from_bytes::<Form>(body));
        let form = form.transpose().map_err(|error| PayloadError(error.to_string()))?;
        let json = form.as_ref().map_or(body, |form| form.payload.as_bytes());
        let payload: Payload =
            serde_json::from_slice(json).map_err(|error| PayloadError(error.to_string()))?;
        let as_text = |(name, value): (String, Value)| {
            let text = value.as_str().map_or_else(|| value.to_string(), |text| text.trim().to_owned());
            (!value.is_null() && !text.is_empty()).then(|| (name.to_lowercase(), text))
        };
        Ok(Self {
            repository: payload.repository.full_name,
            git_ref: payload.git_ref,
            workflow: payload.workflow.rsplit('/').next().unwrap_or_default().to_owned(),
            sender: payload.sender.and_then(|sender| sender.login),
            inputs: payload.inputs.into_iter().flatten().filter_map(as_text).collect(),
        })
    }

    /// An input as text, whatever its type. One that was left blank counts as absent.
    pub fn input(&self, name: &str) -> Option<&str> {
        self.inputs.get(name).map(String::as_str)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const BODY: &str = r#"{"ref":"refs/heads/main","workflow":".github/workflows/frame-pacing.yml",
        "repository":{"full_name":"studio/game"},"inputs":{"Preset":" high ","repeats":5,"sha":"","scenario":null}}"#;

    #[test]
    fn inputs_of_any_type_become_text_in_either_encoding() {
        let dispatch = Dispatch::parse(BODY.as_bytes()).unwrap();
        assert_eq!(dispatch.workflow, "frame-pacing.yml");
        let inputs = ["preset", "repeats", "sha", "scenario"].map(|name| dispatch.input(name));
        assert_eq!(inputs, [Some("high"), Some("5"), None, None]);
        let form = serde_urlencoded::to_string([("payload", BODY)]).unwrap();
        assert_eq!(Dispatch::parse(form.as_bytes()).unwrap(), dispatch);
    }

    #[test]
    fn githubs_sample_payloads_parse() {
        let Ok(data) = std::env::var("PACEGATE_TEST_DATA") else {
            return eprintln!("skipped: PACEGATE_TEST_DATA is not set");
        };
        for (case, workflow) in [
            ("app", "main.yml"),
            ("null-inputs.derived", "main.yml"),
            ("example", "hello-world-workflow.yml"),
        ] {
            let body =
                std::fs::read(format!("{data}/github/payloads/workflow_dispatch.{case}.json")).unwrap();
            assert_eq!(Dispatch::parse(&body).unwrap().workflow, workflow);
        }
    }
}
