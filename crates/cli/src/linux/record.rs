//! `pacegate record`.

use std::fs;
use std::io::IsTerminal;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::{Context, Error, Result, anyhow, bail, ensure};
use indicatif::ProgressBar;
use pacegate_analysis::suggest::{self, FirstBudget};
use pacegate_analysis::{Explanation, LoadedCapture, Setting};
use pacegate_frames::budget::Budget;
use pacegate_frames::choices::Choices;
use pacegate_frames::envelope::Envelope;
use pacegate_frames::gate::Verdict;
use pacegate_frames::outcome::JobOutcome;
use pacegate_frames::text::{counted, decimal, printable};
use pacegate_hardware::profile::Profile;
use pacegate_local::measured::{read_stacks, record_file_of};
use pacegate_plan::config::{Command, Config, Seconds};
use pacegate_plan::plan::{PlannedScenario, Selection, resolve};
use pacegate_plan::run::screenshot::SCREENSHOT_FOLDER;
use pacegate_plan::run::{Circumstances, EvidenceKind, RunRecord, STACKS_FILE};
use pacegate_report::explained;
use pacegate_runner::{Cancel, DeskRecording, Display, Drawer, Effort, MachineLock, write_json};
use serde::Serialize;

use super::symbols::SymbolArgs;
use crate::commands::cancel_on_signal;
use crate::commands::captures::files;
use crate::commands::captures::judge::describe;
use crate::commands::profile::Tolerance;
use crate::output::{Output, progress};

/// A short recording gives up a quarter of its length instead.
const WARMUP_SECONDS: f64 = 2.0;
const LAST_LINES: usize = 10;

#[derive(clap::Args)]
#[command(after_help = "It records until the program ends or you press Ctrl-C.\n\
                        Example: pacegate record --seconds 30 -- ./game --demo siege")]
pub(crate) struct Args {
    /// Stop the program this long after its first frame, such as 30 or 2m
    #[arg(long, value_name = "N", value_parser = length)]
    seconds: Option<Seconds>,
    /// Write the trace here, and the program's output beside it [default: PROGRAM-TIME.jsonl]
    #[arg(long, short, value_name = "FILE")]
    output: Option<PathBuf>,
    /// The frame rate to judge by
    #[arg(long, value_name = "N", default_value = "60")]
    fps: f64,
    /// Cap the frame rate, for a game or display that has no cap
    #[arg(long, value_name = "N")]
    fps_limit: Option<f64>,
    /// Which program to measure, if several draw
    #[arg(long, value_name = "NAME")]
    program: Option<String>,
    /// Do not sample stacks
    #[arg(long)]
    no_stacks: bool,
    /// Sample stacks even while that slows the game by more than 1%
    #[arg(long, conflicts_with = "no_stacks")]
    always_sample: bool,
    #[command(flatten)]
    tolerance: Tolerance,
    #[command(flatten)]
    symbols: SymbolArgs,
    /// The program and its arguments
    #[arg(required = true, trailing_var_arg = true)]
    command: Vec<String>,
}

#[derive(Serialize)]
struct Recorded {
    file: PathBuf,
    log: PathBuf,
    #[serde(flatten)]
    verdict: Verdict,
    explanation: Explanation,
    /// Null if the run is no evidence.
    suggested_budget: Option<FirstBudget>,
    /// The command that opens the profiler.
    view: String,
}

/// Plays a game briefly, keeps nothing, and gives a budget that it meets. A busy desk only makes that looser.
pub(super) fn first_budget(command: Vec<String>, seconds: Seconds) -> Result<FirstBudget> {
    let folder = tempfile::TempDir::with_prefix("pacegate-")?;
    let (output, tolerance) = (Some(folder.path().join("trace")), Tolerance { allow_disturbance: true });
    let args = Args {
        seconds: Some(seconds),
        output,
        fps: 60.0,
        fps_limit: None,
        program: None,
        no_stacks: true,
        always_sample: false,
        tolerance,
        symbols: SymbolArgs::default(),
        command,
    };
    let (recorded, _) = args.record()?;
    recorded.suggested_budget.with_context(|| recorded.verdict.headline())
}

