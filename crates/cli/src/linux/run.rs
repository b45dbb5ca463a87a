//! `pacegate run`.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use pacegate_analysis::{Explanation, LoadedCapture, Setting};
use pacegate_frames::gate::Verdict;
use pacegate_frames::outcome::{JobOutcome, RunOutcome};
use pacegate_hardware::profile::{Profile, Qualification, Rules};
use pacegate_lab::job_outcome;
use pacegate_lab::judged_run::JudgedRun;
use pacegate_local::measured::read_stacks;
use pacegate_plan::plan::{Plan, Slot, resolve};
use pacegate_plan::run::{Activity, Circumstances, RunRecord, VERDICT_FILE};
use pacegate_report::explained;
use pacegate_runner::{
    ArtifactFolder, Cancel, Display, Halt, JOB_LOG, Job, JobSource, MachineLock, Observer, Provided, Secrets,
    write_json,
};
use serde::Serialize;

use super::symbols::SymbolArgs;
use crate::commands::Matrix;
use crate::commands::cancel_on_signal;
use crate::commands::profile::{ProfileArgs, Tolerance};
use crate::output::{Output, progress, table};

#[derive(clap::Args)]
#[command(
    after_help = "Without --profile it measures on any machine, and says what the machine is. A disturbed run is inconclusive."
)]
pub(crate) struct Args {
    #[command(flatten)]
    matrix: Matrix,
    /// A new or empty folder for the artifacts [default: pacegate-artifacts/TIME]
    #[arg(long, value_name = "DIR")]
    output: Option<PathBuf>,
    #[command(flatten)]
    profile: ProfileArgs,
    #[command(flatten)]
    tolerance: Tolerance,
    #[command(flatten)]
    symbols: SymbolArgs,
    /// Pass this variable of yours on to the build and the game; repeatable
    #[arg(long = "env", value_name = "NAME")]
    variables: Vec<String>,
    /// Pass this variable on to the build only, and mask it in logs; repeatable
    #[arg(long = "secret", value_name = "NAME")]
    secrets: Vec<String>,
}

#[derive(Serialize)]
struct Summary {
    outcome: JobOutcome,
    message: Option<String>,
    partial: bool,
    host: Qualification,
    artifacts: PathBuf,
    runs: Vec<RunResult>,
}

#[derive(Serialize)]
struct RunResult {
    #[serde(flatten)]
    slot: Slot,
    #[serde(flatten)]
    verdict: Verdict,
    /// Null if the run left no capture that can be read, or the job was cancelled.
    explanation: Option<Explanation>,
    #[serde(skip)]
    record: RunRecord,
}

impl Args {
    pub(crate) fn run(self, out: Output) -> Result<u8> {
        let (file, config) = pacegate_local::config::load(None)?;
        let tree = file.parent().context("the configuration has no folder")?;
        let plan = resolve(Some(&config), &config, &self.matrix.into())?.plan;
        plan.warnings.iter().for_each(|warning| progress(&format!("warning: {warning}")));
        let provided = Provided {
            variables: from_environment(&self.variables)?,
            secrets: from_environment(&self.secrets)?,
        };

        let symbols = self.symbols.search_at_desk()?;
        let cancel = Cancel(cancel_on_signal()?);
        let lock = MachineLock::acquire(&cancel, || {
            progress("Waiting for another measurement on this machine to end")
        })?;
        let (display, host) = prepare_host(&self.profile, &self.tolerance)?;
        let source = JobSource::local(tree);
        let artifacts = ArtifactFolder::fresh(self.output.as_deref(), tree)?
            .guarding(Secrets::new(provided.secrets.values()));
        let scratch = tempfile::TempDir::with_prefix("pacegate-home-")?;

        let job = Job {
            plan: &plan,
            done: &[],
            source,
            baseline: None,
            provided,
            host: &host,
            machine: &display.machine,
            artifacts: &artifacts,
            scratch: scratch.path(),
            symbols,
        };
        let mut judge =
            LocalJudge { plan: &plan, artifacts: &artifacts, profile: host.profile, runs: Vec::new() };
        let error = job.run(&lock, &cancel, &mut judge).err();
        artifacts.release("")?;
        let runs = judge.runs.iter().map(|run| JudgedRun::new(run.slot.clone(), &run.verdict)).collect();
        let measured = job_outcome::Evidence::new(plan.clone(), runs);
        let halt = error.as_ref().and_then(|error| error.downcast_ref::<Halt>());
        let message = error.as_ref().map(|error| artifacts.secrets().mask(&format!("{error:#}")));
        let outcome = match halt {
            Some(Halt::Cancelled) => JobOutcome::Cancelled,
            Some(Halt::Interrupted(_) | Halt::Disturbed(_)) => measured.conclude(None).outcome,
            None => measured.conclude(message.as_deref()).outcome,
        };
        if outcome == JobOutcome::Error {
            progress(&format!("\nThe end of {JOB_LOG}:\n{}", artifacts.log_tail(2000)?));
        }
        // Only now, since reading a long capture in detail takes seconds.
        if outcome != JobOutcome::Cancelled {
            let explanations: Vec<_> = judge.runs.iter().map(|run| judge.explain(run)).collect();
            judge.runs.iter_mut().zip(explanations).for_each(|(run, it)| run.explanation = it);
        }
        let summary = Summary {
            outcome,
            message,
            partial: plan.partial,
            artifacts: artifacts.path(""),
            runs: judge.runs,
            host,
        };
        write_json(&artifacts.path("summary.json"), &summary)?;
        out.show(&summary, || summary.describe())?;
        Ok(JobOutcome::exit_code(&[outcome]))
    }
}

