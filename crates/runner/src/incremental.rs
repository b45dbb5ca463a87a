//! Builds in a tree that earlier jobs used, without ever measuring what another commit left there.

use std::fs;
use std::path::PathBuf;

use anyhow::Result;
use pacegate_core::fingerprint::Fingerprint;
use pacegate_core::plan::Plan;
use serde::{Deserialize, Serialize};

use crate::build::working_folder;
use crate::checkout::Git;
use crate::write_json;

#[derive(Serialize, Deserialize)]
struct LastBuild {
    recipe: serde_json::Value,
    /// The commit and the programs that were known to be its own.
    product: serde_json::Value,
    #[serde(default)]
    tools: Fingerprint,
}

pub(crate) fn build(
    git: &Git,
    plan: &Plan,
    tools: &Fingerprint,
    run_steps: impl Fn() -> Result<()>,
) -> Result<()> {
    let Git { checkout, evidence, .. } = git;
    let (tree, user) = (checkout.job_tree(), git.shell.user);
    let programs = plan
        .scenarios
        .iter()
        .map(|scenario| working_folder(&tree, scenario.cwd.as_ref()).join(&scenario.command.words()[0]));
    let programs: Vec<PathBuf> = programs.collect();
    let mut this = LastBuild {
        tools: tools.clone(),
        recipe: serde_json::json!([plan.build.steps, plan.build.env, plan.build.cwd]),
        product: serde_json::json!([checkout.sha, programs]),
    };
    let record = checkout.folder.join("last-build.json");
    let last: Option<LastBuild> =
        fs::read(&record).ok().and_then(|bytes| serde_json::from_slice(&bytes).ok());

    let mut removed: Vec<PathBuf> = Vec::new();
    let tool_changes = last.as_ref().map_or(Vec::new(), |last| tools.changes_since(&last.tools));
    if let Some(last) = &last {
        this.tools = this.tools.filled_from(&last.tools);
    }
    match last {
        _ if plan.pairing.as_ref().is_some_and(|pairing| pairing.is_clean) => {
            evidence.log("A clean build was asked for, so the tree is cleaned");
            git.clean()?;
        }
        // Build systems notice a changed source, and not a changed compiler.
        _ if !tool_changes.is_empty() => {
            evidence
                .log(&format!("A tool has changed ({}), so the tree is cleaned", tool_changes.join("; ")));
            git.clean()?;
        }
        Some(last) if last.recipe != this.recipe => {
            evidence.log("The build steps have changed, so the tree is cleaned");
            git.clean()?;
        }
        // Making the program again costs a link, and shows that this commit still makes it.
        Some(last) if last.product != this.product => {
            let real = programs.iter().filter_map(|program| program.canonicalize().ok());
            removed = user.act(|| real.filter(|file| file.is_file()).collect());
            removed.retain(|file| file.strip_prefix(&tree).is_ok_and(|name| !git.tracks(name)));
            removed.sort();
            removed.dedup();
            user.act(|| removed.iter().try_for_each(fs::remove_file))?;
        }
        _ => {}
    }
    write_json(&record, &this)?;
    run_steps()?;
    if user.act(|| removed.iter().all(|program| program.exists())) {
        return Ok(());
    }
    evidence.log("The build did not make the game's program again, so it is repeated in a clean tree");
    git.clean()?;
    run_steps()
}
