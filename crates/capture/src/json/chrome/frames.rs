//! Cuts marks into frames, and charges each frame's time to the innermost span: self time.

use std::collections::BTreeSet;

use indexmap::{IndexMap, IndexSet};
use itertools::Itertools;
use pacegate_frames::capture::{Capture, NamedValues, Span};
use pacegate_frames::category::Category;
use pacegate_frames::detail::SpanText;
use pacegate_frames::statistics::upper_median;
use pacegate_frames::text::decimal;
use pacegate_plan::run::FREEZE_SECONDS;

use super::Track;
use super::marker::Marker;
use super::marks::{Kind, Mark};
use crate::clock::USUAL_FRAME_MS;
use crate::{ReadError, Result, Sink, SpanSink, is_work_time, push_frame, push_named};

/// A last frame that is shorter may be the game's shutdown.
const HANG_SECONDS: f64 = 1.0;
const FRAMES_TO_DOUBT_UNIT: usize = 30;
const MAX_DEPTH: usize = 4096;
const MAX_BUSY_TRACKS: usize = 1024;
/// For each of jobs, events and counts, in all. A very long trace keeps the largest of each frame.
const MAX_KEPT_VALUES: usize = 4_000_000;

pub(super) struct Cutter<'t, 's> {
    capture: Capture,
    marker: Marker,
    names: &'t IndexSet<String>,
    categories: &'t [Option<Category>],
    labels: Vec<String>,
    is_gpu: Vec<bool>,
    sink: SpanSink<'s>,
    /// The tracks that have an open span.
    busy: IndexMap<u32, Stack>,
    /// When the first frame started, and the current one.
    starts_us: Option<(f64, f64)>,
    /// Of each marker so far. Infinite while it is open.
    marker_lengths_us: Vec<f64>,
    jobs: Tally,
    /// The names whose whole time is wanted, beside their self time.
    totalled: BTreeSet<u32>,
    job_totals: Tally,
    events: Tally,
    counts: Tally,
    gpu_us: f64,
    is_thinned: bool,
    /// Work that the marker's thread began after the latest marker's end, such as a shutdown.
    has_moved_on: bool,
    /// The start of the latest marker that never ends.
    unclosed_us: Option<f64>,
}

#[derive(Default)]
struct Stack {
    open: Vec<Open>,
    charged_until_us: f64,
}

struct Open {
    name: u32,
    start_us: f64,
    /// Infinite until its end is seen.
    end_us: f64,
    marker_of: Option<usize>,
}

/// One frame's values, by name.
struct Tally {
    values: Vec<Option<f64>>,
    touched: Vec<u32>,
}

impl<'t, 's> Cutter<'t, 's> {
    pub(super) fn new(
        capture: Capture,
        marker: Marker,
        names: &'t IndexSet<String>,
        categories: &'t [Option<Category>],
        tracks: &[Track],
        sink: SpanSink<'s>,
    ) -> Self {
        let tally = || Tally { values: vec![None; names.len()], touched: Vec::new() };
        Self {
            capture,
            marker,
            names,
            categories,
            labels: distinct_labels(tracks),
            is_gpu: tracks.iter().map(Track::is_gpu).collect(),
            sink,
            busy: IndexMap::new(),
            starts_us: None,
            marker_lengths_us: Vec::new(),
            jobs: tally(),
            totalled: BTreeSet::new(),
            job_totals: tally(),
            events: tally(),
            counts: tally(),
            gpu_us: 0.0,
            is_thinned: false,
            has_moved_on: false,
            unclosed_us: None,
        }
    }

    pub(super) fn total(&mut self, jobs: &BTreeSet<String>) {
        self.totalled
            .extend(jobs.iter().filter_map(|job| self.names.get_index_of(job)).map(|name| name as u32));
    }

    fn is_on_markers_track(&self, mark: &Mark) -> bool {
        self.marker.track.is_none_or(|track| track == mark.track)
    }

    /// Takes note of a span that never ends.
    pub(super) fn add_unclosed(&mut self, mark: Mark) {
        if mark.name == self.marker.name && self.is_on_markers_track(&mark) {
            self.unclosed_us = Some(mark.at_us);
        }
    }

