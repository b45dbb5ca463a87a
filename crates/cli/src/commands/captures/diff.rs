//! `pacegate diff`.

use anyhow::{Context, Error, Result};
use pacegate_api::DiffQuery;
use pacegate_local::{Replay, Source};
use pacegate_report::diffed;

use super::explain::ReadingOptions;
use crate::commands::cancel_on_signal;
use crate::output::{Output, progress};

#[derive(clap::Args)]
#[command(
    after_help = "Exit codes: 0 confirmed; 1 partial, not confirmed or regressed; 3 inconclusive, diverged or not comparable."
)]
pub(crate) struct Args {
    /// The baseline: a capture, a folder of them, or `run:ID` for a stored run
    before: String,
    /// The same, or `live:PORT` for a running game [default: replay the baseline in the working tree]
    after: Option<String>,
    /// Both sides are commits that the lab has measured for this project
    #[arg(long, value_name = "NAME", requires = "after")]
    project: Option<String>,
    /// Only this scenario of the commits or folders, or the one whose program replays
    #[arg(long, value_name = "NAME")]
    scenario: Option<String>,
    /// Only this host's runs of the commits
    #[arg(long, value_name = "NAME", requires = "project")]
    host: Option<String>,
    /// How many replays
    #[arg(long, value_name = "N", default_value_t = 3, conflicts_with = "after")]
    repeats: u32,
    #[command(flatten)]
    options: ReadingOptions,
}

impl Args {
    pub(crate) fn run(self, out: Output) -> Result<u8> {
        let Self { before, after, scenario, host, .. } = self;
        let (tree, (desk, reading)) = (self.options.config(), self.options.open()?);
        let source = |text: &str| text.parse::<Source>().map_err(Error::msg);
        let diffs = match (self.project, after) {
            (Some(project), after) => {
                let (before, after) = (before.parse()?, after.context("name both commits")?.parse()?);
                desk.diff_commits(
                    &project,
                    &DiffQuery { before, after, scenario, preset: reading.criteria.preset, host },
                )?
            }
            (None, Some(after)) => {
                desk.diff(&source(&before)?, &source(&after)?, scenario.as_deref(), &reading)?
            }
            (None, None) => {
                let cancel = cancel_on_signal()?;
                let mut replay = Replay { tree, scenario, runs: self.repeats, cancel, progress };
                vec![desk.replay(&source(&before)?, &reading, &mut replay)?]
            }
        };
        match &diffs[..] {
            [only] => out.show(only, || diffed::diff(only)),
            _ => out.show(&diffs, || diffs.iter().map(|it| diffed::diff(it) + "\n").collect()),
        }?;
        let codes = diffs.iter().map(|diff| diff.answer.exit_code());
        Ok(codes.max_by_key(|&code| (code == 1, code)).unwrap_or(0))
    }
}
