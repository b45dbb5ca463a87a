//! Puts an exact commit in a clean working tree. Its files stay between jobs, so that their times show what changed.
//!
//! A job that is confined, or runs as another user, gets a copy of the repository and a tree of its own, where git runs with
//! the job's rights. Ours is then a mirror that no job can reach, and only there does git have credentials.

use std::collections::BTreeSet;
use std::fs;
use std::io::Read;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

use pacegate_host::JobUser;
use pacegate_plan::git::{GitAccess, RepoUrl, Sha, UNATTENDED};
use pacegate_plan::plan::Plan;

use crate::linux::Access;
use crate::linux::copy_repository;
use crate::order::{Order, inherited, own_environment};
use crate::shell::Shell;
use crate::{ArtifactFolder, Handover, JOB_LOG};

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
    /// Needed when jobs have fewer rights than we have.
    pub handover: Option<Handover>,
}

pub(crate) struct Git<'a> {
    pub checkout: &'a Checkout,
    pub shell: &'a Shell<'a>,
    pub artifacts: &'a ArtifactFolder,
    pub access: Option<&'a GitAccess>,
}

/// A `git` folder and a `tree`, and the shell of the user who owns them.
struct Repository<'a> {
    git: &'a Git<'a>,
    folder: &'a Path,
    shell: &'a Shell<'a>,
}

impl Checkout {
    /// Where the job builds and plays.
    pub(crate) fn job_tree(&self) -> PathBuf {
        self.job_folder().join("tree")
    }

    /// It is there while the job's tree holds a build that has yet to be stored.
    pub(crate) fn unsent_file(&self) -> PathBuf {
        self.folder.join("unsent.json")
    }

    pub(crate) fn job_folder(&self) -> &Path {
        self.handover.as_ref().map_or(&self.folder, |handover| &handover.folder)
    }
}

impl Git<'_> {
    pub(crate) fn update(&self, plan: &Plan) -> Result<()> {
        JobUser::default().remove(&self.checkout.unsent_file())?;
        let shell = Shell { user: &JobUser::default(), sandbox: None, ..self.shell.clone() };
        let ours = Repository { git: self, folder: &self.checkout.folder, shell: &shell };
        ours.prepare()?;
        for sha in self.checkout.config_sha.iter().chain([&self.checkout.sha]) {
            ours.fetch(sha)?;
        }
        ours.check_out(plan)?;
        let jobs = self.jobs_repository();
        if self.checkout.handover.is_some() {
            copy_repository(&ours.git_dir(), &jobs.git_dir(), jobs.shell.user)
                .context("the checkout could not be handed to the job")?;
            jobs.prepare()?;
            jobs.check_out(plan)?;
        }
        // Git cannot empty a folder that a build has made read-only.
        self.clean().or_else(|_| {
            jobs.shell.user.remove(&jobs.tree())?;
            jobs.prepare()?;
            jobs.check_out(plan)
        })
    }

    /// `file` is named from the top of the tree.
    pub(crate) fn tracks(&self, file: &Path) -> bool {
        let pathspec = format!(":(literal){}", file.display());
        self.query(&["ls-files", "--recurse-submodules", "--", &pathspec])
            .is_ok_and(|listed| !listed.is_empty())
    }

    /// Removes all that git does not track from the job's tree.
    pub(crate) fn clean(&self) -> Result<()> {
        let jobs = self.jobs_repository();
        jobs.run(&["clean", "--quiet", "-ffdx"])?;
        jobs.run(&["submodule", "--quiet", "foreach", "--recursive", "git clean --quiet -ffdx"])
    }

    fn jobs_repository(&self) -> Repository<'_> {
        Repository { git: self, folder: self.checkout.job_folder(), shell: self.shell }
    }

    fn submodules(&self, commit: &Sha) -> Result<BTreeSet<String>> {
        let listing = self.query(&["ls-tree", "-r", "-d", "-z", commit.as_str()])?;
        let gitlinks = listing.split('\0').filter(|entry| entry.starts_with("160000 "));
        Ok(gitlinks.filter_map(|entry| Some(entry.split_once('\t')?.1.to_owned())).collect())
    }

    /// For commands that only read local objects. They run with our rights, and so in our repository.
    fn query(&self, arguments: &[&str]) -> Result<String> {
        let folder = &self.checkout.folder;
        let output = std::process::Command::new("git")
            .current_dir(folder.join("tree"))
            .args(self.arguments(folder, arguments))
            .output()
            .context("git")?;
        ensure!(output.status.success(), "git {}: {}", arguments[0], String::from_utf8_lossy(&output.stderr));
        Ok(String::from_utf8_lossy(&output.stdout).into_owned())
    }

    fn arguments(&self, folder: &Path, rest: &[&str]) -> Vec<String> {
        let option = |name: &str, part: &str| format!("--{name}={}", folder.join(part).display());
        let mut arguments = vec![option("git-dir", "git"), option("work-tree", "tree")];
        // A remote repository must not be able to name a folder of this host as its submodule. Nor must the
        // job of another user, since it would be handed a copy.
        let has_jobs_user = folder == self.checkout.job_folder() || !self.shell.user.is_another();
        let local_submodules =
            (self.checkout.url.is_local() && has_jobs_user).then_some("protocol.file.allow=always");
        arguments.extend(
            SETTINGS.into_iter().chain(local_submodules).flat_map(|setting| ["-c".into(), setting.into()]),
        );
        arguments.extend(rest.iter().map(ToString::to_string));
        arguments
    }
}

