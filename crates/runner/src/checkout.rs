//! Puts an exact commit in a working tree that is kept between jobs, so that builds are incremental.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

use pacegate_core::git::{GitAccess, RepoUrl, Sha, UNATTENDED};
use pacegate_core::plan::Plan;

use crate::shell::Shell;
use crate::supervisor::Order;
use crate::{Evidence, JOB_LOG};

const GIT_TIMEOUT_SECONDS: f64 = 3600.0;
const SETTINGS: [&str; 11] = [
    "advice.detachedHead=false",
    "core.fsmonitor=false",
    // An earlier build may have installed some, and they would run with the checkout's token.
    "core.hooksPath=/dev/null",
    "init.defaultBranch=unused",
    // A pack arrives whole or not at all, where a killed fetch could leave a commit without its files.
    "fetch.unpackLimit=1",
    "gc.autoDetach=false",
    "maintenance.autoDetach=false",
    // Named here so that a repository with LFS files fails without git-lfs, instead of leaving pointers.
    "filter.lfs.process=git-lfs filter-process",
    "filter.lfs.smudge=git-lfs smudge -- %f",
    "filter.lfs.clean=git-lfs clean -- %f",
    "filter.lfs.required=true",
];

#[derive(Debug, Clone)]
pub struct Checkout {
    /// Holds the project's `git` folder and its `tree`, side by side.
    pub folder: PathBuf,
    pub url: RepoUrl,
    pub sha: Sha,
    /// The commit that supplies the inputs, if it is not `sha`.
    pub config_sha: Option<Sha>,
}

pub(crate) struct Git<'a> {
    pub checkout: &'a Checkout,
    pub shell: &'a Shell<'a>,
    pub evidence: &'a Evidence,
    pub access: Option<&'a GitAccess>,
}

impl Checkout {
    pub(crate) fn tree(&self) -> PathBuf {
        self.folder.join("tree")
    }

    fn git_dir(&self) -> PathBuf {
        self.folder.join("git")
    }
}

