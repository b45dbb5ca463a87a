//! Gives a confined build the operator's settings for Cargo, such as a mirror or a linker, without the
//! credentials that the same file may hold.

use std::fs;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use pacegate_host::JobUser;
use pacegate_plan::credentials;
use toml::{Table, Value};

/// Cargo reads this folder in each one above its working folder.
pub(crate) const FOLDER: &str = ".cargo";
const FILE: &str = "config.toml";
/// `env` holds whatever variables the operator likes.
const PRIVATE_KEYS: [&str; 4] = ["token", "secret", "credential", "env"];

/// `above_tree` is ours, and no job can write it.
pub(crate) fn copy_to(above_tree: &Path) -> Result<()> {
    let copy = above_tree.join(FOLDER);
    JobUser::default().remove(&copy)?;
    let home = std::env::var_os("CARGO_HOME")
        .map(PathBuf::from)
        .or_else(|| Some(std::env::home_dir()?.join(FOLDER)));
    let Some(file) = home.map(|home| home.join(FILE)) else { return Ok(()) };
    let text = match fs::read_to_string(&file) {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(()),
        read => read?,
    };
    // The parser's own message quotes the line.
    let mut settings: Table =
        text.parse().ok().with_context(|| format!("{} is not valid TOML", file.display()))?;
    remove_private(&mut settings);
    fs::create_dir(&copy)?;
    Ok(fs::write(copy.join(FILE), settings.to_string())?)
}

fn remove_private(table: &mut Table) {
    table.retain(|key, value| match value {
        _ if key.split('-').any(|word| PRIVATE_KEYS.contains(&word)) => false,
        Value::Table(inner) => {
            remove_private(inner);
            true
        }
        // A proxy's login may come with no scheme before it.
        Value::String(proxy) if key == "proxy" && proxy.contains('@') => false,
        other => credentials::masked(&other.to_string()) == other.to_string(),
    });
}

pub(crate) fn rustup_home() -> Option<PathBuf> {
    std::env::var_os("RUSTUP_HOME").map(PathBuf::from).or_else(|| Some(std::env::home_dir()?.join(".rustup")))
}
