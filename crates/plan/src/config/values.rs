//! Values that check themselves while they are parsed, so that an error shows its line.

use std::borrow::Borrow;

use pacegate_frames::ensure;
use pacegate_frames::text::{check_name, is_contained_path};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::checked::checked_string;

const MAX_SECONDS: f64 = 86_400.0;
const MAX_REPEATS: u32 = 100;

checked_string!(Name, check_own_name);
checked_string!(
    /// A path inside the checkout.
    RelativePath,
    check_path
);

/// A program and its arguments. No shell is involved.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(try_from = "toml::Value")]
pub struct Command(Vec<String>);

/// A command that prints a tool's version. A bare name stands for `NAME --version`.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(try_from = "toml::Value")]
pub struct Tool(pub Command);

/// A number of seconds, or text such as "90s" or "1h 30m".
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(try_from = "toml::Value")]
pub struct Seconds(f64);

#[derive(Debug, Clone, Copy, PartialEq, Deserialize)]
#[serde(try_from = "u32")]
pub struct Repeats(u32);

fn check_own_name(name: &str) -> Result<String, String> {
    check_name("scenario, budget, target, label or input", name).map(|()| name.to_owned())
}

fn check_path(path: &str) -> Result<String, String> {
    ensure!(is_contained_path(path), "expected a path inside the repository, with no `..`");
    Ok(path.to_owned())
}

impl Borrow<str> for Name {
    fn borrow(&self) -> &str {
        &self.0
    }
}

impl Command {
    pub fn of(words: Vec<String>) -> Result<Self, &'static str> {
        toml::Value::from(words).try_into().map_err(|_| "it is no command")
    }

    /// The list is never empty.
    pub fn words(&self) -> &[String] {
        &self.0
    }
}

impl TryFrom<toml::Value> for Command {
    type Error = &'static str;

    fn try_from(value: toml::Value) -> Result<Self, Self::Error> {
        let usable = |words: &Vec<String>| {
            words.first().is_some_and(|program| !program.is_empty()) && !words.concat().contains('\0')
        };
        let words = value.try_into::<Vec<String>>().ok().filter(usable);
        words
            .map(Self)
            .ok_or(r#"a command is a list of strings, such as ["make", "-j", "4"]; no shell splits it"#)
    }
}

impl Tool {
    pub fn program(&self) -> &str {
        &self.0.words()[0]
    }
}

impl TryFrom<toml::Value> for Tool {
    type Error = &'static str;

    fn try_from(value: toml::Value) -> Result<Self, Self::Error> {
        let words = if value.is_str() { toml::Value::Array(vec![value, "--version".into()]) } else { value };
        let is_on_host = |program: &str| {
            let is_plain =
                program.len() <= 200 && !program.contains(|c: char| c.is_whitespace() || c.is_control());
            is_plain && (program.starts_with('/') || !program.contains('/'))
        };
        Command::try_from(words).ok().map(Self).filter(|tool| is_on_host(tool.program())).ok_or(
            r#"a tool is a program's name or full path, such as "cmake", or a command, such as ["go", "version"]"#,
        )
    }
}

impl Seconds {
    pub fn get(self) -> f64 {
        self.0
    }
}

impl TryFrom<toml::Value> for Seconds {
    type Error = &'static str;

    fn try_from(value: toml::Value) -> Result<Self, Self::Error> {
        let seconds = match value {
            toml::Value::String(text) => {
                humantime::parse_duration(&text).ok().map(|length| length.as_secs_f64())
            }
            number => number.try_into().ok(),
        };
        seconds
            .filter(|seconds| (0.0..=MAX_SECONDS).contains(seconds))
            .map(Self)
            .ok_or(r#"expected a number of seconds, or text such as "90s" or "5m", of at most 24 hours"#)
    }
}

impl Repeats {
    pub fn get(self) -> u32 {
        self.0
    }
}

impl TryFrom<u32> for Repeats {
    type Error = String;

    fn try_from(repeats: u32) -> Result<Self, String> {
        ensure!((1..=MAX_REPEATS).contains(&repeats), "expected 1 to {MAX_REPEATS}");
        Ok(Self(repeats))
    }
}
