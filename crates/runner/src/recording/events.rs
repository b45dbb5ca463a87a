//! Follows the events in a game's own trace, while our library records its frames.

use std::fs::File;
use std::io::{BufRead, BufReader, Read};
use std::path::PathBuf;

use pacegate_host::{JobUser, monotonic_ns};
use pacegate_plan::config::Marker;
use pacegate_plan::plan::PlannedScenario;
use serde::Deserialize;

use crate::linux::News;

const MAX_LINE_BYTES: u64 = 16 << 20;
const MAX_EVENTS: usize = 1_000_000;

#[derive(Deserialize)]
struct Line {
    clock_origin_ns: Option<f64>,
    interval_ms: Option<f64>,
    events: Option<std::collections::BTreeMap<String, f64>>,
}

pub(crate) struct GameEvent {
    /// The middle of the game's frame, whose ends need not fall where ours do. Without a stated clock it is
    /// when we read the line.
    pub at_ns: u64,
    pub name: String,
    pub times: f64,
}

pub(crate) struct GameEvents {
    /// Nothing, if the scenario names no event.
    path: Option<PathBuf>,
    user: JobUser,
    file: Option<BufReader<File>>,
    line: Vec<u8>,
    clock_ns: Option<f64>,
    pub seen: Vec<GameEvent>,
}

impl GameEvents {
    pub(crate) fn new(scenario: &PlannedScenario, path: Option<PathBuf>, user: &JobUser) -> Self {
        let is_needed = !scenario.require.events.is_empty()
            || scenario.markers().any(|marker| matches!(marker, Marker::Event(_)));
        let path = path.filter(|_| is_needed);
        Self { path, user: user.clone(), file: None, line: Vec::new(), clock_ns: None, seen: Vec::new() }
    }

    pub(crate) fn is_needed(&self) -> bool {
        self.path.is_some()
    }

    pub(crate) fn read_more(&mut self) {
        let Some(path) = &self.path else { return };
        self.file = self.file.take().or_else(|| self.user.open(path).ok().map(BufReader::new));
        let Some(file) = &mut self.file else { return };
        let room = |line: &[u8]| MAX_LINE_BYTES - line.len() as u64;
        while file.by_ref().take(room(&self.line)).read_until(b'\n', &mut self.line).is_ok()
            && (self.line.ends_with(b"\n") || room(&self.line) == 0)
        {
            let Ok(line) = serde_json::from_slice::<Line>(&std::mem::take(&mut self.line)) else { continue };
            let interval_ns = line.interval_ms.unwrap_or(0.0) * 1e6;
            self.clock_ns = line.clock_origin_ns.or(self.clock_ns.map(|ns| ns + interval_ns));
            let at_ns = self.clock_ns.map_or_else(monotonic_ns, |ns| (ns - interval_ns / 2.0) as u64);
            let events = line.events.into_iter().flatten().filter(|&(_, times)| times > 0.0);
            let room = MAX_EVENTS - self.seen.len();
            self.seen.extend(events.take(room).map(|(name, times)| GameEvent { at_ns, name, times }));
        }
    }

    /// When the marker first came after that time.
    pub(crate) fn time_of(&self, marker: &Marker, news: &News, after_ns: u64) -> Option<u64> {
        match marker {
            Marker::Log(text) => news.log_times.get(text)?.iter().copied().find(|&ns| ns > after_ns),
            Marker::Event(name) => {
                self.seen.iter().find(|it| it.name == *name && it.at_ns > after_ns).map(|it| it.at_ns)
            }
            Marker::Exit => None,
        }
    }
}
