//! `pacegate judge`.

pub(crate) mod describe;

use std::path::PathBuf;

use anyhow::{Context, Result, bail, ensure};
use pacegate_frames::capture::Capture;
use pacegate_frames::choices::Choices;
use pacegate_frames::envelope::Envelope;
use pacegate_frames::outcome::JobOutcome;
use pacegate_frames::text::counted;
use pacegate_local::measured::MeasuredRun;
use pacegate_plan::config::Config;
use pacegate_plan::criteria::Criteria;
use pacegate_report::judged::{self, Judged, Judgement};

use super::files::{self, CaptureFile};
use crate::commands::profile::Tolerance;
use crate::output::{Output, progress};

#[derive(clap::Args)]
#[command(
    after_help = "It reads native traces, PresentMon, OCAT, FrameView, CapFrameX, MangoHud, Unreal CSV, Godot Frame Trace, \
                        Chrome trace JSON, Standard of Iron's reports, and any CSV by --column and --unit."
)]
pub(crate) struct Args {
    /// Captures or folders of them; plain, gzip or zstd; `-` for standard input
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,
    /// A pacegate.toml whose budgets can be named too
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    /// What to print; `bmf` is Bencher Metric Format
    #[arg(long, value_enum, ignore_case = true, default_value = "text")]
    format: Format,
    /// Also write JUnit XML to this file
    #[arg(long, value_name = "FILE")]
    junit: Option<PathBuf>,
    /// Also write Markdown to this file
    #[arg(long, value_name = "FILE")]
    markdown: Option<PathBuf>,
    /// Also write Bencher Metric Format to this file
    #[arg(long, value_name = "FILE")]
    bmf: Option<PathBuf>,
    #[command(flatten)]
    tolerance: Tolerance,
    #[command(flatten)]
    criteria: Criteria,
    #[command(flatten)]
    choices: Choices,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Format {
    Text,
    Json,
    Junit,
    Markdown,
    Bmf,
}

impl Args {
    pub(crate) fn run(self, out: Output) -> Result<u8> {
        let config =
            self.config.as_deref().map(|file| pacegate_local::config::load(Some(file))).transpose()?;
        let config = config.map(|(_, config)| config).unwrap_or_default();
        self.criteria.check(&config).and(self.choices.check()).map_err(anyhow::Error::msg)?;
        let outputs =
            [(&self.junit, Format::Junit), (&self.markdown, Format::Markdown), (&self.bmf, Format::Bmf)];
        let outputs: Vec<_> =
            outputs.into_iter().filter_map(|(path, format)| Some((path.as_ref()?, format))).collect();
        let files = files::gather(&self.files)?;
        for (path, _) in &outputs {
            ensure!(path.as_os_str() != "-", "--format says what goes to standard output");
            // As in `--junit *.csv`.
            let read = || files::read(path, |source| pacegate_capture::read_all(source, &self.choices));
            let is_capture = files.iter().any(|file| file.path == **path && !file.is_found)
                || (path.is_file() && read().is_ok());
            ensure!(!is_capture, "{} is a capture, and is not written over", path.display());
        }

        let all: Vec<Judged> = files.iter().flat_map(|file| self.judge(file, &config)).collect();
        for (path, format) in outputs {
            std::fs::write(path, render(&all, format)?)
                .with_context(|| format!("cannot write {}", path.display()))?;
        }
        match &all[..] {
            [] => bail!("none of those files is a capture"),
            [Judged { file, result: Judgement::Unreadable { error, .. } }] => {
                bail!("cannot read {file}: {error}")
            }
            [only] if out.json || self.format == Format::Json => {
                Output { json: true }.show(only, String::new)?
            }
            _ if out.json || self.format == Format::Json => Output { json: true }.show(&all, String::new)?,
            _ => {
                let text = render(&all, self.format)?;
                out.show(&(), || text)?
            }
        };
        let mut outcomes: Vec<_> = all.iter().map(Judged::outcome).collect();
        for folder in &self.files {
            let missing = pacegate_local::files::missing_runs(folder, &files);
            if missing > 0 {
                progress(&format!(
                    "{} lacks {} that its job planned",
                    folder.display(),
                    counted(missing, "run")
                ));
                outcomes.push(JobOutcome::Inconclusive);
            }
        }
        Ok(JobOutcome::exit_code(&outcomes))
    }

    fn judge(&self, file: &CaptureFile, config: &Config) -> Vec<Judged> {
        let mut run = MeasuredRun::of(&file.path, self.tolerance.allow_disturbance);
        let choices = run.as_ref().map_or(self.choices.clone(), |run| run.choices(&self.choices));
        let choices = config.metrics.choices(&choices);
        let read = || match &run {
            Some(run) if run.record.evidence.capture().is_none() => Ok(vec![Capture::default()]),
            _ => pacegate_capture::read_all(files::open(&file.path)?, &choices),
        };
        let captures = match read() {
            Ok(captures) => captures,
            Err(error) if files::is_passed_over(file, &error) => return Vec::new(),
            Err(error) => return vec![Judged::unreadable(file.name(), error.to_string())],
        };
        let judged = captures.iter().map(|capture| {
            let (verdict, envelope) = match &mut run {
                Some(run) => {
                    let verdict = run.judge(&self.criteria, config, capture);
                    let envelope = Envelope::of(capture, verdict.summary.warmup_frames);
                    (verdict, envelope)
                }
                None => self.criteria.judge(config, capture),
            };
            Judged { file: file.name(), result: Judgement::Run { verdict: verdict.into(), envelope } }
        });
        judged.collect()
    }
}

fn render(all: &[Judged], format: Format) -> Result<String> {
    Ok(match format {
        Format::Text | Format::Json => describe::describe(all),
        Format::Junit => judged::junit(all)?,
        Format::Markdown => judged::markdown(all),
        Format::Bmf => {
            for judged in
                all.iter().filter(|judged| !matches!(judged.outcome(), JobOutcome::Pass | JobOutcome::Fail))
            {
                progress(&format!(
                    "Bencher gets nothing of {}, which neither passed nor failed",
                    judged.name()
                ));
            }
            serde_json::to_string_pretty(&judged::bencher_metrics(all))? + "\n"
        }
    })
}