impl Repository<'_> {
    fn tree(&self) -> PathBuf {
        self.folder.join("tree")
    }

    fn git_dir(&self) -> PathBuf {
        self.folder.join("git")
    }

    fn is_jobs_copy(&self) -> bool {
        self.folder != self.git.checkout.folder
    }

    fn prepare(&self) -> Result<()> {
        let (tree, git_dir, user) = (self.tree(), self.git_dir(), self.shell.user);
        user.act(|| {
            [&tree, &git_dir]
                .into_iter()
                .try_for_each(fs::create_dir_all)
                .and_then(|()| remove_stale_locks(&git_dir))
        })?;
        self.run(&["init", "--quiet"])?;
        // For builds that ask git which commit they are.
        user.remove(&tree.join(".git"))?;
        user.act(|| fs::write(tree.join(".git"), format!("gitdir: {}\n", git_dir.display())))?;
        self.run(&["config", "--", "remote.origin.url", self.git.checkout.url.as_str()])
    }

    fn fetch(&self, sha: &Sha) -> Result<()> {
        let is_here = || self.git.query(&["cat-file", "-e", &format!("{sha}^{{commit}}")]).is_ok();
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

    fn check_out(&self, plan: &Plan) -> Result<()> {
        let (checkout, user) = (self.git.checkout, self.shell.user);
        self.remove_dropped_submodules()?;
        self.run(&["checkout", "--quiet", "--force", "--detach", checkout.sha.as_str()])?;
        let listing = self.tree().join(".gitmodules");
        if user.act(|| listing.exists()) {
            self.run(&["submodule", "--quiet", "sync", "--recursive"])?;
            let mut update = vec!["submodule", "update", "--init", "--recursive", "--force", "--checkout"];
            update.extend(self.is_jobs_copy().then_some("--no-fetch"));
            Repository { shell: &self.shell_for_submodules(), ..*self }.run(&update)?;
        }

        let Some(config_sha) = &checkout.config_sha else { return Ok(()) };
        for path in
            plan.scenarios.iter().flat_map(|scenario| scenario.inputs.values()).map(|path| path.as_str())
        {
            // An input that the build generates is in no commit.
            if self.git.query(&["cat-file", "-e", &format!("{config_sha}:{path}")]).is_ok() {
                self.run(&["checkout", config_sha.as_str(), "--", &format!(":(literal){path}")])?;
            }
        }
        Ok(())
    }

    /// Where a commit may name a local folder as its submodule, that must not be one of the service's.
    fn shell_for_submodules(&self) -> Shell<'_> {
        let is_exposed = !self.is_jobs_copy() && self.git.checkout.url.is_local();
        let Some(jobs) =
            self.git.shell.sandbox.as_ref().filter(|_| is_exposed && !self.git.shell.user.is_another())
        else {
            return self.shell.clone();
        };
        let own = [self.tree(), self.git_dir()].map(|folder| (folder, Access::Write));
        Shell { sandbox: Some(jobs.widened().with(own)), ..self.shell.clone() }
    }

    /// Git leaves a submodule's files behind when a commit drops it, where a build could still find them.
    fn remove_dropped_submodules(&self) -> Result<()> {
        let Some(before) = self.head().and_then(|head| self.git.submodules(&head).ok()) else {
            return Ok(());
        };
        let (now, tree) = (self.git.submodules(&self.git.checkout.sha)?, self.tree());
        self.shell.user.act(|| {
            let tree = tree.canonicalize()?;
            let dropped = before.difference(&now).filter_map(|path| tree.join(path).canonicalize().ok());
            Ok(dropped.filter(|folder| folder.starts_with(&tree)).try_for_each(fs::remove_dir_all)?)
        })
    }

    /// Our checkouts are detached, so the file holds the commit.
    fn head(&self) -> Option<Sha> {
        let file = self.shell.user.open(&self.git_dir().join("HEAD")).ok()?;
        std::io::read_to_string(file.take(100)).ok()?.trim().parse().ok()
    }

    /// For commands that change something or use the network.
    fn run(&self, arguments: &[&str]) -> Result<()> {
        let Git { artifacts, access, .. } = self.git;
        let (mut env, mut masked) = (inherited(&["PATH"]), Vec::new());
        if !self.is_jobs_copy() {
            // Our git keeps the operator's environment, where its credentials are, but not our own tokens.
            env.extend(own_environment().into_iter().filter(|(name, _)| !name.starts_with("PACEGATE_")));
            env.extend(access.iter().flat_map(|access| access.environment()));
            masked.extend(access.map(|access| access.token.clone()));
        }
        env.extend(UNATTENDED.map(|(name, value)| (name.to_owned(), value.to_owned())));
        let order = Order {
            command: ["git".to_owned()]
                .into_iter()
                .chain(self.git.arguments(self.folder, arguments))
                .collect(),
            cwd: self.tree(),
            env,
            log: artifacts.path(JOB_LOG),
            masked,
            timeout_seconds: Some(GIT_TIMEOUT_SECONDS),
            must_progress: !self.is_jobs_copy(),
            ..Order::default()
        };
        self.shell.require(&format!("the checkout failed: `git {}`", arguments[0]), order)
    }
}

/// Only the holder of the machine's lock works here, so any lock of git's is from a killed job.
fn remove_stale_locks(git_dir: &Path) -> std::io::Result<()> {
    let entries =
        walkdir::WalkDir::new(git_dir).into_iter().filter_entry(|entry| entry.file_name() != "objects");
    let mut locks =
        entries.flatten().filter(|entry| entry.path().extension().is_some_and(|end| end == "lock"));
    locks.try_for_each(|lock| fs::remove_file(lock.path()))
}
