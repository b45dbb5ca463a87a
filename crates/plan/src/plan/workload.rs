//! What a scenario plays. A branch could make it lighter, so someone must accept any change to it.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Component, Path, PathBuf};

use pacegate_frames::text::quoted_list;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use utoipa::ToSchema;

use crate::config::{RelativePath, Scenario};

/// The first word after one of these that is no option names the game, which is free to change.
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
    /// The same for every commit that makes this very change to the same workload.
    pub digest: String,
    /// The tracked branch that it differs from. Null for the default branch.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub branch: Option<String>,
    /// Never in a plan.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub accepted_by: Option<String>,
}

impl Workload {
    /// `files` gives the git id of each input, and of each other file that it plays.
    pub fn of(scenario: &Scenario, files: impl IntoIterator<Item = (String, String)>) -> Self {
        let keys = [
            ("command", json!(scenario.command)),
            ("env", json!(scenario.env)),
            ("cwd", json!(scenario.cwd)),
            ("inputs", json!(scenario.inputs)),
            ("capture", json!(scenario.capture)),
            ("capture_file", json!(scenario.capture_file)),
            ("read", json!(scenario.read)),
        ];
        let keys = keys.into_iter().map(|(key, value)| (key.to_owned(), value));
        Self(keys.chain(files.into_iter().map(|(path, id)| (format!("./{path}"), id.into()))).collect())
    }

    /// Says how it differs from the first of `usual`. Returns `None` if it equals any of them.
    pub fn change_from(&self, usual: &[Self], scenario: &str) -> Option<WorkloadChange> {
        let other = usual.first().filter(|_| !usual.contains(self))?;
        let names: BTreeSet<_> = self.0.keys().chain(other.0.keys()).collect();
        Some(WorkloadChange {
            scenario: scenario.to_owned(),
            differences: names.into_iter().filter(|&it| self.0.get(it) != other.0.get(it)).cloned().collect(),
            digest: hex::encode(Sha256::digest(json!([scenario, other.0, self.0]).to_string())),
            branch: None,
            accepted_by: None,
        })
    }
}

impl WorkloadChange {
    /// Accepting it for one branch must not accept it for another, so it gets another digest.
    pub fn for_branch(&mut self, branch: &str) {
        self.digest = hex::encode(Sha256::digest(json!([branch, self.digest]).to_string()));
        self.branch = Some(branch.to_owned());
    }
}

/// The paths in the repository that its command and variables could name, at each of these presets. The
/// program and an interpreter's script are left out.
pub fn named_paths(scenario: &Scenario, presets: &[&str]) -> Vec<String> {
    let (mut names, mut awaits_script) = (Vec::new(), false);
    for (place, word) in scenario.command.words().iter().enumerate() {
        let is_program = place == 0 || (awaits_script && !word.starts_with('-'));
        names.extend((!is_program).then_some(word.as_str()));
        for piece in pieces(word) {
            let is_script = awaits_script && !word.starts_with('-') && !piece.starts_with('-');
            names.extend((place > 0 && !is_script).then_some(piece));
            awaits_script = is_interpreter(piece) || (awaits_script && !is_script);
        }
    }
    names.extend(scenario.env.values().flat_map(|value| [value.as_str()].into_iter().chain(pieces(value))));

    let cwd = Path::new(scenario.cwd.as_ref().map_or("", RelativePath::as_str));
    let expanded =
        names.iter().flat_map(|name| presets.iter().map(move |preset| name.replace("{preset}", preset)));
    let paths = expanded.filter_map(|name| within_repository(&cwd.join(name.trim_start_matches("res://"))));
    paths.collect::<BTreeSet<_>>().into_iter().collect()
}

/// Splits a word such as `--replay=walk.rec`, or the text that `sh -c` runs, into its parts.
pub fn pieces(word: &str) -> impl Iterator<Item = &str> {
    word.split(|c: char| c.is_whitespace() || "=;,'\"".contains(c)).filter(|piece| !piece.is_empty())
}

pub fn is_interpreter(word: &str) -> bool {
    let name =
        word.rsplit('/').next().unwrap_or(word).trim_end_matches(|c: char| c.is_ascii_digit() || c == '.');
    INTERPRETERS.split(' ').any(|interpreter| interpreter == name)
}

/// Resolves `.` and `..`. Returns `None` if the path leaves the repository.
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
            "scenario `{}` differs from {}'s in {}",
            self.scenario,
            self.branch.as_ref().map_or("the default branch".to_owned(), |name| format!("`{name}`")),
            quoted_list(&self.differences)
        )
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::config::Config;

    #[test]
    fn only_an_interpreters_first_word_is_taken_for_the_game() {
        let files = |command: &str| {
            let config =
                Config::parse(&format!("[scenario.a]\npresets = ['low']\ncommand = {command}")).unwrap();
            let paths = named_paths(&config.scenarios["a"], &["low"]);
            Vec::from_iter(paths.into_iter().filter(|path| path.contains('.') && !path.contains([' ', '='])))
        };
        for command in [
            "['bin/game.x86', '--replay=./low.rec']",
            "['python3.12', '-u', 'game.py', '{preset}.rec']",
            "['python3', '-m', 'game', 'low.rec']",
            "['love', '.', 'low.rec']",
            "['godot', '--path', '.', '--', '--replay', 'res://low.rec']",
            "['sh', '-c', 'exec python3 game.py low.rec']",
        ] {
            assert_eq!(files(command), ["low.rec"], "{command}");
        }
    }
}
