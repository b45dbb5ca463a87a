//! Confinement by Landlock: the job sees the whole machine, and can open only what the rules allow.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use landlock::{
    ABI, Access as _, AccessFs, CompatLevel, Compatible, Ruleset, RulesetAttr, RulesetCreatedAttr,
    RulesetStatus, Scope, path_beneath_rules,
};

use super::Access;
use super::view::View;

/// The first that covers Unix sockets, such as the database's.
const COMPLETE: ABI = ABI::V9;

pub(super) fn enter(view: &View, is_strict: bool) -> Result<()> {
    let (read, all) = (AccessFs::from_read(COMPLETE), AccessFs::from_all(COMPLETE));
    let use_only = read | AccessFs::WriteFile | AccessFs::IoctlDev | AccessFs::ResolveUnix;
    let level = if is_strict { CompatLevel::HardRequirement } else { CompatLevel::BestEffort };
    // Abstract sockets stay open: X11's clients try one first, and older ones give up if it is refused.
    let ruleset = Ruleset::default().set_compatibility(level).handle_access(all);
    let ruleset = ruleset.and_then(|ruleset| ruleset.scope(Scope::Signal)).ok();
    let mut ruleset = ruleset.context("this kernel has none that covers sockets and signals")?.create()?;

    // Landlock itself keeps the job from the memory, files and environment of processes outside.
    ruleset = ruleset.add_rules(path_beneath_rules(["/proc"], read))?;
    ruleset = ruleset.add_rules(path_beneath_rules(["/dev/ptmx"], use_only))?;
    for (path, access) in &view.rules {
        let rights = match access {
            Access::Read => read,
            Access::Use => use_only,
            Access::Write => all,
            Access::Hidden | Access::Replaced(_) => continue,
        };
        ruleset = ruleset.add_rules(path_beneath_rules(around_hidden(view, path), rights))?;
    }
    ensure!(ruleset.restrict_self()?.ruleset != RulesetStatus::NotEnforced, "this kernel has none");
    Ok(())
}

/// A rule covers all that lies below it, so a folder with something hidden in it is opened piece by piece.
fn around_hidden(view: &View, path: &Path) -> Vec<PathBuf> {
    let below = view.rules.range(path.to_owned()..).take_while(|(below, _)| below.starts_with(path));
    match below.filter(|(_, access)| **access == Access::Hidden).map(|(hidden, _)| hidden).next() {
        None => vec![path.to_owned()],
        Some(hidden) if hidden == path => Vec::new(),
        Some(_) => {
            // A rule for a link would open whatever it leads to.
            let entries = fs::read_dir(path).into_iter().flatten().flatten().map(|entry| entry.path());
            entries
                .filter(|entry| !entry.is_symlink())
                .flat_map(|entry| around_hidden(view, &entry))
                .collect()
        }
    }
}
