//! `manifest.json`: what was measured, with what, and where.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use anyhow::{Context, Result, anyhow};
use chrono::{DateTime, Utc};
use pacegate_hardware::fingerprint::Fingerprint;
use pacegate_hardware::profile::Qualification;
use pacegate_plan::git::Sha;
use pacegate_plan::plan::{Plan, PlannedScenario};
use pacegate_plan::run::MANIFEST_FILE;
use pacegate_plan::standard_of_iron::mission_input;
use pacegate_soi::Mission;
use serde::Serialize;

use crate::artifacts::sha256_of_content;
use crate::build::working_folder;
use crate::shell::Shell;
use crate::{ArtifactFolder, sha256_of, write_json};

pub(crate) const INPUTS_FOLDER: &str = "inputs";

#[derive(Debug, Serialize)]
pub(crate) struct Manifest<'a> {
    pub format: &'static str,
    pub pacegate_version: &'static str,
    pub started_at: DateTime<Utc>,
    pub commit: Option<&'a Sha>,
    pub config_commit: Option<&'a Sha>,
    pub uncommitted_changes: bool,
    pub host: &'a Qualification,
    pub plan: &'a Plan,
    pub build_environment: BTreeMap<String, String>,
    pub tools: Fingerprint,
    pub scenarios: BTreeMap<String, ScenarioFiles>,
}

#[derive(Debug, Clone, Serialize)]
pub(crate) struct ScenarioFiles {
    /// Null if the build did not produce it.
    pub binary: Option<HashedFile>,
    /// Other files that the command names, such as an interpreter's script.
    pub named_files: Vec<HashedFile>,
    /// The copies in the artifact set, which are what the game reads.
    pub inputs: BTreeMap<String, HashedFile>,
    /// What the game is given in place of an input that points to another.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub rewritten: BTreeMap<String, String>,
}

#[derive(Debug, Clone, Serialize)]
pub(crate) struct HashedFile {
    pub path: String,
    pub sha256: String,
}

impl Manifest<'_> {
    pub(crate) fn write(&self, artifacts: &ArtifactFolder) -> Result<()> {
        write_json(&artifacts.path(MANIFEST_FILE), self)
    }
}

impl ScenarioFiles {
    /// The game will find the copies below `for_game`, by the names that they have in `artifacts`.
    pub(crate) fn gather(
        scenario: &PlannedScenario,
        tree: &Path,
        artifacts: &ArtifactFolder,
        for_game: &Path,
        shell: &Shell,
    ) -> Result<Self> {
        let user = shell.user;
        let keep = |name: &str, source: &Path| {
            let file_name = source.file_name().unwrap_or_default().display();
            let path = format!("{INPUTS_FOLDER}/{}/{name}/{file_name}", scenario.name);
            let copy = artifacts.keep(&tree.join(source), tree, &path, user).with_context(|| {
                format!("input `{name}` of scenario `{}` ({}) is unusable", scenario.name, source.display())
            })?;
            // Every repeat must read the bytes that were hashed.
            let mut permissions = copy.metadata()?.permissions();
            permissions.set_readonly(true);
            fs::set_permissions(&copy, permissions)?;
            anyhow::Ok(HashedFile { path, sha256: sha256_of(&copy)? })
        };
        let (mut inputs, mut rewritten) = (BTreeMap::new(), BTreeMap::new());
        for (name, source) in &scenario.inputs {
            inputs.insert(name.clone(), keep(name, Path::new(source.as_str()))?);
        }
        let mission = mission_input(scenario.capture, &scenario.command);
        if let Some((name, source)) = mission.and_then(|name| scenario.inputs.get_key_value(name)) {
            let source = Path::new(source.as_str());
            let mission = Mission::parse(&fs::read(artifacts.path(&inputs[name].path))?)
                .map_err(|problem| anyhow!("input `{name}` of scenario `{}`: {problem}", scenario.name))?;
            // No input of the project's can have this name.
            let map_name = format!("{name}+map");
            let map =
                mission.map_file().map(|map| keep(&map_name, &source.with_file_name(map))).transpose()?;
            let path = format!("{}.with-map.json", inputs[name].path);
            let map_path = map.as_ref().map(|map| for_game.join(&map.path).display().to_string());
            write_json(&artifacts.path(&path), &mission.with_map(map_path))?;
            rewritten.insert(name.to_owned(), path);
            inputs.extend(map.map(|map| (map_name, map)));
        }

        let cwd = working_folder(tree, scenario.cwd.as_ref());
        let hashed = |word: &String, file: &Path| {
            let real = user.act(|| file.canonicalize()).ok().filter(|real| shell.can_read(real))?;
            let sha256 = user.open(&real).and_then(sha256_of_content).ok()?;
            Some(HashedFile { path: word.clone(), sha256 })
        };
        let words = scenario.command.words();
        let search_path = scenario.env.get("PATH").cloned().or(std::env::var("PATH").ok());
        let program = user.act(|| which::which_in(&words[0], search_path, &cwd)).ok();
        Ok(Self {
            binary: program.and_then(|program| hashed(&words[0], &program)),
            named_files: words[1..].iter().filter_map(|word| hashed(word, &cwd.join(word))).collect(),
            inputs,
            rewritten,
        })
    }

    /// In the artifact set.
    pub(crate) fn path_for_game(&self, input: &str) -> Option<&String> {
        self.rewritten.get(input).or(self.inputs.get(input).map(|copy| &copy.path))
    }

    pub(crate) fn input_hashes(&self) -> BTreeMap<String, String> {
        self.inputs.iter().map(|(name, input)| (name.clone(), input.sha256.clone())).collect()
    }
}
