//! The tools that ask about frames. The comments on their fields are what a model reads.

use std::fs::File;
use std::path::{Path, PathBuf};

use anyhow::{Context, Error, Result, bail, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use pacegate_analysis::BlameQuery;
use pacegate_analysis::view::ViewQuery;
use pacegate_plan::criteria::Criteria;
use pacegate_report::explained;
use pacegate_report::export::{ExportFormat, ExportQuery};
use pacegate_report::png::PngQuery;
use rmcp::model::ContentBlock;
use rmcp::schemars::{self, JsonSchema};
use serde::Deserialize;
use serde_json::{Map, Value};

use super::text;
use crate::{Desk, Reading, Source, files};

const MAX_LISTED: usize = 30;

#[derive(Deserialize, JsonSchema)]
struct Frames {
    /// A capture file's path, `live:PORT` for a running game, `run:ID` for a stored run, or a `snapshot:N` from an earlier answer.
    source: String,
    /// The budget's name. By default the capture's own, else 60 fps.
    preset: Option<String>,
    /// Judge at this frame rate instead.
    fps: Option<f64>,
    /// Seconds to leave out at the start.
    warmup: Option<f64>,
    /// Only if an error asks for a choice: application, pid, swap_chain, interval, frame_marker, track, run, column or unit.
    read: Option<Map<String, Value>>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Explain {
    #[serde(flatten)]
    frames: Frames,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Blame {
    #[serde(flatten)]
    frames: Frames,
    /// `job` (the default), `span`, `entity`, or `function`, which needs no instrumentation. For one frame's stacks, give it as `from` and `to`.
    by: Option<String>,
    /// The first frame, counted from 0.
    from: Option<usize>,
    /// The last frame.
    to: Option<usize>,
    /// How many rows: 15 by default.
    limit: Option<usize>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct View {
    #[serde(flatten)]
    frames: Frames,
    /// `strip` (the default), `timeline`, `flame`, `heat` or `profile`.
    chart: Option<String>,
    /// The first frame, counted from 0.
    from: Option<usize>,
    /// The last frame.
    to: Option<usize>,
    /// The timeline's frame. By default, the range's longest.
    frame: Option<usize>,
    /// What ranks entities in the heat view: `time` (the default), or a count such as `triangles` or `contacts`.
    heat: Option<String>,
    /// The picture is shrunk to fit this: 100000 by default.
    max_bytes: Option<usize>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Capture {
    /// `save` needs a running game, `list` a game or a folder, and `export` any source and an `output`.
    action: String,
    #[serde(flatten)]
    frames: Frames,
    /// The file to export to. It must not exist yet.
    output: Option<PathBuf>,
    /// The export's format: `perfetto` (the default) or `firefox`.
    format: Option<String>,
    /// Hash the export's names, and leave out paths and the machine's details.
    #[serde(default)]
    redact: bool,
    /// Redacted exports with one salt have the same hashes.
    salt: Option<String>,
}

/// Frames that stay the same from one call to the next.
struct Pinned {
    source: Source,
    reading: Reading,
    /// Says how to ask about them again, if that is not as before.
    remark: String,
}

impl Frames {
    fn source(&self) -> Result<Source> {
        ensure!(self.source != "-", "standard input carries this conversation; name a file");
        self.source.parse().map_err(Error::msg)
    }

    fn pin(self, desk: &Desk) -> Result<Pinned> {
        let source = self.source()?;
        let reading = Reading {
            criteria: Criteria { preset: self.preset, fps: self.fps, warmup: self.warmup, min_seconds: None },
            choices: serde_json::from_value(self.read.unwrap_or_default().into()).context("`read`")?,
        };
        desk.check(&reading)?;
        let Source::Game(game) = source else { return Ok(Pinned { source, reading, remark: String::new() }) };
        let source = Source::Snapshot(desk.snapshot(game, &reading)?);
        Ok(Pinned {
            remark: format!(
                "\nThe game moves on. To ask about these same frames, use the source `{source}`."
            ),
            source,
            reading,
        })
    }
}

impl Explain {
    pub(super) fn answer(self, desk: &Desk) -> Result<Vec<ContentBlock>> {
        let Pinned { source, reading, remark } = self.frames.pin(desk)?;
        Ok(text(explained::explanation(&desk.explain(&source, &reading)?) + &remark))
    }
}

impl Blame {
    pub(super) fn answer(self, desk: &Desk) -> Result<Vec<ContentBlock>> {
        let by = self.by.map(|by| by.parse()).transpose().map_err(Error::msg)?;
        let query = BlameQuery { by, from: self.from, to: self.to, limit: self.limit };
        let Pinned { source, reading, remark } = self.frames.pin(desk)?;
        Ok(text(explained::blame(&desk.blame(&source, &reading, &query)?) + &remark))
    }
}

impl View {
    pub(super) fn answer(self, desk: &Desk) -> Result<Vec<ContentBlock>> {
        let chart = self.chart.map(|chart| chart.parse()).transpose().map_err(Error::msg)?;
        let view = ViewQuery { from: self.from, to: self.to, frame: self.frame, zoom: None, heat: self.heat };
        let Pinned { source, reading, remark } = self.frames.pin(desk)?;
        let bytes = desk.png(
            &source,
            &reading,
            &view,
            &PngQuery { chart, max_bytes: self.max_bytes, as_public: false },
        )?;
        let mut content = vec![ContentBlock::image(BASE64_STANDARD.encode(bytes), "image/png")];
        content.extend(if remark.is_empty() { Vec::new() } else { text(remark) });
        Ok(content)
    }
}

impl Capture {
    pub(super) fn answer(self, desk: &Desk) -> Result<Vec<ContentBlock>> {
        Ok(text(match (self.action.to_lowercase().as_str(), self.frames.source()?) {
            ("save", Source::Game(game)) => format!("Saved {}", game.save_capture()?.display()),
            ("save", _) => bail!("only a running game, `live:PORT`, has frames to save"),
            ("list", Source::Game(game)) => match game.status()?.folder {
                folder if folder.is_dir() => list(&folder)?,
                _ => "The game has saved no capture yet.".to_owned(),
            },
            ("list", Source::Path(folder)) if folder.is_dir() => list(&folder)?,
            ("list", _) => bail!("name a folder or a running game; `trends` and `job` list stored runs"),
            ("export", _) => {
                let format = self.format.map(|it| it.parse()).transpose().map_err(Error::msg)?;
                let output = self.output.context("name the `output` file")?;
                let Pinned { source, reading, .. } = self.frames.pin(desk)?;
                let create = || {
                    File::create_new(&output).with_context(|| format!("cannot create {}", output.display()))
                };
                let query = ExportQuery { format, redact: self.redact, salt: self.salt };
                desk.export(&source, &reading, &query, create)?;
                let opener =
                    if format == Some(ExportFormat::Firefox) { "The Firefox Profiler" } else { "Perfetto" };
                format!("Wrote {}. {opener} opens it.", output.display())
            }
            _ => bail!("`action`: expected `save`, `list` or `export`"),
        }))
    }
}

fn list(folder: &Path) -> Result<String> {
    let files = files::newest_in(folder)?;
    let lines = files.iter().take(MAX_LISTED).map(|file| format!("{}\n", folder.join(file).display()));
    Ok(format!("The newest {} of {}:\n{}", lines.len(), files.len(), lines.collect::<String>()))
}
