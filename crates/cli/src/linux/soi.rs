//! `pacegate soi`. The flags, output and exit codes are those of the game's own scripts.

mod contention;
mod flags;
mod host_check;
mod inputs;
mod manifest;
mod run;

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, ensure};
use pacegate_frames::choices::Choices;
use pacegate_hardware::profile::Rules;
use pacegate_runner::standard_of_iron::{binary_mismatch, read_json, symbolise};
use pacegate_runner::write_json;
use pacegate_soi::Sites;

use self::host_check::HostRecord;
use crate::commands::captures::files;
use crate::commands::profile::ProfileArgs;
use crate::output::{Output, print, progress};

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    /// Print the game's own `frame_pacing` object for a trace; exits 1 unless it passed
    Gate {
        /// A capture; `-` for standard input
        file: PathBuf,
        /// The graphics preset [default: the trace's]
        #[arg(long, value_name = "NAME")]
        preset: Option<String>,
        #[command(flatten)]
        choices: Choices,
    },
    /// Measure missions, in place of check-frame-pacing.py; exits 1 unless every run passed
    #[command(infer_long_args = true, args_override_self = true)]
    Run(flags::Flags),
    /// Check this machine, in place of check-perf-host.py; exits 1 unless it is a reference host
    #[command(infer_long_args = true, args_override_self = true)]
    Host {
        /// The highest one-minute load average
        #[arg(long, value_name = "LOAD", default_value_t = 1.0, allow_negative_numbers = true)]
        max_load: f64,
        /// Write the record here
        #[arg(long, value_name = "FILE")]
        output: Option<PathBuf>,
        /// Exit 0 all the same
        #[arg(long)]
        warn_only: bool,
        #[command(flatten)]
        contention: ContentionRules,
    },
    /// Name the GL creation sites of a traced run, in place of symbolize-gl-sites.py; exits 1 if there are none
    #[command(infer_long_args = true, args_override_self = true, visible_alias = "symbolise")]
    Symbolize {
        report: PathBuf,
        /// The game, built with its symbols
        #[arg(long, value_name = "FILE")]
        binary: PathBuf,
        /// How many frames of each stack to show
        #[arg(long, value_name = "N", default_value_t = 6)]
        frames: usize,
    },
}

#[derive(clap::Args)]
pub(crate) struct ContentionRules {
    /// A host profile whose limits say what counts as contention [default: reference]
    #[arg(long, value_name = "PROFILE")]
    host_profile: Option<String>,
}

impl ContentionRules {
    fn read(&self) -> Result<Rules> {
        ProfileArgs { profile: self.host_profile.clone(), strict: true, is_builder: false }.rules()
    }
}

impl Command {
    pub(crate) fn run(self, out: Output) -> Result<u8> {
        match self {
            Self::Gate { file, preset, choices } => gate(&file, preset, &choices),
            Self::Run(args) => args.run(out),
            Self::Host { max_load, output, warn_only, contention } => {
                let record = HostRecord::of_this_machine(max_load, &contention.read()?);
                output.map(|path| write_json(&path, &record)).transpose()?;
                record.warnings.iter().for_each(|warning| progress(&format!("warning: {warning}")));
                out.show(&record, || describe_host(&record))?;
                Ok(u8::from(!record.reference_host && !warn_only))
            }
            Self::Symbolize { report, binary, frames } => symbolize(&report, &binary, frames, out),
        }
    }
}

fn gate(file: &Path, preset: Option<String>, choices: &Choices) -> Result<u8> {
    let capture = files::read(file, |source| pacegate_capture::read(source, choices))?;
    ensure!(
        capture.reported.is_none(),
        "{} is a report, which has no frames; `pacegate judge` rechecks one",
        file.display()
    );
    // The game's report has no place for damage, and must not pass what is left.
    ensure!(capture.flaws.is_empty(), "{} is damaged: {}", file.display(), capture.flaws.join("; "));
    let report = pacegate_soi::frame_pacing(&capture, &preset.or(capture.preset.clone()).unwrap_or_default());
    print(&pacegate_soi::to_qt_json(&report))?;
    Ok(u8::from(report["passed"] != true))
}

fn describe_host(record: &HostRecord) -> String {
    if record.reference_host {
        return format!("Reference host ready: {}", record.graphics.renderer);
    }
    record
        .failures
        .iter()
        .fold("NOT a reference host:".to_owned(), |text, failure| format!("{text}\n  - {failure}"))
}

fn symbolize(report: &Path, binary: &Path, frames: usize, out: Output) -> Result<u8> {
    let sites =
        read_json(report).and_then(|report| Sites::of(&report, frames)).map_err(|problem| anyhow!(problem));
    let mut sites = sites.with_context(|| format!("cannot read {}", report.display()))?;
    if sites.0.is_empty() {
        progress(&format!(
            "{} has no creation sites; run the game with SOI_TRACE_PLAYABLE_GL=1",
            report.display()
        ));
        return Ok(1);
    }
    let trouble =
        symbolise(&mut sites, binary).err().map(|error| format!("the frames are as recorded: {error:#}"));
    trouble
        .or_else(|| binary_mismatch(report, binary))
        .inspect(|warning| progress(&format!("warning: {warning}")));
    out.show(&sites, || sites.to_string())
}
