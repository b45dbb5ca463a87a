//! Finds PostgreSQL's programs, which distributions keep off the PATH in a folder for each major version.

use std::path::PathBuf;
use std::process::Command;

/// Each major version of `program`, oldest first, with the folder that holds it and its companions.
pub fn installed(program: &str) -> Vec<(u32, PathBuf)> {
    let packaged =
        ["/usr/lib/postgresql/*/bin", "/usr/pgsql-*/bin"].map(|folder| format!("{folder}/{program}"));
    let packaged = packaged.iter().flat_map(|pattern| glob::glob(pattern)).flatten().flatten();
    let with_major = |path: PathBuf| {
        // Debian's /usr/bin has only links to a wrapper, which picks a version by itself.
        let real = path.canonicalize().ok().filter(|real| real.ends_with(program))?;
        let banner = String::from_utf8(Command::new(&real).arg("--version").output().ok()?.stdout).ok()?;
        let major = banner.split(|c: char| !c.is_ascii_digit()).find_map(|digits| digits.parse().ok())?;
        Some((major, real.parent()?.to_owned()))
    };
    let mut found: Vec<_> =
        which::which(program).into_iter().chain(packaged).filter_map(with_major).collect();
    found.sort();
    found
}
