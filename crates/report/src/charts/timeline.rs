//! The readings of the host and of the game during a run, in lanes on the same axis as the frame chart above them.

use pacegate_frames::text::decimal;
use pacegate_hardware::timeline::{Clock, Sample, Timeline, Usage};

use super::{Axis, Tick, rounded};

/// A value, and the seconds from which and until which it held.
type Bar = (f64, f64, f64);

pub(crate) struct TimelineChart {
    pub lanes: Vec<SensorRow>,
    /// The names of readings that the host does not have.
    pub unmeasured: Vec<&'static str>,
    /// The left edge and the width of each disturbance that falls inside the chart.
    pub bands: Vec<(f64, f64)>,
    pub x_ticks: Vec<Tick>,
}

pub(crate) struct SensorRow {
    pub title: &'static str,
    pub peak: String,
    pub top: String,
    /// An SVG path: a bar for each sample.
    pub bars: String,
    pub limit_y: Option<f64>,
    /// Whether it is drawn as something that can spoil a run.
    pub is_foreign: bool,
}

impl TimelineChart {
    /// `capture_seconds` is the frame chart's length, if there is one. Returns `None` if nothing was watched.
    pub(crate) fn new(timeline: &Timeline, capture_seconds: Option<f64>) -> Option<Self> {
        let last = timeline.samples.last()?;
        let seconds =
            capture_seconds.filter(|_| timeline.clock != Clock::Launch).unwrap_or(last.to_seconds).max(1e-3);
        let x = |at: f64| rounded((at / seconds).clamp(0.0, 1.0) * 100.0);
        let limit = timeline.max_foreign_cores;
        let host = |read: fn(&Sample) -> Option<f64>| -> Vec<Bar> {
            let bar = |it: &Sample| Some((read(it)?, it.from_seconds, it.to_seconds));
            timeline.samples.iter().filter_map(bar).collect()
        };
        let game = |read: fn(&Usage) -> Option<f64>| -> Vec<Bar> {
            let mut from = timeline.samples[0].from_seconds;
            let bar = |it: &Usage| Some((read(it)?, std::mem::replace(&mut from, it.seconds), it.seconds));
            timeline.usage.iter().filter_map(bar).collect()
        };
        // Each with the least that its lane spans, and whether it is left out while it stays at 0.
        let readings = [
            ("Other programs' CPU", host(|it| it.foreign_cores), "cores", limit * 2.0, false),
            ("Other programs' GPU", host(|it| it.foreign_gpu_percent), "%", 20.0, false),
            ("Stolen by the hypervisor", host(|it| it.steal_cores), "cores", 0.5, true),
            ("The game's CPU", host(|it| it.game_cores), "cores", 1.0, false),
            ("The game's memory", game(Usage::peak_mib), "MiB", 10.0, false),
            ("The game's video memory", game(|it| it.video_memory_mib), "MiB", 10.0, false),
            ("Temperature", host(|it| it.celsius), "°C", 100.0, false),
            ("Waiting for a CPU", host(|it| it.cpu_pressure_percent), "%", 50.0, true),
            ("Waiting for disks", host(|it| it.io_pressure_percent), "%", 50.0, true),
            ("Waiting for memory", host(|it| it.memory_pressure_percent), "%", 50.0, true),
        ];

        let mut x_ticks = Axis::covering(seconds, 10.0).ticks("s", |at| rounded(at / seconds * 100.0));
        x_ticks.retain(|tick| tick.at <= 100.0);
        let bands = timeline
            .disturbances
            .iter()
            .map(|it| (x(it.from_seconds), rounded(x(it.to_seconds) - x(it.from_seconds))));
        let mut chart = Self {
            lanes: Vec::new(),
            unmeasured: Vec::new(),
            bands: bands.filter(|band| band.1 > 0.0).collect(),
            x_ticks,
        };
        for (place, (title, mut bars, unit, span, is_optional)) in readings.into_iter().enumerate() {
            bars.retain(|&(_, from, to)| x(from) < x(to));
            let Some(peak) = bars.iter().map(|bar| bar.0).reduce(f64::max) else {
                chart.unmeasured.push(title);
                continue;
            };
            if is_optional && peak < span / 25.0 {
                continue;
            }
            let axis = Axis::covering(peak.max(span), 2.0);
            let path = |&(value, from, to): &Bar| format!("M{} 100V{}H{}V100", x(from), axis.y(value), x(to));
            chart.lanes.push(SensorRow {
                title,
                peak: format!("{} {unit}", decimal(peak, if unit == "cores" { 2 } else { 0 })),
                top: format!("{} {unit}", decimal(axis.top, 1)).replace("1 cores", "1 core"),
                bars: bars.iter().map(path).collect(),
                limit_y: (place == 0).then(|| axis.y(limit)),
                is_foreign: place < 3,
            });
        }
        Some(chart)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn loading_is_cut_off_and_what_was_not_measured_gets_no_lane() {
        let sample = |from_seconds: f64, cores| Sample {
            from_seconds,
            to_seconds: from_seconds + 2.0,
            foreign_cores: Some(cores),
            ..Sample::default()
        };
        let timeline = Timeline {
            clock: Clock::Capture,
            launched_ns: 0,
            enforced: true,
            frames_end_seconds: None,
            max_foreign_cores: 0.4,
            samples: vec![sample(-3.0, 9.0), sample(-1.0, 0.5), sample(1.0, 1.0)],
            usage: [(-1.0, 900.0), (1.0, 50.0), (3.0, 100.0)]
                .map(|(seconds, mib)| Usage { seconds, memory_mib: Some(mib), ..Usage::default() })
                .into(),
            disturbances: Vec::new(),
        };
        let chart = TimelineChart::new(&timeline, Some(2.0)).unwrap();
        assert_eq!((chart.lanes.len(), chart.unmeasured.len()), (2, 8));
        assert_eq!(
            (&*chart.lanes[1].peak, &*chart.lanes[1].bars),
            ("100 MiB", "M0 100V50H50V100M50 100V0H100V100")
        );
        assert_eq!(
            (chart.lanes[0].bars.as_str(), chart.lanes[0].limit_y),
            ("M0 100V50H50V100M50 100V0H100V100", Some(60.0))
        );
    }
}
