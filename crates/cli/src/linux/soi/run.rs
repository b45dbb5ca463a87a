//! `pacegate soi run`: missions, repeats and presets, one process at a time, into one flat folder.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use pacegate_frames::budget::Budget;
use pacegate_frames::outcome::RunOutcome;
use pacegate_hardware::profile::Rules;
use pacegate_hardware::timeline::Start;
use pacegate_host::{Machine, Session, load_average};
use pacegate_plan::config::Config;
use pacegate_plan::run::Ending;
use pacegate_plan::standard_of_iron::{CAMERA_CYCLE, diagnostics_in};
use pacegate_runner::standard_of_iron::{read_json, set_environment};
use pacegate_runner::{Cancel, MachineLock, Order, Settling, Shell, own_environment, write_json};
use pacegate_soi::{Assessment, Expectation, RunRow, Summary};

use super::contention::Contention;
use super::flags::Flags;
use super::inputs::Inputs;
use super::manifest::Manifest;
use crate::output::{Output, progress};

const CONTENDED: &str = "competing game or build processes detected";

struct Measuring<'a> {
    flags: &'a Flags,
    budgets: Config,
    rules: Rules,
    inputs: &'a Inputs,
    output: &'a Path,
    env: &'a BTreeMap<String, String>,
    machine: &'a Machine,
    shell: Shell<'a>,
    /// The last wait ran out, so the next is not worth as long again.
    is_restless: bool,
}

impl Flags {
    pub(super) fn run(mut self, out: Output) -> Result<u8> {
        self.complete()?;
        let (summary, path) = self.measure_all(out)?;
        for run in summary.runs.iter().filter(|run| !run.passed) {
            progress(&format!("{} ({}): {}", run.report, run.outcome, run.failures.join("; ")));
        }
        out.show(&summary, || {
            format!("{}: {}", if summary.passed { "PASS" } else { "FAIL" }, path.display())
        })?;
        Ok(u8::from(!summary.passed))
    }

    /// Returns the summary and its path.
    fn measure_all(&self, out: Output) -> Result<(Summary, PathBuf)> {
        let (budgets, rules) = (self.budgets()?, self.rules()?);
        let stamp = chrono::Utc::now().format("%Y%m%dT%H%M%S%.6fZ").to_string();
        let output = &create(
            &self.output.clone().unwrap_or_else(|| Path::new("artifacts/frame-pacing").join(&stamp)),
        )?;
        // A folder that was left behind would make the corrected command fail too.
        let inputs = &Inputs::copy(&self.missions(), self.action_fixture.as_deref(), output)
            .inspect_err(|_| drop(fs::remove_dir_all(output)))?;
        let mut env = own_environment();
        env.insert(CAMERA_CYCLE.to_owned(), u8::from(self.camera_cycle).to_string());
        set_environment(&mut env);

        let (machine, cancel) = (&Machine::new(Session::inherited()), &Cancel::default());
        let lock = &MachineLock::acquire(cancel, || {
            progress("Waiting for another measurement on this machine to end")
        })?;
        write_json(&output.join("manifest.json"), &Manifest::of(self, inputs, &env, machine, &stamp)?)?;
        let shell = Shell::new(lock, cancel, &machine.user);
        let mut measuring = Measuring {
            flags: self,
            budgets,
            rules,
            inputs,
            output,
            env: &env,
            machine,
            shell,
            is_restless: false,
        };
        let (mut summary, path) = (Summary::default(), output.join("summary.json"));
        for (index, mission) in inputs.missions.iter().enumerate() {
            for repeat in 1..=self.repeats {
                for preset in &self.presets {
                    let line = format!("Measuring {mission} / {preset} / repeat {repeat}");
                    if out.json {
                        progress(&line)
                    } else {
                        drop(out.show(&(), || line))
                    }
                    summary.runs.push(measuring.fill(index, preset, repeat)?);
                    write_json(&path, &summary)?;
                }
            }
        }
        summary.complete();
        write_json(&path, &summary).map(|()| (summary, path))
    }
}

fn create(output: &Path) -> Result<PathBuf> {
    ensure!(
        !output.exists(),
        "{} exists already; an old report there could be taken for a new one",
        output.display()
    );
    let created = fs::create_dir_all(output.parent().unwrap_or(output)).and_then(|()| fs::create_dir(output));
    created
        .and_then(|()| output.canonicalize())
        .with_context(|| format!("cannot create {}", output.display()))
}

