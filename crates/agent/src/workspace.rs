//! The folders of jobs that run as another user.
//!
//! Each is ours, and open to the job user only while a job needs it. So although all jobs are one user,
//! none reaches another project's tree, and a fork reaches none that is kept.

use std::fs::{self, File};
use std::io;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use pacegate_host::JobUser;
use pacegate_runner::{Handover, Sandbox};

use crate::create_private_folder;

const KEPT: &str = "kept";
const SCRATCH: &str = "scratch";
const INPUTS: &str = "inputs";
const DISCARDED: &str = "discarded";

const CLOSED: u32 = 0o700;
const READABLE: u32 = 0o750;
const WRITABLE: u32 = 0o770;
const PASSABLE: u32 = 0o711;

pub(crate) struct Workspace {
    pub root: PathBuf,
    user: JobUser,
}

impl Workspace {
    pub(crate) fn new(root: &Path, user: &JobUser) -> Result<Self> {
        // If it cannot be made, the host's qualification says so.
        if !root.exists() {
            create_passable(root).ok();
        }
        let names = crate::names_in(root);
        ensure!(
            names.iter().any(|name| name == KEPT) || names.iter().all(|name| name == "lost+found"),
            "{} holds other files, and jobs would delete some; --work names a folder of their own",
            root.display()
        );
        Ok(Self { root: root.canonicalize().or_else(|_| std::path::absolute(root))?, user: user.clone() })
    }

    /// Makes the folder if need be, and says why jobs could not work there, or could read `private` files.
    pub(crate) fn check<'a>(&self, private: impl Iterator<Item = &'a PathBuf>) -> Result<()> {
        let (root, name) = (self.root.display(), self.user.name().unwrap_or_default());
        if !self.root.exists() {
            create_passable(&self.root)
                .with_context(|| format!("cannot create {root}; --work names another"))?;
        }
        let metadata = self.root.metadata()?;
        ensure!(
            metadata.uid() == JobUser::default().uid() && metadata.mode() & 0o022 == 0,
            "{root} must belong to the agent's user, and be writable by no other; --work names another folder"
        );
        for folder in [KEPT, DISCARDED] {
            create_passable(&self.root.join(folder)).with_context(|| format!("cannot write to {root}"))?;
        }
        ensure!(
            self.user.act(|| self.root.join(KEPT).exists()),
            "the job user `{name}` cannot reach {root}; --work names another folder"
        );
        for path in private {
            ensure!(
                self.user.act(|| File::open(path).is_err()),
                "the job user `{name}` can read {}; take that right away",
                path.display()
            );
        }
        Ok(())
    }

    /// Opens a project's kept folder to the next job. Without a project it gets a throwaway one.
    pub(crate) fn open(&self, project: Option<&str>, sandbox: Option<Sandbox>) -> Result<Handover> {
        // An agent that was killed has left its last job's folders open.
        self.close()?;
        let inputs = self.root.join(INPUTS);
        self.admit(&inputs, READABLE)?;
        self.admit(&self.scratch(), WRITABLE)?;
        let folder = match project {
            Some(project) => self.admit(&self.kept(project), WRITABLE).map(|()| self.kept(project))?,
            None => self.scratch().join("fork"),
        };
        Ok(Handover { home: folder.join("home"), folder, inputs, sandbox })
    }

    pub(crate) fn close(&self) -> Result<()> {
        for project in self.projects() {
            fs::set_permissions(self.kept(&project), PermissionsExt::from_mode(CLOSED))?;
        }
        [SCRATCH, INPUTS].into_iter().try_for_each(|name| self.discard(&self.root.join(name)))
    }

    pub(crate) fn scratch(&self) -> PathBuf {
        self.root.join(SCRATCH)
    }

    pub(crate) fn projects(&self) -> Vec<String> {
        crate::names_in(&self.root.join(KEPT))
    }

    /// Looks at a project's kept folder with the job user's rights. No job may be running.
    pub(crate) fn inspect<T: Send>(&self, project: &str, look: fn(&Path) -> T) -> Option<T> {
        let folder = self.kept(project);
        self.user.admit_to(&folder, READABLE).ok()?;
        let seen = self.user.act(|| look(&folder));
        self.user.admit_to(&folder, CLOSED).ok().map(|()| seen)
    }

    pub(crate) fn forget(&self, project: &str) -> Result<()> {
        self.discard(&self.kept(project))
    }

    fn kept(&self, project: &str) -> PathBuf {
        self.root.join(KEPT).join(project)
    }

    fn admit(&self, folder: &Path, mode: u32) -> Result<()> {
        create_private_folder(folder)?;
        self.user.admit_to(folder, mode).with_context(|| format!("cannot open {} to jobs", folder.display()))
    }

    /// Moved away first, so that neither a crash nor a file that cannot be deleted leaves half of it in use.
    fn discard(&self, folder: &Path) -> Result<()> {
        let bin = self.root.join(DISCARDED);
        if folder.exists() {
            fs::rename(folder, bin.join(format!("{:016x}", rand::random::<u64>())))?;
        }
        for folder in crate::names_in(&bin).into_iter().map(|name| bin.join(name)) {
            self.user.admit_to(&folder, WRITABLE)?;
            // It empties the folder, and is then refused the folder itself.
            self.user.remove(&folder).ok();
            self.user.admit_to(&folder, CLOSED)?;
            if let Err(error) = fs::remove_dir_all(&folder) {
                tracing::warn!(folder = %folder.display(), "a job's files cannot be deleted: {error}");
            }
        }
        Ok(())
    }
}

fn create_passable(folder: &Path) -> io::Result<()> {
    fs::create_dir_all(folder).and_then(|()| fs::set_permissions(folder, PermissionsExt::from_mode(PASSABLE)))
}
