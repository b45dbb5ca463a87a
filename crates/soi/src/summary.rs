//! The runner's `summary.json`.

use std::collections::{BTreeMap, BTreeSet};

use pacegate_frames::outcome::RunOutcome;
use serde::Serialize;
use serde_json::{Map, Value};

#[derive(Debug, Default, Serialize)]
pub struct Summary {
    pub passed: bool,
    pub complete: bool,
    pub runs: Vec<RunRow>,
    #[serde(skip_serializing_if = "Option::is_none")]
    outcome_comparison: Option<Vec<Comparison>>,
}

#[derive(Debug, Serialize)]
pub struct RunRow {
    pub mission: String,
    pub preset: String,
    pub repeat: u32,
    pub command: Vec<String>,
    pub load_average_before: Option<[f64; 3]>,
    pub load_average_after: Option<[f64; 3]>,
    pub competing_workloads: Vec<Competitor>,
    pub report: String,
    pub coverage: Option<Map<String, Value>>,
    pub passed: bool,
    pub failures: Vec<String>,
    /// Tells a disturbed host from a slow game. This and `notes` are our own additions.
    pub outcome: RunOutcome,
    pub notes: Vec<String>,
}

#[derive(Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Competitor {
    pub pid: i32,
    /// The file's name.
    pub executable: String,
}

/// How one mission's events varied between its runs. It never affects the verdict.
#[derive(Debug, Serialize)]
struct Comparison {
    mission: String,
    presets: Vec<String>,
    coverage_spread: BTreeMap<String, Spread>,
    behaviour_missing_somewhere: Vec<String>,
}

#[derive(Debug, Serialize)]
struct Spread {
    min: i64,
    max: i64,
    observed_everywhere: bool,
}

impl Summary {
    pub fn complete(&mut self) {
        (self.passed, self.complete) = (self.runs.iter().all(|run| run.passed), true);
        let covered: Vec<_> =
            self.runs.iter().filter_map(|run| Some((run, run.coverage.as_ref()?))).collect();
        let missions = covered.chunk_by(|a, b| a.0.mission == b.0.mission);
        self.outcome_comparison = Some(missions.map(Comparison::of).collect());
    }
}

impl Comparison {
    fn of(runs: &[(&RunRow, &Map<String, Value>)]) -> Self {
        let events: BTreeSet<&String> = runs.iter().flat_map(|(_, coverage)| coverage.keys()).collect();
        let spread = |event: &String| {
            let counts = runs
                .iter()
                .map(|(_, coverage)| coverage.get(event).and_then(Value::as_f64).unwrap_or(0.0) as i64);
            let (min, max) = (counts.clone().min().unwrap_or(0), counts.max().unwrap_or(0));
            (event.clone(), Spread { min, max, observed_everywhere: min > 0 })
        };
        let coverage_spread: BTreeMap<String, Spread> = events.into_iter().map(spread).collect();
        let missing = coverage_spread.iter().filter(|(_, spread)| !spread.observed_everywhere);
        Self {
            mission: runs[0].0.mission.clone(),
            presets: runs.iter().map(|(run, _)| run.preset.clone()).collect(),
            behaviour_missing_somewhere: missing.map(|(event, _)| event.clone()).collect(),
            coverage_spread,
        }
    }
}
