//! `pacegate soi run`.

use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use pacegate_frames::budget::BUILT_IN_PRESETS;
use pacegate_frames::text::quoted_list;
use pacegate_hardware::profile::Rules;
use pacegate_plan::config::Config;
use pacegate_plan::standard_of_iron::check_budget;
use pacegate_runner::standard_of_iron::{Lane, Missions, Progress};

use super::ContentionRules;
use crate::output::{Output, progress};

const CAMPAIGN: [&str; 3] = ["crossing_the_rhone", "crossing_the_alps", "battle_of_ticino"];

#[derive(clap::Args)]
#[group(skip)]
pub(crate) struct Args {
    #[arg(long, value_name = "FILE", default_value = "build/bin/standard_of_iron")]
    binary: PathBuf,
    /// Repeatable [default: all four]
    #[arg(long = "preset", value_name = "NAME", value_parser = BUILT_IN_PRESETS, ignore_case = true)]
    presets: Vec<String>,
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
    camera_cycle: bool,
    /// Play these actions, and require their coverage
    #[arg(long, value_name = "FILE")]
    action_fixture: Option<PathBuf>,
    /// Start the game on a busy machine too; the run still fails
    #[arg(long)]
    allow_contended: bool,
    /// At least 30
    #[arg(long, value_name = "N", default_value_t = 60)]
    seconds: u32,
    #[arg(long, value_name = "N", default_value_t = 3)]
    repeats: u32,
    /// Seconds for each process
    #[arg(long, value_name = "N", default_value_t = 300)]
    timeout: u32,
    /// A folder that does not exist yet [default: artifacts/frame-pacing/TIME]
    #[arg(long, value_name = "DIR")]
    output: Option<PathBuf>,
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

impl Args {
    pub(super) fn run(self, out: Output) -> Result<u8> {
        let tell = &mut |told: Progress| match told {
            Progress::Measuring { mission, preset, repeat } => {
                let line = format!("Measuring {mission} / {preset} / repeat {repeat}");
                if out.json { progress(&line) } else { drop(out.show(&(), || line)) }
            }
            Progress::Remark(remark) => progress(remark),
        };
        let (summary, path) = self.into_lane()?.run(tell)?;
        for run in summary.runs.iter().filter(|run| !run.passed) {
            progress(&format!("{} ({}): {}", run.report, run.outcome, run.failures.join("; ")));
        }
        out.show(&summary, || {
            format!("{}: {}", if summary.passed { "PASS" } else { "FAIL" }, path.display())
        })?;
        Ok(u8::from(!summary.passed))
    }

    fn into_lane(self) -> Result<Lane> {
        let Self { seconds, repeats, timeout, camera_cycle, allow_contended, action_fixture, output, .. } =
            self;
        ensure!(
            seconds >= 30 && repeats >= 1 && timeout > seconds.saturating_add(2),
            "requires seconds >= 30, repeats >= 1, timeout > seconds + 2"
        );
        let is_executable = |path: &PathBuf| {
            path.metadata().is_ok_and(|it| it.is_file() && it.permissions().mode() & 0o111 != 0)
        };
        let binary = self.binary.canonicalize().ok().filter(is_executable);
        let binary =
            binary.with_context(|| format!("binary is not executable: {}", self.binary.display()))?;
        let mut presets = Vec::new();
        // A second run of one preset would write over the first one's files.
        for preset in self.presets.iter().map(|preset| preset.to_lowercase()) {
            presets.extend((!presets.contains(&preset)).then_some(preset));
        }
        if presets.is_empty() {
            presets = BUILT_IN_PRESETS.map(String::from).to_vec();
        }
        let missions = match (self.missions, self.replays, self.mission_files) {
            (_, replays, _) if !replays.is_empty() => Missions::Replays(replays),
            (_, _, files) if !files.is_empty() => Missions::Files(files),
            (ids, _, _) if !ids.is_empty() => Missions::Campaign(ids),
            _ => Missions::Campaign(CAMPAIGN.map(|mission| format!("second_punic_war/{mission}")).to_vec()),
        };
        let budgets = self.budgets.as_deref().map(read_budgets).transpose()?.unwrap_or_default();
        let rules = Rules {
            settle_seconds: self.wait_for_quiet.into(),
            retries: self.spoiled_retries,
            ..self.contention.read()?
        };
        Ok(Lane {
            binary,
            missions,
            presets,
            camera_cycle,
            action_fixture,
            allow_contended,
            seconds,
            repeats,
            timeout,
            output,
            budgets,
            rules,
        })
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
