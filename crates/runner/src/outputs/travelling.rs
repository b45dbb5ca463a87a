//! Which parts of a tree are sent to the hosts that measure.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use pacegate_plan::config::RelativePath;
use pacegate_plan::plan::Plan;

/// Named from the top of the tree, and with no link among their parents.
pub(super) fn paths(plan: &Plan, tree: &Path) -> Result<Vec<PathBuf>> {
    let tree = &tree.canonicalize()?;
    let find = |path: &RelativePath| with_links(tree, Path::new(path.as_str()));
    let mut pending = Vec::new();
    for output in &plan.build.outputs {
        let missing = || format!("`outputs` names `{output}`, which the build did not leave in its tree");
        pending.extend(find(output).with_context(missing)?);
    }
    // A folder that holds an output is most often the whole of the build's own.
    let holds_output = |found: &Vec<PathBuf>| {
        found.last().is_some_and(|it| pending.iter().any(|output| output.starts_with(it)))
    };
    let named = Vec::from_iter(plan.scenario_files.iter().filter_map(find).filter(|it| !holds_output(it)));
    pending.extend(named.into_iter().chain(plan.build.symbols.iter().filter_map(find)).flatten());

    let mut paths = BTreeSet::new();
    while let Some(path) = pending.pop() {
        if path.ancestors().any(|it| paths.contains(it)) {
            continue;
        }
        for link in below(&tree.join(&path)).filter(|it| it.is_symlink()) {
            let (name, target) = (link.strip_prefix(tree)?, link.read_link()?);
            ensure!(
                target.is_relative() || !link.canonicalize().is_ok_and(|real| real.starts_with(tree)),
                "`{}` is an absolute link into the tree, which leads nowhere on another host; make it relative",
                name.display()
            );
            let found = with_links(tree, &name.with_file_name("").join(target)).into_iter().flatten();
            pending.extend(found.filter(|target| !name.starts_with(target)));
        }
        paths.insert(path);
    }
    Ok(paths.into_iter().collect())
}

/// Links are not followed.
pub(super) fn below(top: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    let entries = walkdir::WalkDir::new(top).follow_root_links(false).into_iter().flatten();
    entries.map(walkdir::DirEntry::into_path)
}

/// The links on the way to `path`, and then its own real place. Nothing, unless that is in the tree.
fn with_links(tree: &Path, path: &Path) -> Option<Vec<PathBuf>> {
    let place = |path: &Path| {
        let full = tree.join(path);
        let real = match full.is_symlink() {
            true => full.parent()?.canonicalize().ok()?.join(full.file_name()?),
            false => full.canonicalize().ok()?,
        };
        real.strip_prefix(tree).ok().map(Path::to_owned)
    };
    let links = path.ancestors().skip(1).filter(|it| tree.join(it).is_symlink());
    links.chain([path]).map(place).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_links_and_scenarios_name_in_the_tree_travels_too() {
        let tree = tempfile::tempdir().unwrap();
        let sh = |script| {
            assert!(
                std::process::Command::new("sh")
                    .args(["-ec", script])
                    .current_dir(&tree)
                    .status()
                    .unwrap()
                    .success()
            )
        };
        sh("mkdir -p build/bin art maps lib; touch build/a.o lib/x.so.1 notes; ln -s x.so.1 lib/x.so; cd build/bin
            ln -s ../../art art; ln -s ../../lib/x.so x.so; ln -s ../.. top; ln -s /usr/lib system; ln -s none dangling");
        let mut plan = Plan::default();
        plan.build.outputs = vec!["./build/bin/".parse().unwrap()];
        plan.scenario_files = ["build", "maps", "fast"].map(|it| it.parse().unwrap()).into();
        assert_eq!(
            paths(&plan, tree.path()).unwrap(),
            ["art", "build/bin", "lib/x.so", "lib/x.so.1", "maps"].map(PathBuf::from)
        );
        sh("ln -s $PWD/notes build/bin/notes");
        assert!(
            paths(&plan, tree.path())
                .unwrap_err()
                .to_string()
                .starts_with("`build/bin/notes` is an absolute link")
        );
    }
}