    pub(super) fn add(&mut self, mark: Mark) -> Result<()> {
        let length_us = if mark.kind == Kind::Begin { f64::INFINITY } else { mark.value };
        let is_span = matches!(mark.kind, Kind::Whole | Kind::Begin);
        let open = self.busy.get(&mark.track).map_or(&[][..], |stack| &stack.open);
        let is_inside_marker = |until_us: f64| {
            open.iter()
                .take(8)
                .any(|it| it.marker_of.is_some() && it.end_us > mark.at_us && it.end_us >= until_us)
        };
        let wants_instant = || self.marker.instant_tracks.contains(&mark.track);
        let is_marker = mark.name == self.marker.name
            && self.is_on_markers_track(&mark)
            && if wants_instant() { mark.kind == Kind::Instant } else { is_span }
            && !is_inside_marker(mark.at_us + length_us);
        if is_span
            && self.is_on_markers_track(&mark)
            && self.marker.instant_tracks.is_empty()
            && !is_inside_marker(mark.at_us)
        {
            self.has_moved_on = !is_marker;
        }
        let marker_of = is_marker.then_some(self.marker_lengths_us.len());
        if is_marker {
            self.start_frame(mark.at_us)?;
            self.marker_lengths_us.push(length_us);
        }
        match mark.kind {
            Kind::Instant if mark.name == self.marker.name => {}
            Kind::Instant => self.events.merge(mark.name, 1.0, |a, b| a + b),
            Kind::Counter => self.counts.merge(mark.name, mark.value, f64::max),
            Kind::End => {
                let stack = self.busy.get_mut(&mark.track);
                if let Some(open) =
                    stack.and_then(|stack| stack.open.iter_mut().rfind(|open| open.end_us.is_infinite()))
                {
                    open.end_us = mark.at_us;
                    open.marker_of
                        .inspect(|&frame| self.marker_lengths_us[frame] = mark.at_us - open.start_us);
                }
                self.charge(mark.track, mark.at_us);
            }
            Kind::Whole | Kind::Begin => {
                self.open(
                    mark.track,
                    Open { name: mark.name, start_us: mark.at_us, end_us: mark.at_us + length_us, marker_of },
                )?;
            }
        }
        Ok(())
    }

    fn open(&mut self, track: u32, span: Open) -> Result<()> {
        self.charge(track, span.start_us);
        if self.busy.len() >= MAX_BUSY_TRACKS {
            self.charge_all(span.start_us);
        }
        let is_crowded = self.busy.len() >= MAX_BUSY_TRACKS;
        let stack = self.busy.entry(track).or_default();
        if is_crowded || stack.open.len() == MAX_DEPTH {
            return Err(ReadError::PastLimit(format!(
                "{MAX_BUSY_TRACKS} tracks at work at once, each {MAX_DEPTH} spans deep"
            )));
        }
        stack.charged_until_us = span.start_us;
        stack.open.push(span);
        Ok(())
    }

    fn charge(&mut self, track: u32, now_us: f64) {
        let Some(stack) = self.busy.get_mut(&track) else { return };
        while let Some(innermost) = stack.open.last() {
            let self_us = innermost.end_us.min(now_us) - stack.charged_until_us;
            if self_us > 0.0 {
                stack.charged_until_us = innermost.end_us.min(now_us);
                if self.is_gpu[track as usize] {
                    self.gpu_us += self_us;
                } else {
                    self.jobs.merge(innermost.name, self_us / 1000.0, |a, b| a + b);
                }
                for &name in self.totalled.iter().filter(|&&name| stack.open.iter().any(|it| it.name == name))
                {
                    self.job_totals.merge(name, self_us / 1000.0, |a, b| a + b);
                }
            }
            if innermost.end_us > now_us {
                return;
            }
            if let Some((sink, (origin_us, _))) = self.sink.as_mut().zip(self.starts_us) {
                let (name, track) = (&self.names[innermost.name as usize], &self.labels[track as usize]);
                let category = self.categories[innermost.name as usize];
                let start_ms = (innermost.start_us - origin_us) / 1000.0;
                let duration_ms = (innermost.end_us - innermost.start_us) / 1000.0;
                match sink {
                    Sink::Whole(spans) => spans.push(Span {
                        name: name.clone(),
                        track: track.clone(),
                        start_ms,
                        duration_ms,
                        more: category
                            .map(|it| ("category".to_owned(), it.to_string().into()))
                            .into_iter()
                            .collect(),
                    }),
                    Sink::Verdict => {}
                    Sink::Packed(detail) => {
                        detail.add_span(
                            SpanText { name, track, category, ..SpanText::default() },
                            start_ms,
                            duration_ms,
                        );
                    }
                }
            }
            stack.open.pop();
        }
    }

    fn charge_all(&mut self, now_us: f64) {
        for index in 0..self.busy.len() {
            self.charge(*self.busy.get_index(index).map_or(&0, |(track, _)| track), now_us);
        }
        self.busy.retain(|_, stack| !stack.open.is_empty());
    }