impl Measuring<'_> {
    /// Only the host's doing earns another try, and the files of each are kept.
    fn fill(&mut self, index: usize, preset: &str, repeat: u32) -> Result<RunRow> {
        let (mission, label) = (&self.inputs.missions[index], format!("mission{index}.{preset}.run{repeat}"));
        let (mut retry, mut earlier) = (0, Vec::new());
        loop {
            let (mut row, has_crashed) = self.measure(mission, preset, repeat, &label)?;
            row.notes.iter().for_each(|note| progress(&format!("Note: {note}")));
            if row.outcome != RunOutcome::Spoiled
                || has_crashed
                || self.is_restless
                || retry == self.rules.retries
            {
                row.notes.extend(earlier);
                return Ok(row);
            }
            retry += 1;
            earlier.push(format!("try {retry} was spoiled, and failed with: {}", row.failures.join("; ")));
            for extension in ["json", "log"] {
                let [from, to] = [String::new(), format!(".spoiled{retry}")]
                    .map(|part| self.output.join(format!("{label}{part}.{extension}")));
                from.exists().then(|| fs::rename(from, to)).transpose()?;
            }
        }
    }

    /// Also says whether the game crashed.
    fn measure(&mut self, mission: &str, preset: &str, repeat: u32, label: &str) -> Result<(RunRow, bool)> {
        let (flags, report_name) = (self.flags, format!("{label}.json"));
        let report_path = self.output.join(&report_name);
        let (binary, seconds, report) =
            (flags.binary.to_string_lossy(), flags.seconds.to_string(), report_path.to_string_lossy());
        let words =
            [&*binary, flags.missions().flag(), mission, "--skip-briefing", "--graphics-preset", preset];
        let words = words.into_iter().chain(["--benchmark-seconds", &seconds, "--benchmark-output", &report]);
        let command: Vec<String> =
            words.map(String::from).chain(self.inputs.fixture_arguments(self.output)).collect();

        let load_average_before = load_average();
        let mut contention = Contention::default();
        let ending = self.launch(&command, self.output.join(format!("{label}.log")), &mut contention)?;
        let report = read_json(&report_path);
        let Assessment { failures: of_report, mut notes } = match &report {
            Ok(report) => self.assess(report, preset),
            Err(problem) => {
                let failures = vec![(RunOutcome::Invalid, format!("missing or invalid report: {problem}"))];
                Assessment { failures, notes: Vec::new() }
            }
        };
        let invalid = |failure: String| (RunOutcome::Invalid, failure);
        let failures = (ending.iter().filter_map(|ending| process_failure(ending, &command)).map(invalid))
            .chain(contention.is_contended().then(|| (RunOutcome::Spoiled, CONTENDED.to_owned())))
            .chain(of_report)
            .chain(
                contention
                    .other_disturbances
                    .iter()
                    .map(|it| (RunOutcome::Spoiled, format!("the host was disturbed: {it}"))),
            )
            .chain(diagnostics_in(self.env).map(invalid));
        let (outcomes, failures): (Vec<RunOutcome>, Vec<String>) = failures.unzip();
        notes.extend(contention.accounts);
        let row = RunRow {
            mission: mission.to_owned(),
            preset: preset.to_owned(),
            repeat,
            command,
            load_average_before,
            load_average_after: load_average(),
            competing_workloads: contention.competitors.into_iter().collect(),
            report: report_name,
            coverage: report.ok().and_then(|report| report["presentation_coverage"].as_object().cloned()),
            passed: failures.is_empty(),
            failures,
            outcome: outcomes.into_iter().min().unwrap_or(RunOutcome::Pass),
            notes,
        };
        Ok((row, ending.as_ref().is_some_and(Ending::is_crash)))
    }

    /// Nothing, if the game was not started.
    fn launch(
        &mut self,
        command: &[String],
        log: PathBuf,
        contention: &mut Contention,
    ) -> Result<Option<Ending>> {
        let (machine, flags, rules) = (self.machine, self.flags, &self.rules);
        let seconds = if self.is_restless || flags.allow_contended { 0.0 } else { rules.settle_seconds };
        let settling = Settling { machine, rules, cancel: self.shell.cancel };
        let quiet = settling.wait(Start::BetweenRuns, seconds, progress)?;
        if quiet.obstacle.is_some() {
            contention.add_by_use(machine, rules);
        }
        contention.add_by_name(machine, rules);
        self.is_restless = quiet.obstacle.is_some() || contention.is_contended();
        if contention.is_contended() && !flags.allow_contended {
            fs::write(log, format!("Skipped: {CONTENDED}.\n"))?;
            return Ok(None);
        }

        let order = Order {
            command: command.to_vec(),
            cwd: std::env::current_dir()?,
            env: self.env.clone(),
            log,
            timeout_seconds: Some(flags.timeout.into()),
            ..Order::default()
        };
        let (ending, timeline) = self.shell.watch(order, machine, rules, flags.seconds.into())?;
        contention.add(&timeline);
        contention.add_by_name(machine, rules);
        Ok(Some(ending))
    }

    fn assess(&self, report: &serde_json::Value, preset: &str) -> Assessment {
        let budgets = &self.budgets;
        let expectation = Expectation {
            preset,
            budget: &budgets.budget(preset).unwrap_or_else(|| Budget::preset_or_high(preset)),
            seconds: self.flags.seconds.into(),
            overrules_game: budgets.budgets.contains_key(preset),
            camera_cycle: self.flags.camera_cycle,
            required_coverage: self
                .inputs
                .action_fixture
                .as_ref()
                .map(|it| &it.content.required_coverage[..]),
        };
        expectation.assess(report)
    }
}

/// As Python tells it.
fn process_failure(ending: &Ending, command: &[String]) -> Option<String> {
    match ending {
        Ending::Exited { code: 0 } => None,
        Ending::Exited { code } => Some(format!("process exited {code}")),
        Ending::Signalled { signal } => Some(format!("process exited -{signal}")),
        Ending::TimedOut { seconds } => {
            Some(format!("Command '['{}']' timed out after {seconds} seconds", command.join("', '")))
        }
        other => other.problem().map(|problem| format!("process {problem}")),
    }
}
