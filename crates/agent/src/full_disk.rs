//! Decides whose fault it is that the disk filled up during a job, and makes room for the next.

use anyhow::Result;
use bytesize::ByteSize;
use pacegate_api::AttemptEnding;
use pacegate_host::{JobUser, disk_failure};
use pacegate_runner::MachineLock;

use crate::Agent;
use crate::caches::bytes_on_disk;
use crate::spool::{Conclusion, Spool};

/// Other projects' caches are given up for a second try only if they hold this share of what the job took.
const LEAST_GAIN: f64 = 0.1;

impl Agent {
    /// Why there is too little room for a job, if so.
    pub(crate) fn disk_failure(&self) -> Option<String> {
        let mut folders = self.workspace.iter().map(|workspace| &workspace.root).chain([&self.options.data]);
        folders.find_map(|folder| disk_failure(&self.options.rules, folder))
    }

    /// Removes the job's files. Nothing, if that does not help: then something else has filled the disk.
    pub(crate) fn clear_full_disk(
        &mut self,
        project: Option<&str>,
        spool: &Spool,
        _lock: &MachineLock,
    ) -> Result<Option<Conclusion>> {
        let workspace = self.workspace.as_ref();
        let mut taken = bytes_on_disk(&spool.scratch());
        JobUser::default().remove(&spool.scratch())?;
        if let Some(workspace) = workspace {
            taken += self.options.job_user.act(|| bytes_on_disk(&workspace.scratch()));
            workspace.close()?;
        }
        taken += self.caches.remove_projects(workspace, |name| Some(name) == project)?;
        if self.disk_failure().is_some() {
            return Ok(None);
        }
        let (ending, message) = if self.caches.bytes_of_projects(workspace) as f64 > taken as f64 * LEAST_GAIN
        {
            self.caches.remove_projects(workspace, |_| true)?;
            (AttemptEnding::Interrupted, "the disk was full, so the host's caches were removed".to_owned())
        } else {
            let message = format!(
                "the job filled the host's disk: its files took {}, and were removed; have it write less, or \
                 give the host more space",
                ByteSize(taken)
            );
            (AttemptEnding::Error, message)
        };
        spool.artifacts.log(&format!("Stopped: {message}"));
        Ok(Some((ending, Some(message))))
    }
}
