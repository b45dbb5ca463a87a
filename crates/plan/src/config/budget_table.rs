//! A `[budget.NAME]` table: a starting point and the limits that differ from it.

use std::collections::BTreeMap;

use pacegate_frames::budget::{Budget, FPS_RANGE, MAX_FPS, MAX_MISSING_SAMPLE_FRACTION, MIN_FPS};
use pacegate_frames::ensure;
use pacegate_frames::metric::{Metric, ProjectMetrics, Source};
use pacegate_frames::text::{excerpt, offer_nearest};
use serde::de::{MapAccess, Visitor};
use serde::{Deserialize, Deserializer};
use strum::{EnumString, VariantNames};
use toml::Spanned;

#[derive(Debug, Clone, Default)]
pub struct BudgetTable {
    fps: Option<Fps>,
    game_preset: Option<String>,
    description: Option<String>,
    hitch_ms: Option<HitchLine>,
    min_seconds: Option<Limit>,
    min_frames: Option<Limit>,
    /// As written, since the metrics that they name may be defined further down.
    limits: Vec<(Spanned<String>, toml::Value)>,
}

#[derive(EnumString, VariantNames)]
#[strum(serialize_all = "snake_case")]
enum Setting {
    Fps,
    GamePreset,
    Description,
    HitchMs,
    MinSeconds,
    MinFrames,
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
    pub(super) fn is_setting(key: &str) -> bool {
        Setting::VARIANTS.contains(&key)
    }

    /// The error has the offset of the key at fault.
    pub(super) fn check(&self, metrics: &ProjectMetrics) -> Result<(), (usize, String)> {
        self.limits.iter().try_for_each(|(key, value)| {
            limit(key.get_ref(), value, metrics).map(drop).map_err(|problem| (key.span().start, problem))
        })
    }

    /// Starts from `fps` if it is given, else from the built-in preset of this name, else from 60 fps.
    pub(crate) fn resolve(&self, name: &str, metrics: &ProjectMetrics) -> Budget {
        let limits = self.limits.iter().filter_map(|(key, value)| limit(key.get_ref(), value, metrics).ok());
        let limits = BTreeMap::from_iter(limits);
        let mut budget = match self.fps {
            Some(Fps(fps)) => Budget::for_fps(name, fps),
            None => Budget::built_in(name).unwrap_or_else(|| Budget::for_fps(name, 60.0)),
        };
        // A GPU limit means little without enough GPU samples, so the two go on and off together.
        let on_gpu = [Metric::GPU_P95_MS, Metric::GPU_HEADROOM].map(|metric| limits.get(&metric).copied());
        if let Some(limit) = on_gpu[1].filter(Option::is_some).or(on_gpu[0]) {
            budget
                .limits
                .insert(Metric::MISSING_GPU_SAMPLE_FRACTION, limit.and(Some(MAX_MISSING_SAMPLE_FRACTION)));
        }
        budget.limits.extend(limits);
        let minimum = |given: Option<Limit>| given.map(|Limit(limit)| limit.unwrap_or(0.0));
        Budget {
            game_preset: self.game_preset.clone().unwrap_or(budget.game_preset),
            description: self.description.clone(),
            hitch_ms: self.hitch_ms.map_or(budget.hitch_ms, |HitchLine(ms)| ms),
            frame_ms: self.fps.and(self.hitch_ms).map(|_| budget.hitch_ms / 2.0),
            min_seconds: minimum(self.min_seconds).unwrap_or(budget.min_seconds),
            min_frames: minimum(self.min_frames).map_or(budget.min_frames, |frames| frames.ceil() as usize),
            ..budget
        }
    }
}

fn limit(key: &str, value: &toml::Value, metrics: &ProjectMetrics) -> Result<(Metric, Option<f64>), String> {
    let Some(definition) = metrics.table().find(|it| it.metric.to_string() == key) else {
        let settings = Setting::VARIANTS.iter().map(|&it| it.to_owned());
        let offer = offer_nearest(key, settings.chain(metrics.table().map(|it| it.metric.to_string())));
        return Err(format!("`{}` is no setting or metric{offer}", excerpt(key, 80)));
    };
    let Limit(limit) = Limit::try_from(value.clone()).map_err(|problem| format!("`{key}`: {problem}"))?;
    let is_headroom = matches!(definition.source, Source::Headroom(_));
    ensure!(
        !is_headroom || limit.is_none_or(|it| it < 1.0),
        "`{key}` is a share below 1, such as 0.2 for 20%"
    );
    Ok((definition.metric, limit))
}

/// By hand, since the keys come from the table of metrics, and serde's `flatten` would lose an error's line.
impl<'de> Deserialize<'de> for BudgetTable {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(Self::default())
    }
}

impl<'de> Visitor<'de> for BudgetTable {
    type Value = Self;

    fn expecting(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.write_str("a table of limits")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut table: A) -> Result<Self, A::Error> {
        while let Some(key) = table.next_key::<Spanned<String>>()? {
            match key.get_ref().parse() {
                Ok(Setting::Fps) => self.fps = table.next_value()?,
                Ok(Setting::GamePreset) => self.game_preset = table.next_value()?,
                Ok(Setting::Description) => self.description = table.next_value()?,
                Ok(Setting::HitchMs) => self.hitch_ms = table.next_value()?,
                Ok(Setting::MinSeconds) => self.min_seconds = table.next_value()?,
                Ok(Setting::MinFrames) => self.min_frames = table.next_value()?,
                Err(_) => self.limits.push((key, table.next_value()?)),
            }
        }
        Ok(self)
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
        let expected = || format!("expected a number of frames a second, from {MIN_FPS} to {MAX_FPS}");
        f64::deserialize(value).ok().filter(|fps| FPS_RANGE.contains(fps)).map(Self).ok_or_else(expected)
    }
}

impl TryFrom<toml::Value> for HitchLine {
    type Error = &'static str;

    fn try_from(value: toml::Value) -> Result<Self, Self::Error> {
        f64::deserialize(value)
            .ok()
            .filter(|ms| (0.1..=60_000.0).contains(ms))
            .map(Self)
            .ok_or("expected a number of milliseconds, from 0.1 to 60000")
    }
}
