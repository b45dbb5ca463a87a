//! `pacegate explain`, `blame`, `export` and `mcp`.

use std::fs::File;
use std::io::{self, ErrorKind, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use pacegate_analysis::{BlameQuery, By, Explanation};
use pacegate_capture::ReadError;
use pacegate_frames::choices::Choices;
use pacegate_local::{Desk, Reading, Source};
use pacegate_plan::criteria::Criteria;
use pacegate_report::explained;
use pacegate_report::export::{ExportFormat, ExportQuery};
use serde::Serialize;

use super::files;
use crate::commands::Connection;
use crate::commands::profile::Tolerance;
use crate::output::{Output, progress};

#[derive(clap::Args)]
pub(crate) struct Explain {
    /// Captures or folders of them, `-` for standard input, `live:PORT` for a running game, or `run:ID` for a stored run
    #[arg(required = true, value_name = "FILE")]
    sources: Vec<Source>,
    #[command(flatten)]
    options: ReadingOptions,
}

#[derive(clap::Args)]
pub(crate) struct Blame {
    /// A capture, `-` for standard input, `live:PORT` for a running game, or `run:ID` for a stored run
    #[arg(value_name = "FILE")]
    source: Source,
    /// `job` for the frame's thread, `span` for every thread and the GPU, `entity`, or `function` for the sampled stacks
    #[arg(long, default_value = "job")]
    by: By,
    #[command(flatten)]
    range: Range,
    /// How many rows
    #[arg(long, value_name = "N", default_value = "15")]
    limit: usize,
    #[command(flatten)]
    options: ReadingOptions,
}

#[derive(clap::Args)]
pub(crate) struct Export {
    /// A capture, `-` for standard input, `live:PORT` for a running game, or `run:ID` for a stored run
    #[arg(value_name = "FILE")]
    source: Source,
    /// Write to this file, and not to standard output
    #[arg(long, short, value_name = "FILE")]
    output: Option<PathBuf>,
    /// `perfetto` for Chrome trace JSON, or `firefox` for the Firefox Profiler
    #[arg(long, default_value = "perfetto")]
    format: ExportFormat,
    /// Hash every name, and leave out arguments, paths and the machine's details
    #[arg(long)]
    redact: bool,
    /// Exports with one salt have the same hashes; implies --redact [default: random]
    #[arg(long, value_name = "TEXT")]
    salt: Option<String>,
    #[command(flatten)]
    options: ReadingOptions,
}

#[derive(clap::Args)]
pub(crate) struct Mcp {
    #[command(flatten)]
    options: DeskOptions,
}

#[derive(clap::Args)]
pub(super) struct Range {
    /// The first frame, counted from 0 [default: the first after the warm-up]
    #[arg(long, value_name = "FRAME")]
    pub from: Option<usize>,
    /// The last frame
    #[arg(long, value_name = "FRAME")]
    pub to: Option<usize>,
}

#[derive(clap::Args)]
pub(super) struct ReadingOptions {
    #[command(flatten)]
    desk: DeskOptions,
    #[command(flatten)]
    criteria: Criteria,
    #[command(flatten)]
    choices: Choices,
}

#[derive(clap::Args)]
struct DeskOptions {
    /// A pacegate.toml, for its categories and budgets
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    /// A file or folder with the symbols of a stripped build; repeatable. For `run:ID`, use `pacegate symbols upload`
    #[arg(long, value_name = "PATH")]
    symbols: Vec<PathBuf>,
    #[command(flatten)]
    tolerance: Tolerance,
    #[command(flatten)]
    connection: Connection,
}

#[derive(Serialize)]
struct Explained {
    file: String,
    #[serde(flatten)]
    explanation: Explanation,
}

impl Explain {
    pub(crate) fn run(self, out: Output) -> Result<u8> {
        let (desk, reading) = self.options.open()?;
        let mut sources = Vec::new();
        for source in self.sources {
            let Source::Path(path) = source else {
                sources.push((source, None));
                continue;
            };
            let files = files::gather(&[path])?;
            sources.extend(files.into_iter().map(|file| (Source::Path(file.path.clone()), Some(file))));
        }
        let (mut all, mut code) = (Vec::new(), 0);
        for (source, file) in &sources {
            let is_passed_over = |error: &anyhow::Error| {
                file.as_ref()
                    .zip(error.downcast_ref::<ReadError>())
                    .is_some_and(|(file, error)| files::is_passed_over(file, error))
            };
            match desk.explain(source, &reading) {
                Ok(explanation) => all.push(Explained { file: source.to_string(), explanation }),
                Err(error) if sources.len() == 1 => return Err(error),
                Err(error) if is_passed_over(&error) => {}
                Err(error) => {
                    progress(&format!("error: {error:#}"));
                    code = crate::BAD_INPUT;
                }
            }
        }
        let titled =
            |it: &Explained| format!("== {}\n{}\n", it.file, explained::explanation(&it.explanation));
        match &all[..] {
            [] => bail!("none of those files is a capture that can be read"),
            [only] if sources.len() == 1 => out.show(only, || explained::explanation(&only.explanation)),
            _ => out.show(&all, || all.iter().map(titled).collect()).map(|_| code),
        }
    }
}

impl Blame {
    pub(crate) fn run(self, out: Output) -> Result<u8> {
        let (desk, reading) = self.options.open()?;
        let Range { from, to } = self.range;
        let query = BlameQuery { by: Some(self.by), from, to, limit: Some(self.limit) };
        let blame = desk.blame(&self.source, &reading, &query)?;
        out.show(&blame, || explained::blame(&blame))
    }
}

impl Export {
    pub(crate) fn run(self) -> Result<u8> {
        let (desk, reading) = self.options.open()?;
        let query = ExportQuery { format: Some(self.format), redact: self.redact, salt: self.salt };
        let output = self.output.unwrap_or("-".into());
        match desk.export(&self.source, &reading, &query, || create(&output, &self.source)) {
            Err(error)
                if error.downcast_ref::<io::Error>().is_some_and(|it| it.kind() == ErrorKind::BrokenPipe) =>
            {
                Ok(0)
            }
            written => written.map(|()| 0),
        }
    }
}

impl Mcp {
    pub(crate) fn run(self) -> Result<u8> {
        pacegate_local::mcp::serve(self.options.open()?).map(|()| 0)
    }
}

impl ReadingOptions {
    pub(super) fn config(&self) -> Option<PathBuf> {
        self.desk.config.clone()
    }

    pub(super) fn open(self) -> Result<(Desk, Reading)> {
        let (desk, reading) = (self.desk.open()?, Reading { criteria: self.criteria, choices: self.choices });
        desk.check(&reading).map(|()| (desk, reading))
    }
}

impl DeskOptions {
    fn open(self) -> Result<Desk> {
        let config =
            self.config.as_deref().map(|file| pacegate_local::config::load(Some(file))).transpose()?;
        let config = config.map(|(_, config)| config).unwrap_or_default();
        Desk::new(config, self.connection.client()?, self.tolerance.allow_disturbance)
            .with_symbols(self.symbols)
    }
}

/// `-` is standard output.
pub(super) fn create(path: &Path, source: &Source) -> Result<Box<dyn Write>> {
    if path == Path::new("-") {
        return Ok(Box::new(io::stdout().lock()));
    }
    let real = |path: &Path| path.canonicalize().ok();
    let is_source = matches!(source, Source::Path(own) if real(own).is_some() && real(own) == real(path));
    ensure!(!is_source, "{} is the capture, and is not written over", path.display());
    Ok(Box::new(File::create(path).with_context(|| format!("cannot write {}", path.display()))?))
}