impl Args {
    pub(crate) fn run(self, out: Output) -> Result<u8> {
        let (recorded, envelope) = self.record()?;
        out.show(&recorded, || {
            format!(
                "{}\n\n{}\n{}The trace is {}, and the game's output {}. To open the profiler:\n  {}",
                describe::in_full(&recorded.verdict, &envelope),
                explained::explanation(&recorded.explanation),
                recorded.suggested_budget.as_ref().map_or(String::new(), |budget| {
 format!("A budget for pacegate.toml, which this run meets with room to spare:\n\n[budget.measured]\n{budget}\n")}),
                recorded.file.display(),
                recorded.log.display(),
                recorded.view
            )
        })?;
        Ok(JobOutcome::exit_code(&[JobOutcome::from(recorded.verdict.outcome)]))
    }

    fn record(&self) -> Result<(Recorded, Envelope)> {
        let scenario = self.scenario()?;
        let file = self.output.clone().unwrap_or_else(|| self.default_output());
        let log = PathBuf::from(format!("{}.log", file.display()));
        let folder = std::path::absolute(&file)?.parent().context("--output names no file")?.to_owned();
        ensure!(!file.is_dir(), "{} is a folder; --output names the trace's file", file.display());
        // An earlier trace of that name stays until there is a new one.
        let scratch = tempfile::TempDir::with_prefix_in(".pacegate-", &folder)
            .with_context(|| format!("cannot write in {}", folder.display()))?;
        let (new_file, new_log) = (scratch.path().join("trace"), scratch.path().join("log"));
        let (new_screenshots, screenshots) =
            (scratch.path().join(SCREENSHOT_FOLDER), file.with_added_extension(SCREENSHOT_FOLDER));
        let (new_stacks, stacks) = (scratch.path().join(STACKS_FILE), file.with_added_extension(STACKS_FILE));

        let symbols = self.symbols.search_at_desk()?;
        let cancel = Cancel(cancel_on_signal()?);
        let lock = MachineLock::acquire(&cancel, || {
            progress("Waiting for another measurement on this machine to end")
        })?;
        let (display, host) = Display::at_desk(self.tolerance.allow_disturbance);
        let desk = DeskRecording {
            scenario: &scenario,
            machine: &display.machine,
            host: &host,
            capture: &new_file,
            log: &new_log,
            screenshots: (&new_screenshots, &screenshots.file_name().unwrap_or_default().to_string_lossy()),
            stacks: (&new_stacks, &stacks.file_name().unwrap_or_default().to_string_lossy()),
            symbols,
            effort: if self.always_sample { Effort::Full } else { Effort::Light },
        };
        progress(&format!("Starting {}, and waiting for its first frame", self.command[0]));
        let may_launch_again = || {
            // A person who played by hand would not expect the game to start again.
            let is_unattended = self.seconds.is_some() || !std::io::stdin().is_terminal();
            is_unattended
                .then(|| progress("Launching it once more, outside the verdict, to sample its stacks"))
                .is_some()
        };
        let mut record = desk.run(&lock, &cancel, progress_display(), may_launch_again)?;
        if !new_file.exists() {
            let problem =
                record.ending.problem().unwrap_or("showed no frame before it was stopped".to_owned());
            bail!("the game {}{}", problem.replace("`program`", "--program"), last_lines(&new_log));
        }
        fs::rename(&new_file, &file).and_then(|()| fs::rename(&new_log, &log))?;
        // Any of these may be missing.
        fs::remove_dir_all(&screenshots).ok();
        fs::rename(&new_screenshots, &screenshots).ok();
        fs::remove_file(&stacks).ok();
        fs::rename(&new_stacks, &stacks).ok();
        record.evidence.set(EvidenceKind::Frames, file.file_name().map(|name| name.display().to_string()));
        // The environment is the user's own, and may hold secrets.
        write_json(&record_file_of(&file), &RunRecord { env: Default::default(), ..record.clone() })?;

        self.judge(scenario, record, host.profile, file, log)
    }

    /// Through the configuration's own parser, so that the options have its limits.
    fn scenario(&self) -> Result<PlannedScenario> {
        let mut keys = toml::toml! { command = ["game"] capture = "inject" presets = ["desk"] };
        keys.extend([self
            .seconds
            .map_or(("end".into(), "exit".into()), |it| ("seconds".into(), it.get().into()))]);
        keys.extend(self.fps_limit.map(|fps| ("fps_limit".into(), fps.into())));
        keys.extend(self.program.clone().map(|name| ("program".into(), name.into())));
        keys.extend(self.no_stacks.then(|| ("stacks".into(), false.into())));
        let criteria = pacegate_plan::criteria::Criteria { fps: Some(self.fps), ..Default::default() };
        criteria.check(&Config::default()).map_err(Error::msg)?;
        let text = format!("[budget.desk]\nfps = {}\nmin_seconds = 0\n[scenario.desk]\n{keys}", self.fps);
        let config = Config::parse(&text)
            .map_err(|error| anyhow!("{}", error.rsplit("] ").next().unwrap_or(&error)))?;
        let mut scenario = resolve(None, &config, &Selection::default())?.plan.scenarios.remove(0);
        scenario.command = Command::of(self.command.clone()).map_err(Error::msg)?;
        scenario.budgets[0].name = format!("{} fps", self.fps);
        Ok(scenario)
    }