    /// What came before the first marker belongs to no frame.
    fn start_frame(&mut self, now_us: f64) -> Result<()> {
        self.charge_all(now_us);
        let frame = self
            .starts_us
            .map(|(_, start_us)| push_frame(&mut self.capture, (now_us - start_us) / 1000.0))
            .transpose()?;
        self.starts_us = Some((self.starts_us.map_or(now_us, |(origin_us, _)| origin_us), now_us));
        let gpu_ms = Some(std::mem::take(&mut self.gpu_us) / 1000.0).filter(is_work_time);
        frame.zip(gpu_ms).inspect(|&(frame, ms)| self.capture.gpu_ms.set(frame, ms));

        let most = (MAX_KEPT_VALUES / self.marker.count).max(1);
        let Capture { phases, events, counts, job_totals, .. } = &mut self.capture;
        for (tally, table) in
            [(&mut self.jobs, phases), (&mut self.events, events), (&mut self.counts, counts)]
        {
            self.is_thinned |= frame.is_some() && tally.touched.len() > most;
            tally.empty_into(table, frame, most, self.names)?;
        }
        self.job_totals.empty_into(job_totals, frame, usize::MAX, self.names)
    }

    /// Checks the time from the last marker to the trace's end, which is in no frame.
    fn check_end(&mut self, end_us: f64, usual_ms: f64) {
        let Some((origin_us, last_us)) = self.starts_us else { return };
        let unclosed_us = self.unclosed_us.filter(|&start_us| start_us > last_us);
        let from_us = unclosed_us.unwrap_or(last_us);
        let (from, seconds) = ((from_us - origin_us) / 1e6, (end_us - from_us) / 1e6);
        let told = format!(
            "the last frame starts at {from:.2} s, and no other follows in the {seconds:.2} s that the trace goes on"
        );
        let own_seconds = self.marker_lengths_us.last().map_or(0.0, |us| us / 1e6);
        let is_shutting_down = self.has_moved_on && unclosed_us.is_none() && own_seconds < HANG_SECONDS;
        if seconds >= if is_shutting_down { FREEZE_SECONDS } else { HANG_SECONDS } {
            self.capture.flaws.push(format!("{told}, so the game may have hung"));
        } else if seconds * 1000.0 > 3.0 * usual_ms {
            self.capture.notes.push(told);
        }
    }

    pub(super) fn finish(mut self, end_us: f64) -> Capture {
        self.charge_all(f64::MAX);
        match upper_median(self.capture.interval_ms.iter().copied()) {
            Some(ms)
                if self.capture.interval_ms.len() >= FRAMES_TO_DOUBT_UNIT
                    && !USUAL_FRAME_MS.contains(&ms) =>
            {
                let unit = if ms > 1.0 { "nanoseconds" } else { "milliseconds or seconds" };
                self.capture.flaws.push(format!(
                    "its frames take about {} ms, so the unit of `ts` may be {unit}; it must be microseconds",
                    decimal(ms, 6)
                ));
            }
            Some(ms) => self.check_end(end_us, ms),
            None => {}
        }
        let mut capture = self.capture;
        for (frame, length_us) in
            self.marker_lengths_us.into_iter().take(capture.interval_ms.len()).enumerate()
        {
            Some(length_us / 1000.0).filter(is_work_time).inspect(|&ms| capture.cpu_ms.set(frame, ms));
        }
        if self.is_thinned {
            capture.notes.push(
                "the trace is so long that only the largest jobs, events and counts of each frame were kept"
                    .to_owned(),
            );
        }
        capture
    }
}

/// A pool's threads often share a name, and their spans must not be nested in each other.
fn distinct_labels(tracks: &[Track]) -> Vec<String> {
    let uses = tracks.iter().map(Track::label).counts();
    let label = |track: &Track| match track.label() {
        shared if uses[&shared] > 1 => format!("{shared} ({}:{})", track.pid, track.tid),
        own => own,
    };
    tracks.iter().map(label).collect()
}

impl Tally {
    fn merge(&mut self, name: u32, value: f64, combine: fn(f64, f64) -> f64) {
        let slot = &mut self.values[name as usize];
        self.touched.extend(slot.is_none().then_some(name));
        *slot = Some(slot.map_or(value, |earlier| combine(earlier, value)));
    }

    fn empty_into(
        &mut self,
        table: &mut NamedValues,
        frame: Option<usize>,
        most: usize,
        names: &IndexSet<String>,
    ) -> Result<()> {
        let mut taken: Vec<(u32, f64)> = self
            .touched
            .drain(..)
            .filter_map(|name| Some((name, self.values[name as usize].take()?)))
            .collect();
        let Some(frame) = frame else { return Ok(()) };
        if taken.len() > most {
            taken.select_nth_unstable_by(most, |a, b| b.1.total_cmp(&a.1));
        }
        taken
            .into_iter()
            .take(most)
            .try_for_each(|(name, value)| push_named(table, frame, &names[name as usize], value))
    }
}
