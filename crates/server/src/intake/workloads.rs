//! Whether a branch's commit plays what the branch of its gate does, as far as git can tell.

use std::path::Path;

use pacegate_plan::config::{Config, Scenario};
use pacegate_plan::git::Sha;
use pacegate_plan::plan::Plan;
use pacegate_plan::plan::workload::{Workload, WorkloadChange, named_paths, within_repository};
use pacegate_plan::standard_of_iron::mission_input;
use pacegate_soi::Mission;

use crate::error::Result;
use crate::mirror::Mirror;

/// A commit as a job takes it.
pub(crate) struct Version<'a> {
    pub sha: &'a Sha,
    /// Where its configuration and inputs come from.
    pub config_sha: &'a Sha,
    pub config: &'a Config,
}

impl<'a> Version<'a> {
    pub(crate) fn of(sha: &'a Sha, config: &'a Config) -> Self {
        Self { sha, config_sha: sha, config }
    }
}

/// A branch that is merely behind changes nothing, so it may also play what it forked from.
pub(crate) async fn changes(
    mirror: &Mirror,
    plan: &Plan,
    own: &Version<'_>,
    tip: &Version<'_>,
) -> Result<Vec<WorkloadChange>> {
    let fork = fork_point(mirror, own, tip.sha).await?;
    let forked = fork.as_ref().map(|(sha, config_sha, config)| Version { sha, config_sha, config });
    let mut changes = Vec::new();
    for planned in plan.scenarios.iter().filter(|it| tip.config.scenarios.contains_key(it.name.as_str())) {
        let name = planned.name.as_str();
        let presets = Vec::from_iter(planned.budgets.iter().map(|budget| budget.game_preset.as_str()));
        let mut workloads = Vec::new();
        for version in [own].into_iter().chain(&forked).chain([tip]) {
            if let Some(scenario) = version.config.scenarios.get(name) {
                workloads.push(workload(mirror, version, scenario, &presets).await?);
            }
        }
        changes.extend(workloads.split_first().and_then(|(own, usual)| own.change_from(usual, name)));
    }
    Ok(changes)
}

/// Where the commit left that branch, where its configuration did, and the configuration there. Nothing if
/// that is only the tip again, or if it has no sound configuration.
async fn fork_point(mirror: &Mirror, own: &Version<'_>, tip: &Sha) -> Result<Option<(Sha, Sha, Config)>> {
    let Some(config_sha) = mirror.merge_base(tip, own.config_sha).await? else { return Ok(None) };
    let sha = if own.sha != own.config_sha {
        // With a borrowed configuration, the files that it names are still the commit's own.
        mirror.merge_base(tip, own.sha).await?
    } else {
        Some(config_sha.clone()).filter(|sha| sha != tip)
    };
    let Some(sha) = sha else { return Ok(None) };
    let config = mirror.config(&config_sha).await?.ok().flatten().and_then(|text| Config::parse(&text).ok());
    Ok(config.map(|config| (sha, config_sha, config)))
}

async fn workload(
    mirror: &Mirror,
    version: &Version<'_>,
    scenario: &Scenario,
    presets: &[&str],
) -> Result<Workload> {
    let mut inputs: Vec<String> =
        scenario.inputs.values().filter_map(|it| within_repository(Path::new(it.as_str()))).collect();
    inputs.extend(mission_map(mirror, version.config_sha, scenario).await?);
    let found = mirror.find_files(version.config_sha, &inputs).await?;
    let mut files: Vec<_> =
        inputs.into_iter().zip(found).filter_map(|(path, file)| Some((path, file?.id))).collect();

    let named = named_paths(scenario, presets);
    let found = mirror.find_files(version.sha, &named).await?;
    for (path, file) in named.into_iter().zip(found).filter_map(|(path, file)| Some((path, file?))) {
        if !mirror.is_program(&file).await? {
            files.push((path, file.id));
        }
    }
    Ok(Workload::of(scenario, files))
}

async fn mission_map(mirror: &Mirror, sha: &Sha, scenario: &Scenario) -> Result<Option<String>> {
    let input = mission_input(scenario.capture, &scenario.command).and_then(|name| scenario.inputs.get(name));
    let Some(path) = input.and_then(|it| within_repository(Path::new(it.as_str()))) else { return Ok(None) };
    let mission = mirror.small_file(sha, &path).await?.and_then(|bytes| Mission::parse(&bytes).ok());
    Ok(mission.and_then(|it| within_repository(&Path::new(&path).with_file_name(it.map_file()?))))
}
