//! The tool that says whether a fix worked. The comments on its fields are what a model reads.

use std::path::PathBuf;

use anyhow::{Context, Error, Result, ensure};
use itertools::Itertools;
use pacegate_api::DiffQuery;
use pacegate_plan::criteria::Criteria;
use pacegate_report::diffed;
use rmcp::model::ContentBlock;
use rmcp::schemars::{self, JsonSchema};
use serde::Deserialize;

use super::text;
use crate::{Desk, Reading, Replay, Source};

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Diff {
    /// The baseline: a capture file, a folder of them, `run:ID` or `snapshot:N`. With `project`, a commit.
    before: String,
    /// The same, or `live:PORT` for a running game.
    after: Option<String>,
    /// Makes both sides commits that the lab has measured.
    project: Option<String>,
    /// Only this scenario of the commits or folders, or the one whose program replays.
    scenario: Option<String>,
    /// The working tree to replay in. By default, this server's own folder.
    tree: Option<PathBuf>,
    /// How many replays: 3 by default.
    runs: Option<u32>,
    /// The frame rate that says which frames are slow. By default the capture's own preset, else 60.
    fps: Option<f64>,
}

impl Diff {
    pub(super) fn answer(self, desk: &Desk) -> Result<Vec<ContentBlock>> {
        let source = |text: &str| {
            ensure!(text != "-", "standard input carries this conversation; name a file");
            text.parse::<Source>().map_err(Error::msg)
        };
        let reading =
            Reading { criteria: Criteria { fps: self.fps, ..Criteria::default() }, ..Reading::default() };
        let diffs = match (self.project, self.after) {
            (Some(project), after) => {
                let (before, after) =
                    (self.before.parse()?, after.context("name the commit `after`")?.parse()?);
                desk.diff_commits(
                    &project,
                    &DiffQuery { before, after, scenario: self.scenario, preset: None, host: None },
                )?
            }
            (None, Some(after)) => {
                desk.diff(&source(&self.before)?, &source(&after)?, self.scenario.as_deref(), &reading)?
            }
            (None, None) => {
                let (tree, scenario, runs) = (self.tree, self.scenario, self.runs.unwrap_or(3));
                let mut replay =
                    Replay { tree, scenario, runs, cancel: Default::default(), progress: |_| () };
                vec![desk.replay(&source(&self.before)?, &reading, &mut replay)?]
            }
        };
        Ok(text(diffs.iter().map(diffed::diff).join("\n")))
    }
}
