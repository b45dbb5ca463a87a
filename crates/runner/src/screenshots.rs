//! Takes screenshots of the game's window, and never while a judged frame is drawn.
//!
//! A judged launch gives at most two: one well inside the warm-up, and one after the last judged frame. The launch
//! that fills the caches is filmed throughout, and gives the rest.

mod album;
mod film;
mod safe_moments;
mod shutter;

use std::path::PathBuf;
use std::time::Duration;

use pacegate_host::{JobUser, Machine, monotonic_ns};
use pacegate_plan::config::Marker;
use pacegate_plan::plan::PlannedScenario;
use pacegate_plan::run::screenshot::{Moment, NoScreenshot};

pub(crate) use self::album::Album;
use self::film::{Film, Landmarks};
use self::safe_moments::{WarmUp, ns};
use self::shutter::Shutter;
use crate::linux::News;
use crate::recording::Progress;
use crate::recording::events::GameEvents;

const FILM_INTERVAL: Duration = Duration::from_millis(250);
/// While the game is kept running for its last screenshot.
const LAST_POLL: Duration = Duration::from_millis(10);
const LAST_PATIENCE_SECONDS: f64 = 2.0;

pub(crate) trait Camera {
    /// Called all through a launch, with how far the recording has got if there is one. Returns how soon it must be
    /// called again. Once the recording is complete, the game is stopped when that is never.
    fn attend(&mut self, news: &News, progress: Progress) -> Option<Duration>;

    fn finish(self: Box<Self>, news: &News) -> Album;
}

pub(crate) fn for_judged_launch<'a>(
    scenario: &'a PlannedScenario,
    machine: &Machine,
) -> Box<dyn Camera + 'a> {
    Box::new(BesideFrames {
        scenario,
        shutter: Shutter::new(machine),
        album: Album::default(),
        taking: None,
        loaded_ns: 0,
    })
}

/// `trace` is where the game writes its own events.
pub(crate) fn for_priming<'a>(
    scenario: &'a PlannedScenario,
    machine: &Machine,
    trace: Option<PathBuf>,
    user: &JobUser,
) -> Box<dyn Camera + 'a> {
    Box::new(Throughout {
        scenario,
        shutter: Shutter::new(machine),
        events: GameEvents::new(scenario, trace, user),
        film: Film::default(),
        loaded_ns: None,
        next_ns: 0,
    })
}

struct BesideFrames<'a> {
    scenario: &'a PlannedScenario,
    shutter: Shutter,
    album: Album,
    /// The last that was begun, with its deadline.
    taking: Option<(Moment, u64)>,
    loaded_ns: u64,
}

impl Camera for BesideFrames<'_> {
    fn attend(&mut self, news: &News, progress: Progress) -> Option<Duration> {
        let (root, now_ns) = (news.root?, monotonic_ns());
        self.loaded_ns = progress.loaded_ns?;
        self.collect();
        let warm_up = WarmUp::new(self.loaded_ns, self.scenario.warmup_seconds);
        let due = match &self.taking {
            Some((Moment::End, deadline_ns)) => {
                return (self.shutter.is_open() && now_ns < *deadline_ns).then_some(LAST_POLL);
            }
            _ if progress.is_complete => Some((Moment::End, now_ns + ns(LAST_PATIENCE_SECONDS))),
            None => warm_up.deadline_ns(now_ns).map(|deadline_ns| (Moment::Start, deadline_ns)),
            Some(_) => None,
        };
        let (_, deadline_ns) = self.taking.insert(due?);
        self.shutter.open(root, *deadline_ns);
        Some(LAST_POLL)
    }

    fn finish(mut self: Box<Self>, _: &News) -> Album {
        self.collect();
        // A game may well stop drawing before and after its judged frames.
        let why = self.shutter.trouble().filter(|why| *why != NoScreenshot::NeverDrawn);
        self.album.or_because(why.unwrap_or(NoScreenshot::NoSafeMoment))
    }
}

impl BesideFrames<'_> {
    fn collect(&mut self) {
        if let Some((still, (moment, _))) = self.shutter.take().zip(self.taking.clone()) {
            self.album.add(moment, false, self.loaded_ns + ns(self.scenario.warmup_seconds), &still);
        }
    }
}

struct Throughout<'a> {
    scenario: &'a PlannedScenario,
    shutter: Shutter,
    events: GameEvents,
    film: Film,
    loaded_ns: Option<u64>,
    next_ns: u64,
}

impl Camera for Throughout<'_> {
    fn attend(&mut self, news: &News, progress: Progress) -> Option<Duration> {
        self.loaded_ns = progress.loaded_ns;
        self.collect(news);
        let now_ns = monotonic_ns();
        if let Some(root) = news.root.filter(|_| !self.shutter.is_open() && now_ns >= self.next_ns) {
            self.shutter.open(root, u64::MAX);
            self.next_ns = now_ns + FILM_INTERVAL.as_nanos() as u64;
        }
        (!progress.is_complete).then_some(FILM_INTERVAL / 4)
    }

    fn finish(mut self: Box<Self>, news: &News) -> Album {
        self.collect(news);
        let (landmarks, mut album) = (self.landmarks(news), Album::default());
        for (moment, still) in self.film.choose(&landmarks) {
            album.add(moment, true, landmarks.start_ns, still);
        }
        album.or_because(self.shutter.trouble().unwrap_or(NoScreenshot::NoWindow))
    }
}

impl Throughout<'_> {
    fn collect(&mut self, news: &News) {
        self.events.read_more();
        if let Some(still) = self.shutter.take() {
            self.film.add(still, &self.landmarks(news));
        }
    }

    fn landmarks(&self, news: &News) -> Landmarks {
        let scenario = self.scenario;
        let time_of = |marker: &Marker, after_ns| self.events.time_of(marker, news, after_ns);
        let marked_ns = scenario.start.as_ref().and_then(|start| time_of(start, 0));
        let (first_ns, last_ns) = self.film.span_ns();
        // A game that records itself and has no markers plays for its last seconds, after a load of any length.
        let played_ns = if scenario.end.is_none() { ns(scenario.total_seconds()) } else { u64::MAX };
        let loaded_ns =
            self.loaded_ns.or(marked_ns).unwrap_or(first_ns.max(last_ns.saturating_sub(played_ns)));
        let start_ns = loaded_ns + ns(scenario.warmup_seconds);
        let sections = scenario.sections.iter().filter_map(|section| {
            let from_ns = time_of(&section.start, 0)?;
            let to_ns = section.end.as_ref().and_then(|end| time_of(end, from_ns)).unwrap_or(u64::MAX);
            Some((section.name.to_string(), from_ns.max(start_ns).min(to_ns)..to_ns))
        });
        Landmarks {
            start_ns,
            end_ns: scenario.end.as_ref().and_then(|end| time_of(end, loaded_ns)).unwrap_or(u64::MAX),
            sections: sections.collect(),
        }
    }
}
