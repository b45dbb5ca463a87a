//! The two inputs that a runner has to look into.

use serde::Serialize;
use serde_json::Value;

#[derive(Debug, Serialize)]
pub struct ActionFixture {
    pub name: Value,
    pub version: Value,
    pub required_coverage: Vec<String>,
}

pub struct Mission(Value);

impl ActionFixture {
    pub fn parse(bytes: &[u8]) -> Result<Self, String> {
        let fixture = json(bytes)?;
        let listed = fixture["required_coverage"].as_array().filter(|events| !events.is_empty());
        let events =
            listed.and_then(|events| events.iter().map(|event| event.as_str().map(String::from)).collect());
        let required_coverage = events.ok_or("action fixture declares no required_coverage")?;
        Ok(Self { name: fixture["name"].clone(), version: fixture["version"].clone(), required_coverage })
    }
}

impl Mission {
    pub fn parse(bytes: &[u8]) -> Result<Self, String> {
        let mission = json(bytes)?;
        let has_map = mission["map_path"].as_str().is_some_and(|path| !path.is_empty());
        has_map.then_some(Self(mission)).ok_or("mission has no map_path".to_owned())
    }

    /// From the mission's folder. Returns `None` if the map is built into the game.
    pub fn map_file(&self) -> Option<&str> {
        self.0["map_path"].as_str().filter(|path| !path.starts_with(":/"))
    }

    /// What the game is given, so that it reads the copy of the map that was hashed.
    pub fn with_map(mut self, copy: Option<String>) -> Value {
        copy.into_iter().for_each(|copy| self.0["map_path"] = copy.into());
        self.0
    }
}

fn json(bytes: &[u8]) -> Result<Value, String> {
    serde_json::from_slice(bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes))
        .map_err(|error| error.to_string())
}
