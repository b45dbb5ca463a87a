//! What a host is. Numbers compare only while this stays the same.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

/// The names of the facts that rules read.
pub mod facts {
    pub const ARCHITECTURE: &str = "architecture";
    pub const OS: &str = "os";
    pub const DISPLAY_SERVER: &str = "display_server";
    pub const GPU: &str = "gpu";
    pub const GPU_WATCH: &str = "gpu_watch";
    pub const RENDERER: &str = "renderer";
    pub const RENDERING: &str = "rendering";
    pub const DRIVER: &str = "driver";
    pub const RESOLUTION: &str = "resolution";
    pub const REFRESH_HZ: &str = "refresh_hz";
}

/// Facts by name. They are stored whole, so a later release can add one without splitting a history.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Fingerprint(pub BTreeMap<String, Fact>);

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema, strum::Display)]
#[serde(rename_all = "snake_case")]
pub enum Fact {
    #[strum(to_string = "{0}")]
    Value(String),
    /// Why the probe failed.
    #[strum(to_string = "unknown, because {0}")]
    Unknown(String),
}

impl Fingerprint {
    pub fn known_first(&self) -> impl Iterator<Item = (&String, &Fact)> {
        let (known, unknown): (Vec<_>, Vec<_>) =
            self.0.iter().partition(|(_, fact)| matches!(fact, Fact::Value(_)));
        known.into_iter().chain(unknown)
    }

    pub fn set(&mut self, name: &str, probed: Result<String, String>) {
        self.0.insert(name.to_owned(), probed.map_or_else(Fact::Unknown, Fact::Value));
    }

    /// The fact's value, or why it is unknown.
    pub fn get(&self, name: &str) -> Result<&str, &str> {
        match self.0.get(name) {
            Some(Fact::Value(value)) => Ok(value),
            Some(Fact::Unknown(reason)) => Err(reason),
            None => Err("it was not probed"),
        }
    }

    /// Differences that open a new epoch. A fact that is unknown on either side is not one.
    pub fn changes_since(&self, earlier: &Self) -> Vec<String> {
        let change = |name: &String| match (earlier.get(name), self.get(name)) {
            (Ok(before), Ok(now)) if before != now => {
                Some(format!("{name}: {before} → {}", without_shared_name(before, now)))
            }
            _ => None,
        };
        self.0.keys().filter_map(change).collect()
    }

    /// Keeps what was known earlier and is unknown now, so that a change across the gap is still seen.
    pub fn filled_from(mut self, earlier: &Self) -> Self {
        for (name, fact) in &earlier.0 {
            if self.get(name).is_err() && matches!(fact, Fact::Value(_)) {
                self.0.insert(name.clone(), fact.clone());
            }
        }
        self
    }
}

/// "Mesa 24.1 → 24.2" reads better than "Mesa 24.1 → Mesa 24.2".
fn without_shared_name<'a>(before: &str, now: &'a str) -> &'a str {
    let version_at = before.find(|c: char| c.is_ascii_digit()).unwrap_or(0);
    let version = now.strip_prefix(&before[..version_at]).filter(|_| before[..version_at].ends_with(' '));
    version.filter(|version| version.starts_with(|c: char| c.is_ascii_digit())).unwrap_or(now)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn with_driver(driver: Result<&str, &str>) -> Fingerprint {
        let mut fingerprint = Fingerprint::default();
        fingerprint.set("driver", driver.map(String::from).map_err(String::from));
        fingerprint
    }

    #[test]
    fn a_failed_probe_neither_opens_an_epoch_nor_hides_one() {
        let (old, gap, new) =
            (with_driver(Ok("Mesa 24.1")), with_driver(Err("timed out")), with_driver(Ok("Mesa 24.2")));
        assert!(gap.changes_since(&old).is_empty() && old.changes_since(&gap).is_empty());
        assert_eq!(new.changes_since(&gap.filled_from(&old)), ["driver: Mesa 24.1 → 24.2"]);
        assert_eq!(with_driver(Ok("NVIDIA 580")).changes_since(&old), ["driver: Mesa 24.1 → NVIDIA 580"]);
    }
}
