//! The flags of `pacegate soi run`.

use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use itertools::Itertools;
use pacegate_frames::budget::BUILT_IN_PRESETS;
use pacegate_frames::text::quoted_list;
use pacegate_hardware::profile::Rules;
use pacegate_plan::config::Config;
use pacegate_plan::standard_of_iron::check_budget;

use super::ContentionRules;
use super::inputs::Missions;

const CAMPAIGN: [&str; 3] = ["crossing_the_rhone", "crossing_the_alps", "battle_of_ticino"];

#[derive(clap::Args)]
#[group(skip)]
pub(crate) struct Flags {
    #[arg(long, value_name = "FILE", default_value = "build/bin/standard_of_iron")]
    pub binary: PathBuf,
    /// Repeatable [default: all four]
    #[arg(long = "preset", value_name = "NAME", value_parser = BUILT_IN_PRESETS, ignore_case = true)]
    pub presets: Vec<String>,
    /// CAMPAIGN/MISSION; repeatable [default: the Rhone, the Alps and Ticino]
    #[arg(long = "mission", value_name = "ID", group = "what")]
    missions: Vec<String>,
    /// A recorded replay; repeatable
    #[arg(long = "replay", value_name = "FILE", group = "what")]
    replays: Vec<PathBuf>,
    /// A mission of your own, with its map; repeatable
    #[arg(long = "mission-file", value_name = "FILE", group = "what")]
    mission_files: Vec<PathBuf>,
    /// Pan and zoom, and require a whole cycle
    #[arg(long)]
    pub camera_cycle: bool,
    /// Play these actions, and require their coverage
    #[arg(long, value_name = "FILE")]
    pub action_fixture: Option<PathBuf>,
    /// Start the game on a busy machine too; the run still fails
    #[arg(long)]
    pub allow_contended: bool,
    /// At least 30
    #[arg(long, value_name = "N", default_value_t = 60)]
    pub seconds: u32,
    #[arg(long, value_name = "N", default_value_t = 3)]
    pub repeats: u32,
    /// Seconds for each process
    #[arg(long, value_name = "N", default_value_t = 300)]
    pub timeout: u32,
    /// A folder that does not exist yet [default: artifacts/frame-pacing/TIME]
    #[arg(long, value_name = "DIR")]
    pub output: Option<PathBuf>,
    /// A TOML file whose [budget.PRESET] tables replace the built-in limits, and the game's own
    #[arg(long, value_name = "FILE")]
    budgets: Option<PathBuf>,
    /// Seconds to wait before each run for other programs to finish
    #[arg(long, value_name = "N", default_value_t = 5)]
    wait_for_quiet: u32,
    /// How often to repeat a run that the host spoiled
    #[arg(long, value_name = "N", default_value_t = 0, value_parser = clap::value_parser!(u32).range(..=10))]
    spoiled_retries: u32,
    #[command(flatten)]
    contention: ContentionRules,
}

impl Flags {
    /// Checks them, makes the binary's path absolute and fills in the presets.
    pub(super) fn complete(&mut self) -> Result<()> {
        ensure!(
            self.seconds >= 30 && self.repeats >= 1 && self.timeout > self.seconds.saturating_add(2),
            "requires seconds >= 30, repeats >= 1, timeout > seconds + 2"
        );
        let is_executable = |path: &PathBuf| {
            path.metadata().is_ok_and(|it| it.is_file() && it.permissions().mode() & 0o111 != 0)
        };
        let binary = self.binary.canonicalize().ok().filter(is_executable);
        self.binary =
            binary.with_context(|| format!("binary is not executable: {}", self.binary.display()))?;
        // A second run of one preset would write over the first one's files.
        self.presets = self.presets.iter().map(|preset| preset.to_lowercase()).unique().collect();
        if self.presets.is_empty() {
            self.presets = BUILT_IN_PRESETS.map(String::from).to_vec();
        }
        Ok(())
    }

    pub(super) fn missions(&self) -> Missions {
        match (self.missions.clone(), self.replays.clone(), self.mission_files.clone()) {
            (_, replays, _) if !replays.is_empty() => Missions::Replays(replays),
            (_, _, files) if !files.is_empty() => Missions::Files(files),
            (ids, _, _) if !ids.is_empty() => Missions::Campaign(ids),
            _ => Missions::Campaign(CAMPAIGN.map(|mission| format!("second_punic_war/{mission}")).to_vec()),
        }
    }

    /// They replace the built-in presets of the same name, and the game's own limits too.
    pub(super) fn budgets(&self) -> Result<Config> {
        Ok(self.budgets.as_deref().map(read_budgets).transpose()?.unwrap_or_default())
    }

    /// What counts as contention, how long to wait for its end, and how often to try again.
    pub(super) fn rules(&self) -> Result<Rules> {
        let (settle_seconds, retries) = (self.wait_for_quiet.into(), self.spoiled_retries);
        Ok(Rules { settle_seconds, retries, ..self.contention.read()? })
    }
}

fn read_budgets(file: &Path) -> Result<Config> {
    let (_, config) =
        pacegate_local::config::load(Some(file)).with_context(|| format!("--budgets {}", file.display()))?;
    let is_preset = |name: &&str| BUILT_IN_PRESETS.iter().any(|preset| preset.eq_ignore_ascii_case(name));
    let named: Vec<&str> = config.budgets.keys().map(|name| name.as_str()).filter(is_preset).collect();
    ensure!(
        !named.is_empty() && named.iter().all(|name| BUILT_IN_PRESETS.contains(name)),
        "{} needs a table such as [budget.ultra], named exactly one of {}",
        file.display(),
        quoted_list(BUILT_IN_PRESETS)
    );
    named
        .iter()
        .filter_map(|name| config.budget(name))
        .try_for_each(|budget| check_budget(&budget))
        .map_err(anyhow::Error::msg)?;
    Ok(config)
}
