//! One run's frame intervals along its clock.

use itertools::Itertools;
use pacegate_frames::envelope::{Envelope, Peak};
use pacegate_frames::gate::Verdict;
use pacegate_frames::metric::Metric;
use pacegate_frames::text::decimal;

use super::{Axis, Tick, rounded};
use crate::words::{ms, tone};

pub(crate) struct FrameChart {
    pub y_ticks: Vec<Tick>,
    pub x_ticks: Vec<Tick>,
    /// An SVG path: a step for each peak.
    pub outline: String,
    pub warmup_width: f64,
    pub sections: Vec<SectionBand>,
    pub p95_line: Option<Tick>,
    pub hitch_line: Tick,
    pub hitches: Vec<(f64, f64)>,
    /// For hovering: `x,frame,seconds,ms` for each peak, joined by spaces.
    pub readout: String,
}

pub(crate) struct SectionBand {
    pub x: f64,
    pub width: f64,
    pub label: String,
    /// Neighbours take turns, so that their labels do not collide.
    pub line: usize,
}

impl FrameChart {
    /// Leaves room for `tallest_ms`, so that two charts can share a scale. Returns `None` without frames.
    pub(crate) fn new(envelope: &Envelope, verdict: &Verdict, tallest_ms: f64) -> Option<Self> {
        envelope.peaks.first()?;
        let budget = &verdict.budget;
        let is_judged = |peak: &&Peak| peak.frame >= verdict.summary.warmup_frames;
        let judged = || envelope.peaks.iter().filter(is_judged);
        let p95_limit = budget.limit(Metric::INTERVAL_P95_MS);
        // Scaled to the judged frames: a loading stall in the warm-up would flatten them.
        let highest = judged()
            .map(|peak| peak.interval_ms)
            .chain(p95_limit)
            .fold(budget.hitch_ms.max(tallest_ms), f64::max);
        let axis = Axis::covering(highest * 1.08, 5.0);
        let x = |seconds: f64| rounded(seconds / envelope.seconds * 100.0);

        let steps = envelope
            .peaks
            .iter()
            .map(|peak| format!("H{}V{}", x(peak.start_seconds), axis.y(peak.interval_ms)));
        let readout = |peak: &Peak| {
            let [seconds, ms] = [peak.start_seconds, peak.interval_ms].map(|value| decimal(value, 2));
            format!("{},{},{seconds},{ms} ", x(peak.start_seconds), peak.frame)
        };
        let hitch =
            |peak: &Peak| (x(peak.start_seconds + peak.interval_ms / 2000.0), axis.y(peak.interval_ms));
        let line =
            |name: &str, at_ms: f64| Tick { at: axis.y(at_ms), label: format!("{name} {}", ms(at_ms)) };
        let mut x_ticks = Axis::covering(envelope.seconds, 10.0).ticks("s", x);
        x_ticks.retain(|tick| tick.at <= 100.0);
        let played = verdict.sections.iter().filter(|section| !section.frames().is_empty());
        let sections =
            played.sorted_by_key(|section| section.first_frame).enumerate().map(|(place, section)| {
                let (from, to) = (x(section.from_seconds), x(section.to_seconds));
                let label = format!("{} {}", tone(&section.outcome.to_string()).1, section.name);
                SectionBand { x: from, width: rounded(to - from), label, line: place % 3 }
            });
        Some(Self {
            sections: sections.collect(),
            y_ticks: axis.ticks("ms", |value| axis.y(value)),
            x_ticks,
            outline: format!("M0 100{}H100V100", steps.collect::<String>()),
            warmup_width: if verdict.summary.warmup_frames == 0 {
                0.0
            } else {
                judged().next().map_or(100.0, |peak| x(peak.start_seconds))
            },
            p95_line: p95_limit.map(|limit| line("p95 budget", limit)),
            hitch_line: line("hitch above", budget.hitch_ms),
            hitches: judged().filter(|peak| peak.interval_ms > budget.hitch_ms).map(hitch).collect(),
            readout: envelope.peaks.iter().map(readout).collect(),
        })
    }
}
