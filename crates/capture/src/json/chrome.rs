//! Chrome's Trace Event format. It knows nothing of frames, and its events come in any order, so they are
//! first boiled down to marks, then sorted by time, and then cut into frames at one marker.

mod frames;
mod marker;
mod marks;

use std::borrow::Cow;
use std::collections::{BTreeMap, HashMap};
use std::fmt::Write;

use indexmap::{IndexMap, IndexSet};
use pacegate_frames::capture::Capture;
use pacegate_frames::category::Category;
use pacegate_frames::choices::Choices;
use pacegate_frames::detail::{OTHER_NAMES, is_gpu_track};
use pacegate_frames::text::excerpt;
use serde::Deserialize;
use serde_json::Value;
use serde_json::value::RawValue;

use self::marks::{Kind, Mark, Sorter};
use super::cursor::Cursor;
use crate::{MAX_NAME_LENGTH, MAX_NAMES, MAX_VALUE, ReadError, Result, SpanSink};

const MAX_TRACKS: usize = 100_000;
const MAX_NAMES_ON_TRACKS: usize = 1_000_000;
/// Microseconds since 1970 are about 2e15.
const MAX_TIME_US: f64 = 1e17;

pub(super) struct Trace<'c> {
    choices: &'c Choices,
    marks: Sorter,
    names: IndexSet<String>,
    /// By name: an event's `cat`, where it is one of ours.
    categories: Vec<Option<Category>>,
    /// By `pid:tid`.
    tracks: IndexMap<String, Track>,
    /// How often each name starts on each track.
    starts: HashMap<(u32, u32), Starts>,
    /// The latest moment of any event.
    end_us: f64,
    track_key: String,
}

#[derive(Default)]
struct Starts {
    spans: usize,
    instants: usize,
}

struct Track {
    pid: String,
    tid: String,
    name: Option<String>,
}

/// Ids and times are numbers in most traces, and strings in some.
#[derive(Deserialize)]
struct Event<'a> {
    #[serde(borrow, default)]
    ph: Cow<'a, str>,
    #[serde(borrow, default)]
    name: Cow<'a, str>,
    cat: Option<&'a RawValue>,
    ts: Option<&'a RawValue>,
    dur: Option<&'a RawValue>,
    pid: Option<&'a RawValue>,
    tid: Option<&'a RawValue>,
    args: Option<&'a RawValue>,
}

impl<'c> Trace<'c> {
    pub(super) fn new(choices: &'c Choices) -> Self {
        Self {
            choices,
            marks: Sorter::default(),
            names: IndexSet::new(),
            categories: Vec::new(),
            tracks: IndexMap::new(),
            starts: HashMap::new(),
            end_us: f64::MIN,
            track_key: String::new(),
        }
    }

    pub(super) fn read(&mut self, json: &mut Cursor, may_stay_open: bool) -> Result<()> {
        json.items(may_stay_open, |json| {
            let text = String::from_utf8_lossy(json.value()?);
            let event = serde_json::from_str(&text).map_err(|error| ReadError::Broken(error.to_string()));
            match event.and_then(|event| self.add(&event)) {
                Err(ReadError::Broken(problem)) => json.reject(&problem),
                added => added,
            }
        })
    }

    pub(super) fn has_events(&self) -> bool {
        !self.tracks.is_empty()
    }

    pub(super) fn into_capture(mut self, spans: SpanSink) -> Result<Capture> {
        let marker = marker::choose(&self)?;
        let name = &self.names[marker.name as usize];
        let mut capture = Capture::new("chrome-trace", &format!("start of `{name}`"));
        capture.add_detail("frame_marker", name);
        marker.track.inspect(|&track| capture.add_detail("track", &self.tracks[track as usize].label()));
        if self.names.contains(OTHER_NAMES) {
            capture
                .notes
                .push(format!("the trace has very many names, and the later ones count as `{OTHER_NAMES}`"));
        }
        let tracks: Vec<Track> = self.tracks.into_values().collect();
        let gpu_tracks: Vec<String> =
            tracks.iter().filter(|track| track.is_gpu()).map(Track::label).collect();
        capture.add_detail("gpu_track", &gpu_tracks.join(", "));
        let mut cutter = frames::Cutter::new(capture, marker, &self.names, &self.categories, &tracks, spans);
        cutter.total(&self.choices.jobs);
        let mut unclosed = self.marks.unclosed()?.into_iter().peekable();
        self.marks.for_each_in_order(|place, mark| {
            if unclosed.next_if_eq(&place).is_some() {
                cutter.add_unclosed(mark);
                Ok(())
            } else {
                cutter.add(mark)
            }
        })?;
        Ok(cutter.finish(self.end_us))
    }

