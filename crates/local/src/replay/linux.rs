//! Builds the working tree and plays a plan there.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use pacegate_plan::plan::Plan;
use pacegate_plan::run::{Activity, RunRecord};
use pacegate_runner::{
    ArtifactFolder, Cancel, Display, Halt, JOB_LOG, Job, JobSource, MachineLock, Observer, Provided,
};

use super::Replay;

impl Replay {
    /// Returns the folder of artifacts, and its runs.
    pub(super) fn play(
        &mut self,
        plan: &Plan,
        tree: &Path,
        allows_disturbance: bool,
    ) -> Result<(PathBuf, Vec<RunRecord>)> {
        let (artifacts, cancel) = (ArtifactFolder::fresh(None, tree)?, Cancel(self.cancel.clone()));
        let lock = MachineLock::acquire(&cancel, || {
            (self.progress)("Waiting for another measurement on this machine to end")
        })?;
        let (display, host) = Display::at_desk(allows_disturbance);
        let scratch = tempfile::TempDir::with_prefix("pacegate-home-")?;
        let job = Job {
            plan,
            done: &[],
            source: JobSource::local(tree),
            baseline: None,
            provided: Provided::default(),
            host: &host,
            machine: &display.machine,
            artifacts: &artifacts,
            scratch: scratch.path(),
            symbols: Default::default(),
        };
        match job.run(&lock, &cancel, self) {
            // Its runs say so.
            Err(error) if matches!(error.downcast_ref(), Some(Halt::Disturbed(_))) => {}
            ended => ended.with_context(|| format!("see {}", artifacts.path(JOB_LOG).display()))?,
        }
        Ok((artifacts.path(""), artifacts.records()))
    }
}

impl Observer for Replay {
    fn phase(&mut self, _: Activity, description: &str) {
        (self.progress)(description);
    }

    fn run_ended(&mut self, _: &RunRecord) -> Result<()> {
        Ok(())
    }
}
