//! A whole job: check out, build, then every run of the matrix, one at a time.

use std::collections::{BTreeMap, HashSet};
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use pacegate_core::config::{Cache, CaptureKind};
use pacegate_core::git::Sha;
use pacegate_core::plan::{Plan, Slot};
use pacegate_core::profile::Qualification;
use pacegate_core::run::RunRecord;
use pacegate_host::Session;
use serde::Deserialize;

use crate::checkout::Git;
use crate::game::Game;
use crate::manifest::{Manifest, ScenarioFiles};
use crate::shell::Shell;
use crate::{Cancel, Checkout, Evidence, Halt, MachineLock, build, incremental};

pub struct Job<'a> {
    pub plan: &'a Plan,
    /// Runs that an earlier attempt finished. Repeating them would give the game a second chance.
    pub done: &'a [Slot],
    pub source: Source,
    pub provided: Provided,
    pub host: &'a Qualification,
    pub session: &'a Session,
    pub evidence: &'a Evidence,
    /// A folder for the games' homes, which the caller removes afterwards.
    pub scratch: &'a Path,
}

pub enum Source {
    Checkout(Checkout),
    /// A developer's own tree, as it is.
    Local {
        tree: PathBuf,
        commit: Option<Sha>,
        uncommitted_changes: bool,
    },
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

/// Called between processes, never during one, so it may do heavy work.
pub trait Observer {
    fn phase(&mut self, description: &str);
    fn run_ended(&mut self, record: &RunRecord) -> Result<()>;
}

impl Job<'_> {
    /// An error means that the matrix was not finished. The evidence so far is kept either way.
    pub fn run(&self, lock: &MachineLock, cancel: &Cancel, observer: &mut dyn Observer) -> Result<()> {
        let shell = Shell { lock, cancel, masked: self.provided.secrets.values().cloned().collect() };
        let result = self.prepare(&shell, observer).and_then(|files| self.measure(&files, &shell, observer));
        self.evidence
            .log(&result.as_ref().map_or_else(|error| format!("Stopped: {error:#}"), |()| "Done".into()));
        result
    }

    fn prepare(&self, shell: &Shell, observer: &mut dyn Observer) -> Result<BTreeMap<String, ScenarioFiles>> {
        let mut manifest = self.manifest();
        manifest.write(self.evidence)?;
        self.plan.warnings.iter().for_each(|warning| self.evidence.log(&format!("Warning: {warning}")));
        if self.plan.scenarios.iter().any(|scenario| scenario.capture == CaptureKind::Mangohud) {
            which::which("mangohud")
                .ok()
                .context("this host cannot record the scenario: install `mangohud`")?;
        }
        let git = match &self.source {
            Source::Checkout(checkout) => Some(Git { checkout, shell, evidence: self.evidence }),
            Source::Local { .. } => None,
        };
        if let Some(git) = &git {
            self.announce(observer, &format!("Checking out {}", git.checkout.sha.short()));
            git.update(self.plan)?;
        }
        if !self.plan.build.steps.is_empty() {
            self.announce(observer, "Building");
        }
        let tree = self.tree();
        let run_steps = || build::run(&self.plan.build, &tree, &self.provided, shell, self.evidence);
        let mut result = match &git {
            Some(git) => incremental::build(git, self.plan, run_steps),
            None => run_steps(),
        };
        // After the build, which may generate inputs; and after a failed one too, as evidence.
        for scenario in &self.plan.scenarios {
            let gathered = ScenarioFiles::gather(scenario, &tree, self.evidence);
            result = result
                .and(gathered.map(|files| drop(manifest.scenarios.insert(scenario.name.clone(), files))));
        }
        manifest.write(self.evidence)?;
        result.map(|()| manifest.scenarios)
    }

    fn measure(
        &self,
        files: &BTreeMap<String, ScenarioFiles>,
        shell: &Shell,
        observer: &mut dyn Observer,
    ) -> Result<()> {
        let tree = self.tree();
        let mut host_env = self.session.env.clone();
        host_env.extend(self.provided.variables.clone());
        let had_display = self.session.answers();
        let lost_display = || had_display && !self.session.answers();
        let slots = self.plan.slots();
        let mut primed = HashSet::new();
        for (slot, number) in slots.iter().zip(1..).filter(|(slot, _)| !self.done.contains(slot)) {
            shell.cancel.check()?;
            let (scenario, budget) = self.plan.find(slot).context("the plan lacks one of its own slots")?;
            let is_warm = scenario.cache == Cache::Warm;
            let home = self.scratch.join(if is_warm { "home".to_owned() } else { format!("home-{number}") });
            fs::create_dir_all(&home)?;
            let files = &files[&scenario.name];
            let game = Game {
                scenario,
                budget,
                files,
                tree: &tree,
                home: &home,
                host_env: &host_env,
                lost_display: &lost_display,
                shell,
                evidence: self.evidence,
            };
            let mut failed_priming = None;
            if is_warm && !primed.contains(&(&slot.scenario, &slot.preset)) {
                self.announce(
                    observer,
                    &format!("Filling the caches for {} / {}", slot.scenario, slot.preset),
                );
                failed_priming = game.prime(slot)?;
            }
            let record = match failed_priming {
                Some(record) => record,
                None => {
                    primed.insert((&slot.scenario, &slot.preset));
                    shell.cancel.check()?;
                    self.announce(observer, &format!("Measuring {slot} (run {number} of {})", slots.len()));
                    game.measure(slot)?
                }
            };
            if let Some(problem) = record.ending.problem() {
                self.evidence.log(&format!("The game {problem}"));
            }
            observer.run_ended(&record)?;
            if record.ending.is_hosts_fault() {
                return Err(Halt::Interrupted.into());
            }
        }
        Ok(shell.cancel.check()?)
    }

    fn tree(&self) -> PathBuf {
        match &self.source {
            Source::Checkout(checkout) => checkout.tree(),
            Source::Local { tree, .. } => tree.clone(),
        }
    }

    fn announce(&self, observer: &mut dyn Observer, phase: &str) {
        self.evidence.log(phase);
        observer.phase(phase);
    }

    fn manifest(&self) -> Manifest<'_> {
        let (commit, config_commit, uncommitted_changes) = match &self.source {
            Source::Checkout(checkout) => (Some(&checkout.sha), checkout.config_sha.as_ref(), false),
            Source::Local { commit, uncommitted_changes, .. } => {
                (commit.as_ref(), None, *uncommitted_changes)
            }
        };
        Manifest {
            format: "pacegate-manifest/1",
            pacegate_version: env!("CARGO_PKG_VERSION"),
            started_at: chrono::Utc::now(),
            commit,
            config_commit,
            uncommitted_changes,
            host: self.host,
            plan: self.plan,
            build_environment: build::environment(&self.plan.build, &self.provided),
            scenarios: BTreeMap::new(),
        }
    }
}
