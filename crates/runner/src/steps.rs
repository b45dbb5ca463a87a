//! A whole job, in order: check out, build, then the matrix. With a fetched build, only the last is left.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use pacegate_frames::text::quoted_list;
use pacegate_hardware::fingerprint::Fingerprint;
use pacegate_plan::config::Tool;
use pacegate_plan::plan::InBaseline;
use pacegate_plan::run::Activity;

use crate::checkout::Git;
use crate::game::Built;
use crate::linux::{Access, publish};
use crate::manifest::{INPUTS_FOLDER, Manifest, ScenarioFiles};
use crate::shell::Shell;
use crate::{
    Cancel, Fetched, Halt, Handover, JOB_LOG, Job, JobSource, MachineLock, Observer, Sandbox, build,
    cargo_settings, incremental, launchable, matrix, missing_programs, tools,
};

const BASELINE_FOLDER: &str = "baseline";
/// In the scratch folder. A confined job sees it as /tmp.
const TEMPORARY_FOLDER: &str = "tmp";

impl Job<'_> {
    /// An error means that the matrix was not finished. The evidence so far is kept either way.
    pub fn run(&self, lock: &MachineLock, cancel: &Cancel, observer: &mut dyn Observer) -> Result<()> {
        let is_fetched = matches!(self.source, JobSource::Fetched(_));
        let programs = if is_fetched { self.plan.measuring_programs() } else { self.plan.programs() };
        self.with_shell(lock, cancel, programs, |shell, baseline| {
            self.check_out(baseline, |_| true, shell, observer)?;
            if baseline.is_some() && !is_fetched {
                self.artifacts.log(&format!(
                    "The baseline is built first, with its log in {BASELINE_FOLDER}/{JOB_LOG}"
                ));
            }
            let baseline = baseline.map(|it| it.make_ready(BASELINE_FOLDER, shell, observer));
            let baseline = baseline.transpose().context(InBaseline)?;
            matrix::measure(self, &self.make_ready("", shell, observer)?, baseline.as_ref(), shell, observer)
        })
    }

    /// `work` is also given the baseline's half of the job. It starts only if this host has `programs`.
    pub(crate) fn with_shell(
        &self,
        lock: &MachineLock,
        cancel: &Cancel,
        programs: Vec<String>,
        work: impl FnOnce(&Shell, Option<&Job>) -> Result<()>,
    ) -> Result<()> {
        // A database may share the disk, so a job is stopped well before it has taken the last of it.
        let reserve = |folder| (folder, self.host.rules.min_free_mib / 2.0);
        let shell = Shell {
            masked: self.provided.secrets.values().cloned().collect(),
            sandbox: self.sandbox(),
            reserves: self.written_folders().map(reserve).collect(),
            ..Shell::new(lock, cancel, &self.machine.user)
        };
        let result = self.set_up(&shell, programs, work).map_err(|error| {
            // A build that ran out of space says nothing about the commit.
            let full_disk = self.disk_failure().filter(|_| !error.is::<Halt>());
            full_disk.map_or(error, |failure| Halt::Interrupted(failure).into())
        });
        self.artifacts
            .log(&result.as_ref().map_or_else(|error| format!("Stopped: {error:#}"), |()| "Done".into()));
        result
    }

    fn set_up(
        &self,
        shell: &Shell,
        programs: Vec<String>,
        work: impl FnOnce(&Shell, Option<&Job>) -> Result<()>,
    ) -> Result<()> {
        self.manifest().write(self.artifacts)?;
        self.plan.warnings.iter().for_each(|warning| self.artifacts.log(&format!("Warning: {warning}")));
        let missing = quoted_list(missing_programs(programs));
        ensure!(missing.is_empty(), "this host lacks {missing}; install what is missing");
        for folder in self
            .handover()
            .map(|handover| &*handover.home)
            .into_iter()
            .chain([&*self.scratch.join(TEMPORARY_FOLDER)])
        {
            shell.user.act(|| fs::create_dir_all(folder))?;
        }
        let Some((plan, source)) = self.plan.of_baseline().zip(self.baseline.clone()) else {
            return work(shell, None);
        };
        let artifacts = &self.artifacts.below(BASELINE_FOLDER)?;
        work(shell, Some(&Job { plan: &plan, source, baseline: None, artifacts, ..self.clone() }))
    }

    pub(crate) fn git<'g>(&'g self, shell: &'g Shell) -> Option<Git<'g>> {
        let JobSource::Checkout(checkout) = &self.source else { return None };
        Some(Git { checkout, shell, artifacts: self.artifacts, access: None })
    }

    /// Both commits at once, since the token is given back before a build runs either's code.
    pub(crate) fn check_out(
        &self,
        baseline: Option<&Job>,
        is_wanted: impl Fn(&Job) -> bool,
        shell: &Shell,
        observer: &mut dyn Observer,
    ) -> Result<()> {
        let Some(git) = self.git(shell) else { return Ok(()) };
        self.announce(observer, Activity::Building, &format!("Checking out {}", git.checkout.sha.short()));
        let access = observer.borrow_git_access()?;
        let update = |job: &Job| {
            job.git(shell)
                .filter(|_| is_wanted(job))
                .map_or(Ok(()), |git| Git { access: access.as_ref(), ..git }.update(job.plan))
        };
        let updated = update(self).and_then(|()| baseline.map_or(Ok(()), update).context(InBaseline));
        let returned = access.map_or(Ok(()), |access| observer.return_git_access(access));
        updated.and(returned)
    }

    /// `side` keeps a baseline's inputs apart from the other commit's.
    fn make_ready(&self, side: &str, shell: &Shell, observer: &mut dyn Observer) -> Result<Built> {
        let (mut manifest, tree) = (self.manifest(), self.source.tree());
        let mut source_root = tree.clone();
        let mut result = if let JobSource::Fetched(fetched) = &self.source {
            let of_target = tools::versions(self, &self.plan.target_tools, &tree, shell)?;
            manifest.tools =
                Fingerprint(of_target.0.into_iter().chain(fetched.toolchain.0.clone()).collect());
            source_root = fetched.source_root.clone().unwrap_or(source_root);
            self.plan
                .scenarios
                .iter()
                .try_for_each(|scenario| launchable::check(self, scenario, &tree, shell))
        } else {
            manifest.tools =
                self.prepare_tools(&[&self.plan.build.tools[..], &self.plan.target_tools].concat(), shell)?;
            self.build(&manifest.tools, shell, observer)
        };
        let inputs = self.handover().map_or(self.artifacts.path(""), |handover| handover.inputs.join(side));
        // After the build, which may generate inputs; and after a failed one too, as evidence.
        for scenario in &self.plan.scenarios {
            let gathered = ScenarioFiles::gather(scenario, &tree, self.artifacts, &inputs, shell);
            result = result
                .and(gathered.map(|files| drop(manifest.scenarios.insert(scenario.name.clone(), files))));
        }
        manifest.write(self.artifacts)?;
        result?;
        let copies = self.artifacts.path(INPUTS_FOLDER);
        if let Some(handover) = self.handover().filter(|_| copies.exists()) {
            publish(&copies, &handover.inputs, &Path::new(side).join(INPUTS_FOLDER))?;
        }
        Ok(Built { tree, source_root, files: manifest.scenarios, tools: manifest.tools, inputs })
    }

    /// Returns their versions.
    pub(crate) fn prepare_tools(&self, tools: &[Tool], shell: &Shell) -> Result<Fingerprint> {
        // They are not another user's, and a build that was given the whole folder has them already.
        let lacks_settings = |handover: &&Handover| {
            handover.sandbox.is_some()
                && !shell.user.is_another()
                && !build::environment(self).contains_key("CARGO_HOME")
        };
        if let Some(Err(error)) =
            self.handover().filter(lacks_settings).map(|it| cargo_settings::copy_to(&it.folder))
        {
            self.artifacts.log(&format!("Warning: the host's settings for Cargo were left out: {error:#}"));
        }
        tools::versions(self, tools, &self.source.tree(), shell)
    }

    pub(crate) fn build(
        &self,
        tools: &Fingerprint,
        shell: &Shell,
        observer: &mut dyn Observer,
    ) -> Result<()> {
        let (tree, git) = (self.source.tree(), self.git(shell));
        if !self.plan.build.steps.is_empty() {
            let which = git
                .as_ref()
                .filter(|_| self.plan.pairing.is_some())
                .map(|git| format!(" {}", git.checkout.sha.short()));
            self.announce(observer, Activity::Building, &format!("Building{}", which.unwrap_or_default()));
        }
        let run_steps = || build::run(self, &tree, shell);
        git.map_or_else(run_steps, |git| incremental::build(&git, self.plan, tools, run_steps))
    }

    /// No folder that holds one of these is opened, so the job cannot swap one for a link that we would follow.
    fn sandbox(&self) -> Option<Sandbox> {
        let handover = self.handover()?;
        let sources = || self.baseline.iter().chain([&self.source]);
        let beside_trees = |name: &'static str| {
            sources().filter_map(move |source| match source {
                JobSource::Checkout(checkout) => Some(checkout.job_folder().join(name)),
                _ => None,
            })
        };
        let read = beside_trees(cargo_settings::FOLDER).chain([handover.inputs.clone()]);
        let read = read.map(|folder| (folder, Access::Read));
        let written =
            sources().map(JobSource::tree).chain(beside_trees("git")).chain([handover.home.clone()]);
        let written = written.map(|folder| (folder, Access::Write));
        let own = Access::Replaced(Some(self.scratch.join(TEMPORARY_FOLDER)));
        let sandbox = handover.sandbox.clone()?;
        // The operator may have opened the real one.
        let temporary =
            ["/tmp", "/var/tmp"].map(PathBuf::from).into_iter().filter(|it| !sandbox.can_read(it));
        let temporary: Vec<_> = temporary.map(|folder| (folder, own.clone())).collect();
        Some(sandbox.with(temporary).with(written).with(read))
    }

    pub(crate) fn manifest(&self) -> Manifest<'_> {
        let (commit, config_commit, uncommitted_changes) = match &self.source {
            JobSource::Checkout(checkout) => (Some(&checkout.sha), checkout.config_sha.as_ref(), false),
            JobSource::Fetched(Fetched { sha, config_sha, .. }) => (Some(sha), config_sha.as_ref(), false),
            JobSource::Local { commit, uncommitted_changes, .. } => {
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
            build_environment: build::environment(self),
            tools: Fingerprint::default(),
            scenarios: BTreeMap::new(),
        }
    }
}
