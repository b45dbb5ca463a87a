//! What `capture = "standard-of-iron"` adds to a launch.

use std::collections::BTreeMap;

use anyhow::{Result, anyhow, ensure};
use pacegate_frames::require::Require;
use pacegate_plan::standard_of_iron::{
    ACTIONS_EXECUTED, CAMERA_CYCLE, CAMERA_CYCLES, SWAP_INTERVAL, is_on, value_of,
};
use pacegate_soi::ActionFixture;

use super::read_small;
use crate::order::Order;
use crate::shell::Shell;

pub fn set_environment(env: &mut BTreeMap<String, String>) {
    env.insert(SWAP_INTERVAL.to_owned(), "1".to_owned());
    env.entry(CAMERA_CYCLE.to_owned()).or_insert("0".to_owned());
}

/// Taken from the fixture and the environment, since the report could claim to have been asked for less.
pub(crate) fn demands_of(order: &Order, shell: &Shell) -> Result<Require> {
    let mut require = Require::default();
    if is_on(&order.env, CAMERA_CYCLE) {
        require.counts.insert(CAMERA_CYCLES.to_owned(), 1.0);
    }
    if let Some(path) = value_of("--action-fixture", &order.command) {
        let file = order.cwd.join(path);
        ensure!(!file.exists() || shell.can_read(&file), "{path} is closed to jobs");
        let read = read_small(&file).map_err(|error| error.to_string());
        let fixture = read
            .and_then(|bytes| ActionFixture::parse(&bytes))
            .map_err(|problem| anyhow!("{path}: {problem}"))?;
        require.events = fixture.required_coverage;
        require.counts.insert(ACTIONS_EXECUTED.to_owned(), 1.0);
    }
    Ok(require)
}
