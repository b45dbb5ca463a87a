//! Diffs of files, folders, running games and stored runs.

use std::path::Path;

use anyhow::{Result, ensure};
use pacegate_analysis::diff::{self, Diff, MAX_RUNS_A_SIDE, Method, Sketch};
use pacegate_api::DiffQuery;
use pacegate_capture::ReadError;
use pacegate_core::criteria::Criteria;
use pacegate_core::text::check_name;

use crate::{Desk, Reading, Source, files};

/// A job's artifacts hold these beside its captures.
const OTHER_FOLDERS: [&str; 4] = ["spikes", "inputs", "files", "baseline"];

impl Desk {
    pub fn diff(&self, before: &Source, after: &Source, reading: &Reading) -> Result<Diff> {
        let before = self.sketches(before, reading)?;
        Ok(diff::diff(&before, &self.sketches(after, &like(&before[0], reading))?, Method::Once))
    }

    pub fn diff_commits(&self, project: &str, query: &DiffQuery) -> Result<Vec<Diff>> {
        check_name("project", project).map_err(anyhow::Error::msg)?;
        Ok(self.lab.query(&format!("projects/{project}/diff"), query)?)
    }

    /// At least one.
    pub(crate) fn sketches(&self, source: &Source, reading: &Reading) -> Result<Vec<Sketch>> {
        match source {
            Source::Run(id) => Ok(vec![self.lab.get(&format!("runs/{id}/sketch"))?]),
            Source::Path(folder) if folder.is_dir() => self.sketches_in(folder, reading),
            _ => Ok(vec![Sketch::of(&*self.study(source, reading)?)]),
        }
    }

    /// What is no capture is passed over, as is the Chrome trace that the recorder saves beside one.
    fn sketches_in(&self, folder: &Path, reading: &Reading) -> Result<Vec<Sketch>> {
        let mut sketches = Vec::new();
        for path in files::gather(&[folder.to_owned()])?.into_iter().map(|file| file.path) {
            let is_aside =
                path.strip_prefix(folder)?.iter().any(|part| OTHER_FOLDERS.iter().any(|name| part == *name));
            let is_copy = path
                .to_str()
                .and_then(|name| name.strip_suffix(".chrome.json"))
                .is_some_and(|stem| Path::new(&format!("{stem}.jsonl")).exists());
            match (!is_aside && !is_copy).then(|| self.study(&Source::Path(path), reading)) {
                Some(Ok(study)) => sketches.push(Sketch::of(&study)),
                Some(Err(error)) if !matches!(error.downcast_ref(), Some(ReadError::NoCapture(_))) => {
                    return Err(error);
                }
                _ => {}
            }
            ensure!(
                sketches.len() <= MAX_RUNS_A_SIDE,
                "{} holds more than {MAX_RUNS_A_SIDE} captures",
                folder.display()
            );
        }
        ensure!(!sketches.is_empty(), "{} holds no capture", folder.display());
        Ok(sketches)
    }
}

/// A stored baseline's budget says which frames are slow on the other side too.
pub(crate) fn like(baseline: &Sketch, reading: &Reading) -> Reading {
    if baseline.run_id.is_none() || reading.criteria != Criteria::default() {
        return reading.clone();
    }
    Reading { criteria: Criteria { fps: Some(baseline.fps), ..Criteria::default() }, ..reading.clone() }
}
