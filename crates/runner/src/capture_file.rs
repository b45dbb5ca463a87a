//! Where a run's capture lies.

use std::path::{Path, PathBuf};
use std::time::SystemTime;

use anyhow::{Result, ensure};
use pacegate_plan::config::{CaptureKind, RelativePath};
use pacegate_plan::plan::PlannedScenario;

use crate::artifacts::matching;

const TRACE_FILE: &str = "capture.jsonl";

/// Its name in the run's folder. Readers go by the content.
pub(crate) fn capture_name(scenario: &PlannedScenario) -> String {
    let own_extension =
        scenario.capture_file.as_ref().and_then(|pattern| Path::new(pattern.as_str()).extension()?.to_str());
    match (
        scenario.capture,
        own_extension.filter(|it| it.chars().all(|letter| letter.is_ascii_alphanumeric())),
    ) {
        (CaptureKind::StandardOfIron, _) => "report.json".to_owned(),
        (CaptureKind::Mangohud, _) => "capture.csv".to_owned(),
        (CaptureKind::Inject, _) => TRACE_FILE.to_owned(),
        (CaptureKind::File, extension) => {
            extension.map_or(TRACE_FILE.to_owned(), |extension| format!("capture.{extension}"))
        }
    }
}

/// What the game gets as `{capture}`. Where we record, its own trace must not be taken for ours.
pub(crate) fn games_capture_name(scenario: &PlannedScenario) -> String {
    match scenario.capture {
        CaptureKind::Inject => "game-trace.jsonl".to_owned(),
        CaptureKind::Mangohud => TRACE_FILE.to_owned(),
        CaptureKind::File | CaptureKind::StandardOfIron => capture_name(scenario),
    }
}

/// The capture of a game that names its own file. What was there before the launch is never taken for it.
pub(crate) struct ExpectedFile {
    base: PathBuf,
    /// The tree or the home, outside which the file must not lie.
    pub bounds: PathBuf,
    pattern: String,
    before: Vec<(PathBuf, SystemTime)>,
}

impl ExpectedFile {
    pub(crate) fn new(pattern: &RelativePath, tree: &Path, cwd: &Path, home: &Path) -> Self {
        let (base, bounds, pattern) = match pattern.as_str().strip_prefix("~/") {
            Some(rest) => (home, home, rest),
            None => (cwd, tree, pattern.as_str()),
        };
        let expected = Self {
            base: base.to_owned(),
            bounds: bounds.to_owned(),
            pattern: pattern.to_owned(),
            before: Vec::new(),
        };
        Self { before: expected.matches().collect(), ..expected }
    }

    pub(crate) fn find(&self) -> Result<PathBuf> {
        let mut written: Vec<_> = self.matches().filter(|found| !self.before.contains(found)).collect();
        ensure!(written.len() == 1, "{} files that match `{}` were written", written.len(), self.pattern);
        Ok(written.remove(0).0)
    }

    fn matches(&self) -> impl Iterator<Item = (PathBuf, SystemTime)> {
        matching(&self.base, &self.pattern).filter_map(|path| {
            let modified = path.metadata().ok()?.modified().ok()?;
            Some((path, modified))
        })
    }
}
