//! `pacegate budget`.

use std::path::PathBuf;

use anyhow::Result;
use pacegate_api::{BudgetProposal, BudgetTrial, Client, Flip, SuggestedBudget};
use pacegate_frames::text::counted;
use pacegate_local::config;

use crate::commands::name_of;
use crate::output::{Output, remarking_if_slow, table};

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    /// Judge stored captures under a proposed budget, and list the verdicts that would flip
    Try {
        #[arg(value_parser = name_of("project"))]
        project: String,
        /// A pacegate.toml, or only its budgets [default: the nearest pacegate.toml from here upwards]
        file: Option<PathBuf>,
        /// How many of the latest runs [default: 100]
        #[arg(long, value_name = "N")]
        last: Option<u32>,
    },
    /// Print limits that the default branch's latest runs would keep
    Suggest {
        #[arg(value_parser = name_of("project"))]
        project: String,
    },
}

pub(crate) fn run(command: Command, client: Client, out: Output) -> Result<u8> {
    match command {
        Command::Try { project, file, last } => {
            // The server checks it, since it can name metrics that only the default branch defines.
            let (_, config) = config::read(file.as_deref())?;
            let ask = || {
                client.post(&format!("projects/{project}/budget-trials"), &BudgetProposal { config, last })
            };
            let trial: BudgetTrial = remarking_if_slow("The server is judging the captures again", ask)?;
            out.show(&trial, || describe_trial(&trial))
        }
        Command::Suggest { project } => {
            let all: Vec<SuggestedBudget> = client.get(&format!("projects/{project}/suggested-budgets"))?;
            let nothing = "# The default branch has not been measured yet.".to_owned();
            out.show(&all, || if all.is_empty() { nothing } else { all.iter().map(as_toml).collect() })
        }
    }
}

fn describe_trial(trial: &BudgetTrial) -> String {
    if trial.runs == 0 {
        return "No stored run has a preset that the proposal names.".to_owned();
    }
    let row = |it: &Flip| {
        let (place, flip) =
            (format!("{} / {}", it.scenario, it.preset), format!("{} → {}", it.was, it.would_be));
        [it.run_id.to_string(), it.sha.short().to_owned(), place, flip, it.why.clone()]
    };
    let flips = table(["RUN", "COMMIT", "SCENARIO", "VERDICT", "WHY"], trial.flips.iter().map(row), "");
    format!(
        "{flips}{} of {} would flip. The stored ones stay as they are.",
        trial.flips.len(),
        counted(trial.runs, "verdict")
    )
}

fn as_toml(it: &SuggestedBudget) -> String {
    if it.limits.is_empty() {
        return format!("# {}: a suggestion takes five runs of one series.\n\n", it.preset);
    }
    let remark = |metric| if it.floors.contains(metric) { " # at least" } else { "" };
    let limits: String =
        it.limits.iter().map(|(metric, limit)| format!("{metric} = {limit}{}\n", remark(metric))).collect();
    let SuggestedBudget { hitch_ms, min_seconds, min_frames, .. } = it;
    let name = if it.preset.contains('.') { format!("\"{}\"", it.preset) } else { it.preset.clone() };
    format!(
        "# {} of the latest {} are within these.\n[budget.{name}]\n{limits}\
         hitch_ms = {hitch_ms}\nmin_seconds = {min_seconds}\nmin_frames = {min_frames}\n\n",
        it.within,
        counted(it.runs, "run")
    )
}
