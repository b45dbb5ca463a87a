//! Whether a folder has what its scenarios need, so that no game is blamed for how it was packed.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Result, bail, ensure};
use pacegate_api::{NeededPath, PathRole};

const NAMES_SHOWN: usize = 6;

/// The folder that the scenarios' paths are relative to: `folder` itself, or a top folder that holds all the rest.
pub fn root(folder: &Path, paths: &[NeededPath]) -> Result<PathBuf> {
    let folder = folder.canonicalize()?;
    ensure!(!names_in(&folder).is_empty(), "it is empty");
    let candidates = std::iter::successors(Some(folder.clone()), |outer| only_folder_in(outer));
    let missing =
        |root: &PathBuf| paths.iter().filter(|it| root.join(&it.path).symlink_metadata().is_err()).count();
    let root = candidates.min_by_key(missing).unwrap_or(folder);
    for needed in paths {
        if let Some(problem) = problem_with(needed, &root) {
            bail!("scenario `{}` needs `{}`, which {problem}", needed.scenario, needed.path);
        }
    }
    Ok(root)
}

fn only_folder_in(folder: &Path) -> Option<PathBuf> {
    let [name] = &names_in(folder)[..] else { return None };
    Some(folder.join(name)).filter(|inner| inner.symlink_metadata().is_ok_and(|it| it.is_dir()))
}

/// In order, and without what macOS adds to an archive.
fn names_in(folder: &Path) -> Vec<String> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    let mut names: Vec<String> = entries.map(|it| it.file_name().to_string_lossy().into_owned()).collect();
    names.retain(|name| !name.starts_with("._") && !["__MACOSX", ".DS_Store"].contains(&name.as_str()));
    names.sort();
    names
}

fn problem_with(needed: &NeededPath, root: &Path) -> Option<String> {
    let path = root.join(&needed.path);
    let found =
        path.canonicalize().ok().filter(|real| real.starts_with(root)).and_then(|it| it.metadata().ok());
    let problem = match (needed.role, found) {
        (PathRole::Argument, _) => return None,
        // It may name a program of the host, as the links of a Python environment do.
        (PathRole::Program, None) if path.read_link().is_ok_and(|target| target.has_root()) => return None,
        (_, None) if path.is_symlink() => "is a link to something that is not in the build",
        (_, None) => return Some(format!("is not in the build; {}", hint(&path, root))),
        (PathRole::Folder, Some(found)) if !found.is_dir() => "is not a folder",
        (PathRole::Program, Some(found)) if !is_executable(&found) => {
            "is not an executable file; a tar archive keeps modes where a zip or a CI's artifact may lose them"
        }
        _ => return None,
    };
    Some(problem.to_owned())
}

fn hint(missing: &Path, root: &Path) -> String {
    let mut entries = walkdir::WalkDir::new(root).min_depth(1).sort_by_file_name().into_iter().flatten();
    let namesake =
        entries.find(|it| missing.file_name().is_some_and(|name| it.file_name().eq_ignore_ascii_case(name)));
    if let Some(path) = namesake.as_ref().and_then(|it| it.path().strip_prefix(root).ok()) {
        return format!("it has `{}`, but the scenario's paths start at the build's top", path.display());
    }
    let names = names_in(root);
    let more = if names.len() > NAMES_SHOWN { " and more" } else { "" };
    format!("at its top it has `{}`{more}", names[..names.len().min(NAMES_SHOWN)].join("`, `"))
}

#[cfg(unix)]
fn is_executable(found: &fs::Metadata) -> bool {
    found.is_file() && std::os::unix::fs::MetadataExt::mode(found) & 0o100 != 0
}

/// Windows has no modes, so every file is sent as executable.
#[cfg(not(unix))]
fn is_executable(found: &fs::Metadata) -> bool {
    found.is_file()
}

#[cfg(all(test, unix))]
mod tests {
    use super::*;

    /// The root or the refusal, for a build that `script` makes. It can call `game PATH`.
    fn check(script: &str, role: PathRole, path: &str) -> String {
        let folder = tempfile::tempdir().unwrap();
        let script = format!("game() {{ install -D /dev/null $1; }}; {script}");
        let mut shell = std::process::Command::new("sh");
        assert!(shell.args(["-c", &script]).current_dir(&folder).status().unwrap().success());
        match root(folder.path(), &[NeededPath { scenario: "walk".into(), path: path.into(), role }]) {
            Ok(root) => {
                format!("./{}", root.strip_prefix(folder.path().canonicalize().unwrap()).unwrap().display())
            }
            Err(error) => error.to_string().replace(&format!("scenario `walk` needs `{path}`, which "), ""),
        }
    }

    #[test]
    fn a_top_folder_is_entered_only_if_the_scenario_needs_that() {
        assert_eq!(check("game bin/game", PathRole::Program, "bin/game"), "./");
        assert_eq!(
            check("game 1.2/linux/bin/game; mkdir __MACOSX", PathRole::Program, "bin/game"),
            "./1.2/linux"
        );
        assert_eq!(check("game top/game", PathRole::Argument, "game"), "./top");
        assert_eq!(check("game top/game", PathRole::Argument, "fast"), "./");
    }

    #[test]
    fn what_could_not_be_played_is_refused_with_its_cause() {
        for (script, role, answer) in [
            ("true", PathRole::Argument, "it is empty"),
            ("game Game; touch map", PathRole::Program, "is not in the build; it has `Game`, but"),
            ("touch build.tar", PathRole::File, "is not in the build; at its top it has `build.tar`"),
            ("game real; mkdir bin; ln -s ../real bin/game", PathRole::Program, "./"),
            ("game bin/game; chmod -x bin/game", PathRole::Program, "is not an executable file"),
            ("game bin/game", PathRole::Folder, "is not a folder"),
            ("mkdir bin; ln -s /opt/engine bin/game", PathRole::Program, "./"),
            ("mkdir bin; ln -s /bin/sh bin/game", PathRole::File, "is a link to something that is not in"),
            ("mkdir bin; ln -s gone bin/game", PathRole::Program, "is a link to something that is not in"),
        ] {
            let said = check(script, role, "bin/game");
            assert!(said.starts_with(answer), "{script}: {said}");
        }
    }
}
