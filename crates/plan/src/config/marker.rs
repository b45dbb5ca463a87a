//! The signs by which a game shows where the stretch to measure starts and ends.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

const MAX_TEXT_BYTES: usize = 200;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema, strum::Display)]
#[serde(rename_all = "lowercase", try_from = "toml::Value")]
pub enum Marker {
    /// A line of the game's output that holds this text.
    #[strum(to_string = "a log line with `{0}`")]
    Log(String),
    /// An event in the game's own trace.
    #[strum(to_string = "the event `{0}`")]
    Event(String),
    /// The game ends by itself.
    #[strum(to_string = "the game's exit")]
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

/// An empty text would match every line of the log, and a text of two lines would match none.
pub(super) fn check_text(text: &str) -> Result<(), String> {
    if text.trim().is_empty() || text.len() > MAX_TEXT_BYTES || text.contains(['\n', '\r']) {
        return Err(format!("expected one line of text, of 1 to {MAX_TEXT_BYTES} bytes"));
    }
    Ok(())
}
