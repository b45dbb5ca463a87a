//! An agent on a thread of the test program, for stories that only need results to exist.
//!
//! It makes a real agent's calls, and runs a commit's build steps and stand-in game bare. It has no display, no
//! confinement and no watch, and its games do not wait for their frames to pass.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Weak;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use pacegate_api::agent::{
    Assignment, BuildToFetch, Finish, HeartbeatReply, HostReport, Identity, Orders, Upload,
};
use pacegate_api::{AttemptEnding, Client, Host, Side};
use pacegate_builds::Remote;
use pacegate_frames::sampling::Sampling;
use pacegate_hardware::fingerprint::{Fingerprint, facts};
use pacegate_hardware::profile::{Profile, Rules};
use pacegate_plan::git::Sha;
use pacegate_plan::plan::{InBaseline, Plan, Slot};
use pacegate_plan::run::{Ending, EvidenceKind, RunRecord, STACKS_FILE};
use serde::de::{DeserializeOwned, IgnoredAny};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use crate::checks::read;

pub(super) struct ScriptedAgent {
    pub name: String,
    pub client: Client,
    /// The lab's. A file `driver` in it holds the version of this host's graphics driver.
    pub folder: PathBuf,
    /// The agent ends when its lab has.
    pub lab: Weak<()>,
}

impl ScriptedAgent {
    pub(super) fn work(self) {
        let Err(error) = self.follow_orders();
        if self.lab.strong_count() > 0 {
            eprintln!("The scripted agent `{}` stopped: {error:#}", self.name);
        }
    }

    fn follow_orders(&self) -> Result<std::convert::Infallible> {
        self.report()?;
        loop {
            match self.post("orders", json!(self.identity()))? {
                Orders::Idle => {}
                Orders::Qualify => {
                    self.report()?;
                    self.post::<Host>(
                        "calibrations",
                        json!({ "identity": self.identity(), "failures": [] }),
                    )?;
                }
                Orders::Measure { assignment: job } => self.attempt(&job, || {
                    let baseline = job.plan.of_baseline().zip(job.base_sha.as_ref());
                    let baseline = baseline.map(|(plan, sha)| self.build(&job, &plan, sha, "baseline"));
                    let baseline = baseline.transpose().context(InBaseline)?;
                    self.measure(&job, self.build(&job, &job.plan, &job.sha, "tree")?, baseline)
                })?,
                Orders::Build { assignment: job, .. } => self.attempt(&job, || {
                    if let Some((plan, sha)) = job.plan.of_baseline().zip(job.base_sha.as_ref()) {
                        self.store(&job, &plan, sha, Side::Baseline).context(InBaseline)?;
                    }
                    self.store(&job, &job.plan, &job.sha, Side::Commit).map(|()| AttemptEnding::Built)
                })?,
                Orders::MeasureBuilds { assignment: job, builds } => self.attempt(&job, || {
                    let baseline =
                        builds.baseline.as_ref().map(|it| self.fetch(&job, it, "fetched-baseline"));
                    self.measure(&job, self.fetch(&job, &builds.commit, "fetched")?, baseline.transpose()?)
                })?,
            }
        }
    }

    fn attempt(&self, job: &Assignment, work: impl FnOnce() -> Result<AttemptEnding>) -> Result<()> {
        let worked = self
            .report()
            .and_then(|host| if host.why_not().is_empty() { work() } else { Ok(AttemptEnding::Declined) });
        let (ending, message, failed_side) = match worked {
            Ok(ending) => (ending, None, None),
            Err(error) => {
                let side = if error.is::<InBaseline>() { Side::Baseline } else { Side::Commit };
                (AttemptEnding::Error, Some(format!("{error:#}")), Some(side))
            }
        };
        let finish = Finish { ending, message, failed_side, log_tail: String::new() };
        self.tell::<IgnoredAny>(job, "finish", json!(finish)).map(drop)
    }

    /// It sends the whole tree, whatever `outputs` names.
    fn store(&self, job: &Assignment, plan: &Plan, sha: &Sha, side: Side) -> Result<()> {
        let offer = |listing: Option<String>| {
            self.tell::<bool>(
                job,
                "build",
                json!({ "side": side, "toolchain": {}, "source_root": "", "listing": listing }),
            )
        };
        if !offer(None)? {
            offer(Some(
                self.remote(job).send(&self.build(job, plan, sha, "tree")?, &[], &|_| Ok(()))?.listing,
            ))?;
        }
        Ok(())
    }

    fn fetch(&self, job: &Assignment, build: &BuildToFetch, side: &str) -> Result<PathBuf> {
        let [tree, state] = ["tree", "state"].map(|name| self.folder.join(&self.name).join(side).join(name));
        [&tree, &state].into_iter().try_for_each(fs::create_dir_all)?;
        self.remote(job).fetch(&build.listing, &tree, &state, &|_| Ok(())).map(|()| tree)
    }

