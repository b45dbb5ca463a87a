//! What a scenario plays. A branch that changes it could make it lighter, so that needs someone's word.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Component, Path, PathBuf};

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use utoipa::ToSchema;

use crate::config::{RelativePath, Scenario};
use crate::text::quoted_list;

/// The first file after one of these is the game, and so is free to change.
const INTERPRETERS: &str =
    "sh bash dash zsh python pypy node deno bun lua luajit love ruby perl java mono dotnet wine godot";

/// A scenario as one commit has it: each key or file by its name, with its value or its id in git.
#[derive(Debug, Default, PartialEq)]
pub struct Workload(BTreeMap<String, Value>);

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct WorkloadChange {
    pub scenario: String,
    /// The keys and files that are not as on the default branch.
    pub differences: Vec<String>,
    /// The same for every commit that makes this very change.
    pub digest: String,
    /// Never in a plan.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub accepted_by: Option<String>,
}

/// A word of a command or a variable, as the path in the repository that it would name.
#[derive(Debug, PartialEq)]
pub struct NamedFile {
    pub path: String,
    pub follows_interpreter: bool,
}

impl Workload {
    /// `files` gives the git id of each input, and of each other file that it plays.
    pub fn of(scenario: &Scenario, files: impl IntoIterator<Item = (String, String)>) -> Self {
        let inputs: BTreeMap<_, _> =
            scenario.inputs.iter().map(|(name, path)| (name.as_str(), path)).collect();
        let keys = [
            ("command", json!(scenario.command)),
            ("env", json!(scenario.env)),
            ("cwd", json!(scenario.cwd)),
            ("inputs", json!(inputs)),
            ("capture", json!(scenario.capture)),
            ("capture_file", json!(scenario.capture_file)),
            ("read", json!(scenario.read)),
        ];
        let keys = keys.into_iter().map(|(key, value)| (key.to_owned(), value));
        Self(keys.chain(files.into_iter().map(|(path, id)| (format!("./{path}"), id.into()))).collect())
    }

    /// Nothing, if it is one of `usual`. Otherwise how it differs from the first of them.
    pub fn change_from(&self, usual: &[Self], scenario: &str) -> Option<WorkloadChange> {
        let other = usual.first().filter(|_| !usual.contains(self))?;
        let names: BTreeSet<_> = self.0.keys().chain(other.0.keys()).collect();
        Some(WorkloadChange {
            scenario: scenario.to_owned(),
            differences: names.into_iter().filter(|&it| self.0.get(it) != other.0.get(it)).cloned().collect(),
            digest: hex::encode(Sha256::digest(json!([scenario, self.0]).to_string())),
            accepted_by: None,
        })
    }
}

/// In the order of the command, and then of `env`. The program itself is left out.
pub fn named_files(scenario: &Scenario) -> Vec<NamedFile> {
    let cwd = Path::new(scenario.cwd.as_ref().map_or("", RelativePath::as_str));
    let (mut files, mut follows_interpreter) = (Vec::new(), false);
    let mut add = |text: &str, follows_interpreter| {
        // As in `--replay=walk.rec`, or the text that `sh -c` runs.
        let pieces = text.split(|c: char| c.is_whitespace() || "=;,'\"".contains(c)).filter(|&it| it != text);
        let paths = [text].into_iter().chain(pieces).map(|it| it.trim_start_matches("res://"));
        files.extend(
            paths
                .filter_map(|it| within_repository(&cwd.join(it)))
                .map(|path| NamedFile { path, follows_interpreter }),
        );
    };
    for (place, word) in scenario.command.words().iter().enumerate() {
        if place > 0 {
            add(word, follows_interpreter);
        }
        let name = word
            .rsplit('/')
            .next()
            .unwrap_or(word)
            .trim_end_matches(|c: char| c.is_ascii_digit() || c == '.');
        follows_interpreter |= INTERPRETERS.split(' ').any(|interpreter| interpreter == name);
    }
    scenario.env.values().for_each(|value| add(value, false));
    files
}

/// Without `.` and `..`.
pub fn within_repository(path: &Path) -> Option<String> {
    let mut plain = PathBuf::new();
    for component in path.components() {
        match component {
            Component::Normal(name) => plain.push(name),
            Component::CurDir => {}
            Component::ParentDir if plain.pop() => {}
            _ => return None,
        }
    }
    plain.into_os_string().into_string().ok().filter(|path| !path.is_empty() && !path.contains('\n'))
}

impl std::fmt::Display for WorkloadChange {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(
            f,
            "scenario `{}` differs from the default branch's in {}",
            self.scenario,
            quoted_list(&self.differences)
        )
    }
}
