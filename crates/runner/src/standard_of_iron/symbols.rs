//! Names for the offsets in creation sites' stacks.

use std::path::Path;
use std::time::Duration;

use anyhow::{Result, anyhow, ensure};
use pacegate_host::{Machine, Session};
use pacegate_soi::Sites;

use super::read_json;
use crate::order::Order;
use crate::sha256_of;
use crate::shell::Shell;

const PATIENCE: Duration = Duration::from_secs(60);

/// After an error the frames are as they were.
pub fn symbolise(sites: &mut Sites, binary: &Path) -> Result<()> {
    let mut machine = Machine::new(Session::inherited());
    machine.patience = PATIENCE;
    symbolise_by(sites, binary, |words| machine.output_of(words).map_err(|problem| anyhow!(problem)))
}

/// A job's binary is the job's code, so it is parsed with the job's rights.
pub(crate) fn symbolise_in(shell: &Shell, sites: &mut Sites, binary: &Path) -> Result<()> {
    symbolise_by(sites, binary, |words| {
        let log = tempfile::NamedTempFile::new()?;
        let order =
            Order { timeout_seconds: Some(PATIENCE.as_secs_f64()), ..Order::for_tool(words, log.path()) };
        shell.require("`addr2line`", order)?;
        Ok(std::fs::read_to_string(log.path())?)
    })
}

fn symbolise_by(sites: &mut Sites, binary: &Path, run: impl FnOnce(&[&str]) -> Result<String>) -> Result<()> {
    let offsets = sites.offsets_in(binary);
    ensure!(!offsets.is_empty(), "no frame is an offset into a file named like {}", binary.display());
    let path = binary.to_string_lossy();
    let words: Vec<&str> = ["addr2line", "-f", "-C", "-p", "-e", &path]
        .into_iter()
        .chain(offsets.iter().map(String::as_str))
        .collect();
    let output = run(&words)?;
    let lines: Vec<&str> = output.lines().filter(|line| !line.starts_with("addr2line: ")).collect();
    ensure!(
        lines.len() == offsets.len(),
        "addr2line gave {} lines for {} offsets",
        lines.len(),
        offsets.len()
    );
    sites.resolve(binary, &offsets.iter().map(String::as_str).zip(lines).collect());
    Ok(())
}

/// A warning, if the manifest beside a report has the hash of some other binary.
pub fn binary_mismatch(report: &Path, binary: &Path) -> Option<String> {
    let manifest = read_json(&report.with_file_name("manifest.json")).ok()?;
    (manifest["binary_sha256"].as_str()? != sha256_of(binary).ok()?).then(|| {
        format!(
            "{} is not the binary that manifest.json says was run; the names are right only if the two differ in their symbols alone",
            binary.display()
        )
    })
}