    fn remote(&self, job: &Assignment) -> Remote<'_> {
        Remote { client: &self.client, scope: format!("agent/leases/{}", job.lease_id) }
    }

    fn measure(&self, job: &Assignment, tree: PathBuf, baseline: Option<PathBuf>) -> Result<AttemptEnding> {
        let stops_early = job.plan.pairing.as_ref().is_some_and(|pairing| pairing.stops_early);
        let mut settled = Vec::new();
        for slot in job.plan.slots().into_iter().filter(|slot| !job.done.contains(slot)) {
            let part = (slot.scenario.clone(), slot.preset.clone());
            if settled.contains(&part)
                || (stops_early && slot.repeat % 2 == 1 && !self.tell::<bool>(job, "unclear", json!(slot))?)
            {
                settled.push(part);
                continue;
            }
            let beat = json!({ "phase": format!("Measuring {slot}"), "activity": "measuring" });
            if self.tell::<HeartbeatReply>(job, "heartbeat", beat)?.stop {
                return Ok(AttemptEnding::Cancelled);
            }
            let side = baseline.as_ref().filter(|_| job.plan.is_baseline(&slot)).unwrap_or(&tree);
            self.tell::<IgnoredAny>(job, "runs", json!(self.play(job, slot, side)?))?;
        }
        Ok(AttemptEnding::Completed)
    }

    /// Returns the commit's tree.
    fn build(&self, job: &Assignment, plan: &Plan, sha: &Sha, side: &str) -> Result<PathBuf> {
        // The fake GitHub's repositories lie in the lab's folder too.
        let repo = match job.repo.as_str().split_once("/studio/").filter(|_| !job.repo.is_local()) {
            Some((_, name)) => self.folder.join("github/studio").join(name.trim_end_matches(".git")),
            None => job.repo.as_str().into(),
        };
        let tree = self.folder.join(&self.name).join(side);
        fs::remove_dir_all(&tree).ok();
        fs::create_dir_all(&tree)?;
        let mut git = Command::new("git");
        git.arg("--git-dir").arg(repo.join(".git")).arg("--work-tree").arg(&tree);
        git.env("GIT_INDEX_FILE", tree.join(".index")).args(["read-tree", "--reset", "-u", sha.as_str()]);
        ensure!(git.status()?.success(), "the checkout failed");
        for step in &plan.build.steps {
            let mut command = Command::new(&step.words()[0]);
            ensure!(
                command.args(&step.words()[1..]).current_dir(&tree).status()?.success(),
                "the build failed"
            );
        }
        Ok(tree)
    }

    /// Uploads the run's capture and any file of stacks that the game leaves in its tree, and returns its record.
    fn play(&self, job: &Assignment, slot: Slot, tree: &Path) -> Result<RunRecord> {
        let (scenario, budget) = job.plan.find(&slot).context("the plan lacks one of its own slots")?;
        let words = scenario.command.words().iter();
        let command: Vec<String> = words.map(|word| word.replace("{preset}", &budget.game_preset)).collect();
        let file = tree.join(".capture");
        let files = [
            (EvidenceKind::Frames, file.clone(), "capture.jsonl"),
            (EvidenceKind::Stacks, tree.join(STACKS_FILE), STACKS_FILE),
        ];
        let mut record = RunRecord {
            workload: scenario.workload_identity(&Default::default()),
            is_baseline: job.plan.is_baseline(&slot),
            ..RunRecord::begun(slot.clone())
        };
        fs::remove_file(&file).ok();
        let mut game = Command::new(&command[0]);
        game.args(&command[1..]).current_dir(tree).env("PACEGATE_CAPTURE", &file).env("INSTANT_FRAMES", "1");
        record.ending = Ending::Exited { code: game.output()?.status.code().context("the game was killed")? };
        record.command = command;
        for (kind, file, name) in files {
            let Ok(content) = fs::read(&file) else { continue };
            let path = format!("{}/{name}", slot.folder(0));
            let upload = Upload { path: path.clone(), sha256: hex::encode(Sha256::digest(content)) };
            let route = format!("agent/leases/{}/artifacts", job.lease_id);
            self.insist(|| self.client.upload(&route, &upload, File::open(&file).unwrap()))?;
            record.evidence.set(kind, Some(path));
        }
        let sampling = Sampling { interval_ms: Some(2.0), ..Sampling::default() };
        record.observed.sampling = record.evidence.path_of(EvidenceKind::Stacks).map(|_| sampling);
        Ok(record)
    }

    fn report(&self) -> Result<Host> {
        let mut fingerprint = Fingerprint::default();
        fingerprint.set(facts::DISPLAY_SERVER, Ok("X11".to_owned()));
        fingerprint.set(facts::DRIVER, Ok(format!("Mesa {}", read(self.folder.join("driver")))));
        let report = HostReport {
            identity: self.identity(),
            labels: Vec::new(),
            agent_version: env!("CARGO_PKG_VERSION").to_owned(),
            qualification: Rules::from(Profile::Software).qualify(fingerprint),
            missing_tools: Vec::new(),
            is_builder: false,
            moves_builds: true,
        };
        self.post("reports", json!(report))
    }

    fn identity(&self) -> Identity {
        Identity { name: self.name.clone(), key: self.name.clone() }
    }

    fn tell<T: DeserializeOwned>(&self, job: &Assignment, route: &str, body: Value) -> Result<T> {
        self.post(&format!("leases/{}/{route}", job.lease_id), body)
    }

    fn post<T: DeserializeOwned>(&self, route: &str, body: Value) -> Result<T> {
        self.insist(|| self.client.post(&format!("agent/{route}"), &body))
    }

    /// Waits out a restart of the server. A refusal is not tried again, which would hide it.
    fn insist<T>(&self, call: impl Fn() -> Result<T, pacegate_api::ClientError>) -> Result<T> {
        loop {
            ensure!(self.lab.strong_count() > 0, "the lab has ended");
            match call() {
                Err(pacegate_api::ClientError::Unreachable { .. }) => {
                    std::thread::sleep(Duration::from_millis(50))
                }
                answer => return Ok(answer?),
            }
        }
    }
}
