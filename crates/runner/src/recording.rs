//! Records a game that knows nothing of us, with our own library or MangoHud, and stops it when that is done.

pub(crate) mod events;
pub(crate) mod pilot;
pub(crate) mod tool;

use std::path::PathBuf;
use std::time::Duration;

use anyhow::Result;
use pacegate_host::{JobUser, monotonic_ns};
use pacegate_plan::config::{CaptureKind, Marker};
use pacegate_plan::plan::PlannedScenario;
use pacegate_plan::run::{Ending, FREEZE_SECONDS, RunRecord};

use self::events::GameEvents;
pub use self::pilot::Drawer;
use self::pilot::{FREEZE_AT_TIME_OUT_SECONDS, Pilot, Step};
use self::tool::{POLL, Recorded, Tool};
use crate::linux::{Injection, Loading, Mangohud, News, Supervised};
use crate::order::Order;

/// Among a run's tools, so that a change of it marks the trend.
const TOOL_FACT: &str = "capture";
/// Added to `{seconds}` for a game that is to end by itself, since its clock starts before ours.
const EXIT_SLACK_SECONDS: f64 = 4.0;

pub(crate) struct Recording<'a> {
    scenario: &'a PlannedScenario,
    capture: PathBuf,
    tool: Box<dyn Tool>,
    pilot: Pilot<'a>,
    loading: Loading,
    events: GameEvents,
    drawers: Vec<Drawer>,
    /// Our first decision other than to wait.
    decided: Option<Step>,
    /// When we last looked before that.
    attended_ns: u64,
    /// A person ends it with Ctrl-C.
    is_by_hand: bool,
}

/// How far a recording has got. Of a game that records itself, nothing is known.
#[derive(Clone, Copy, Default)]
pub(crate) struct Progress {
    /// The warm-up began no earlier than this.
    pub loaded_ns: Option<u64>,
    /// No later frame will be judged.
    pub is_complete: bool,
}

/// What the game gets as `{seconds}`.
pub(crate) fn seconds_for_game(scenario: &PlannedScenario) -> f64 {
    let with_slack = scenario.total_seconds().ceil() + Mangohud::LOG_START_SLACK_SECONDS + EXIT_SLACK_SECONDS;
    match (scenario.capture, &scenario.start, &scenario.end) {
        (CaptureKind::File | CaptureKind::StandardOfIron, ..) => scenario.total_seconds(),
        (CaptureKind::Mangohud, None, None) | (_, _, Some(Marker::Exit)) => with_slack,
        // Nobody knows how long the load will take, and we stop the game ourselves.
        _ => scenario.timeout_seconds.ceil(),
    }
}

impl<'a> Recording<'a> {
    /// Changes `order` so that the game is recorded to `capture`. Nothing, if the game records itself.
    /// A patient recording waits out a freeze until the time-out.
    pub(crate) fn set_up(
        scenario: &'a PlannedScenario,
        is_patient: bool,
        capture: PathBuf,
        user: &JobUser,
        order: &mut Order,
    ) -> Result<Option<Self>> {
        let loading = Loading::new(scenario, user, order);
        let (tool, slack_seconds): (Box<dyn Tool>, f64) = match scenario.capture {
            CaptureKind::Inject => (Box::new(Injection::set_up(scenario, user, order)?), 0.0),
            CaptureKind::Mangohud => {
                (Box::new(Mangohud::set_up(scenario, user, order)?), Mangohud::LOG_START_SLACK_SECONDS)
            }
            CaptureKind::File | CaptureKind::StandardOfIron => return Ok(None),
        };
        order.may_leave_first = true;
        // A tool's slack is our own doing, and must not count against the scenario's time-out.
        order.timeout_seconds = order.timeout_seconds.map(|seconds| seconds + 2.0 * slack_seconds);
        Ok(Some(Self {
            scenario,
            capture,
            tool,
            pilot: Pilot { scenario, slack_seconds, is_patient },
            loading,
            events: GameEvents::new(scenario, order.env.get("PACEGATE_CAPTURE").map(PathBuf::from), user),
            drawers: Vec::new(),
            decided: None,
            attended_ns: 0,
            is_by_hand: false,
        }))
    }

