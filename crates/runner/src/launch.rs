//! Plays a game once, with the host watched, and says in its record how that went.

use anyhow::Result;
use pacegate_hardware::profile::Qualification;
use pacegate_host::{Machine, Watch};
use pacegate_plan::run::{HostGpu, RunRecord};

use crate::linux::Sampler;
use crate::order::Order;
use crate::recording::{Drawer, Progress, Recording};
use crate::screenshots::{Album, Camera};
use crate::shell::Shell;

pub(crate) struct Launch<'a> {
    pub shell: &'a Shell<'a>,
    pub machine: &'a Machine,
    pub host: &'a Qualification,
    /// How long the game plays after it has loaded, if that is known.
    pub playing_seconds: f64,
    /// Is given the pid of the game's supervisor.
    pub start_sampler: &'a dyn Fn(u32) -> Option<Sampler>,
}

impl Launch<'_> {
    /// `show` is called several times a second while a recording has frames.
    pub(crate) fn play(
        &self,
        order: Order,
        mut recording: Option<Recording>,
        mut camera: Box<dyn Camera + '_>,
        record: &mut RunRecord,
        mut show: impl FnMut(&Drawer),
    ) -> Result<(Album, Option<Sampler>)> {
        let mut watch = Watch::start(self.machine, &self.host.rules);
        let (mut process, sampler) = self.shell.start_after(order, self.start_sampler)?;
        sampler.iter().filter_map(Sampler::pid).for_each(|pid| watch.excuse(pid));
        watch.follow(process.pid());
        watch.expect_play(self.playing_seconds);
        let report = self.shell.wait(&mut process, |process| {
            watch.meter(process.news.root, None);
            let patience = watch.tick();
            let (own, progress) = match &mut recording {
                Some(recording) => {
                    let own = recording.attend(process, &mut show);
                    (own, recording.progress(&process.news, own.is_none()))
                }
                None => (Some(patience), Progress::default()),
            };
            if own.is_none() && !progress.is_complete {
                return None;
            }
            let cameras = camera.attend(&process.news, progress);
            own.into_iter().chain(cameras).min().map(|soonest| soonest.min(patience))
        })?;
        let played_seconds = recording.as_ref().and_then(Recording::played_seconds);
        watch.meter(process.news.root, process.news.largest_mib);
        record.observed.started_ns = process.news.started_ns;
        record.timeline = Some(watch.finish(played_seconds.unwrap_or(self.playing_seconds)));
        (record.ending, record.lived_seconds) = (report.ending, report.lived_seconds);
        if let Some(recording) = recording {
            record.observed.host_gpu = HostGpu::of(self.host);
            recording.finish(&process.news, record)?;
        }
        let album = camera.finish(&process.news);
        record.observed.log_times = std::mem::take(&mut process.news.log_times);
        record.observed.last_lines = std::mem::take(&mut process.news.last_lines);
        Ok((album, sampler))
    }
}
