//! A job's builds, made for other hosts to measure.

mod travelling;

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use pacegate_hardware::fingerprint::Fingerprint;
use pacegate_host::JobUser;
use pacegate_plan::plan::InBaseline;
use serde::{Deserialize, Serialize};

use crate::manifest::Manifest;
use crate::shell::Shell;
use crate::{Cancel, Job, JobSource, MachineLock, Observer, incremental, write_json};

pub trait BuildStore {
    /// It stands for all that makes this commit's build here, except the versions of the tools.
    fn key(&self, is_baseline: bool) -> String;

    /// If the store has such a build, the job has it from then on.
    fn has(&self, build: Made) -> Result<bool>;

    /// `paths` lie below the tree.
    fn send(&self, build: Made, paths: &[PathBuf]) -> Result<()>;
}

#[derive(Clone, Copy)]
pub struct Made<'a> {
    pub is_baseline: bool,
    pub tools: &'a Fingerprint,
    pub tree: &'a Path,
}

/// A finished build, which an attempt that was cut off leaves to the next.
#[derive(PartialEq, Serialize, Deserialize)]
struct Unsent {
    key: String,
    /// Its files may not have reached the disk before a restart of the machine.
    boot_id: String,
    tools: Fingerprint,
}

impl Job<'_> {
    /// Makes and sends each build that the store lacks.
    pub fn store_builds(
        &self,
        lock: &MachineLock,
        cancel: &Cancel,
        observer: &mut dyn Observer,
        store: &dyn BuildStore,
    ) -> Result<()> {
        let of_baseline = self.plan.of_baseline().map(|plan| plan.build_programs());
        let programs = [self.plan.build_programs(), of_baseline.unwrap_or_default()].concat();
        self.with_shell(lock, cancel, programs, |shell, baseline| {
            let is_baseline = |job: &Job| self.baseline.is_some() && job.baseline.is_none();
            self.check_out(
                baseline,
                |job| job.unsent(&store.key(is_baseline(job))).is_none(),
                shell,
                observer,
            )?;
            baseline.map_or(Ok(()), |it| it.store_build(true, shell, observer, store)).context(InBaseline)?;
            self.store_build(false, shell, observer, store)
        })
    }

    fn store_build(
        &self,
        is_baseline: bool,
        shell: &Shell,
        observer: &mut dyn Observer,
        store: &dyn BuildStore,
    ) -> Result<()> {
        let git = self.git(shell).context("only a checkout is built for other hosts")?;
        let (tree, sha) = (self.source.tree(), git.checkout.sha.short());
        let this = Unsent {
            key: store.key(is_baseline),
            boot_id: boot_id(),
            tools: self.prepare_tools(&self.plan.build.tools, shell)?,
        };
        Manifest { tools: this.tools.clone(), ..self.manifest() }.write(self.artifacts)?;
        let made = Made { is_baseline, tools: &this.tools, tree: &tree };
        let (unsent, unsent_file) = (self.unsent(&this.key), git.checkout.unsent_file());
        if store.has(made)? {
            self.artifacts
                .log(&format!("The store has a build of {sha} by these steps, variables and tools"));
            JobUser::default().remove(&unsent_file)?;
            // Behind a merge queue, every commit is built before it lands, and so none would save them.
            if unsent.is_none()
                && self.plan.saves_kept
                && self.plan.pairing.is_none()
                && incremental::are_stale(git.checkout)
            {
                self.artifacts.log("It is built all the same, to renew the kept folders");
                self.build(&this.tools, shell, observer)?;
            }
            return Ok(());
        }
        if unsent.as_ref() == Some(&this) {
            self.artifacts.log(&format!("The build of {sha} is done, and its sending goes on"));
        } else {
            JobUser::default().remove(&unsent_file)?;
            unsent.map_or(Ok(()), |_| git.clean())?;
            self.build(&this.tools, shell, observer)?;
        }
        let paths = shell.user.act(|| self.outputs(&tree))?;
        write_json(&unsent_file, &this)?;
        store.send(made, &paths)?;
        Ok(JobUser::default().remove(&unsent_file)?)
    }

    fn unsent(&self, key: &str) -> Option<Unsent> {
        let JobSource::Checkout(checkout) = &self.source else { return None };
        let unsent: Unsent = serde_json::from_slice(&fs::read(checkout.unsent_file()).ok()?).ok()?;
        (unsent.key == key && unsent.boot_id == boot_id()).then_some(unsent)
    }

    /// All that travels. This is the one check for secrets in it.
    fn outputs(&self, tree: &Path) -> Result<Vec<PathBuf>> {
        let paths = travelling::paths(self.plan, tree)?;
        let files = paths.iter().flat_map(|path| travelling::below(&tree.join(path)));
        if let Some(file) = self.artifacts.secrets().first_holder(files)? {
            bail!(
                "`{}` holds a secret, so the build may not leave this host; keep the secret out of `outputs`, or \
                 make it a variable",
                file.strip_prefix(tree).unwrap_or(&file).display()
            );
        }
        Ok(paths)
    }
}

fn boot_id() -> String {
    fs::read_to_string("/proc/sys/kernel/random/boot_id").unwrap_or_default()
}
