//! The signs by which a game shows where the stretch to measure starts and ends.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

const MAX_TEXT_BYTES: usize = 200;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase", try_from = "toml::Value")]
pub enum Marker {
    /// A line of the game's output that holds this text.
    Log(String),
    /// An event in the game's own trace.
    Event(String),
    /// The game ends by itself.
    Exit,
}

impl Marker {
    pub fn log_text(&self) -> Option<&str> {
        match self {
            Self::Log(text) => Some(text),
            Self::Event(_) | Self::Exit => None,
        }
    }
}

impl TryFrom<toml::Value> for Marker {
    type Error = String;

    fn try_from(value: toml::Value) -> Result<Self, String> {
        if value.as_str().is_some_and(|word| word.eq_ignore_ascii_case("exit")) {
            return Ok(Self::Exit);
        }
        let only = value.as_table().filter(|table| table.len() == 1).and_then(|table| table.iter().next());
        match only.and_then(|(key, text)| Some((key.as_str(), text.as_str()?.to_owned()))) {
            Some(("log", text)) => check_text(&text).map(|()| Self::Log(text)),
            Some(("event", name)) => check_text(&name).map(|()| Self::Event(name)),
            _ => {
                Err(r#"expected { log = "TEXT" } or { event = "NAME" }; `end` can also be "exit""#.to_owned())
            }
        }
    }
}

impl std::fmt::Display for Marker {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Log(text) => write!(f, "a log line with `{text}`"),
            Self::Event(name) => write!(f, "the event `{name}`"),
            Self::Exit => f.write_str("the game's exit"),
        }
    }
}

/// An empty text would match every line, and one of two lines none.
pub(super) fn check_text(text: &str) -> Result<(), String> {
    if text.trim().is_empty() || text.len() > MAX_TEXT_BYTES || text.contains(['\n', '\r']) {
        return Err(format!("expected one line of text, of 1 to {MAX_TEXT_BYTES} bytes"));
    }
    Ok(())
}
