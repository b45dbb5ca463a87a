//! The profiler's page for a file, a folder or a running game.

mod http;

use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};

use anyhow::{Context, Error, Result, ensure};
pub use http::serve;
use itertools::Itertools;
use pacegate_analysis::LoadedCapture;
use pacegate_analysis::view::{FrameTimeline, View, ViewQuery};
use pacegate_report::Template;
use pacegate_report::gallery::Gallery;
use pacegate_report::pages::{LiveGame, ViewerPage};
use pacegate_report::profiler::{Profiler, Reach};
use pacegate_report::source::SourceLinks;
use serde::Deserialize;

use crate::game::RunningGame;
use crate::{Desk, Reading, Source, files, screenshots};

const MAX_SIBLINGS: usize = 40;

pub struct Viewer {
    desk: Desk,
    source: Source,
    reading: Reading,
    seen: Mutex<Seen>,
}

/// What is last known of a game.
#[derive(Default)]
struct Seen {
    snapshot: u64,
    spikes: usize,
    saved: Option<PathBuf>,
}

/// Which of the source's captures a URL means. By default, the newest.
#[derive(Default, Deserialize)]
struct Pick {
    capture: Option<String>,
    snapshot: Option<u64>,
}

struct Opened {
    name: String,
    loaded: Arc<LoadedCapture>,
    gallery: Gallery,
    /// The [`Pick`] that leads to the same frames.
    kept: Vec<(&'static str, String)>,
    siblings: Vec<(String, String)>,
    game: Option<LiveGame>,
}

impl Viewer {
    /// Reads the source once, so that a mistake shows in the terminal.
    pub fn new(desk: Desk, source: Source, reading: Reading) -> Result<Self> {
        let viewer = Self { desk, source, reading, seen: Mutex::default() };
        let loaded = viewer.open(&Pick::default())?.loaded;
        loaded.findings();
        Ok(viewer)
    }

    /// One file that needs no server and runs no script.
    pub fn standalone_page(&self, query: &ViewQuery) -> Result<String> {
        let Opened { name, loaded, gallery, .. } = self.open(&Pick::default())?;
        let (view, explanation) = (view_of(&loaded, query)?, loaded.explanation().clone());
        let others = view.iter().flat_map(|view| {
            let named =
                explanation.findings.iter().flat_map(|finding| finding.frames.iter().take(3).copied());
            let frames = view.worst_frames.iter().map(|worst| worst.frame).chain(named).unique();
            frames
                .filter(|&frame| frame != view.timeline.frame)
                .map(|frame| FrameTimeline::of(&loaded.trace, frame))
        });
        let reach = Reach::Standalone(others.collect());
        let profiler = Profiler { explanation, view, reach, sources: SourceLinks::default() };
        Ok(ViewerPage {
            name: &name,
            verdict: &loaded.trace.verdict,
            gallery,
            profiler,
            siblings: Vec::new(),
            game: None,
        }
        .render()?)
    }

    fn page(&self, pick: &Pick, query: ViewQuery) -> Result<String> {
        let Opened { name, loaded, gallery, kept, siblings, game } = self.open(pick)?;
        let export_url = format!("/export?{}", serde_urlencoded::to_string(&kept)?);
        let (view, explanation) = (view_of(&loaded, &query)?, loaded.explanation().clone());
        let reach = Reach::Served { query, kept, export_url };
        let profiler = Profiler { explanation, view, reach, sources: SourceLinks::default() };
        Ok(ViewerPage { name: &name, verdict: &loaded.trace.verdict, gallery, profiler, siblings, game }
            .render()?)
    }

    fn save_capture(&self) -> Result<()> {
        let Source::Game(game) = self.source else {
            return Err(Error::msg("only a running game can take a capture"));
        };
        let file = game.save_capture()?;
        self.seen().saved = Some(file);
        Ok(())
    }

    fn open(&self, pick: &Pick) -> Result<Opened> {
        match &self.source {
            Source::Game(game) => self.open_game(*game, pick.snapshot),
            Source::Path(folder) if folder.is_dir() => self.open_folder(folder, pick.capture.as_deref()),
            source => {
                // Its folder is no business of whoever reads a bug report.
                let name =
                    source.to_string().rsplit(std::path::is_separator).next().unwrap_or_default().to_owned();
                let mut opened = Opened::plain(name, self.desk.load(source, &self.reading)?);
                if let Source::Path(file) = source {
                    opened.gallery = screenshots::gallery(file, &opened.loaded);
                }
                Ok(opened)
            }
        }
    }

    fn open_folder(&self, folder: &Path, wanted: Option<&str>) -> Result<Opened> {
        let files = files::newest_in(folder)?;
        let name = |file: &PathBuf| file.display().to_string();
        let candidates = files.iter().filter(|file| wanted.is_none_or(|wanted| name(file) == wanted));
        let read = |file| Ok((name(file), self.desk.load(&Source::Path(folder.join(file)), &self.reading)?));
        // A folder holds other files too.
        let found: Option<Result<_>> = candidates.map(read).find_or_first(Result::is_ok);
        let (shown, loaded) = found.context("the folder has no such capture")??;
        let link = |name: String| {
            Ok((name.clone(), format!("/?{}", serde_urlencoded::to_string([("capture", name)])?)))
        };
        let siblings = files.iter().take(MAX_SIBLINGS).map(name).map(link);
        Ok(Opened {
            gallery: screenshots::gallery(&folder.join(&shown), &loaded),
            kept: vec![("capture", shown.clone())],
            siblings: siblings.collect::<Result<_>>()?,
            ..Opened::plain(shown, loaded)
        })
    }

    fn open_game(&self, game: RunningGame, paused_at: Option<u64>) -> Result<Opened> {
        let refreshed = game.status().and_then(|status| {
            self.seen().spikes = status.spikes;
            if paused_at.is_none() {
                let snapshot = self.desk.snapshot(game, &self.reading)?;
                self.seen().snapshot = snapshot;
            }
            Ok(())
        });
        let seen = self.seen();
        let problem = refreshed.err().map(|error| format!("{error:#}"));
        ensure!(seen.snapshot > 0, "{}", problem.unwrap_or_default());
        let snapshot = paused_at.unwrap_or(seen.snapshot);
        let loaded = self.desk.load(&Source::Snapshot(snapshot), &self.reading)?;
        Ok(Opened {
            kept: vec![("snapshot", snapshot.to_string())],
            game: Some(LiveGame {
                is_following: paused_at.is_none(),
                pause_link: format!("?snapshot={snapshot}"),
                spikes: seen.spikes,
                saved: seen.saved.as_ref().map(|file| file.display().to_string()),
                problem,
            }),
            ..Opened::plain(format!("The game on port {}", game.address.port()), loaded)
        })
    }

    fn seen(&self) -> std::sync::MutexGuard<'_, Seen> {
        self.seen.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Opened {
    fn plain(name: String, loaded: Arc<LoadedCapture>) -> Self {
        Self { name, loaded, gallery: Gallery::default(), kept: Vec::new(), siblings: Vec::new(), game: None }
    }
}

fn view_of(loaded: &LoadedCapture, query: &ViewQuery) -> Result<Option<View>> {
    (loaded.trace.frames() > 0).then(|| loaded.view(query)).transpose().map_err(Error::msg)
}
