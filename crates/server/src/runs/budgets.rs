//! Judges stored captures under a proposed budget, and suggests one. Nothing is stored.

use std::collections::{BTreeMap, BTreeSet};

use itertools::Itertools;
use pacegate_analysis::suggest;
use pacegate_api::{BudgetProposal, BudgetTrial, Flip, Project, SuggestedBudget};
use pacegate_frames::budget::Budget;
use pacegate_frames::gate::Verdict;
use pacegate_frames::metric::{Better, Metric, ProjectMetrics, Source};
use pacegate_plan::config::Config;
use pacegate_store::projects::definitions;
use pacegate_store::runs;
use pacegate_store::trends::{self, Recent};

use crate::app::App;
use crate::captures::tasks::{RunTerms, Task};
use crate::captures::{Reading, Requester};
use crate::error::{AppError, Result};

const MAX_RUNS: u32 = 1000;
const COMMITS_SUGGESTED_FROM: u32 = 30;

pub(crate) async fn try_out(app: &App, project: &Project, proposal: BudgetProposal) -> Result<BudgetTrial> {
    let in_force = definitions::in_force(&app.db, project.id).await?;
    let config = parse(&proposal.config, &in_force).map_err(AppError::invalid)?;
    let presets = config.budgets.keys().map(ToString::to_string).collect_vec();
    let last = proposal.last.unwrap_or(100);
    if presets.is_empty() {
        return Err(AppError::invalid("the proposal has no [budget.NAME] table"));
    } else if !(1..=MAX_RUNS).contains(&last) {
        return Err(AppError::invalid(format!("a budget is tried on 1 to {MAX_RUNS} runs")));
    }
    let mut trial = BudgetTrial { runs: 0, flips: Vec::new() };
    for id in runs::latest(&app.db, project.id, &presets, last).await? {
        let (run, Some((sha256, plan))) = (runs::get(&app.db, id).await?, runs::capture(&app.db, id).await?)
        else {
            continue;
        };
        let slot = &run.record.slot;
        let Some(((scenario, stored), proposed)) = plan.find(slot).zip(config.budget(&slot.preset)) else {
            continue;
        };
        // The game cannot be passed another name after the fact.
        let budget = Budget { game_preset: stored.game_preset.clone(), ..proposed };
        let mut scenario = scenario.clone();
        for held in scenario.sections.iter_mut().filter_map(|section| section.budget.as_mut()) {
            if let Some(proposed) = config.budget(&held.name).filter(|_| presets.contains(&held.name)) {
                *held = proposed;
            }
        }
        let terms = RunTerms { record: run.record.clone(), scenario, budget, profile: run.profile };
        let task = Task::JudgeAgain(terms.into());
        // One that is past the server's limits is left out, like one whose capture is gone.
        let Ok(verdict) =
            Reading::of_stored(&app.captures, Requester::Visitor, sha256).answer::<Verdict>(&task).await?
        else {
            continue;
        };
        trial.runs += 1;
        trial.flips.extend((verdict.outcome != run.verdict.outcome).then(|| Flip {
            run_id: id,
            sha: run.sha.clone(),
            scenario: slot.scenario.clone(),
            preset: slot.preset.clone(),
            was: run.verdict.outcome,
            would_be: verdict.outcome,
            why: verdict.headline(),
        }));
    }
    Ok(trial)
}

/// A proposal can limit the default branch's metrics without defining them again.
fn parse(text: &str, in_force: &ProjectMetrics) -> Result<Config, String> {
    Config::parse(text).or_else(|problem| {
        let Ok(given) = text.parse::<toml::Table>() else { return Err(problem) };
        let is_given =
            |metric: Metric| given.get("metric").and_then(|it| it.get(metric.to_string())).is_some();
        let missing = BTreeMap::from_iter(in_force.iter().filter(|&(metric, _)| !is_given(metric)));
        // They come last, so that an error names the line that the user wrote.
        let tables = toml::to_string(&BTreeMap::from([("metric", &missing)]));
        match tables.ok().filter(|_| !missing.is_empty()) {
            Some(tables) => Config::parse(&format!("{text}\n{tables}")),
            None => Err(problem),
        }
    })
}

/// For each preset, the limits that its loosest series needs. A section has a budget of its own.
pub(crate) async fn suggest(app: &App, project: &Project) -> Result<Vec<SuggestedBudget>> {
    let mut series = trends::recent(&app.db, project.id, COMMITS_SUGGESTED_FROM).await?;
    series.retain(|it| !it.definition.metric.judges_evidence() && it.definition.metric.section().is_none());
    // A limit on headroom would only repeat that on its time.
    series.retain(|it| !matches!(it.definition.source, Source::Headroom(_)));
    let presets = series.iter().into_group_map_by(|it| &it.preset).into_iter().sorted_by_key(|it| it.0);
    let mut suggested = Vec::new();
    for (preset, series) in presets {
        let run_ids = BTreeSet::from_iter(series.iter().flat_map(|it| &it.values).map(|&(run_id, _)| run_id));
        let Budget { hitch_ms, min_seconds, min_frames, .. } =
            runs::get(&app.db, run_ids.last().copied().unwrap_or_default()).await?.verdict.budget;
        let (mut limits, mut floors) = (BTreeMap::new(), BTreeSet::new());
        for Recent { definition, values, .. } in &series {
            let values = values.iter().map(|&(_, value)| value).collect_vec();
            let Some(limit) = suggest::limit(definition, &values) else { continue };
            let held = limits.entry(definition.metric).or_insert(limit);
            if definition.better.meets(*held, limit) {
                *held = limit;
            }
            floors.extend((definition.better == Better::Higher).then_some(definition.metric));
        }
        let missing_a_limit = series.iter().flat_map(|Recent { definition, values, .. }| {
            let limit = limits.get(&definition.metric);
            values.iter().filter(move |it| limit.is_some_and(|&limit| !definition.better.meets(it.1, limit)))
        });
        suggested.push(SuggestedBudget {
            preset: preset.clone(),
            runs: run_ids.len(),
            within: run_ids.len() - missing_a_limit.unique_by(|it| it.0).count(),
            limits,
            floors: floors.into_iter().collect(),
            hitch_ms,
            min_seconds,
            min_frames,
        });
    }
    Ok(suggested)
}
