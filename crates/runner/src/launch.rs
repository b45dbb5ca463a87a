//! Plays a game once, with the host watched, and says in its record how that went.

use anyhow::Result;
use pacegate_hardware::profile::Qualification;
use pacegate_host::{Machine, Watch};
use pacegate_plan::run::{HostGpu, RunRecord};

use crate::order::Order;
use crate::recording::{Drawer, Recording};
use crate::shell::Shell;

pub(crate) struct Launch<'a> {
    pub shell: &'a Shell<'a>,
    pub machine: &'a Machine,
    pub host: &'a Qualification,
    /// How long the game plays after it has loaded, if that is known.
    pub playing_seconds: f64,
}

impl Launch<'_> {
    /// `show` is called several times a second while a recording has frames.
    pub(crate) fn play(
        &self,
        order: Order,
        mut recording: Option<Recording>,
        record: &mut RunRecord,
        mut show: impl FnMut(&Drawer),
    ) -> Result<()> {
        let mut watch = Watch::start(self.machine, &self.host.rules);
        let mut process = self.shell.start(order)?;
        watch.follow(process.pid());
        let report = self.shell.wait(&mut process, |process| {
            let patience = watch.tick();
            let Some(recording) = &mut recording else { return Some(patience) };
            recording.attend(process, &mut show).map(|own| own.min(patience))
        })?;
        let played_seconds = recording.as_ref().and_then(Recording::played_seconds);
        record.timeline = Some(watch.finish(played_seconds.unwrap_or(self.playing_seconds)));
        (record.ending, record.lived_seconds) = (report.ending, report.lived_seconds);
        if let Some(recording) = recording {
            record.observed.host_gpu = HostGpu::of(self.host);
            recording.finish(&process.news, record)?;
        }
        record.observed.log_times = std::mem::take(&mut process.news.log_times);
        record.observed.last_lines = std::mem::take(&mut process.news.last_lines);
        Ok(())
    }
}
