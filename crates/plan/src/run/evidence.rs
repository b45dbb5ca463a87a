//! The files that a run left, each with its kind.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::screenshot::Screenshot;

/// More than a runner takes. It bounds what a record from anywhere can put on a page.
const MAX_SCREENSHOTS: usize = 100;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum EvidenceKind {
    /// The capture.
    Frames,
    /// What the game printed.
    Log,
    /// A small JPEG of the game's window.
    Screenshot,
    /// What its threads were doing.
    Stacks,
    /// A kind that only a later release knows.
    #[serde(other)]
    Unknown,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct EvidenceFile {
    pub kind: EvidenceKind,
    /// Among the job's artifacts.
    pub path: String,
    /// For a file of that kind.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub screenshot: Option<Screenshot>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(from = "EvidenceFields", into = "EvidenceFields")]
pub struct EvidenceFiles(Vec<EvidenceFile>);

/// How a run's record spells its files.
#[derive(Serialize, Deserialize, ToSchema)]
pub struct EvidenceFields {
    /// The path of the `frames` file, if the run left one.
    capture: Option<String>,
    #[serde(default)]
    evidence: Vec<EvidenceFile>,
}

impl EvidenceFiles {
    pub fn capture(&self) -> Option<&str> {
        self.path_of(EvidenceKind::Frames)
    }

    pub fn path_of(&self, kind: EvidenceKind) -> Option<&str> {
        self.0.iter().find(|file| file.kind == kind).map(|file| file.path.as_str())
    }

    /// Puts this file, or none, in place of any other of its kind.
    pub fn set(&mut self, kind: EvidenceKind, path: Option<String>) {
        self.0.retain(|file| file.kind != kind);
        self.0.extend(path.map(|path| EvidenceFile { kind, path, screenshot: None }));
    }

    pub fn add_screenshot(&mut self, path: String, screenshot: Screenshot) {
        self.0.push(EvidenceFile { kind: EvidenceKind::Screenshot, path, screenshot: Some(screenshot) });
    }

    /// Each with its path, from the start to the end.
    pub fn screenshot_files(&self) -> impl Iterator<Item = (&str, &Screenshot)> {
        let files = self.0.iter().filter_map(|file| Some((file.path.as_str(), file.screenshot.as_ref()?)));
        files.take(MAX_SCREENSHOTS)
    }

    pub fn screenshots(&self) -> Vec<&Screenshot> {
        self.screenshot_files().map(|(_, screenshot)| screenshot).collect()
    }
}

impl From<EvidenceFields> for EvidenceFiles {
    fn from(EvidenceFields { capture, evidence }: EvidenceFields) -> Self {
        let mut files = Self(evidence);
        if files.capture() != capture.as_deref() {
            files.set(EvidenceKind::Frames, capture);
        }
        files
    }
}

impl From<EvidenceFiles> for EvidenceFields {
    fn from(files: EvidenceFiles) -> Self {
        Self { capture: files.capture().map(String::from), evidence: files.0 }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn rewritten(fields: Value) -> Value {
        json!(serde_json::from_value::<EvidenceFiles>(fields).unwrap())
    }

    #[test]
    fn a_record_with_only_a_capture_lists_it() {
        let listed = json!({ "capture": "a.csv", "evidence": [{ "kind": "frames", "path": "a.csv" }] });
        assert_eq!(rewritten(json!({ "capture": "a.csv" })), listed);
        assert_eq!(rewritten(listed.clone()), listed);
        assert_eq!(rewritten(json!({ "capture": null })), json!({ "capture": null, "evidence": [] }));
    }

    #[test]
    fn a_newer_agents_kind_of_file_does_not_cost_the_run() {
        let read = rewritten(json!({ "capture": null, "evidence": [{ "kind": "smell", "path": "b" }] }));
        assert_eq!(read["evidence"], json!([{ "kind": "unknown", "path": "b" }]));
    }
}
