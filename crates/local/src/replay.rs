//! Plays a baseline's recipe again in the working tree, and diffs the result.

#[cfg(target_os = "linux")]
mod linux;

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use anyhow::{Context, Result, anyhow, ensure};
use pacegate_analysis::diff::{self, Answer, CaptureSummary, Diff, MAX_RUNS_A_SIDE, Method};
use pacegate_frames::text::excerpt;
use pacegate_plan::config::{Command, Config};
use pacegate_plan::plan::{Plan, Selection, resolve};
use pacegate_plan::run::RunRecord;

use crate::diff::{like, only_part};
use crate::measured::MeasuredRun;
use crate::{Desk, Reading, Source, config};

const MAX_SECONDS: f64 = 3600.0;

pub struct Replay {
    /// The working tree, or its `pacegate.toml`. By default the nearest from here upwards.
    pub tree: Option<PathBuf>,
    pub scenario: Option<String>,
    pub runs: u32,
    /// Setting it stops the replay.
    pub cancel: Arc<AtomicBool>,
    pub progress: fn(&str),
}

impl Desk {
    pub fn replay(&self, baseline: &Source, reading: &Reading, replay: &mut Replay) -> Result<Diff> {
        ensure!(
            (1..=MAX_RUNS_A_SIDE).contains(&(replay.runs as usize)),
            "a replay takes 1 to {MAX_RUNS_A_SIDE} runs"
        );
        let before = only_part(self.parts(baseline, replay.scenario.as_deref(), reading)?, baseline)?;
        let recipe = before[0].replay.as_deref();
        let recipe = recipe
            .with_context(|| format!("{baseline} has no replay recipe; name a capture to compare it with"))?;
        let (file, config) = config::load(replay.tree.as_deref())?;
        let tree = file.parent().context("the configuration has no folder")?;
        let plan = replay.plan(&config, recipe, &before[0])?;
        (replay.progress)(&format!("Replaying `{}`", plan.scenarios[0].command.words().join(" ")));
        let (artifacts, records) = replay.play(&plan, tree, self.allows_disturbance)?;

        let mut reading = Reading { choices: plan.scenarios[0].read.clone(), ..like(&before[0], reading) };
        reading.criteria.warmup.get_or_insert(before[0].warmup_seconds);
        let mut after = Vec::new();
        for (record, capture) in
            records.iter().filter_map(|record| Some((record, record.evidence.capture()?)))
        {
            // Judged as the baseline is, and not as its scenario says.
            let run = MeasuredRun { record: record.clone(), manifest: None };
            after.push(CaptureSummary::of(&self.read_file(&artifacts.join(capture), Some(run), &reading)?));
        }
        let mut diff = diff::diff(&before, &after, Method::Once);
        // A game may well exit with an error when it notices that it has diverged.
        let trouble = |record: &RunRecord| {
            record.ending.problem().or(record
                .evidence
                .capture()
                .is_none()
                .then(|| "wrote no capture".to_owned()))
        };
        let trouble = records.iter().find_map(trouble).filter(|_| diff.answer != Answer::Diverged);
        let folder = artifacts.join("runs");
        ensure!(
            trouble.is_none(),
            "the game {}; its logs are in {}",
            trouble.unwrap_or_default(),
            folder.display()
        );
        let disturbed = records
            .iter()
            .filter_map(|it| it.timeline.as_ref())
            .find_map(|it| Some(it.tell(it.disturbances.iter().find(|found| !it.counts(found))?)));
        diff.notes
            .extend(disturbed.map(|told| format!("This machine was disturbed during a replay: {told}.")));
        diff.notes.push(format!(
            "The replays ran here, so a baseline from another machine says little. They are in {}",
            folder.display()
        ));
        Ok(diff)
    }
}

impl Replay {
    /// A capture can come from anyone, so its recipe gives only arguments. The program is a scenario's own.
    fn plan(&self, config: &Config, recipe: &str, baseline: &CaptureSummary) -> Result<Plan> {
        let words = shlex::split(recipe).context("the replay recipe is no command line")?;
        let is_chosen = |name: &str| self.scenario.as_ref().is_none_or(|chosen| chosen == name);
        let mut scenarios = config.scenarios.iter().filter(|(name, _)| is_chosen(name.as_str()));
        let (name, command) = scenarios
            .find_map(|(name, it)| Some((name, with_arguments(it.command.words(), &words)?)))
            .with_context(|| {
                format!("no scenario runs the program of the replay recipe, `{}`", excerpt(recipe, 200))
            })?;
        ensure!(baseline.reach_seconds <= MAX_SECONDS, "the baseline ends more than an hour into the game");
        let selection = Selection { scenarios: vec![name.to_string()], ..Selection::default() };
        let mut plan = resolve(Some(config), config, &selection)?.plan;
        for scenario in &mut plan.scenarios {
            scenario.budgets.truncate(1);
            scenario.command = Command::of(command.clone()).map_err(|problem| anyhow!(problem))?;
            (scenario.repeats, scenario.trace_asset_work) = (self.runs, false);
            (scenario.seconds, scenario.warmup_seconds) =
                ((baseline.reach_seconds * 10.0).ceil() / 10.0, 0.0);
            scenario.timeout_seconds = scenario.timeout_seconds.max(2.0 * scenario.seconds + 120.0);
        }
        Ok(plan)
    }

    #[cfg(not(target_os = "linux"))]
    fn play(&mut self, _: &Plan, _: &Path, _: bool) -> Result<(PathBuf, Vec<RunRecord>)> {
        anyhow::bail!("a replay runs only on Linux; name a second capture to compare it with")
    }
}

/// The scenario's program with the recipe's arguments, if they name the same. One from `PATH` may be an
/// interpreter, which would run whatever it is passed, so there the first argument must match too.
fn with_arguments(command: &[String], recipe: &[String]) -> Option<Vec<String>> {
    let is_the_games_own = command[0].contains('/') && !command[0].starts_with('/');
    let fixed = if is_the_games_own { 1 } else { 2 };
    let (own, named) = command.get(..fixed).zip(recipe.get(..fixed))?;
    let is_same =
        own.iter().zip(named).all(|(own, named)| Path::new(own).file_name() == Path::new(named).file_name());
    let runs_text = own.iter().any(|word| word.starts_with('-'));
    (is_same && !runs_text).then(|| [own, &recipe[fixed..]].concat())
}
