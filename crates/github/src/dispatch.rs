//! The `workflow_dispatch` payload.

use std::collections::BTreeMap;

use pacegate_frames::text::excerpt;
use pacegate_plan::git::Revision;
use pacegate_plan::plan::Selection;
use serde::Deserialize;
use serde_json::Value;

/// The inputs that choose what is measured. Others are ignored.
pub(crate) const INPUTS: [&str; 5] = ["sha", "target", "scenario", "preset", "repeats"];

#[derive(Debug, Clone, Deserialize)]
pub struct Dispatch {
    #[serde(rename = "ref")]
    pub git_ref: String,
    workflow: String,
    inputs: Option<BTreeMap<String, Value>>,
}

impl Dispatch {
    /// The workflow's file name, without its folder.
    pub fn workflow(&self) -> &str {
        file_name(&self.workflow)
    }

    /// The branch or tag, as a workflow run names it.
    pub fn short_ref(&self) -> &str {
        let prefixes = ["refs/heads/", "refs/tags/"];
        prefixes.iter().find_map(|prefix| self.git_ref.strip_prefix(prefix)).unwrap_or(&self.git_ref)
    }

    pub fn selection(&self) -> Result<Selection, String> {
        let list = |name| {
            let text = self.input(name).unwrap_or_default();
            text.split(',').map(str::trim).filter(|item| !item.is_empty()).map(String::from).collect()
        };
        let repeats = self
            .input("repeats")
            .map(|text| text.parse().map_err(|_| wrong("repeats", &text, "a whole number")));
        Ok(Selection {
            targets: list("target"),
            scenarios: list("scenario"),
            presets: list("preset"),
            repeats: repeats.transpose()?,
        })
    }

    /// The `sha` input.
    pub fn pinned(&self) -> Result<Option<Revision>, String> {
        let parse = |text: String| {
            let revision = text.parse().ok().filter(Revision::is_commit_id);
            revision.ok_or_else(|| wrong("sha", &text, "a commit id of 7 to 40 hex digits"))
        };
        self.input("sha").map(parse).transpose()
    }

    /// An input as text, whatever its type. One that was left blank counts as absent.
    pub(crate) fn input(&self, name: &str) -> Option<String> {
        let (_, value) = self.inputs.iter().flatten().find(|(given, _)| given.eq_ignore_ascii_case(name))?;
        let text = value.as_str().map_or_else(|| value.to_string(), |text| text.trim().to_owned());
        (!value.is_null() && !text.is_empty()).then_some(text)
    }
}

fn wrong(name: &str, text: &str, expected: &str) -> String {
    format!("input `{name}` is `{}`, not {expected}", excerpt(text, 80))
}

/// Of `.github/workflows/NAME`, which may be followed by `@REF`.
pub(crate) fn file_name(path: &str) -> &str {
    path.split('@').next().and_then(|path| path.rsplit('/').next()).unwrap_or_default()
}
