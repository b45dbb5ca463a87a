//! One launch of the game.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::time::{Instant, SystemTime};

use anyhow::{Context, Result, anyhow, ensure};
use pacegate_frames::budget::Budget;
use pacegate_hardware::fingerprint::Fingerprint;
use pacegate_host::{JobUser, monotonic_ns};
use pacegate_plan::config::{Cache, CaptureKind, Placeholder, expand};
use pacegate_plan::plan::{PlannedScenario, Slot};
use pacegate_plan::run::screenshot::SCREENSHOT_FOLDER;
use pacegate_plan::run::{Ending, EvidenceKind, MAX_ARTIFACT_BYTES, RunRecord, STACKS_FILE};
use pacegate_symbols::Search;

use crate::Job;
use crate::artifacts::LOG_FILE;
use crate::build::working_folder;
use crate::capture_file::{ExpectedFile, capture_name, games_capture_name};
use crate::launch::Launch;
use crate::linux::{Access, Account, COMPLAINT_BYTES, Closing, Effort, Sampler};
use crate::manifest::ScenarioFiles;
use crate::order::Order;
use crate::recording::{self, Recording};
use crate::screenshots::{self, Album};
use crate::shell::Shell;
use crate::standard_of_iron::scenario;

const UNJUDGED_FOLDER: &str = "unjudged";

/// What the build left for the runs.
pub(crate) struct Built {
    pub tree: PathBuf,
    /// The tree, as the debug information names it.
    pub source_root: PathBuf,
    pub files: BTreeMap<String, ScenarioFiles>,
    pub tools: Fingerprint,
    /// Where the game finds the copies of its inputs.
    pub inputs: PathBuf,
}

pub(crate) struct Game<'a> {
    pub job: &'a Job<'a>,
    pub built: &'a Built,
    pub shell: &'a Shell<'a>,
    pub scenario: &'a PlannedScenario,
    pub budget: &'a Budget,
    pub slot: &'a Slot,
    pub retry: u32,
    pub home: &'a Path,
}

/// How the launch that fills the caches went.
pub(crate) enum Primed {
    Filled(Album),
    /// It stands as the slot's run, since launching again would be retrying a crash.
    EndedBadly(Box<RunRecord>),
}

#[derive(Clone, Copy, PartialEq)]
enum Purpose {
    Priming,
    Judging,
    /// For the stacks that the judged launch could not spare the time for.
    Sampling,
}

/// What a launch left, before it is gathered.
struct Launched {
    record: RunRecord,
    expected: Option<ExpectedFile>,
    album: Album,
    sampler: Option<Sampler>,
}

