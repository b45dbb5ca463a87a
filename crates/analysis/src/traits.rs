//! What the statistics need to know of a metric, and how much a change in it tells.

use pacegate_frames::metric::{Better, Definition, Metric, PerFrame, Source};

/// A large change is at least this share of the level, and so many least changes.
const LARGE_SHARE: f64 = 0.15;
const LARGE_LEAST_CHANGES: f64 = 2.0;
/// An allocator takes memory in pieces, and in a short run one piece looks like a steep growth.
const LEAST_GROWTH_MIB: f64 = 2.0;

/// Only a cause has a rank below this.
pub(crate) const CAUSES_BELOW: f64 = -1.0;
/// What shows how busy a processor is.
const WORK: [Metric; 3] = [Metric::CPU_P95_MS, Metric::GPU_P95_MS, Metric::PROCESS_CPU_MS];
/// The first says most to a player.
const FELT: [Metric; 8] = [
    Metric::HITCHES_PER_MINUTE,
    Metric::INTERVAL_P95_MS,
    Metric::CPU_P95_MS,
    Metric::GPU_P95_MS,
    Metric::INTERVAL_P99_MS,
    Metric::PROCESS_CPU_MS,
    Metric::INTERVAL_MAX_MS,
    Metric::LONGEST_CLUSTER_FRAMES,
];

/// The default is a time or a size, of which less is better.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct Traits {
    pub better: Better,
    /// In the metric's units. A smaller change is never `Better` or `Worse`.
    pub least_change: f64,
    /// For a count or a rate of counts, the value of one event in one run. Otherwise 0.
    pub step: f64,
    /// It is a time between frames, which a display rounds up to its refreshes.
    pub can_snap: bool,
    /// It can lie on either side of zero, so its noise is not in proportion to its level.
    pub is_signed: bool,
    /// The game counts it, so it may well be the same in every run.
    pub is_count: bool,
    /// It says what the game does, of which the frame times are the echo.
    pub is_cause: bool,
}

impl Traits {
    /// `typical` is the metric's level before any change, and `seconds` is how long it is measured for.
    pub fn of(definition: &Definition, typical: f64, seconds: f64) -> Self {
        use PerFrame::{AssetWork, Count, Interval, UploadBytes};
        let (metric, source) = (definition.metric.whole(), &definition.source);
        let is_growth = metric == Metric::MEMORY_GROWTH_MIB_PER_MINUTE;
        let resolution = if is_growth && seconds > 0.0 { LEAST_GROWTH_MIB * 60.0 / seconds } else { 0.0 };
        let is_count = matches!(source, Source::Frames(Count(_) | AssetWork | UploadBytes, _));
        Self {
            better: definition.better,
            least_change: definition.least_change(typical).max(resolution),
            step: source.step(seconds),
            can_snap: matches!(source, Source::Frames(Interval, _)),
            is_signed: is_growth || matches!(source, Source::Headroom(_)),
            is_count,
            is_cause: is_count || !metric.is_built_in() || *source == Source::Run && !WORK.contains(&metric),
        }
    }

    /// The smallest change from `typical` that is not merely worth telling, but large.
    pub fn large_change(&self, typical: f64) -> f64 {
        f64::max(LARGE_SHARE * typical.abs(), LARGE_LEAST_CHANGES * self.least_change)
    }

    /// How much worse a metric can have got, if its change lies in this band.
    pub fn most_worsening(&self, [low, high]: [f64; 2]) -> f64 {
        f64::max(self.better.sign() * low, self.better.sign() * high)
    }
}

/// Orders the metrics that one change moved, and the lowest says most. Below -1 are the causes, and below 0 the work
/// that grew by much, each by the size of its change. What a player feels follows, and then the rest.
pub fn rank(definition: &Definition, before: f64, after: f64) -> f64 {
    let (metric, change) = (definition.metric.whole(), (after - before).abs());
    let traits = Traits::of(definition, before, f64::INFINITY);
    let is_large = change >= traits.large_change(before);
    // A section's figure comes after the same figure of the whole run.
    let in_section = f64::from(definition.metric.section().is_some());
    let smallness = (1.0 + in_section) / (3.0 + change / traits.large_change(before).max(f64::MIN_POSITIVE));
    if traits.is_count || traits.is_cause && is_large {
        CAUSES_BELOW - 1.0 + smallness
    } else if is_large && WORK.contains(&metric) {
        CAUSES_BELOW + smallness
    } else {
        FELT.iter().position(|&it| it == metric).unwrap_or(FELT.len()) as f64 + in_section / 2.0
    }
}
