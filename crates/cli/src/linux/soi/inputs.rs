//! The inputs of `soi run`: checked first, then copied beside its results and hashed. The game runs the copies.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow};
use pacegate_runner::standard_of_iron::read_small;
use pacegate_runner::{sha256_of, write_json};
use pacegate_soi::{ActionFixture, Mission};
use serde::Serialize;

const FIXTURE_FILE: &str = "action_fixture.json";

pub(super) enum Missions {
    Campaign(Vec<String>),
    Replays(Vec<PathBuf>),
    Files(Vec<PathBuf>),
}

/// As `manifest.json` lists them.
#[derive(Default, Serialize)]
pub(super) struct Inputs {
    /// What the game is passed.
    pub missions: Vec<String>,
    replays: Vec<Sourced>,
    mission_files: Vec<MissionFile>,
    pub action_fixture: Option<Fixture>,
}

#[derive(Serialize)]
struct Artifact {
    artifact: String,
    sha256: String,
}

#[derive(Serialize)]
struct Sourced {
    source: PathBuf,
    #[serde(flatten)]
    copy: Artifact,
}

#[derive(Serialize)]
struct MissionFile {
    source: PathBuf,
    original: String,
    source_sha256: String,
    #[serde(flatten)]
    rewritten: Artifact,
    maps: Vec<Artifact>,
}

#[derive(Serialize)]
pub(super) struct Fixture {
    #[serde(flatten)]
    file: Sourced,
    #[serde(flatten)]
    pub content: ActionFixture,
}

impl Missions {
    pub(super) fn flag(&self) -> &'static str {
        match self {
            Self::Campaign(_) => "--campaign-mission",
            Self::Replays(_) => "--replay",
            Self::Files(_) => "--mission-file",
        }
    }
}

impl Inputs {
    pub(super) fn copy(missions: &Missions, fixture: Option<&Path>, output: &Path) -> Result<Self> {
        let mut inputs = Self::default();
        let path_of = |copy: &Artifact| output.join(&copy.artifact).display().to_string();
        match missions {
            Missions::Campaign(ids) => inputs.missions.clone_from(ids),
            Missions::Replays(files) => {
                for (index, file) in files.iter().enumerate() {
                    let replay = copy(file, output, format!("fixture{index}.soireplay"))?;
                    inputs.missions.push(path_of(&replay.copy));
                    inputs.replays.push(replay);
                }
            }
            Missions::Files(files) => {
                for (index, file) in files.iter().enumerate() {
                    let mission = copy_mission(file, output, index)?;
                    inputs.missions.push(path_of(&mission.rewritten));
                    inputs.mission_files.push(mission);
                }
            }
        }
        if let Some(fixture) = fixture {
            let file = copy(fixture, output, FIXTURE_FILE.to_owned())?;
            inputs.action_fixture =
                Some(Fixture { content: parse(&file, output, ActionFixture::parse)?, file });
        }
        Ok(inputs)
    }

    pub(super) fn fixture_arguments(&self, output: &Path) -> impl Iterator<Item = String> {
        let path = output.join(FIXTURE_FILE).display().to_string();
        self.action_fixture.as_ref().map(|_| ["--action-fixture".to_owned(), path]).into_iter().flatten()
    }
}

fn copy(source: &Path, output: &Path, artifact: String) -> Result<Sourced> {
    let copied =
        source.canonicalize().and_then(|source| fs::copy(&source, output.join(&artifact)).map(|_| source));
    let source = copied.with_context(|| format!("cannot copy {}", source.display()))?;
    Ok(Sourced { source, copy: hashed(output, artifact)? })
}

fn hashed(output: &Path, artifact: String) -> Result<Artifact> {
    Ok(Artifact { sha256: sha256_of(&output.join(&artifact))?, artifact })
}

fn parse<T>(file: &Sourced, output: &Path, parser: fn(&[u8]) -> Result<T, String>) -> Result<T> {
    let bytes = read_small(&output.join(&file.copy.artifact)).map_err(|error| error.to_string());
    bytes.and_then(|bytes| parser(&bytes)).map_err(|problem| anyhow!("{problem}: {}", file.source.display()))
}

fn copy_mission(source: &Path, output: &Path, index: usize) -> Result<MissionFile> {
    let original = copy(source, output, format!("fixture{index}.source.json"))?;
    let mission = parse(&original, output, Mission::parse)?;
    let map = mission
        .map_file()
        .map(|map| copy(&original.source.with_file_name(map), output, format!("fixture{index}.map.json")));
    let map = map.transpose()?.map(|map| map.copy);
    let artifact = format!("fixture{index}.mission.json");
    let map_path = map.as_ref().map(|map| output.join(&map.artifact).display().to_string());
    write_json(&output.join(&artifact), &mission.with_map(map_path))?;
    Ok(MissionFile {
        source: original.source,
        original: original.copy.artifact,
        source_sha256: original.copy.sha256,
        rewritten: hashed(output, artifact)?,
        maps: map.into_iter().collect(),
    })
}
