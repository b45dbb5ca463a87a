//! A whole job, in order: check out, build, then the matrix.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use pacegate_frames::text::quoted_list;
use pacegate_hardware::fingerprint::Fingerprint;
use pacegate_plan::plan::InBaseline;
use pacegate_plan::run::Activity;

use crate::checkout::Git;
use crate::game::Built;
use crate::linux::{Access, publish};
use crate::manifest::{INPUTS_FOLDER, Manifest, ScenarioFiles};
use crate::shell::Shell;
use crate::{
    Cancel, Checkout, Halt, Handover, JOB_LOG, Job, JobSource, MachineLock, Observer, Sandbox, build,
    cargo_settings, incremental, matrix, missing_programs, tools,
};

const BASELINE_FOLDER: &str = "baseline";
/// In the scratch folder. A confined job sees it as /tmp.
const TEMPORARY_FOLDER: &str = "tmp";

impl Job<'_> {
    /// An error means that the matrix was not finished. The evidence so far is kept either way.
    pub fn run(&self, lock: &MachineLock, cancel: &Cancel, observer: &mut dyn Observer) -> Result<()> {
        // A database may share the disk, so a job is stopped well before it has taken the last of it.
        let reserve = |folder| (folder, self.host.rules.min_free_mib / 2.0);
        let shell = Shell {
            masked: self.provided.secrets.values().cloned().collect(),
            sandbox: self.sandbox(),
            reserves: self.written_folders().map(reserve).collect(),
            ..Shell::new(lock, cancel, &self.machine.user)
        };
        let result = self.carry_out(&shell, observer).map_err(|error| {
            // A build that ran out of space says nothing about the commit.
            let full_disk = self.disk_failure().filter(|_| !error.is::<Halt>());
            full_disk.map_or(error, |failure| Halt::Interrupted(failure).into())
        });
        self.artifacts
            .log(&result.as_ref().map_or_else(|error| format!("Stopped: {error:#}"), |()| "Done".into()));
        result
    }

    fn carry_out(&self, shell: &Shell, observer: &mut dyn Observer) -> Result<()> {
        self.manifest().write(self.artifacts)?;
        self.plan.warnings.iter().for_each(|warning| self.artifacts.log(&format!("Warning: {warning}")));
        let missing = quoted_list(missing_programs(self.plan.programs()));
        ensure!(missing.is_empty(), "this host lacks {missing}; install what is missing");
        for folder in self
            .handover()
            .map(|handover| &*handover.home)
            .into_iter()
            .chain([&*self.scratch.join(TEMPORARY_FOLDER)])
        {
            shell.user.act(|| fs::create_dir_all(folder))?;
        }
        let Some((plan, checkout)) = self.plan.of_baseline().zip(self.baseline.clone()) else {
            self.check_out(None, shell, observer)?;
            return matrix::measure(self, &self.build("", shell, observer)?, None, shell, observer);
        };
        let baseline = Job {
            plan: &plan,
            source: JobSource::Checkout(checkout),
            baseline: None,
            artifacts: &self.artifacts.below(BASELINE_FOLDER)?,
            ..self.clone()
        };
        self.check_out(Some(&baseline), shell, observer)?;
        self.artifacts
            .log(&format!("The baseline is built first, with its log in {BASELINE_FOLDER}/{JOB_LOG}"));
        let built_baseline = baseline.build(BASELINE_FOLDER, shell, observer).context(InBaseline)?;
        matrix::measure(self, &self.build("", shell, observer)?, Some(&built_baseline), shell, observer)
    }

    fn git<'g>(&'g self, shell: &'g Shell) -> Option<Git<'g>> {
        let JobSource::Checkout(checkout) = &self.source else { return None };
        Some(Git { checkout, shell, artifacts: self.artifacts, access: None })
    }

    /// Both commits at once, since the token is given back before a build runs either's code.
    fn check_out(&self, baseline: Option<&Job>, shell: &Shell, observer: &mut dyn Observer) -> Result<()> {
        let Some(git) = self.git(shell) else { return Ok(()) };
        self.announce(observer, Activity::Building, &format!("Checking out {}", git.checkout.sha.short()));
        let access = observer.borrow_git_access()?;
        let update = |job: &Job| {
            job.git(shell).map_or(Ok(()), |git| Git { access: access.as_ref(), ..git }.update(job.plan))
        };
        let updated = update(self).and_then(|()| baseline.map_or(Ok(()), update).context(InBaseline));
        let returned = access.map_or(Ok(()), |access| observer.return_git_access(access));
        updated.and(returned)
    }

    /// `side` keeps a baseline's inputs apart from the other commit's.
    fn build(&self, side: &str, shell: &Shell, observer: &mut dyn Observer) -> Result<Built> {
        let (mut manifest, tree, git) = (self.manifest(), self.tree(), self.git(shell));
        if !self.plan.build.steps.is_empty() {
            let which = git
                .as_ref()
                .filter(|_| self.plan.pairing.is_some())
                .map(|git| format!(" {}", git.checkout.sha.short()));
            self.announce(observer, Activity::Building, &format!("Building{}", which.unwrap_or_default()));
        }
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
        manifest.tools = tools::versions(self, &tree, shell)?;
        let run_steps = || build::run(self, &tree, shell);
        let mut result = match &git {
            Some(git) => incremental::build(git, self.plan, &manifest.tools, run_steps),
            None => run_steps(),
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
        Ok(Built { tree, files: manifest.scenarios, tools: manifest.tools, inputs })
    }

    /// No folder that holds one of these is opened, so the job cannot swap one for a link that we would follow.
    fn sandbox(&self) -> Option<Sandbox> {
        let JobSource::Checkout(checkout) = &self.source else { return None };
        let handover = checkout.handover.as_ref()?;
        let checkouts = || self.baseline.iter().chain([checkout]);
        let read = checkouts().map(|checkout| checkout.job_folder().join(cargo_settings::FOLDER));
        let read = read.chain([handover.inputs.clone()]).map(|folder| (folder, Access::Read));
        let written = checkouts().flat_map(Checkout::job_folders);
        let written = written.chain([handover.home.clone()]).map(|folder| (folder, Access::Write));
        let own = Access::Replaced(Some(self.scratch.join(TEMPORARY_FOLDER)));
        let sandbox = handover.sandbox.clone()?;
        // The operator may have opened the real one.
        let temporary =
            ["/tmp", "/var/tmp"].map(PathBuf::from).into_iter().filter(|it| !sandbox.can_read(it));
        let temporary: Vec<_> = temporary.map(|folder| (folder, own.clone())).collect();
        Some(sandbox.with(temporary).with(written).with(read))
    }

    fn tree(&self) -> PathBuf {
        match &self.source {
            JobSource::Checkout(checkout) => checkout.job_tree(),
            JobSource::Local { tree, .. } => tree.clone(),
        }
    }

    fn manifest(&self) -> Manifest<'_> {
        let (commit, config_commit, uncommitted_changes) = match &self.source {
            JobSource::Checkout(checkout) => (Some(&checkout.sha), checkout.config_sha.as_ref(), false),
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
