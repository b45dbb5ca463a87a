//! A `[budget.NAME]` table: a starting point and the limits that differ from it.

use std::collections::BTreeMap;

use pacegate_frames::budget::{Budget, FPS_RANGE, MAX_FPS, MAX_MISSING_SAMPLE_FRACTION, MIN_FPS};
use pacegate_frames::metric::Metric;
use pacegate_frames::text::{excerpt, quoted_list};
use serde::de::{MapAccess, Visitor};
use serde::{Deserialize, Deserializer};
use strum::{EnumString, IntoEnumIterator, VariantNames};

#[derive(Debug, Clone, Default)]
pub struct BudgetTable {
    fps: Option<Fps>,
    game_preset: Option<String>,
    description: Option<String>,
    hitch_ms: Option<HitchLine>,
    min_seconds: Option<Limit>,
    min_frames: Option<Limit>,
    limits: BTreeMap<Metric, Option<f64>>,
}

#[derive(Deserialize)]
#[serde(try_from = "String")]
enum Key {
    Setting(Setting),
    Check(Metric),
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
    /// Starts from `fps` if it is given, else from the built-in preset of this name, else from 60 fps.
    pub(crate) fn resolve(&self, name: &str) -> Budget {
        let mut budget = match self.fps {
            Some(Fps(fps)) => Budget::for_fps(name, fps),
            None => Budget::built_in(name).unwrap_or_else(|| Budget::for_fps(name, 60.0)),
        };
        // A GPU limit means little without enough GPU samples, so the two go on and off together.
        if let Some(gpu_ms) = self.limits.get(&Metric::GpuP95Ms) {
            budget
                .limits
                .insert(Metric::MissingGpuSampleFraction, gpu_ms.and(Some(MAX_MISSING_SAMPLE_FRACTION)));
        }
        budget.limits.extend(&self.limits);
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
        while let Some(key) = table.next_key()? {
            match key {
                Key::Setting(Setting::Fps) => self.fps = table.next_value()?,
                Key::Setting(Setting::GamePreset) => self.game_preset = table.next_value()?,
                Key::Setting(Setting::Description) => self.description = table.next_value()?,
                Key::Setting(Setting::HitchMs) => self.hitch_ms = table.next_value()?,
                Key::Setting(Setting::MinSeconds) => self.min_seconds = table.next_value()?,
                Key::Setting(Setting::MinFrames) => self.min_frames = table.next_value()?,
                Key::Check(metric) => self.limits.extend([(metric, table.next_value::<Limit>()?.0)]),
            }
        }
        Ok(self)
    }
}

impl TryFrom<String> for Key {
    type Error = String;

    fn try_from(name: String) -> Result<Self, String> {
        let check = name.parse().ok().filter(|metric: &Metric| metric.is_check()).map(Self::Check);
        check.or(name.parse().ok().map(Self::Setting)).ok_or_else(|| {
            let checks = Metric::iter().filter(|it| it.is_check()).map(|it| it.to_string());
            let keys = quoted_list(Setting::VARIANTS.iter().map(|&it| it.to_owned()).chain(checks));
            format!("unknown field `{}`, expected one of {keys}", excerpt(&name, 80))
        })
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
