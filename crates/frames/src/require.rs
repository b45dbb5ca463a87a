//! What a run must show of its scene.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

/// What must be seen, so that an empty scene cannot pass.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Require {
    /// Each must happen at least once after the warm-up.
    pub events: Vec<String>,
    /// Each must reach its number in some frame after the warm-up.
    pub counts: BTreeMap<String, f64>,
    /// Each must be in some line of the game's output, whenever that was printed.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub log: Vec<String>,
}

impl Require {
    pub fn is_empty(&self) -> bool {
        self.events.is_empty() && self.counts.is_empty() && self.log.is_empty()
    }

    /// Combines the demands of both.
    pub fn and(&self, other: &Self) -> Self {
        let mut both = self.clone();
        both.events.extend(other.events.iter().filter(|event| !self.events.contains(event)).cloned());
        both.log.extend(other.log.iter().filter(|text| !self.log.contains(text)).cloned());
        for (name, &needed) in &other.counts {
            both.counts.entry(name.clone()).and_modify(|own| *own = own.max(needed)).or_insert(needed);
        }
        both
    }
}
