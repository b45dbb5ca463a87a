//! What `capture = "standard-of-iron"` adds to a launch.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::{Result, anyhow};
use pacegate_core::config::CaptureKind;
use pacegate_core::gate::Require;
use pacegate_core::plan::PlannedScenario;
use pacegate_core::standard_of_iron::{ACTIONS_EXECUTED, CAMERA_CYCLE, CAMERA_CYCLES, SWAP_INTERVAL, is_on};
use pacegate_soi::ActionFixture;

use super::read_small;
use crate::supervisor::Order;

pub(crate) fn set_environment(env: &mut BTreeMap<String, String>) {
    env.insert(SWAP_INTERVAL.to_owned(), "1".to_owned());
    env.entry(CAMERA_CYCLE.to_owned()).or_insert("0".to_owned());
}

/// Taken from the fixture and the environment, since the report could claim to have been asked for less.
pub(crate) fn demands_of(order: &Order) -> Result<Require> {
    let mut require = Require::default();
    if is_on(&order.env, CAMERA_CYCLE) {
        require.counts.insert(CAMERA_CYCLES.to_owned(), 1.0);
    }
    if let Some(path) = value_of("--action-fixture", &order.command) {
        let read = read_small(&order.cwd.join(path)).map_err(|error| error.to_string());
        let fixture = read
            .and_then(|bytes| ActionFixture::parse(&bytes))
            .map_err(|problem| anyhow!("{path}: {problem}"))?;
        require.events = fixture.required_coverage;
        require.counts.insert(ACTIONS_EXECUTED.to_owned(), 1.0);
    }
    Ok(require)
}

/// The name and the source of the input that is passed as a mission file. Its map has to come along.
pub(crate) fn mission_input(scenario: &PlannedScenario) -> Option<(&str, &Path)> {
    let word = value_of("--mission-file", scenario.command.words())
        .filter(|_| scenario.capture == CaptureKind::StandardOfIron)?;
    let name = word.strip_prefix("{input.")?.strip_suffix('}')?;
    Some((name, Path::new(scenario.inputs.get(name)?.as_str())))
}

fn value_of<'a>(flag: &str, words: &'a [String]) -> Option<&'a str> {
    let apart = words.windows(2).find(|pair| pair[0] == flag).map(|pair| pair[1].as_str());
    apart.or_else(|| words.iter().find_map(|word| word.strip_prefix(flag)?.strip_prefix('=')))
}
