//! A profile's limits: the built-in ones, and an operator's file that overrides them.

use std::collections::BTreeMap;

use pacegate_frames::text::{check_name, excerpt, printable, quoted_list};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use utoipa::ToSchema;

use super::Profile;
use crate::needs::{RefreshRate, Resolution};

const MAX_NUMBER: f64 = 1e9;
const MAX_RETRIES: u32 = 10;
const MAX_SETTLE_SECONDS: f64 = 3600.0;

/// Standard of Iron's list of programs that must not run beside a measurement.
const COMPETITORS: &str = "standard_of_iron arena_app soi_pacing_probe cc1plus cc1 lto1 ninja make ld ld.lld";
const COMPANIONS: &str = "Xwayland kwin_wayland pipewire pipewire-pulse wireplumber pulseaudio";

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Rules {
    pub name: String,
    pub base: Profile,
    /// When false, contention and calibration are recorded and have no effect.
    pub enforce: bool,
    pub refresh_hz: Option<RefreshRate>,
    pub resolution: Option<Resolution>,
    /// Values that the fingerprint must have.
    pub facts: BTreeMap<String, String>,
    pub min_free_mib: f64,
    pub max_load: Option<f64>,
    /// Names of programs that must not run at all.
    pub competitors: Vec<String>,
    /// Full paths of programs that work for the game. The display server is found without this.
    pub companions: Vec<String>,
    pub max_foreign_cores: f64,
    pub max_steal_cores: f64,
    pub max_foreign_gpu_percent: f64,
    pub max_foreign_gpu_mib: f64,
    /// Other programs' use of the GPU must be seen, for a host to qualify and for a run to count.
    #[serde(default)]
    pub require_gpu_watch: bool,
    pub max_start_celsius: f64,
    pub settle_seconds: f64,
    pub retries: u32,
    pub max_spread_percent: f64,
    pub max_wake_lateness_ms: f64,
    pub max_presentation_spread_ms: f64,
    pub calibration_hours: f64,
}

impl From<Profile> for Rules {
    fn from(base: Profile) -> Self {
        let reference = Self {
            name: base.to_string(),
            base,
            enforce: true,
            refresh_hz: Some(RefreshRate(60.0)),
            resolution: None,
            facts: BTreeMap::new(),
            min_free_mib: 1024.0,
            max_load: Some(1.0),
            competitors: COMPETITORS.split(' ').map(String::from).collect(),
            companions: COMPANIONS.split(' ').map(|name| format!("/usr/bin/{name}")).collect(),
            max_foreign_cores: 0.4,
            max_steal_cores: 0.2,
            max_foreign_gpu_percent: 10.0,
            max_foreign_gpu_mib: 1024.0,
            require_gpu_watch: true,
            max_start_celsius: 70.0,
            settle_seconds: 300.0,
            retries: 2,
            max_spread_percent: 5.0,
            max_wake_lateness_ms: 2.0,
            max_presentation_spread_ms: 2.0,
            calibration_hours: 24.0,
        };
        match base {
            Profile::Reference => reference,
            // Loose enough for a virtual machine.
            Profile::Software => Self {
                enforce: false,
                refresh_hz: None,
                min_free_mib: 32.0,
                max_load: None,
                competitors: Vec::new(),
                max_steal_cores: 0.5,
                require_gpu_watch: false,
                settle_seconds: 30.0,
                max_spread_percent: 30.0,
                max_wake_lateness_ms: 15.0,
                max_presentation_spread_ms: 10.0,
                ..reference
            },
        }
    }
}

impl Rules {
    /// Below this level, other programs' use of the GPU is too small to look for its owner.
    pub fn quiet_gpu_percent(&self) -> f64 {
        self.max_foreign_gpu_percent / 2.0
    }

    /// Reads an operator's profile. `name` is used unless the file has one.
    pub fn parse(name: &str, text: &str) -> Result<Self, String> {
        let mut table: toml::Table =
            text.parse().map_err(|error| printable(format!("{error}").trim_end()))?;
        let base = match table.remove("base") {
            None => Profile::Reference,
            Some(base) => (base.as_str().and_then(|base| base.trim().parse().ok()))
                .ok_or(r#"`base` must be "reference" or "software""#)?,
        };
        let mut rules = Self { name: name.to_owned(), ..base.into() };
        for (key, value) in table {
            rules = rules
                .with(&key, json!(value))
                .map_err(|problem| format!("`{}`: {problem}", excerpt(&key, 60)))?;
        }
        rules.check().map(|()| rules)
    }

    fn with(&self, key: &str, value: Value) -> Result<Self, String> {
        let mut all = json!(self);
        let Some(slot) = all.get_mut(key) else {
            let keys = all.as_object().into_iter().flat_map(|keys| keys.keys());
            return Err(format!("there is no such key; the keys are {}", quoted_list(keys)));
        };
        // TOML's `nan` and `inf` arrive as null.
        if value.is_null() || value.as_f64().is_some_and(|number| !(0.0..=MAX_NUMBER).contains(&number)) {
            return Err(format!("expected a number from 0 to {MAX_NUMBER}"));
        }
        *slot = match value {
            Value::Bool(false) if !slot.is_boolean() => Value::Null,
            Value::Object(facts) => facts.into_iter().map(|(name, fact)| (name, as_text(fact))).collect(),
            value => value,
        };
        serde_json::from_value(all).map_err(|error| error.to_string().replace("null", "`false`"))
    }

    pub fn check(&self) -> Result<(), String> {
        check_name("profile", &self.name)?;
        let problem = if self.name.parse().is_ok_and(|built_in: Profile| built_in != self.base) {
            format!("`{}` names another built-in profile; set `name` or `base`", self.name)
        } else if self.base == Profile::Reference && !self.enforce {
            r#"`enforce = false` needs `base = "software"`, so that the results are labelled"#.to_owned()
        } else if self.retries > MAX_RETRIES {
            format!("`retries` can be at most {MAX_RETRIES}")
        } else if self.settle_seconds > MAX_SETTLE_SECONDS {
            format!("`settle_seconds` can be at most {MAX_SETTLE_SECONDS}")
        } else if !(0.01..=8760.0).contains(&self.calibration_hours) {
            "`calibration_hours` must be from 0.01 to 8760".to_owned()
        } else if let Some(path) = self.competitors.iter().find(|name| name.contains('/')) {
            format!("competitor `{}` must be a bare name, such as `ninja`", excerpt(path, 80))
        } else if let Some(name) = self.companions.iter().find(|path| !path.starts_with('/')) {
            format!(
                "companion `{}` must be a full path, since any program can take a name",
                excerpt(name, 80)
            )
        } else {
            return Ok(());
        };
        Err(problem)
    }
}

/// Facts are text, and people write `cpu_threads = 16`.
fn as_text(fact: Value) -> Value {
    match fact {
        Value::Number(number) => number.to_string().into(),
        Value::Bool(on) => if on { "on" } else { "off" }.into(),
        other => other,
    }
}
