//! What a job is given, and whom it tells of its progress.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::Result;
use pacegate_hardware::fingerprint::Fingerprint;
use pacegate_hardware::profile::Qualification;
use pacegate_host::{Machine, disk_failure};
use pacegate_plan::git::{GitAccess, Sha};
use pacegate_plan::plan::{Plan, Slot};
use pacegate_plan::run::{Activity, RunRecord};
use pacegate_symbols::Search;
use serde::Deserialize;

use crate::order::inherited;
use crate::shell::Shell;
use crate::{ArtifactFolder, Checkout, Halt, Handover};

#[derive(Clone)]
pub struct Job<'a> {
    pub plan: &'a Plan,
    /// Runs that an earlier attempt finished. Repeating them would give the game a second chance.
    pub done: &'a [Slot],
    pub source: JobSource,
    /// The other commit, if the plan compares two.
    pub baseline: Option<JobSource>,
    pub provided: Provided,
    pub host: &'a Qualification,
    pub machine: &'a Machine,
    pub artifacts: &'a ArtifactFolder,
    /// A folder for the games' homes, which the machine's job user can write and the caller removes.
    pub scratch: &'a Path,
    pub symbols: Search,
}

#[derive(Clone)]
pub enum JobSource {
    Checkout(Checkout),
    Fetched(Fetched),
    /// A developer's own tree, as it is.
    Local {
        tree: PathBuf,
        commit: Option<Sha>,
        uncommitted_changes: bool,
    },
}

/// A build that was made elsewhere, and lies ready to play.
#[derive(Clone)]
pub struct Fetched {
    pub tree: PathBuf,
    pub sha: Sha,
    pub config_sha: Option<Sha>,
    pub toolchain: Fingerprint,
    /// Where it was built.
    pub source_root: Option<PathBuf>,
    pub handover: Option<Handover>,
}

impl JobSource {
    pub(crate) fn tree(&self) -> PathBuf {
        match self {
            Self::Checkout(checkout) => checkout.job_tree(),
            Self::Fetched(Fetched { tree, .. }) | Self::Local { tree, .. } => tree.clone(),
        }
    }

    pub fn local(tree: &Path) -> Self {
        let git = |arguments: &[&str]| {
            let output = std::process::Command::new("git").current_dir(tree).args(arguments).output();
            output.map(|output| String::from_utf8_lossy(&output.stdout).into_owned()).unwrap_or_default()
        };
        Self::Local {
            tree: tree.to_owned(),
            commit: git(&["rev-parse", "HEAD"]).parse().ok(),
            uncommitted_changes: !git(&["status", "--porcelain", "--untracked-files=no"]).is_empty(),
        }
    }
}

/// What the operator gives a project on this host.
#[derive(Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Provided {
    /// For builds and games.
    pub variables: BTreeMap<String, String>,
    /// For builds only, and masked in every log.
    pub secrets: BTreeMap<String, String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Stage {
    /// Filling caches and waiting for quiet, which can be cut short at no loss.
    Preparation,
    Run,
}

/// Called between processes, never during one, so it may do heavy work.
pub trait Observer {
    fn phase(&mut self, activity: Activity, description: &str);
    fn run_ended(&mut self, record: &RunRecord) -> Result<()>;

    /// An error ends the job with the runs that it has.
    fn may_enter(&mut self, _: Stage) -> Result<(), Halt> {
        Ok(())
    }

    /// Whether a comparison still needs the pair of runs that `slot` begins.
    fn is_unclear(&mut self, _: &Slot) -> bool {
        true
    }

    /// A token for the checkout, where this machine's own credentials are not to be used.
    fn borrow_git_access(&mut self) -> Result<Option<GitAccess>> {
        Ok(None)
    }

    /// Succeeds only once the token no longer works.
    fn return_git_access(&mut self, _: GitAccess) -> Result<()> {
        Ok(())
    }
}

impl Job<'_> {
    pub(crate) fn handover(&self) -> Option<&Handover> {
        match &self.source {
            JobSource::Checkout(Checkout { handover, .. }) | JobSource::Fetched(Fetched { handover, .. }) => {
                handover.as_ref()
            }
            JobSource::Local { .. } => None,
        }
    }

    pub(crate) fn log_refusals(&self, shell: &Shell, output: &str) {
        let notes = shell.sandbox.iter().flat_map(|sandbox| sandbox.refusals_in(output));
        notes.for_each(|note| self.artifacts.log(&note));
    }

    /// The named variables of our own environment, with `USER` as the job's.
    pub(crate) fn inherited(&self, names: &[&str]) -> BTreeMap<String, String> {
        let mut env = inherited(names);
        env.extend(self.machine.user.name().map(|name| ("USER".to_owned(), name.to_owned())));
        env
    }

    /// A job user's folders may lie on another disk than the evidence.
    pub(crate) fn written_folders(&self) -> impl Iterator<Item = PathBuf> {
        [self.artifacts.path("")].into_iter().chain(self.handover().map(|_| self.scratch.to_owned()))
    }

    pub(crate) fn disk_failure(&self) -> Option<String> {
        self.written_folders().find_map(|folder| disk_failure(&self.host.rules, &folder))
    }

    pub(crate) fn announce(&self, observer: &mut dyn Observer, activity: Activity, phase: &str) {
        self.artifacts.log(phase);
        observer.phase(activity, phase);
    }
}
