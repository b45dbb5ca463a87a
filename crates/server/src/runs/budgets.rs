//! Judges stored captures under a proposed budget, and suggests one. Nothing is stored.

use std::collections::BTreeMap;

use itertools::Itertools;
use pacegate_analysis::suggest;
use pacegate_api::{BudgetProposal, BudgetTrial, Flip, Project, SuggestedBudget};
use pacegate_frames::budget::Budget;
use pacegate_frames::gate::Verdict;
use pacegate_plan::config::Config;
use pacegate_store::{runs, trends};

use crate::app::App;
use crate::captures::tasks::{RunTerms, Task};
use crate::captures::{Reading, Requester};
use crate::error::{AppError, Result};

const MAX_RUNS: u32 = 1000;
const COMMITS_SUGGESTED_FROM: i64 = 30;

pub(crate) async fn try_out(app: &App, project: &Project, proposal: BudgetProposal) -> Result<BudgetTrial> {
    let config = Config::parse(&proposal.config).map_err(AppError::invalid)?;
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
        let terms =
            RunTerms { record: run.record.clone(), scenario: scenario.clone(), budget, profile: run.profile };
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

/// For each preset, the limits that its loosest series needs.
pub(crate) async fn suggest(app: &App, project: &Project) -> Result<Vec<SuggestedBudget>> {
    let mut values = trends::recent(&app.db, project.id, COMMITS_SUGGESTED_FROM).await?;
    values.retain(|it| !it.metric.judges_evidence());
    let presets = values.iter().into_group_map_by(|it| &it.preset).into_iter().sorted_by_key(|it| it.0);
    let mut suggested = Vec::new();
    for (preset, values) in presets {
        let latest = values.iter().map(|it| it.run_id).max().unwrap_or_default();
        let Budget { hitch_ms, min_seconds, min_frames, .. } =
            runs::get(&app.db, latest).await?.verdict.budget;
        let mut limits = BTreeMap::new();
        for ((metric, _), series) in
            values.iter().map(|it| ((it.metric, it.series_id), it.value)).into_group_map()
        {
            if let Some(limit) = suggest::limit(&metric.definition(), &series) {
                limits.entry(metric).and_modify(|held| *held = limit.max(*held)).or_insert(limit);
            }
        }
        let over = values.iter().filter(|it| limits.get(&it.metric).is_some_and(|&limit| it.value > limit));
        let runs = values.iter().unique_by(|it| it.run_id).count();
        suggested.push(SuggestedBudget {
            preset: preset.clone(),
            runs,
            within: runs - over.unique_by(|it| it.run_id).count(),
            limits,
            hitch_ms,
            min_seconds,
            min_frames,
        });
    }
    Ok(suggested)
}
