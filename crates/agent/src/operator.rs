//! The operator's variables and secrets for each project.

use std::collections::BTreeMap;
use std::io::ErrorKind;
use std::path::Path;

use anyhow::{Context, Result, anyhow};
use pacegate_runner::Provided;
use serde::Deserialize;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct ProjectsFile {
    #[serde(default)]
    project: BTreeMap<String, Provided>,
}

/// A missing file gives nothing to anyone.
pub(crate) fn read(path: &Path) -> Result<BTreeMap<String, Provided>> {
    match std::fs::read_to_string(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(BTreeMap::new()),
        text => parse(&text?).with_context(|| format!("cannot read {}", path.display())),
    }
}

fn parse(text: &str) -> Result<BTreeMap<String, Provided>> {
    // The parser's own message quotes the line, which may hold a secret.
    toml::from_str(text).map(|file: ProjectsFile| file.project).map_err(|error| {
        let line = text.bytes().take(error.span().map_or(0, |span| span.start)).filter(|&byte| byte == b'\n').count() + 1;
        anyhow!("line {line} is wrong: expected quoted strings in [project.NAME.variables] or [project.NAME.secrets]")
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_mistake_is_located_without_showing_the_secret() {
        let error = parse("[project.game.secrets]\nKEY = hunter2").err().unwrap().to_string();
        assert!(error.starts_with("line 2") && !error.contains("hunter2"), "{error}");
    }
}