fn from_environment(names: &[String]) -> Result<BTreeMap<String, String>> {
    let lookup = |name: &String| {
        Ok((name.clone(), std::env::var(name).ok().with_context(|| format!("{name} is not set"))?))
    };
    names.iter().map(lookup).collect()
}

fn prepare_host(wanted: &ProfileArgs, tolerance: &Tolerance) -> Result<(Display, Qualification)> {
    if wanted.profile.is_some() {
        let (display, host) = Display::qualified_by(wanted.rules()?);
        ensure!(host.qualified, "this is not a {} host: {}", host.rules.name, host.failures.join("; "));
        return Ok((display, host));
    }
    let (display, mut host) = Display::at_desk(tolerance.allow_disturbance && !wanted.strict);
    if wanted.strict {
        host.rules.settle_seconds = Rules::from(host.profile).settle_seconds;
    }
    host.failures.iter().for_each(|failure| progress(&format!("warning: {failure}")));
    Ok((display, host))
}

struct LocalJudge<'a> {
    plan: &'a Plan,
    artifacts: &'a ArtifactFolder,
    profile: Profile,
    runs: Vec<RunResult>,
}

impl LocalJudge<'_> {
    fn explain(&self, run: &RunResult) -> Option<Explanation> {
        let (scenario, budget) = self.plan.find(&run.slot)?;
        let path = self.artifacts.path(run.record.evidence.capture()?);
        let file = std::fs::File::open(&path).ok()?;
        let (capture, mut detail) = pacegate_capture::read_in_detail(file, &scenario.choices(budget)).ok()?;
        let mut record = run.record.clone();
        detail.stacks = read_stacks(&mut record, &path);
        let setting = Setting {
            verdict: run.verdict.clone(),
            categories: self.plan.categories.clone(),
            timeline: record.timeline,
            is_software_host: self.profile == Profile::Software,
            sampling: record.observed.sampling,
        };
        Some(LoadedCapture::new(capture, detail, setting).explanation().clone())
    }
}

impl Observer for LocalJudge<'_> {
    fn phase(&mut self, _: Activity, description: &str) {
        progress(description);
    }

    fn run_ended(&mut self, record: &RunRecord) -> Result<()> {
        let (scenario, budget) = self.plan.find(&record.slot).context("the plan has no such run")?;
        self.artifacts.release(&record.folder())?;
        let read = |name: &str| {
            let file = std::fs::File::open(self.artifacts.path(name)).map_err(|error| error.to_string())?;
            pacegate_capture::read(file, &scenario.choices(budget)).map_err(|error| error.to_string())
        };
        let capture = record.evidence.capture().map(read);
        let mut record = record.clone();
        record.align(capture.as_ref());
        self.artifacts.write_record(&record)?;
        let verdict = Circumstances { record: &record, scenario, budget, profile: self.profile }
            .judge(capture.as_ref());
        write_json(&self.artifacts.path(&record.folder()).join(VERDICT_FILE), &verdict)?;
        self.runs.push(RunResult { slot: record.slot.clone(), verdict, explanation: None, record });
        Ok(())
    }
}

impl Summary {
    fn describe(&self) -> String {
        let rows = self
            .runs
            .iter()
            .map(|run| [run.slot.to_string(), run.verdict.outcome.to_string(), run.verdict.headline()]);
        let notes = self
            .runs
            .iter()
            .flat_map(|run| run.verdict.notes.iter().map(|note| format!("Note on {}: {note}\n", run.slot)));
        let notes: String = notes.collect();
        let mut named = BTreeSet::new();
        let owners =
            self.runs.iter().filter(|run| run.verdict.outcome == RunOutcome::Fail).filter_map(|run| {
                let finding = run.explanation.as_ref()?.findings.iter().find(|it| it.function.is_some())?;
                named.insert(&finding.function).then(|| explained::owner(&run.slot.to_string(), finding))
            });
        let owners: String = owners.collect();
        format!(
            "{}{owners}{notes}\n{}{} on {} {} host{}\nCaptures, verdicts and the game's logs: {}",
            table(["RUN", "OUTCOME", "WHY"], rows, ""),
            self.outcome.to_string().to_uppercase(),
            if self.partial { " (partial)" } else { "" },
            if self.host.qualified { "a" } else { "an unqualified" },
            self.host.profile,
            self.message.as_ref().map_or(String::new(), |message| format!(": {message}")),
            self.artifacts.display(),
        )
    }
}