impl Game<'_> {
    /// Runs the game unjudged to fill its caches, and keeps only the log and the screenshots.
    pub(crate) fn prime(&self) -> Result<Primed> {
        let launched = self.launch(Purpose::Priming)?;
        // One that we cut short says nothing about the game.
        if launched.record.ending.problem().is_some() && launched.record.ending != Ending::Cancelled {
            return Ok(Primed::EndedBadly(self.collect(launched).0.into()));
        }
        let Launched { record, album, .. } = launched;
        let folder = self.job.artifacts.path(&record.folder());
        let log = format!("priming/{}/{}.log", self.slot.scenario, self.slot.preset);
        let kept = self.job.artifacts.keep(&folder.join(LOG_FILE), &folder, &log, &JobUser::default());
        self.shell.user.remove(&self.output(&record.folder()))?;
        JobUser::default().remove(&folder)?;
        kept.map(|_| Primed::Filled(album))
    }

    /// `primed` is from the launch that filled its caches. The caller writes the final record, and is told whether
    /// to [sample again](Self::sample_again).
    pub(crate) fn measure(&self, primed: Option<&Album>) -> Result<(RunRecord, bool)> {
        let mut launched = self.launch(Purpose::Judging)?;
        if let Some(primed) = primed {
            launched.album = launched.album.filled_from(primed, self.scenario);
        }
        let (mut record, sampler) = self.collect(launched);
        let account = sampler.and_then(|sampler| self.keep_stacks(sampler, &mut record));
        Ok((record, account.is_some_and(|it| it.has_missed)))
    }

    fn keep_stacks(&self, sampler: Sampler, record: &mut RunRecord) -> Option<Account> {
        let (artifacts, name) = (self.job.artifacts, format!("{}/{STACKS_FILE}", record.folder()));
        // The game may have written a file of that name.
        JobUser::default().remove(&artifacts.path(&name)).ok();
        let capture = record.evidence.capture().filter(|_| record.ending != Ending::DiskFull)?;
        let closing = Closing {
            record: record.clone(),
            scenario: self.scenario.clone(),
            budget: self.budget.clone(),
            capture: artifacts.path(capture),
            stacks: artifacts.path(&name),
            source_root: self.built.source_root.clone(),
            symbols: self.symbols(),
            secrets: artifacts.secrets().clone(),
            profile: self.job.host.profile,
            // One run of each side is enough.
            is_compared: self.job.plan.pairing.is_some() && self.slot.repeat <= 2,
        };
        Some(sampler.finish(&closing, self.shell.cancel, record, name))
    }

    /// The build's folders come before the host's. Call it once the game has ended, and can lay no more links.
    fn symbols(&self) -> Search {
        let (mut search, tree) = (self.job.symbols.clone(), &self.built.tree);
        let baseline = self.job.plan.pairing.as_ref().filter(|_| self.job.plan.is_baseline(self.slot));
        for folder in baseline.map_or(&self.job.plan.build, |pairing| &pairing.build).symbols.iter().rev() {
            let real = self.shell.user.act(|| {
                let (real, tree) =
                    (tree.join(folder.as_str()).canonicalize().ok()?, tree.canonicalize().ok()?);
                real.starts_with(tree).then_some(real)
            });
            match real {
                Some(real) => search.folders.insert(0, real),
                None => self
                    .job
                    .artifacts
                    .log(&format!("Warning: the symbols in `{folder}` are missing, or lie outside the tree")),
            }
        }
        search
    }

    /// Puts the stacks of one more launch in place of the run's own. Nothing else of that launch is kept.
    pub(crate) fn sample_again(&self, judged: &mut RunRecord) -> Result<()> {
        let (artifacts, user) = (self.job.artifacts.below(UNJUDGED_FOLDER)?, self.shell.user);
        // A cold scenario's caches must be cold again.
        let cold_home = self.job.scratch.join(UNJUDGED_FOLDER).join(judged.folder());
        user.act(|| fs::create_dir_all(&cold_home))?;
        let home = if self.scenario.cache == Cache::Cold { &cold_home } else { self.home };
        let job = Job { artifacts: &artifacts, ..self.job.clone() };
        let game = Game { job: &job, home, ..*self };
        let sampled = game.launch(Purpose::Sampling).and_then(|launched| {
            let (mut record, sampler) = game.collect(launched);
            let account = sampler.and_then(|sampler| game.keep_stacks(sampler, &mut record));
            let name = record.evidence.path_of(EvidenceKind::Stacks).context("it left no frames")?.to_owned();
            ensure!(account.is_some_and(|it| it.improves_on(judged)), "it had no hitch");
            fs::rename(artifacts.path(&name), self.job.artifacts.path(&name))?;
            judged.take_stacks_of(record, name);
            Ok(())
        });
        JobUser::default().remove(&artifacts.path(""))?;
        sampled
    }

    fn launch(&self, purpose: Purpose) -> Result<Launched> {
        let is_priming = purpose == Purpose::Priming;
        let (job, scenario, user) = (self.job, self.scenario, self.shell.user);
        let folder = self.slot.folder(self.retry);
        let mut order = self.prepare(&folder)?;
        let capture = format!("{folder}/{}", capture_name(scenario));
        let expected = scenario.capture_file.as_ref();
        let expected = expected
            .map(|pattern| user.act(|| ExpectedFile::new(pattern, &self.built.tree, &order.cwd, self.home)));
        // Cold caches can stall a game for long, and that is what priming is for.
        let recording =
            Recording::set_up(scenario, is_priming, job.artifacts.path(&capture), user, &mut order)?;
        let is_soi = scenario.capture == CaptureKind::StandardOfIron;
        let mut record = RunRecord {
            command: order.command.clone(),
            env: order.env.clone(),
            workload: scenario.workload_identity(&self.files().input_hashes()),
            retry: self.retry,
            tools: self.built.tools.clone(),
            require: if is_soi {
                user.act(|| scenario::demands_of(&order, self.shell))?
            } else {
                Default::default()
            },
            is_baseline: job.plan.is_baseline(self.slot),
            ..RunRecord::begun(self.slot.clone())
        };
        record.evidence.set(EvidenceKind::Frames, Some(capture));
        job.artifacts.write_record(&record)?;
        let launch = Launch {
            shell: self.shell,
            machine: job.machine,
            host: job.host,
            playing_seconds: scenario.seconds,
            // A game's own report has no frames to place stacks among.
            start_sampler: &|supervisor| {
                let effort = if purpose == Purpose::Judging { Effort::Light } else { Effort::OtherLaunch };
                (!is_priming && !is_soi).then(|| Sampler::start(scenario, supervisor, user, effort))
            },
        };
        let (own_capture, launched) =
            (order.env.get("PACEGATE_CAPTURE").map(PathBuf::from), SystemTime::now());
        let (started, launched_ns) = (Instant::now(), monotonic_ns());
        let camera = match is_priming {
            true => screenshots::for_priming(scenario, job.machine, own_capture.clone(), user),
            false => screenshots::for_judged_launch(scenario, job.machine),
        };
        let (album, sampler) = launch.play(order, recording, camera, &mut record, |_| {})?;
        // A file's time says nothing if the wall clock was set meanwhile.
        let is_steady = launched.elapsed().is_ok_and(|wall| wall.abs_diff(started.elapsed()).as_secs() == 0);
        let written = user.act(|| {
            (is_steady && !scenario.capture.is_recorded()).then_some(())?;
            let file = expected.as_ref().map_or(own_capture, |expected| expected.find().ok());
            fs::metadata(file?).ok()?.modified().ok()?.duration_since(launched).ok()
        });
        record.observed.last_write_ns = written.map(|written| launched_ns + written.as_nanos() as u64);
        record.observed.silent_seconds = written
            .filter(|_| !is_soi)
            .zip(record.lived_seconds)
            .map(|(written, lived)| (lived - written.as_secs_f64()).max(0.0));
        record.mark_end_of_frames(scenario.total_seconds());
        Ok(Launched { record, expected, album, sampler })
    }

    /// Gathers what the launch left.
    fn collect(
        &self,
        Launched { mut record, expected, album, sampler }: Launched,
    ) -> (RunRecord, Option<Sampler>) {
        let (artifacts, user) = (self.job.artifacts, self.shell.user);
        // A copy would take the last of the disk.
        if record.ending != Ending::DiskFull {
            // First, so that no file of the game's can take their place.
            let screenshots = format!("{}/{SCREENSHOT_FOLDER}", record.folder());
            album.keep(&artifacts.path(&screenshots), &screenshots, &mut record);
            self.take_output(&record.folder());
        }
        let capture = record.evidence.capture().unwrap_or_default();
        let kept = expected.map(|file| {
            user.act(|| file.find()).and_then(|found| artifacts.keep(&found, &file.bounds, capture, user))
        });
        if let Some(Err(error)) = kept {
            artifacts.log(&format!("The capture was left out: {error}"));
        }
        let files = format!("{}/files", record.folder());
        artifacts.keep_matching(&self.built.tree, &self.scenario.artifacts, &files, self.shell);
        let capture = Some(capture.to_owned()).filter(|name| self.is_usable(name));
        record.evidence.set(EvidenceKind::Frames, capture);
        let log = format!("{}/{LOG_FILE}", record.folder());
        record.evidence.set(EvidenceKind::Log, Some(log).filter(|log| artifacts.path(log).is_file()));
        if let Some(problem) =
            record.ending.problem().or(record.evidence.capture().is_none().then(String::new))
        {
            let log = artifacts.tail(&format!("{}/{LOG_FILE}", record.folder()), COMPLAINT_BYTES);
            self.job.log_refusals(self.shell, &format!("{}\n{problem}", log.unwrap_or_default()));
        }
        (record, sampler)
    }

    /// Where the game writes. Among the evidence, it could forge our records.
    fn output(&self, folder: &str) -> PathBuf {
        self.job.scratch.join("output").join(folder)
    }

    pub(crate) fn take_output(&self, folder: &str) {
        self.job.artifacts.keep_output(&self.output(folder), folder, self.shell);
        // What stays goes with the scratch folder.
        self.shell.user.remove(&self.output(folder)).ok();
    }

    fn files(&self) -> &ScenarioFiles {
        &self.built.files[&self.scenario.name]
    }

    fn is_usable(&self, capture: &str) -> bool {
        let Ok(metadata) = fs::symlink_metadata(self.job.artifacts.path(capture)) else { return false };
        if metadata.len() > MAX_ARTIFACT_BYTES {
            self.job.artifacts.log(&format!("The capture is larger than {} GiB", MAX_ARTIFACT_BYTES >> 30));
        }
        metadata.is_file() && metadata.len() <= MAX_ARTIFACT_BYTES
    }

    pub(crate) fn prepare(&self, folder: &str) -> Result<Order> {
        let (scenario, user) = (self.scenario, self.shell.user);
        let (output, folder) = (self.output(folder), self.job.artifacts.path(folder));
        fs::create_dir_all(&folder)?;
        // An unconfined build could have left a capture there.
        user.remove(&output)?;
        user.act(|| fs::create_dir_all(&output))?;
        let seconds = recording::seconds_for_game(scenario).to_string();
        let capture = output.join(games_capture_name(scenario)).display().to_string();
        let fill = |template: &String| {
            let value = |placeholder: Placeholder| match placeholder {
                Placeholder::Preset => Some(self.budget.game_preset.clone()),
                Placeholder::Seconds => Some(seconds.clone()),
                Placeholder::Capture => Some(capture.clone()),
                Placeholder::Input(name) => {
                    Some(self.built.inputs.join(self.files().path_for_game(name)?).display().to_string())
                }
            };
            expand(template, value).map_err(|problem| anyhow!(problem))
        };

        let mut env = self.job.inherited(&["PATH", "USER", "LANG"]);
        env.insert("PACEGATE_GPU_TIMING".to_owned(), "every".to_owned());
        for (name, template) in &scenario.env {
            env.insert(name.clone(), fill(template)?);
        }
        env.extend(self.job.machine.session.env.clone());
        env.extend(self.job.provided.variables.clone());
        env.insert("HOME".to_owned(), self.home.display().to_string());
        env.insert("PACEGATE_CAPTURE".to_owned(), capture.clone());
        env.insert("PACEGATE_SPIKES".to_owned(), output.join("spikes").display().to_string());
        env.extend((seconds != "0").then(|| ("PACEGATE_SECONDS".to_owned(), seconds.clone())));
        let mut order = Order {
            command: scenario.command.words().iter().map(fill).collect::<Result<_>>()?,
            cwd: working_folder(&self.built.tree, scenario.cwd.as_ref()),
            env,
            log: folder.join(LOG_FILE),
            opened: vec![(self.home.to_owned(), Access::Write), (output, Access::Write)],
            watched: scenario.watched_texts(),
            timeout_seconds: Some(scenario.timeout_seconds),
            ..Order::default()
        };
        if scenario.capture == CaptureKind::StandardOfIron {
            scenario::set_environment(&mut order.env);
        }
        Ok(order)
    }
}
