//! A capture in memory: one column for each thing measured.

use indexmap::IndexSet;

/// Every frame of one run. Columns are indexed by frame.
#[derive(Debug, Clone, Default)]
pub struct Capture {
    /// The preset that the game says it ran.
    pub preset: Option<String>,
    /// What an interval is the time between. Runs compare only when this is the same.
    pub interval_source: Option<String>,
    /// `CLOCK_MONOTONIC` at the start of the first frame.
    pub clock_origin_ns: Option<f64>,
    pub interval_ms: Vec<f64>,
    pub cpu_ms: Column,
    pub gpu_ms: Column,
    pub render_elapsed_ms: Column,
    pub upload_bytes: Column,
    pub asset_work: Column,
    /// Frames for which no presentation was seen, in order.
    pub untimed_frames: Vec<usize>,
    pub phases: NamedValues,
    pub events: NamedValues,
    pub counts: NamedValues,
    /// Damage that the reader found. Any flaw makes the run invalid.
    pub flaws: Vec<String>,
    /// What the reader did that a person should know about.
    pub notes: Vec<String>,
}

impl Capture {
    /// The first frame that ends after the warm-up. A stall across the boundary is therefore judged.
    pub fn first_frame_after(&self, warmup_seconds: f64) -> usize {
        if warmup_seconds <= 0.0 {
            return 0;
        }
        let mut clock_ms = 0.0;
        let ends_later = |frame: usize| {
            clock_ms += self.duration_ms(frame);
            clock_ms > warmup_seconds * 1000.0
        };
        (0..self.interval_ms.len()).position(ends_later).unwrap_or(self.interval_ms.len())
    }

    /// The time that a frame takes on the capture's clock: none, if its interval is unusable.
    pub fn duration_ms(&self, frame: usize) -> f64 {
        let interval = self.interval_ms[frame];
        if interval.is_finite() { interval.max(0.0) } else { 0.0 }
    }

    pub fn total_seconds(&self) -> f64 {
        (0..self.interval_ms.len()).fold(0.0, |sum, frame| sum + self.duration_ms(frame)) / 1000.0
    }
}

/// An optional number for each frame. It takes no memory until some frame has one.
#[derive(Debug, Clone, Default)]
pub struct Column {
    /// NaN marks a frame without a value.
    values: Vec<f64>,
    declared: bool,
}

impl Column {
    /// Frames must be set in order.
    pub fn set(&mut self, frame: usize, value: f64) {
        self.values.resize(frame, f64::NAN);
        self.values.push(value);
    }

    /// Marks the column as measured even if no frame carries a value.
    pub fn declare(&mut self) {
        self.declared = true;
    }

    pub fn is_measured(&self) -> bool {
        self.declared || !self.values.is_empty()
    }

    pub fn get(&self, frame: usize) -> Option<f64> {
        self.values.get(frame).copied().filter(|value| !value.is_nan())
    }

    /// A counter's value: 0 for a frame that omits it, and nothing if it was never measured.
    pub fn count(&self, frame: usize) -> Option<f64> {
        self.is_measured().then(|| self.get(frame).unwrap_or(0.0))
    }
}

/// Sparse name → number maps, one for each frame, with interned names.
#[derive(Debug, Clone, Default)]
pub struct NamedValues {
    names: IndexSet<String>,
    /// (frame, name, value), in frame order.
    entries: Vec<(u32, u32, f64)>,
}

impl NamedValues {
    /// Frames must be pushed in order.
    pub fn push(&mut self, frame: usize, name: &str, value: f64) {
        let index = self.names.get_index_of(name).unwrap_or_else(|| self.names.insert_full(name.into()).0);
        self.entries.push((frame as u32, index as u32, value));
    }

    pub fn name_count(&self) -> usize {
        self.names.len()
    }

    pub fn value_count(&self) -> usize {
        self.entries.len()
    }

    pub fn of_frame(&self, frame: usize) -> impl Iterator<Item = (&str, f64)> {
        self.entries_since(frame)
            .take_while(move |entry| entry.0 as usize == frame)
            .map(|&(_, name, value)| (self.names[name as usize].as_str(), value))
    }

    /// The values under one name, from `first_frame` on.
    pub fn named(&self, name: &str, first_frame: usize) -> impl Iterator<Item = f64> {
        let index = self.names.get_index_of(name);
        self.entries_since(first_frame)
            .filter(move |entry| Some(entry.1 as usize) == index)
            .map(|entry| entry.2)
    }

    fn entries_since(&self, frame: usize) -> impl Iterator<Item = &(u32, u32, f64)> {
        self.entries[self.entries.partition_point(|entry| (entry.0 as usize) < frame)..].iter()
    }
}
