//! `pacegate config`.

use std::path::{Path, PathBuf};

use anyhow::Result;
use pacegate_frames::text::{counted, rough_duration};
use pacegate_local::config::load;
use pacegate_plan::config::Config;
use pacegate_plan::plan::{Selection, resolve};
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
        let doubts = doubts(&config, path.parent().unwrap_or(&path));
        plan.warnings.iter().chain(&doubts).for_each(|warning| progress(&format!("warning: {warning}")));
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

/// What is allowed, but more often a mistake.
fn doubts(config: &Config, tree: &Path) -> Vec<String> {
    let mut doubts: Vec<String> =
        config.unused_budgets().iter().map(|name| format!("no scenario uses budget `{name}`")).collect();
    if config.scenarios.values().all(|scenario| scenario.required == Some(false)) {
        doubts.push("no scenario is required, so every request must name one".to_owned());
    }
    let commands =
        config.build.steps.iter().chain(config.scenarios.values().map(|scenario| &scenario.command));
    for program in commands.map(|command| &command.words()[0]).filter(|program| program.contains(' ')) {
        doubts.push(format!(
            "`{program}` is taken as one program's name; give each argument a string of its own"
        ));
    }
    let inputs = config.scenarios.values().flat_map(|scenario| scenario.inputs.values());
    for input in inputs.map(|path| path.as_str()).filter(|path| !tree.join(path).is_file()) {
        doubts.push(format!("input {input} does not exist, so the build has to make it"));
    }
    doubts
}
