//! The tools that a project names.

use std::fs;
use std::path::Path;

use anyhow::Result;
use pacegate_frames::text::excerpt;
use pacegate_hardware::fingerprint::Fingerprint;
use pacegate_plan::config::Tool;

use crate::order::Order;
use crate::shell::Shell;
use crate::{Halt, Job, build};

const PATIENCE_SECONDS: f64 = 60.0;

/// Those that are not on our own `PATH`. A project's `PATH` has no say: one commit could then bar the host.
pub fn missing_programs(programs: impl IntoIterator<Item = String>) -> Vec<String> {
    programs.into_iter().filter(|program| which::which(program).is_err()).collect()
}

/// Asked as the build would ask, since a repository can choose its own toolchain.
pub(crate) fn versions(job: &Job, tools: &[Tool], tree: &Path, shell: &Shell) -> Result<Fingerprint> {
    let mut versions = Fingerprint::default();
    for tool in tools {
        let log = tempfile::NamedTempFile::new()?;
        let mut env = build::environment(job);
        env.insert("LC_ALL".to_owned(), "C".to_owned());
        let order = Order {
            command: tool.0.words().to_vec(),
            cwd: tree.to_owned(),
            env,
            log: log.path().to_owned(),
            timeout_seconds: Some(PATIENCE_SECONDS),
            ..Order::default()
        };
        let version = match shell.require(&format!("`{}`", tool.0.words().join(" ")), order) {
            Ok(()) => version_in(&fs::read_to_string(log.path())?).ok_or("it printed no version".to_owned()),
            Err(error) if error.is::<Halt>() => return Err(error),
            Err(error) => Err(excerpt(&error.to_string(), 200)),
        };
        versions.set(tool.program(), version);
    }
    Ok(versions)
}

/// The first line with a number like `1.2`, or else with any number: warnings may come before it.
fn version_in(output: &str) -> Option<String> {
    let is_dotted = |three: &[u8]| three[0].is_ascii_digit() && three[1] == b'.' && three[2].is_ascii_digit();
    let dotted = output.lines().find(|line| line.as_bytes().windows(3).any(is_dotted));
    let line = dotted.or_else(|| output.lines().find(|line| line.contains(|c: char| c.is_ascii_digit())))?;
    Some(excerpt(line.trim(), 120))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_line_with_the_version_is_picked() {
        assert_eq!(version_in("\nwarning: 2 old settings\ncc 12.2.0\nCopyright 2022").unwrap(), "cc 12.2.0");
        assert_eq!(version_in("A tool\nrelease 41").unwrap(), "release 41");
        assert_eq!(version_in("usage: tool FILE"), None);
    }
}
