//! Carries the folders of `[build] keep` from the default branch's last build to the next build of any commit.
//!
//! They are saved before any game runs, and a build only ever gets a copy.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use pacegate_frames::text::quoted_list;
use pacegate_hardware::fingerprint::Fingerprint;
use pacegate_plan::config::RelativePath;
use pacegate_plan::git::Sha;
use pacegate_plan::plan::Plan;
use serde::{Deserialize, Serialize};

use crate::build::working_folder;
use crate::checkout::Git;
use crate::linux::Access;
use crate::order::Order;
use crate::{Checkout, JOB_LOG, write_json};

const COPY_TIMEOUT_SECONDS: f64 = 3600.0;
const ORIGIN_FILE: &str = "kept.json";
const STALE_AFTER: Duration = Duration::from_secs(86_400);

/// What made the saved folders. It is there only while they are whole.
#[derive(Serialize, Deserialize)]
struct Origin {
    sha: Sha,
    recipe: serde_json::Value,
    tools: Fingerprint,
}

struct Kept<'a> {
    git: &'a Git<'a>,
    plan: &'a Plan,
    tree: PathBuf,
    store: PathBuf,
    origin_file: PathBuf,
}

pub(crate) fn build(
    git: &Git,
    plan: &Plan,
    tools: &Fingerprint,
    run_steps: impl Fn() -> Result<()>,
) -> Result<()> {
    let (build, checkout, started) = (&plan.build, git.checkout, Instant::now());
    let kept = Kept {
        git,
        plan,
        tree: checkout.job_tree(),
        store: checkout.job_folder().join("kept"),
        origin_file: checkout.folder.join(ORIGIN_FILE),
    };
    for folder in build.keep.iter().map(RelativePath::as_str) {
        ensure!(!git.tracks(Path::new(folder)), "`keep` names `{folder}`, which holds files that git tracks");
    }
    let recipe = serde_json::json!([build.steps, build.env, build.cwd, build.keep]);
    let mut this = Origin { sha: checkout.sha.clone(), recipe, tools: tools.clone() };
    let restored = kept.restore(&mut this)?;
    let played = if restored.as_ref().is_some_and(|sha| *sha != this.sha) {
        kept.remove_played()?
    } else {
        Vec::new()
    };
    run_steps()?;
    if !git.shell.user.act(|| played.iter().all(|file| file.exists())) {
        git.artifacts.log("The build did not make the game's files again, so it is repeated in a clean tree");
        git.clean()?;
        run_steps()?;
    }
    if !build.steps.is_empty() {
        let advice = match build.keep[..] {
            [] => {
                " from a clean tree. `keep = [\"FOLDER\"]` in [build] would start it from the default branch's last one"
            }
            _ => "",
        };
        git.artifacts.log(&format!("The build took {:.0} s{advice}", started.elapsed().as_secs_f64()));
    }
    if plan.saves_kept && restored.as_ref() != Some(&this.sha) { kept.save(&this) } else { Ok(()) }
}

/// Whether no folders are saved, or none lately.
pub(crate) fn are_stale(checkout: &Checkout) -> bool {
    let saved_at = checkout.folder.join(ORIGIN_FILE).metadata().and_then(|it| it.modified());
    !saved_at.is_ok_and(|then| then.elapsed().is_ok_and(|age| age < STALE_AFTER))
}

impl Kept<'_> {
    /// Gives the commit that the folders came from, if they could be used.
    fn restore(&self, this: &mut Origin) -> Result<Option<Sha>> {
        if self.plan.pairing.as_ref().is_some_and(|pairing| pairing.is_clean) {
            self.git.artifacts.log("A clean build was asked for");
            return Ok(None);
        }
        let saved =
            fs::read(&self.origin_file).ok().and_then(|bytes| serde_json::from_slice::<Origin>(&bytes).ok());
        let is_there =
            |_: &Origin| !self.plan.build.keep.is_empty() && self.git.shell.user.act(|| self.store.is_dir());
        let Some(saved) = saved.filter(is_there) else { return Ok(None) };
        let tool_changes = this.tools.changes_since(&saved.tools);
        this.tools = this.tools.clone().filled_from(&saved.tools);
        let why_not = if !tool_changes.is_empty() {
            // Build systems notice a changed source, and not a changed compiler.
            format!("A tool has changed ({})", tool_changes.join("; "))
        } else if saved.recipe != this.recipe {
            "The build steps have changed".to_owned()
        } else {
            let folders = quoted_list(self.plan.build.keep.iter().map(RelativePath::as_str));
            self.git
                .artifacts
                .log(&format!("Starting from {folders} as the build of {} left them", saved.sha.short()));
            return self.copy(&self.store, &self.tree).map(|()| Some(saved.sha));
        };
        self.git.artifacts.log(&format!("{why_not}, so the kept folders are not used"));
        Ok(None)
    }

    /// Removes the kept files that a scenario names. Making them again shows that this commit still does.
    fn remove_played(&self) -> Result<Vec<PathBuf>> {
        let named = self.plan.scenarios.iter().flat_map(|scenario| {
            let cwd = working_folder(&self.tree, scenario.cwd.as_ref());
            let texts = scenario.command.words().iter().chain(scenario.env.values());
            let words =
                texts.flat_map(|text| text.split([' ', '=', ';', ':', '"', '\'']).chain([text.as_str()]));
            words
                .map(move |word| cwd.join(word))
                .chain(scenario.inputs.values().map(|it| self.tree.join(it.as_str())))
        });
        self.git.shell.user.act(|| {
            let tree = self.tree.canonicalize()?;
            let is_kept = |file: &PathBuf| {
                self.plan.build.keep.iter().any(|it| file.starts_with(tree.join(it.as_str())))
            };
            let files = named
                .filter_map(|file| file.canonicalize().ok())
                .filter(|file| file.is_file() && is_kept(file));
            let files: std::collections::BTreeSet<PathBuf> = files.collect();
            files.iter().try_for_each(fs::remove_file)?;
            Ok(files.into_iter().collect())
        })
    }

    fn save(&self, this: &Origin) -> Result<()> {
        let user = self.git.shell.user;
        fs::remove_file(&self.origin_file).ok();
        user.remove(&self.store)?;
        user.act(|| fs::create_dir(&self.store))?;
        self.copy(&self.tree, &self.store)?;
        write_json(&self.origin_file, this)
    }

    /// With the files' times, which are what a build system goes by.
    fn copy(&self, from: &Path, to: &Path) -> Result<()> {
        let Git { shell, artifacts, .. } = self.git;
        let folders = self.plan.build.keep.iter().map(RelativePath::as_str);
        let folders: Vec<&str> =
            shell.user.act(|| folders.filter(|folder| from.join(folder).exists()).collect());
        if folders.is_empty() {
            return Ok(());
        }
        let target = to.to_string_lossy();
        let options = ["cp", "--archive", "--reflink=auto", "--parents", "--target-directory", &target, "--"];
        let order = Order {
            cwd: from.to_owned(),
            opened: vec![(self.store.clone(), Access::Write)],
            timeout_seconds: Some(COPY_TIMEOUT_SECONDS),
            ..Order::for_tool(options.into_iter().chain(folders), artifacts.path(JOB_LOG))
        };
        shell.require("the kept folders could not be copied: `cp`", order)
    }
}
