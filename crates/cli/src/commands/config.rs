//! `pacegate config`.

use std::io::Read;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use pacegate_core::config::{CONFIG_FILE, Config, MAX_CONFIG_BYTES};
use pacegate_core::plan::{Selection, resolve};
use pacegate_core::text::{counted, rough_duration};
use serde_json::json;

use crate::output::{Output, progress, table};

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    /// Find mistakes, and show what a job would run
    Check {
        /// The file, or its folder [default: the nearest pacegate.toml from here upwards]
        file: Option<PathBuf>,
    },
}

impl Command {
    pub(crate) fn run(self, out: Output) -> Result<u8> {
        let Self::Check { file } = self;
        let (path, config) = load(file.as_deref())?;
        // Named one by one, so that optional scenarios are checked too.
        let scenarios = config.scenarios.keys().map(ToString::to_string).collect();
        let resolved = resolve(Some(&config), &config, &Selection { scenarios, ..Selection::default() })?;
        let (plan, targets) =
            (resolved.plan, resolved.targets.into_iter().map(|target| target.name).collect::<Vec<_>>());
        plan.warnings.iter().for_each(|warning| progress(&format!("warning: {warning}")));
        out.show(&json!({ "targets": targets, "plan": plan }), || {
            let rows = plan.scenarios.iter().map(|scenario| {
                let presets: Vec<&str> = scenario.budgets.iter().map(|budget| budget.name.as_str()).collect();
                [
                    scenario.name.clone(),
                    presets.join(", "),
                    scenario.repeats.to_string(),
                    scenario.seconds.to_string(),
                ]
            });
            format!(
                "{}\n{} is valid: {}, about {} of play, on {}",
                table(["SCENARIO", "PRESETS", "REPEATS", "SECONDS"], rows, ""),
                path.display(),
                counted(plan.slots().len(), "run"),
                rough_duration(plan.playing_seconds()),
                counted(targets.len(), "target"),
            )
        })
    }
}

/// The file's absolute path, and its content.
pub(super) fn load(given: Option<&Path>) -> Result<(PathBuf, Config)> {
    let path = match given {
        Some(folder) if folder.is_dir() => std::path::absolute(folder.join(CONFIG_FILE))?,
        Some(file) => std::path::absolute(file)?,
        None => std::env::current_dir()?
            .ancestors()
            .map(|folder| folder.join(CONFIG_FILE))
            .find(|file| file.exists())
            .with_context(|| format!("there is no {CONFIG_FILE} here or in a folder above"))?,
    };
    let text = std::fs::File::open(&path)
        .and_then(|file| std::io::read_to_string(file.take(MAX_CONFIG_BYTES as u64 + 1)));
    let text = text.with_context(|| format!("cannot read {}", path.display()))?;
    Ok((path, Config::parse(&text).map_err(anyhow::Error::msg)?))
}