    fn add(&mut self, event: &Event) -> Result<()> {
        let args = || -> BTreeMap<String, Value> {
            event.args.and_then(|args| serde_json::from_str(args.get()).ok()).unwrap_or_default()
        };
        match &*event.ph {
            // A span that had not ended when the trace did has no length.
            "X" if event.dur.is_none_or(|length| length.get() == "-1") => Ok(()),
            "X" => match microseconds(event.dur, "dur")? {
                length if length < 0.0 => {
                    Err(ReadError::Broken(format!("`dur` is {length}; a wrapped clock does this")))
                }
                length => self.mark(event, Kind::Whole, &event.name, length),
            },
            "B" => self.mark(event, Kind::Begin, &event.name, 0.0),
            "E" => self.mark(event, Kind::End, "", 0.0),
            // Async spans need not nest, so only their starts count.
            "i" | "I" | "R" | "b" | "S" | "n" => self.mark(event, Kind::Instant, &event.name, 0.0),
            "C" => {
                let values = args();
                for (key, value) in &values {
                    let Some(value) = value.as_f64().filter(|value| value.abs() <= MAX_VALUE) else {
                        continue;
                    };
                    let name = if values.len() == 1 {
                        event.name.clone()
                    } else {
                        format!("{}.{key}", event.name).into()
                    };
                    self.mark(event, Kind::Counter, &name, value)?;
                }
                Ok(())
            }
            "M" if event.name == "thread_name" => {
                let track = self.track(event)? as usize;
                self.tracks[track].name =
                    args().get("name").and_then(Value::as_str).map(|name| excerpt(name, 80));
                Ok(())
            }
            _ => Ok(()),
        }
    }

    fn mark(&mut self, event: &Event, kind: Kind, name: &str, value: f64) -> Result<()> {
        let at_us = microseconds(event.ts, "ts")?;
        let (name, track) = (self.intern(name), self.track(event)?);
        if name as usize == self.categories.len() {
            self.categories.push(event.cat.and_then(|cat| cat.get().trim_matches('"').parse().ok()));
        }
        if matches!(kind, Kind::Whole | Kind::Begin | Kind::Instant) {
            let starts = self.starts.entry((name, track)).or_default();
            *if kind == Kind::Instant { &mut starts.instants } else { &mut starts.spans } += 1;
            if self.starts.len() > MAX_NAMES_ON_TRACKS {
                return Err(ReadError::PastLimit(format!(
                    "{MAX_NAMES_ON_TRACKS} pairs of a name and a track"
                )));
            }
        }
        self.end_us = self.end_us.max(at_us + if kind == Kind::Whole { value } else { 0.0 });
        Ok(self.marks.push(Mark { at_us, value, name, track, kind })?)
    }

    fn intern(&mut self, name: &str) -> u32 {
        let numbered = marker::numbered(marker::bare(name), self.choices);
        let name = numbered.as_deref().unwrap_or(marker::bare(name));
        let index = self.names.get_index_of(name).unwrap_or_else(|| {
            // Some traces put a frame's number into every name. Half of the room is kept for markers.
            let is_marker = marker::rank(name, self.choices).is_some();
            let has_room = self.names.len() < if is_marker { MAX_NAMES - 1 } else { MAX_NAMES / 2 };
            self.names.insert_full(excerpt(if has_room { name } else { OTHER_NAMES }, MAX_NAME_LENGTH)).0
        });
        index as u32
    }

    fn track(&mut self, event: &Event) -> Result<u32> {
        let [pid, tid] = [event.pid, event.tid].map(|id| id.map_or("0", |id| id.get().trim_matches('"')));
        self.track_key.clear();
        write!(self.track_key, "{pid:.80}:{tid:.80}").ok();
        let index = self.tracks.get_index_of(&self.track_key).unwrap_or_else(|| {
            let track = Track { pid: excerpt(pid, 80), tid: excerpt(tid, 80), name: None };
            self.tracks.insert_full(self.track_key.clone(), track).0
        });
        if index == MAX_TRACKS {
            return Err(ReadError::PastLimit(format!("{MAX_TRACKS} tracks")));
        }
        Ok(index as u32)
    }
}

fn microseconds(value: Option<&RawValue>, key: &str) -> Result<f64> {
    let text = value.map_or("missing", |value| value.get().trim_matches('"'));
    let time = fast_float2::parse(text).ok().filter(|us: &f64| us.abs() <= MAX_TIME_US);
    time.ok_or_else(|| ReadError::Broken(format!("`{key}` is {}, which is no time", excerpt(text, 40))))
}

impl Track {
    fn label(&self) -> String {
        self.name.clone().unwrap_or_else(|| self.tid.clone())
    }

    fn is_gpu(&self) -> bool {
        is_gpu_track(&self.label())
    }
}