    pub(crate) fn ended_by_hand(self) -> Self {
        Self { is_by_hand: true, ..self }
    }

    /// How long until the next call, or nothing if the game is to be stopped.
    pub(crate) fn attend(
        &mut self,
        process: &Supervised,
        show: &mut impl FnMut(&Drawer),
    ) -> Option<Duration> {
        let polled = self.poll(&process.news);
        if self.decided.is_none() {
            self.attended_ns = monotonic_ns();
            let (start_ns, end_ns) = self.marker_times(&process.news);
            let step = match (polled, self.pilot.choose(&self.drawers)) {
                (Err(error), _) => Step::Refuse(format!("{error:#}")),
                (_, Err(several)) => Step::Refuse(several),
                (_, Ok(None)) => self
                    .loading
                    .check(process.news.root, self.attended_ns, start_ns.is_some(), &self.drawers)
                    .map_or(Step::Wait, Step::Refuse),
                (_, Ok(Some(drawer))) => {
                    show(drawer);
                    match self.pilot.step(drawer, self.attended_ns, end_ns, self.tool.is_one_preparing()) {
                        Step::Complete => {
                            self.rival(drawer, process.news.root).map_or(Step::Complete, Step::Refuse)
                        }
                        step => step,
                    }
                }
            };
            self.decided = (step != Step::Wait).then_some(step);
        }
        match self.decided {
            None => Some(self.tool.patience(self.calm())),
            Some(Step::Complete) => (!self.tool.wind_up()).then_some(POLL),
            Some(_) => None,
        }
    }

    /// An event's time may be when we read it, so a scenario that has any is followed closely throughout.
    fn calm(&self) -> Duration {
        let drawer = self.pilot.choose(&self.drawers).ok().flatten().filter(|_| !self.events.is_needed());
        Duration::from_secs_f64(drawer.map_or(0.0, |it| self.pilot.calm_seconds(it, self.attended_ns)))
            .max(POLL)
    }

    /// `has_wound_up` is whether [`Self::attend`] has said that the game is to be stopped.
    pub(crate) fn progress(&self, news: &News, has_wound_up: bool) -> Progress {
        let drawer = self.pilot.choose(&self.drawers).ok().flatten().filter(|it| it.loaded_ns.is_some());
        Progress {
            loaded_ns: drawer.zip(self.marker_times(news).0).map(|(it, start_ns)| it.first_ns.max(start_ns)),
            is_complete: has_wound_up
                && self.decided == Some(Step::Complete)
                && drawer.is_some_and(|it| it.ended.is_none()),
        }
    }

    /// What drew may be only a launcher, if another process uses graphics and showed us no frame.
    fn rival(&self, drawer: &Drawer, root: Option<u32>) -> Option<String> {
        if self.scenario.program.is_some() {
            return None;
        }
        let preparing = || self.tool.is_one_preparing().then(|| "another has yet to show a frame".to_owned());
        let rival = self.loading.unhooked_graphics(root).or_else(preparing)?;
        Some(format!(
            "`{0}` drew, but it is not the only program that uses graphics: {rival}. If `{0}` is the game, \
             choose it with `program`",
            drawer.name
        ))
    }

    /// From the end of the load until we last looked.
    pub(crate) fn played_seconds(&self) -> Option<f64> {
        let loaded_ns = self.pilot.choose(&self.drawers).ok()??.loaded_ns?;
        Some(
            (self.attended_ns.saturating_sub(loaded_ns) as f64 / 1e9 - self.scenario.warmup_seconds).max(0.0),
        )
    }

    fn poll(&mut self, news: &News) -> Result<()> {
        let Some(root) = news.root else { return Ok(()) };
        self.events.read_more();
        self.drawers = self.tool.poll(root, self.marker_times(news).0)?;
        for drawer in &mut self.drawers {
            if let Some((_, ending)) = &mut drawer.ended {
                *ending = news.endings.get(&drawer.pid).unwrap_or(ending).clone();
            }
        }
        Ok(())
    }

