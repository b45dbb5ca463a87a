//! All that one process has recorded: its windows in brief, and its records in a file.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{BufReader, Read, Seek, Write};

use anyhow::{Result, ensure};
use pacegate_frames::text::excerpt;
use pacegate_host::monotonic_ns;
use pacegate_inject::wire::{Present, Record, SLOT_BYTES, Text, Topic};
use pacegate_plan::run::Ending;
use pacegate_processes::tree;

use super::ring::{self, Ring};
use crate::recording::pilot::Drawer;

/// More than the largest capture that is kept can hold.
const MAX_RECORDS: usize = 32_000_000;
const MAX_WINDOWS: usize = 1000;

pub(super) struct Injected {
    pub id: usize,
    pub ring: Ring,
    /// Nothing, if it had gone when we found its ring.
    host_pid: Option<u32>,
    spool: File,
    records: usize,
    windows: BTreeMap<u64, Window>,
    /// By window, or by 0 for the process.
    facts: BTreeMap<(Topic, u64), Vec<String>>,
    /// When we found that it no longer had its ring.
    pub unmapped_ns: Option<u64>,
    ended: Option<(u64, Ending)>,
}

#[derive(Clone, Default)]
pub(super) struct Window {
    pub id: u64,
    pub size: (u32, u32),
    /// The one that presented last.
    pub thread: u32,
    frames: u64,
    /// Summed over its frames.
    pixels: f64,
    first_ns: u64,
    loaded_ns: Option<u64>,
    last_ns: u64,
}

pub(super) fn text<const N: usize>(text: Text<N>) -> String {
    excerpt(&String::from_utf8_lossy(&text.bytes().collect::<Vec<_>>()), 200)
}

impl Injected {
    pub(super) fn new(id: usize, ring: Ring, host_pid: Option<u32>) -> Result<Self> {
        let (spool, windows, facts) = (tempfile::tempfile()?, BTreeMap::new(), BTreeMap::new());
        Ok(Self { id, ring, host_pid, spool, records: 0, windows, facts, unmapped_ns: None, ended: None })
    }

    /// Returns how many new records there were.
    pub(super) fn read_more(&mut self, start_ns: Option<u64>) -> Result<usize> {
        let mut slots = Vec::new();
        if !self.has_gone() {
            self.unmapped_ns = (!self.ring.is_mapped()).then(monotonic_ns);
            slots = self.ring.take(self.unmapped_ns.is_none())?;
        }
        self.records += slots.len();
        ensure!(
            self.records <= MAX_RECORDS,
            "it made more than {MAX_RECORDS} records; set `fps_limit`, or play for less long"
        );
        self.spool.write_all(slots.as_flattened())?;
        for record in slots.iter().filter_map(ring::decode) {
            match record {
                Record::Present(present) => self.add(&present, start_ns),
                Record::Fact { topic, window, text: fact } => {
                    let (known, fact) = (self.facts.entry((topic, window)).or_default(), text(fact));
                    if !known.contains(&fact) && known.len() < 10 {
                        known.push(fact);
                    }
                }
                Record::Call(_) | Record::Gpu(_) => {}
            }
        }
        ensure!(
            self.windows.len().max(self.facts.len() / 4) <= MAX_WINDOWS,
            "it drew to more than {MAX_WINDOWS} windows"
        );
        if self.has_gone() && self.ended.is_none() {
            // After an `exec` the process lives on, and is loading again.
            let died = (!self.host_pid.is_some_and(tree::exists)).then_some(Ending::Died);
            let ending = self.ring.exit_code()?.map(|code| Ending::Exited { code }).or(died);
            self.ended = ending.map(|ending| (monotonic_ns(), ending));
        }
        Ok(slots.len())
    }

    fn add(&mut self, present: &Present, start_ns: Option<u64>) {
        let (id, at_ns) = (present.window, present.ended_ns);
        let window = self.windows.entry(id).or_insert(Window { id, first_ns: at_ns, ..Window::default() });
        window.frames += 1;
        window.pixels += (f64::from(present.size.0) * f64::from(present.size.1)).max(1.0);
        window.loaded_ns = window.loaded_ns.or(start_ns.filter(|&start| start <= at_ns).map(|_| at_ns));
        (window.size, window.thread, window.last_ns) = (present.size, present.thread, at_ns);
    }

    pub(super) fn has_drawn(&self) -> bool {
        !self.windows.is_empty()
    }

    pub(super) fn has_gone(&self) -> bool {
        self.unmapped_ns.is_some()
    }

    pub(super) fn window_count(&self) -> usize {
        self.windows.len()
    }

    /// The window that showed the most pixels, and those that came wholly before or after it, as they do
    /// when a game changes its mode. The first is the main one.
    pub(super) fn measured_windows(&self) -> Vec<&Window> {
        let mut by_weight: Vec<&Window> = self.windows.values().collect();
        by_weight.sort_by(|a, b| b.pixels.total_cmp(&a.pixels));
        let mut measured: Vec<&Window> = Vec::new();
        for window in by_weight {
            let is_apart =
                |other: &Window| other.last_ns < window.first_ns || window.last_ns < other.first_ns;
            if measured.iter().all(|other| is_apart(other)) {
                measured.push(window);
            }
        }
        measured
    }

    pub(super) fn facts(&self, topic: Topic, window: u64) -> &[String] {
        self.facts.get(&(topic, window)).map_or(&[], Vec::as_slice)
    }

    pub(super) fn renderers(&self) -> Vec<String> {
        let windows = self.measured_windows();
        let mut all: Vec<String> =
            windows.iter().flat_map(|it| self.facts(Topic::Device, it.id)).cloned().collect();
        all.sort();
        all.dedup();
        all
    }

    pub(super) fn drawer(&self) -> Option<Drawer> {
        let windows = self.measured_windows();
        let name = |topic| self.facts(topic, 0).first().cloned().unwrap_or_default();
        let last_ns = windows.iter().map(|window| window.last_ns).max()?;
        Some(Drawer {
            id: self.id,
            pid: self.ring.pid,
            name: name(Topic::Program),
            started_as: name(Topic::StartedAs),
            frames: Some(windows.iter().map(|window| window.frames).sum()),
            first_ns: windows.iter().map(|window| window.first_ns).min()?,
            loaded_ns: windows
                .iter()
                .filter_map(|window| window.loaded_ns)
                .min()
                .filter(|_| !self.has_gone() || self.ended.is_some()),
            last_ns,
            ended: self.ended.clone(),
        })
    }

    /// From the start, in the order in which they were written.
    pub(super) fn records(&self) -> Result<impl Iterator<Item = std::io::Result<Record>>> {
        (&self.spool).rewind()?;
        let mut spool = BufReader::with_capacity(1 << 16, &self.spool);
        Ok((0..self.records).filter_map(move |_| {
            let mut slot = [0; SLOT_BYTES];
            spool.read_exact(&mut slot).map(|()| ring::decode(&slot)).transpose()
        }))
    }
}
