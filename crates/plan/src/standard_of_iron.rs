//! What Standard of Iron fixes, for the plan, the launch and the verdict alike.

use std::collections::BTreeMap;

use pacegate_frames::budget::Budget;

use crate::config::{CaptureKind, Command};

pub const HITCH_MS: f64 = 33.34;
pub const INTERVAL_SOURCE: &str = "QQuickWindow.frameSwapped";

pub const SWAP_INTERVAL: &str = "SOI_SWAP_INTERVAL";
pub const CAMERA_CYCLE: &str = "SOI_BENCHMARK_CAMERA_CYCLE";
pub const TRACE_GL: &str = "SOI_TRACE_PLAYABLE_GL";
const DIAGNOSTICS: [&str; 5] =
    [TRACE_GL, "SOI_PROFILE_SIMULATION", "SOI_RUNTIME_CONTINUITY", "SOI_GL_DEBUG", "SOI_GPU_BREAKDOWN"];

/// The counts that a report offers to `require`, beside `visible_soldiers`.
pub const CAMERA_CYCLES: &str = "camera_cycles";
pub const ACTIONS_EXECUTED: &str = "actions_executed";

/// Checks that the game's report has the figures to judge this budget.
pub fn check_budget(budget: &Budget) -> Result<(), String> {
    if !budget.judges_hitches() || budget.hitch_ms == HITCH_MS {
        return Ok(());
    }
    Err(format!(
        "the game counts hitches above {HITCH_MS} ms only, but budget `{}` above {} ms; set \
         `hitch_ms = {HITCH_MS}`, or set the checks on hitches to `false`",
        budget.name, budget.hitch_ms
    ))
}

pub fn is_on(env: &BTreeMap<String, String>, variable: &str) -> bool {
    env.get(variable).is_some_and(|value| !value.is_empty() && !value.starts_with('0'))
}

/// Returns the reason why a run in this environment cannot qualify, if there is one.
pub fn diagnostics_in(env: &BTreeMap<String, String>) -> Option<String> {
    let set: Vec<&str> = DIAGNOSTICS.into_iter().filter(|variable| is_on(env, variable)).collect();
    (!set.is_empty()).then(|| format!("diagnostics that add work were on: {}", set.join(", ")))
}

/// The folder of a job's files that holds a scenario's traced run.
pub fn traced_folder(scenario: &str) -> String {
    format!("traced/{scenario}")
}

pub const CREATION_SITES_FILE: &str = "creation-sites.txt";

/// The name of the input that is passed as a mission file. Its map belongs to it.
pub fn mission_input(capture: CaptureKind, command: &Command) -> Option<&str> {
    let word =
        value_of("--mission-file", command.words()).filter(|_| capture == CaptureKind::StandardOfIron)?;
    word.strip_prefix("{input.")?.strip_suffix('}')
}

pub fn value_of<'a>(flag: &str, words: &'a [String]) -> Option<&'a str> {
    let apart = words.windows(2).find(|pair| pair[0] == flag).map(|pair| pair[1].as_str());
    apart.or_else(|| words.iter().find_map(|word| word.strip_prefix(flag)?.strip_prefix('=')))
}