    /// When `start` and `end` came. With no `start`, that was at the beginning.
    fn marker_times(&self, news: &News) -> (Option<u64>, Option<u64>) {
        let first = |marker: &Marker, after_ns: u64| self.events.time_of(marker, news, after_ns);
        let start_ns = self.scenario.start.as_ref().map_or(Some(0), |start| first(start, 0));
        let first_frame_ns = self.pilot.choose(&self.drawers).ok().flatten().map(|drawer| drawer.first_ns);
        let from_ns = if self.scenario.start.is_some() { start_ns } else { first_frame_ns };
        (start_ns, self.scenario.end.as_ref().zip(from_ns).and_then(|(end, from_ns)| first(end, from_ns)))
    }

    /// Writes the capture, and corrects the record's ending by what we know of the program that drew.
    pub(crate) fn finish(mut self, news: &News, record: &mut RunRecord) -> Result<()> {
        if self.is_by_hand && record.ending == Ending::Cancelled {
            let drawer = self.pilot.choose(&self.drawers).ok().flatten().filter(|it| it.ended.is_none());
            let frozen = drawer.and_then(|it| self.pilot.stall(it, self.attended_ns, FREEZE_SECONDS));
            record.ending = frozen.unwrap_or(Ending::Stopped);
        }
        // Those that we ended ourselves have not crashed.
        let was_stopped = matches!(
            record.ending,
            Ending::Stopped | Ending::Cancelled | Ending::TimedOut { .. } | Ending::Frozen { .. }
        );
        // The supervisor keeps the time-out by itself, so we may already have seen the game end because of it.
        let timed_out_ns = match record.ending {
            Ending::TimedOut { seconds } => news.started_ns.map(|ns| ns + (seconds * 1e9) as u64),
            _ => None,
        };
        let has_ended =
            |it: &&Drawer| it.ended.as_ref().is_some_and(|(ns, _)| *ns < timed_out_ns.unwrap_or(u64::MAX));
        let ended_before: Vec<usize> = self.drawers.iter().filter(has_ended).map(|it| it.id).collect();
        let polled = self.poll(news).map_err(|error| format!("{error:#}"));
        record.tools.set(TOOL_FACT, self.tool.name());
        let chosen = polled.and_then(|()| self.pilot.choose(&self.drawers));
        let drawer = chosen.clone().ok().flatten();
        let own_ending =
            drawer.filter(|it| !was_stopped || ended_before.contains(&it.id)).and_then(|it| it.ended.clone());
        // The game may have ended by itself while its last screenshot was taken.
        let is_cut = was_stopped || self.decided == Some(Step::Complete);
        let is_clean = record.ending.problem().is_none();
        let is_late = matches!(record.ending, Ending::TimedOut { .. });

        record.ending = match (chosen, self.decided.take(), own_ending) {
            _ if record.ending == Ending::Cancelled || record.ending.is_hosts_fault() => {
                record.ending.clone()
            }
            (Err(reason), ..) | (_, Some(Step::Refuse(reason)), _) => Ending::NotRecorded { reason },
            (Ok(None), ..) => match self.loading.why_no_frames(&self.drawers, &record.ending) {
                Some(reason) => Ending::NotRecorded { reason },
                None => record.ending.clone(),
            },
            (_, Some(Step::Frozen { seconds }), _) => Ending::Frozen { seconds },
            (.., Some((_, own))) if is_clean || is_late => own,
            (Ok(Some(drawer)), ..) if is_late => self
                .pilot
                .stall(drawer, self.attended_ns, FREEZE_AT_TIME_OUT_SECONDS)
                .unwrap_or(record.ending.clone()),
            _ => record.ending.clone(),
        };

        let Some(drawer) = drawer else { return Ok(()) };
        let (start_ns, end_ns) = self.marker_times(news);
        let recorded = Recorded {
            capture: &self.capture,
            start_ns: start_ns.unwrap_or(0),
            until_ns: end_ns.or(is_cut.then_some(self.attended_ns)).unwrap_or(u64::MAX),
            has_frozen: matches!(record.ending, Ending::Frozen { .. }),
            events: &self.events,
        };
        self.tool.write(drawer.id, &recorded, record)
    }
}
