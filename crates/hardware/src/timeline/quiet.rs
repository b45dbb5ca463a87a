//! Whether a host is ready for a run to start.

use super::{Observation, detect};
use crate::profile::Rules;

const COOLING_SECONDS: usize = 10;
/// A chip that loses more than this in ten seconds is still shedding the build's heat.
const COOLING_CELSIUS: f64 = 2.0;
const MAX_IO_PRESSURE_PERCENT: f64 = 20.0;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Start {
    /// Also waits for the disks, and for the build's heat to leave.
    AfterBuild,
    /// The game's own heat is not waited out: a player's machine has it too.
    BetweenRuns,
}

/// Lists what keeps a run from starting, each with its remedy. There is one observation a second.
pub fn obstacles(observations: &[Observation], rules: &Rules, start: Start) -> Vec<String> {
    let Some(latest) = observations.last() else {
        return vec!["the host has not been watched yet".to_owned()];
    };
    let now = std::slice::from_ref(latest);
    let raised = detect::loads(rules).into_iter().filter(|load| load.is_raised(latest));
    let disturbances = raised.map(|load| load.over(now)).chain(detect::conditions(now));
    let mut obstacles: Vec<String> = disturbances.map(|it| format!("{it}; {}", it.cause.remedy())).collect();
    if start == Start::AfterBuild {
        if latest.sample.io_pressure_percent.is_some_and(|percent| percent > MAX_IO_PRESSURE_PERCENT) {
            obstacles.push("the disks are still busy".to_owned());
        }
        obstacles.extend(latest.sample.celsius.and_then(|celsius| heat(celsius, observations, rules)));
    }
    obstacles
}

fn heat(celsius: f64, observations: &[Observation], rules: &Rules) -> Option<String> {
    let limit = rules.max_start_celsius;
    if celsius > limit {
        return Some(format!("the host is at {celsius:.0} °C, above {limit}; improve the cooling"));
    }
    let earlier =
        observations.iter().rev().nth(COOLING_SECONDS).map(|seen| seen.sample.celsius.unwrap_or(celsius));
    earlier
        .is_none_or(|earlier| earlier - celsius > COOLING_CELSIUS)
        .then(|| "the host is cooling down".to_owned())
}
