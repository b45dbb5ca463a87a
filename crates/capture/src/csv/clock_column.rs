//! A clock in someone's own table. Its name says that it could be one, and its values that it is.

use pacegate_frames::choices::Unit;
use pacegate_frames::statistics::upper_median;
use pacegate_frames::text::excerpt;

use super::numbers::Numbers;
use super::table::Row;
use crate::clock::disagreement;

/// A clock's name has only these words, the plain ones and a unit. `total_gc_time` rises but is no clock.
const CLOCK_WORDS: [&str; 9] =
    ["time", "timestamp", "elapsed", "clock", "t", "ts", "uptime", "datetime", "realtime"];
const PLAIN_WORDS: [&str; 14] = [
    "in", "since", "start", "total", "wall", "real", "stamp", "date", "current", "abs", "run", "session",
    "utc", "unix",
];
const UNITS_MS: [f64; 4] = [1e3, 1.0, 1e-3, 1e-6];
/// The clock's rate is settled by this many rows.
const SAMPLE: usize = 1001;
const LEAST_ROWS: usize = 10;

pub(super) struct ClockColumn {
    place: usize,
    name: String,
    unit_ms: Option<f64>,
    numbers: Numbers,
    /// The first and the latest.
    readings: Option<(f64, f64)>,
    /// Each step, and its row's frame.
    steps: Vec<(f64, f64)>,
}

impl ClockColumn {
    pub(super) fn named(place: usize, name: &str) -> Option<Self> {
        let words = words(name);
        let unit_of = |word: &String| match word.as_str() {
            "sec" | "secs" => Some(1e3),
            "msec" | "millis" => Some(1.0),
            word => word.parse().ok().filter(|&unit| unit != Unit::Fps).map(|unit: Unit| unit.to_ms(1.0)),
        };
        let is_among = |list: &[&str], word: &String| list.contains(&word.as_str());
        let is_clock = (words.iter().any(|word| is_among(&CLOCK_WORDS, word)) || words == ["seconds"])
            && words
                .iter()
                .all(|it| is_among(&CLOCK_WORDS, it) || is_among(&PLAIN_WORDS, it) || unit_of(it).is_some());
        is_clock.then(|| Self {
            place,
            name: excerpt(name, 60),
            unit_ms: words.iter().find_map(unit_of),
            numbers: Numbers::default(),
            readings: None,
            steps: Vec::new(),
        })
    }

    /// False if the column turns out to be no clock.
    pub(super) fn read(&mut self, row: &Row, frame_ms: f64) -> bool {
        let of_day = seconds_of_day(&row.cells.get(self.place));
        self.unit_ms = of_day.map(|_| 1e3).or(self.unit_ms);
        let number = || self.numbers.parse(row.cells.bytes(self.place), row.cells.separator).ok();
        let Some(reading) = of_day.or_else(number) else { return false };
        if let Some((_, latest)) = self.readings.filter(|_| self.steps.len() < SAMPLE) {
            self.steps.push((reading - latest, frame_ms));
        }
        let (first, latest) = self.readings.unwrap_or((reading, reading));
        self.readings = Some((first, reading));
        reading >= latest
    }

    /// Describes the first clock that disagrees with these frames.
    pub(super) fn flaw(clocks: Vec<Self>, frames_ms: &[f64]) -> Option<String> {
        let (first_ms, last_ms) = (frames_ms.first()?, frames_ms.last()?);
        let total_ms: f64 = frames_ms.iter().sum();
        clocks.into_iter().filter(|clock| clock.steps.len() >= LEAST_ROWS).find_map(|clock| {
            let (first, last) = clock.readings.filter(|(first, last)| last > first)?;
            let moves = || clock.steps.iter().map(|it| it.0).filter(|&step| step > 0.0);
            let least_step = moves().fold(f64::INFINITY, f64::min);
            let is_coarse = moves().count() < clock.steps.len();
            let (unit_ms, doubt) = clock.unit(is_coarse, total_ms / (last - first));
            let slack_ms = total_ms * doubt + if is_coarse { least_step * unit_ms } else { 0.0 };
            let gap = |own_ms: f64| {
                disagreement(frames_ms.len(), total_ms - own_ms, (last - first) * unit_ms, slack_ms)
            };
            // A row's time can be its frame's start or its end.
            gap(*last_ms)
                .and(gap(*first_ms))
                .map(|gap| format!("the rows are samples, or have lost time: {gap}, in `{}`", clock.name))
        })
    }

    /// Returns the length of a tick in milliseconds, and its relative uncertainty.
    fn unit(&self, is_coarse: bool, overall_ms: f64) -> (f64, f64) {
        let nearest = |ms: f64| {
            let distance = |unit: &f64| (unit / ms).ln().abs();
            UNITS_MS.into_iter().min_by(|a, b| distance(a).total_cmp(&distance(b))).unwrap_or(1.0)
        };
        let usual_ms = upper_median(self.steps.iter().map(|(step, ms)| ms / step));
        let usual_ms = usual_ms.filter(|_| !is_coarse).unwrap_or(overall_ms);
        // A timer's readings are evenly spaced whatever the frames do. Any other odd rate is a count of ticks.
        let is_timer = self.steps.iter().all(|it| (it.0 / self.steps[0].0 - 1.0).abs() < 0.005);
        let is_metric = (nearest(usual_ms) / usual_ms).ln().abs() < 0.7;
        match self.unit_ms {
            Some(stated) => (stated, 0.0),
            None if is_metric || is_coarse => (nearest(usual_ms), 0.0),
            None if is_timer => (UNITS_MS.into_iter().rfind(|&unit| unit >= usual_ms).unwrap_or(1e3), 0.0),
            None => (usual_ms, 0.002),
        }
    }
}

/// In lower case, split at signs and where a capital follows a small letter.
fn words(name: &str) -> Vec<String> {
    let mut spaced = String::new();
    for letter in name.chars().take(100) {
        if letter.is_uppercase() && spaced.ends_with(char::is_lowercase) {
            spaced.push(' ');
        }
        spaced.push(if letter.is_alphanumeric() { letter } else { ' ' });
    }
    spaced.split_whitespace().map(str::to_lowercase).collect()
}

/// Reads a time such as `12:30:05.25`, which may follow a date.
fn seconds_of_day(cell: &str) -> Option<f64> {
    let time = cell.split([' ', 'T']).find(|part| part.contains(':'))?.split(['Z', '+', '-']).next()?;
    time.split(':')
        .try_fold(0.0, |total, part| Some(total * 60.0 + part.replace(',', ".").parse::<f64>().ok()?))
}
