//! Sends a job's builds to the store, and fetches them. The caller holds the machine's lock, so neither overlaps a run.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::time::{Duration, Instant};

use anyhow::Result;
use bytesize::ByteSize;
use pacegate_api::Side;
use pacegate_api::agent::{BuildOffer, BuildToFetch, Sides};
use pacegate_builds::{Progress, Remote, Unavailable};
use pacegate_hardware::fingerprint::{Fingerprint, facts};
use pacegate_hardware::profile::Rules;
use pacegate_host::{JobUser, disk_failure};
use pacegate_lab::building::toolchain;
use pacegate_plan::git::Sha;
use pacegate_plan::run::Activity;
use pacegate_runner::{BuildStore, Halt, Made, Provided};
use serde_json::json;
use sha2::{Digest, Sha256};

use crate::reporter::Reporter;

/// Each report is a line in the log of whoever waits for the job.
const TIME_BETWEEN_REPORTS: Duration = Duration::from_secs(5);

#[derive(Clone, Copy)]
pub(crate) struct Transfers<'a> {
    pub reporter: Reporter<'a>,
    pub user: &'a JobUser,
    pub rules: &'a Rules,
}

impl Transfers<'_> {
    /// Returns the build's tree. No failure here is the commit's.
    pub(crate) fn fetch(&self, build: &BuildToFetch, sha: &Sha, folder: &Path) -> Result<PathBuf> {
        let (tree, state) = (folder.join("tree"), folder.join("state"));
        self.reporter.spool.artifacts.log(&format!("The build of {} was {}", sha.short(), build.build));
        let fetched =
            self.transfer(&format!("Fetching the build of {}", sha.short()), folder, |remote, progress| {
                [&tree, &state].into_iter().try_for_each(fs::create_dir_all)?;
                remote.fetch(&build.listing, &tree, &state, progress)
            });
        self.reporter.cancel.check()?;
        fetched
            .map(|()| tree)
            .map_err(|error| Halt::Interrupted(format!("its build cannot be fetched: {error:#}")).into())
    }

    /// With the job user's rights. It stops before the disk of `folder` is full.
    fn transfer<T: Send>(
        &self,
        phase: &str,
        folder: &Path,
        work: impl FnOnce(&Remote, pacegate_builds::OnProgress) -> Result<T> + Send,
    ) -> Result<T> {
        let Reporter { client, lease_id, heart, cancel, spool, .. } = self.reporter;
        let remote = Remote { client, scope: format!("agent/leases/{lease_id}") };
        heart.set_phase(Activity::Building, phase);
        let started = Instant::now();
        let last = Mutex::new((started, Progress::default()));
        let on_progress = |progress: Progress| {
            cancel.check()?;
            disk_failure(self.rules, folder).map_or(Ok(()), |why| Err(Halt::Interrupted(why)))?;
            let mut last = last.lock().unwrap_or_else(|it| it.into_inner());
            last.1 = progress;
            if last.0.elapsed() >= TIME_BETWEEN_REPORTS {
                last.0 = Instant::now();
                let [done, total] = [progress.done_bytes, progress.total_bytes].map(ByteSize);
                heart.set_phase(Activity::Building, &format!("{phase}: {done} of {total}"));
            }
            Ok(())
        };
        let result = self.user.act(|| work(&remote, &on_progress))?;
        let moved = ByteSize(last.into_inner().unwrap_or_else(|it| it.into_inner()).1.transferred_bytes);
        spool
            .artifacts
            .log(&format!("{phase} took {:.1} s, and moved {moved}", started.elapsed().as_secs_f64()));
        Ok(result)
    }
}

/// The store, as a builder sees it.
pub(crate) struct Store<'a> {
    transfers: Transfers<'a>,
    recipes: &'a Sides<String>,
    /// What this host brings to a build, besides the project's tools.
    own_facts: Fingerprint,
}

impl<'a> Store<'a> {
    pub(crate) fn new(
        transfers: Transfers<'a>,
        recipes: &'a Sides<String>,
        host: &Fingerprint,
        provided: &Provided,
    ) -> Self {
        let mut own_facts = Fingerprint::default();
        for (name, fact) in [(toolchain::ARCHITECTURE, facts::ARCHITECTURE), (toolchain::OS, facts::OS)] {
            own_facts.set(name, host.get(fact).map(String::from).map_err(String::from));
        }
        // Readers see this hash, and could test their guesses of a secret's value against it.
        let variables = json!([provided.variables, Vec::from_iter(provided.secrets.keys())]).to_string();
        own_facts.set(toolchain::VARIABLES, Ok(hex::encode(&Sha256::digest(variables)[..8])));
        Self { transfers, recipes, own_facts }
    }

    fn offer(&self, build: Made, listing: Option<String>) -> Result<bool> {
        let offer = BuildOffer {
            side: if build.is_baseline { Side::Baseline } else { Side::Commit },
            toolchain: self.own_facts.clone().filled_from(build.tools),
            source_root: build.tree.display().to_string(),
            listing,
        };
        let reporter = self.transfers.reporter;
        reporter.insist(
            "offer the build",
            "build",
            &reporter.spool.artifacts.secrets().mask_json(json!(offer)),
        )
    }
}

impl BuildStore for Store<'_> {
    fn key(&self, is_baseline: bool) -> String {
        let recipe = self.recipes.baseline.as_ref().filter(|_| is_baseline).unwrap_or(&self.recipes.commit);
        json!([recipe, self.own_facts]).to_string()
    }

    fn has(&self, build: Made) -> Result<bool> {
        self.offer(build, None)
    }

    fn send(&self, build: Made, paths: &[PathBuf]) -> Result<()> {
        let sent = self.transfers.transfer("Sending the build", build.tree, |remote, progress| {
            remote.send(build.tree, paths, progress)
        });
        self.transfers.reporter.cancel.check()?;
        let stored = sent.map_err(|error| match error.is::<Unavailable>() {
            true => Halt::Interrupted(format!("its build cannot be sent: {error:#}")).into(),
            false => error.context("the build cannot be stored"),
        })?;
        self.offer(build, Some(stored.listing)).map(drop)
    }
}
