//! One more run after an asset-work failure, with GL tracing on, to show where the work comes from.

use std::fs;

use anyhow::{Context, Result, anyhow, ensure};
use pacegate_frames::metric::Metric;
use pacegate_plan::plan::Slot;
use pacegate_plan::run::RunRecord;
use pacegate_plan::standard_of_iron::{CREATION_SITES_FILE, TRACE_GL, traced_folder};
use pacegate_soi::{Sites, read_report};

use super::read_json;
use super::symbols::symbolise_in;
use crate::Job;
use crate::capture_file::capture_name;
use crate::game::Game;

/// More than the script's six, since nobody can ask again once the binary is gone.
const STACK_FRAMES: usize = 22;

pub(crate) fn first_with_asset_work(job: &Job) -> Option<Slot> {
    let has_asset_work = |record: &RunRecord| {
        let (_, budget) = job.plan.find(&record.slot).filter(|(scenario, _)| scenario.trace_asset_work)?;
        let report = read_json(&job.artifacts.path(record.evidence.capture()?)).ok()?;
        let work =
            *read_report(&report).ok()?.reported?.measured.metrics.get(&Metric::POST_PLAYABLE_ASSET_WORK)?;
        Some(work > budget.limit(Metric::POST_PLAYABLE_ASSET_WORK)?)
    };
    let mut records = job.artifacts.records().into_iter();
    records
        .find(|record| !record.needs_repeating() && has_asset_work(record) == Some(true))
        .map(|record| record.slot)
}

/// Returns the sites, for the job's log.
pub(crate) fn run(game: &Game) -> Result<String> {
    let folder = traced_folder(&game.scenario.name);
    let mut order = game.prepare(&folder)?;
    order.env.insert(TRACE_GL.to_owned(), "1".to_owned());
    let cwd = order.cwd.clone();
    let played = game.shell.require("the game", order);
    game.take_output(&folder);
    played?;

    let folder = game.job.artifacts.path(&folder);
    let report = read_json(&folder.join(capture_name(game.scenario)));
    let mut sites =
        report.and_then(|report| Sites::of(&report, STACK_FRAMES)).map_err(|problem| anyhow!(problem))?;
    ensure!(!sites.0.is_empty(), "its report lists none");
    // The stacks name the very file that ran, even behind a launch script.
    let user = game.shell.user;
    let binary = user.act(|| {
        let tree = game.built.tree.canonicalize().ok()?;
        sites
            .objects()
            .find_map(|object| cwd.join(object).canonicalize().ok().filter(|it| it.starts_with(&tree)))
    });
    let resolved = binary
        .context("no frame lies in the build")
        .and_then(|binary| symbolise_in(game.shell, &mut sites, &binary));
    let remark = resolved.err().map_or(String::new(), |error| format!(" (not symbolised: {error:#})"));
    let text = format!("GL objects created in play, preset {}{remark}\n{sites}", game.slot.preset);
    fs::write(folder.join(CREATION_SITES_FILE), &text)?;
    Ok(text)
}