impl Git<'_> {
    pub(crate) fn update(&self, plan: &Plan) -> Result<()> {
        self.prepare()?;
        for sha in self.checkout.config_sha.iter().chain([&self.checkout.sha]) {
            self.fetch(sha)?;
        }
        self.remove_dropped_submodules()?;
        self.run(&["checkout", "--quiet", "--force", "--detach", self.checkout.sha.as_str()])?;
        if self.checkout.tree().join(".gitmodules").exists() {
            self.run(&["submodule", "--quiet", "sync", "--recursive"])?;
            self.run(&["submodule", "update", "--init", "--recursive", "--force", "--checkout"])?;
        }

        let Some(config_sha) = &self.checkout.config_sha else { return Ok(()) };
        for path in
            plan.scenarios.iter().flat_map(|scenario| scenario.inputs.values()).map(|path| path.as_str())
        {
            // An input that the build generates is in no commit.
            if self.query(&["cat-file", "-e", &format!("{config_sha}:{path}")]).is_ok() {
                self.run(&["checkout", config_sha.as_str(), "--", &format!(":(literal){path}")])?;
            }
        }
        Ok(())
    }

    pub(crate) fn tracks(&self, file: &Path) -> bool {
        let pathspec = format!(":(literal){}", file.display());
        self.query(&["ls-files", "--recurse-submodules", "--", &pathspec])
            .is_ok_and(|listed| !listed.is_empty())
    }

    fn prepare(&self) -> Result<()> {
        let (tree, git_dir) = (self.checkout.tree(), self.checkout.git_dir());
        fs::create_dir_all(&tree)?;
        // Only the holder of the machine's lock works here, so any lock of git's is from a killed job.
        let entries =
            walkdir::WalkDir::new(&git_dir).into_iter().filter_entry(|entry| entry.file_name() != "objects");
        for stale in
            entries.flatten().filter(|entry| entry.path().extension().is_some_and(|end| end == "lock"))
        {
            fs::remove_file(stale.path())?;
        }
        self.run(&["init", "--quiet"])?;
        // For builds that ask git which commit they are.
        fs::write(tree.join(".git"), format!("gitdir: {}\n", git_dir.display()))?;
        self.run(&["config", "--", "remote.origin.url", self.checkout.url.as_str()])
    }

    fn fetch(&self, sha: &Sha) -> Result<()> {
        let is_here = || self.query(&["cat-file", "-e", &format!("{sha}^{{commit}}")]).is_ok();
        let fetch = ["fetch", "--quiet", "--force", "--no-recurse-submodules"];
        if is_here() {
            return Ok(());
        }
        self.run(
            &[&fetch[..], &["--prune", "--tags", "origin", "+refs/heads/*:refs/remotes/origin/*"]].concat(),
        )?;
        // The branch may have moved on or gone since the job was submitted.
        if !is_here() {
            self.run(&[&fetch[..], &["origin", sha.as_str()]].concat())?;
        }
        Ok(())
    }

    /// Removes all that git does not track.
    pub(crate) fn clean(&self) -> Result<()> {
        self.run(&["clean", "--quiet", "-ffdx"])?;
        self.run(&["submodule", "--quiet", "foreach", "--recursive", "git clean --quiet -ffdx"])
    }

    /// Git leaves a submodule's files behind when a commit drops it, where a build could still find them.
    fn remove_dropped_submodules(&self) -> Result<()> {
        let Ok(before) = self.submodules("HEAD") else { return Ok(()) };
        let tree = self.checkout.tree().canonicalize()?;
        for path in before.difference(&self.submodules(self.checkout.sha.as_str())?) {
            if let Some(folder) =
                tree.join(path).canonicalize().ok().filter(|folder| folder.starts_with(&tree))
            {
                fs::remove_dir_all(folder)?;
            }
        }
        Ok(())
    }

    fn submodules(&self, commit: &str) -> Result<BTreeSet<String>> {
        let listing = self.query(&["ls-tree", "-r", "-d", "-z", commit])?;
        let gitlinks = listing.split('\0').filter(|entry| entry.starts_with("160000 "));
        Ok(gitlinks.filter_map(|entry| Some(entry.split_once('\t')?.1.to_owned())).collect())
    }

    /// For commands that change something or use the network.
    fn run(&self, arguments: &[&str]) -> Result<()> {
        // Git keeps the operator's environment, where its credentials are, but not our own tokens.
        let own = std::env::vars_os()
            .filter_map(|(name, value)| name.into_string().ok().zip(value.into_string().ok()));
        let env = own.filter(|(name, _)| !name.starts_with("PACEGATE_"));
        let env = env.chain(self.access.map(GitAccess::environment).unwrap_or_default());
        let order = Order {
            command: ["git".to_owned()].into_iter().chain(self.arguments(arguments)).collect(),
            cwd: self.checkout.tree(),
            env: env.chain(UNATTENDED.map(|(name, value)| (name.to_owned(), value.to_owned()))).collect(),
            log: self.evidence.path(JOB_LOG),
            masked: self.access.iter().map(|access| access.token.clone()).collect(),
            timeout_seconds: Some(GIT_TIMEOUT_SECONDS),
        };
        self.shell.require(&format!("the checkout failed: `git {}`", arguments[0]), order)
    }

    /// For commands that only read local objects.
    fn query(&self, arguments: &[&str]) -> Result<String> {
        let output = std::process::Command::new("git")
            .current_dir(self.checkout.tree())
            .args(self.arguments(arguments))
            .output()
            .context("git")?;
        ensure!(output.status.success(), "git {}: {}", arguments[0], String::from_utf8_lossy(&output.stderr));
        Ok(String::from_utf8_lossy(&output.stdout).into_owned())
    }

    fn arguments(&self, rest: &[&str]) -> Vec<String> {
        let option = |name: &str, path: &Path| format!("--{name}={}", path.display());
        let mut arguments =
            vec![option("git-dir", &self.checkout.git_dir()), option("work-tree", &self.checkout.tree())];
        // A remote repository must not be able to name a folder of this host as its submodule.
        let local_submodules = self.checkout.url.is_local().then_some("protocol.file.allow=always");
        arguments.extend(
            SETTINGS.into_iter().chain(local_submodules).flat_map(|setting| ["-c".into(), setting.into()]),
        );
        arguments.extend(rest.iter().map(ToString::to_string));
        arguments
    }
}