    fn default_output(&self) -> PathBuf {
        let name =
            Path::new(self.program.as_ref().unwrap_or(&self.command[0])).file_stem().unwrap_or_default();
        format!("{}-{}.jsonl", name.display(), chrono::Local::now().format("%Y%m%d-%H%M%S")).into()
    }

    fn judge(
        &self,
        scenario: PlannedScenario,
        mut record: RunRecord,
        profile: Profile,
        file: PathBuf,
        log: PathBuf,
    ) -> Result<(Recorded, Envelope)> {
        let (capture, mut detail) =
            files::read(&file, |it| pacegate_capture::read_in_detail(it, &Choices::default()))?;
        let played_seconds = capture.interval_ms.iter().skip(capture.load_frames).sum::<f64>() / 1000.0;
        let warmup_seconds = WARMUP_SECONDS.min((played_seconds / 4.0 * 10.0).floor() / 10.0);
        // Whatever was played is judged, even if the game ended early.
        let scenario = PlannedScenario { seconds: 0.0, warmup_seconds, ..scenario };
        let capture = Ok(capture);
        record.align(Some(&capture));
        let circumstances =
            Circumstances { record: &record, scenario: &scenario, budget: &scenario.budgets[0], profile };
        let verdict = circumstances.judge(Some(&capture));
        let judge_by = |budget: &Budget| Circumstances { budget, ..circumstances }.judge(Some(&capture));
        let suggested_budget = suggest::first_budget(judge_by, self.fps, profile != Profile::Software);
        let capture = capture.map_err(Error::msg)?;
        let envelope = Envelope::of(&capture, verdict.summary.warmup_frames);
        detail.stacks = read_stacks(&mut record, &file);
        let (timeline, sampling) = (record.timeline, record.observed.sampling);
        let setting =
            Setting { timeline, sampling, ..Setting::unwatched(verdict.clone(), Default::default()) };
        let explanation = LoadedCapture::new(capture, detail, setting).explanation().clone();
        let view = format!(
            "pacegate view {} --fps {} --warmup {warmup_seconds} --min-seconds 0",
            shlex::try_quote(&file.to_string_lossy())?,
            self.fps
        );
        Ok((Recorded { file, log, verdict, explanation, suggested_budget, view }, envelope))
    }
}

pub(super) fn length(text: &str) -> Result<Seconds, &'static str> {
    let seconds =
        Seconds::try_from(text.replace(',', ".").parse::<f64>().map_or(text.into(), toml::Value::from))?;
    if seconds.get() > 0.0 { Ok(seconds) } else { Err("expected more than 0") }
}

/// One line that changes on a terminal, and elsewhere a new one now and then.
fn progress_display() -> impl FnMut(&Drawer) {
    let line = std::io::stderr().is_terminal().then(ProgressBar::new_spinner);
    let period = Duration::from_secs(if line.is_some() { 1 } else { 10 });
    let mut shown: Option<Instant> = None;
    move |drawer| {
        if shown.is_some_and(|shown| shown.elapsed() < period) {
            return;
        }
        shown = Some(Instant::now());
        let text = format!(
            "Recording {}: {} in {} s. Ctrl-C stops.",
            drawer.name,
            counted(drawer.frames.unwrap_or(0) as usize, "frame"),
            decimal(drawer.last_ns.saturating_sub(drawer.first_ns) as f64 / 1e9, 0)
        );
        line.as_ref().map_or_else(|| progress(&text), |line| line.set_message(printable(&text)));
    }
}

fn last_lines(log: &Path) -> String {
    let text = fs::read_to_string(log).unwrap_or_default();
    let lines: Vec<&str> = text.lines().filter(|line| !line.trim().is_empty()).collect();
    match &lines[lines.len().saturating_sub(LAST_LINES)..] {
        [] => String::new(),
        last => format!("\nIts last lines were:\n  {}", last.join("\n  ")),
    }
}
