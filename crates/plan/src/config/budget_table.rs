//! A `[budget.NAME]` table: a starting point and the limits that differ from it.

use std::collections::BTreeMap;

use pacegate_frames::budget::{Budget, FPS_RANGE, MAX_MISSING_SAMPLE_FRACTION};
use pacegate_frames::metric::Metric;
use serde::Deserialize;

#[derive(Debug, Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct BudgetTable {
    fps: Option<Fps>,
    game_preset: Option<String>,
    description: Option<String>,
    hitch_ms: Option<HitchLine>,
    min_seconds: Option<Limit>,
    min_frames: Option<Limit>,
    untimed_presentation_frames: Option<Limit>,
    interval_p95_ms: Option<Limit>,
    interval_p99_ms: Option<Limit>,
    interval_max_ms: Option<Limit>,
    cpu_p95_ms: Option<Limit>,
    gpu_p95_ms: Option<Limit>,
    upload_max_bytes: Option<Limit>,
    post_playable_asset_work: Option<Limit>,
    hitches_per_minute: Option<Limit>,
    longest_cluster_frames: Option<Limit>,
    missing_gpu_sample_fraction: Option<Limit>,
}

/// A number, or `false` for no limit.
#[derive(Debug, Clone, Copy, Deserialize)]
#[serde(try_from = "toml::Value")]
struct Limit(Option<f64>);

#[derive(Debug, Clone, Copy, Deserialize)]
#[serde(try_from = "toml::Value")]
struct Fps(f64);

#[derive(Debug, Clone, Copy, Deserialize)]
#[serde(try_from = "toml::Value")]
struct HitchLine(f64);

impl BudgetTable {
    /// Starts from `fps` if it is given, else from the built-in preset of this name, else from 60 fps.
    pub(crate) fn resolve(&self, name: &str) -> Budget {
        let mut budget = match self.fps {
            Some(Fps(fps)) => Budget::for_fps(name, fps),
            None => Budget::built_in(name).unwrap_or_else(|| Budget::for_fps(name, 60.0)),
        };
        // A GPU limit means little without enough GPU samples, so the two go on and off together.
        if let Some(Limit(gpu_ms)) = self.gpu_p95_ms {
            budget
                .limits
                .insert(Metric::MissingGpuSampleFraction, gpu_ms.and(Some(MAX_MISSING_SAMPLE_FRACTION)));
        }
        budget.limits.extend(self.overrides());
        let minimum = |given: Option<Limit>| given.map(|Limit(limit)| limit.unwrap_or(0.0));
        Budget {
            game_preset: self.game_preset.clone().unwrap_or(budget.game_preset),
            description: self.description.clone(),
            hitch_ms: self.hitch_ms.map_or(budget.hitch_ms, |HitchLine(ms)| ms),
            min_seconds: minimum(self.min_seconds).unwrap_or(budget.min_seconds),
            min_frames: minimum(self.min_frames).map_or(budget.min_frames, |frames| frames.ceil() as usize),
            ..budget
        }
    }

    fn overrides(&self) -> BTreeMap<Metric, Option<f64>> {
        let limits = [
            (Metric::UntimedPresentationFrames, self.untimed_presentation_frames),
            (Metric::IntervalP95Ms, self.interval_p95_ms),
            (Metric::IntervalP99Ms, self.interval_p99_ms),
            (Metric::IntervalMaxMs, self.interval_max_ms),
            (Metric::CpuP95Ms, self.cpu_p95_ms),
            (Metric::GpuP95Ms, self.gpu_p95_ms),
            (Metric::UploadMaxBytes, self.upload_max_bytes),
            (Metric::PostPlayableAssetWork, self.post_playable_asset_work),
            (Metric::HitchesPerMinute, self.hitches_per_minute),
            (Metric::LongestClusterFrames, self.longest_cluster_frames),
            (Metric::MissingGpuSampleFraction, self.missing_gpu_sample_fraction),
        ];
        limits.into_iter().filter_map(|(metric, limit)| Some((metric, limit?.0))).collect()
    }
}

impl TryFrom<toml::Value> for Limit {
    type Error = &'static str;

    fn try_from(value: toml::Value) -> Result<Self, Self::Error> {
        match f64::deserialize(value.clone()).ok() {
            Some(limit) if (0.0..=1e15).contains(&limit) => Ok(Self(Some(limit))),
            None if value.as_bool() == Some(false) => Ok(Self(None)),
            _ => Err("expected a number of 0 or more, or `false` to turn the check off"),
        }
    }
}

impl TryFrom<toml::Value> for Fps {
    type Error = String;

    fn try_from(value: toml::Value) -> Result<Self, String> {
        let expected = || {
            format!("expected a number of frames a second, from {} to {}", FPS_RANGE.start(), FPS_RANGE.end())
        };
        f64::deserialize(value.clone())
            .ok()
            .filter(|fps| FPS_RANGE.contains(fps))
            .map(Self)
            .ok_or_else(expected)
    }
}

impl TryFrom<toml::Value> for HitchLine {
    type Error = &'static str;

    fn try_from(value: toml::Value) -> Result<Self, Self::Error> {
        f64::deserialize(value.clone())
            .ok()
            .filter(|ms| (0.1..=60_000.0).contains(ms))
            .map(Self)
            .ok_or("expected a number of milliseconds, from 0.1 to 60000")
    }
}
