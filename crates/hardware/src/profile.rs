//! What a host must be before it gets jobs.

mod rules;
#[cfg(test)]
mod tests;

pub use rules::Rules;
use serde::{Deserialize, Serialize};
use strum::{Display, EnumString};
use utoipa::ToSchema;

use crate::fingerprint::{Fingerprint, facts};

/// Without these facts, a change that moves every number could pass unseen.
const ESSENTIAL_FACTS: [&str; 4] = ["cpu", "memory_gib", "kernel", facts::DRIVER];

/// These also show inside the names of layered drivers, which call themselves accelerated.
const SOFTWARE_RENDERERS: [&str; 7] = [
    "llvmpipe",
    "lavapipe",
    "softpipe",
    "swrast",
    "swiftshader",
    "software rasterizer",
    "basic render driver",
];

/// A built-in profile. An operator's own is based on one, and its results carry that one's label.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema, Display, EnumString)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case", ascii_case_insensitive)]
#[cfg_attr(feature = "sqlx", derive(sqlx::Type), sqlx(type_name = "text", rename_all = "snake_case"))]
pub enum Profile {
    /// A real GPU, a 60 Hz display and a quiet machine.
    Reference,
    /// For trials: a software renderer and a virtual display will do.
    Software,
}

/// A host's fingerprint, held against its profile.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Qualification {
    pub profile: Profile,
    pub qualified: bool,
    /// Each says how to fix it.
    pub failures: Vec<String>,
    pub fingerprint: Fingerprint,
    pub rules: Rules,
}

impl Qualification {
    /// No verdict rests on a builder's speed, so it needs no GPU, display or quiet.
    pub fn of_builder(fingerprint: Fingerprint, rules: &Rules) -> Self {
        Self { profile: rules.base, qualified: true, failures: Vec::new(), fingerprint, rules: rules.clone() }
    }

    /// Adds failures that the fingerprint cannot show, such as a full disk.
    pub fn fail(&mut self, failures: impl IntoIterator<Item = String>) {
        self.failures.extend(failures);
        self.qualified = self.failures.is_empty();
    }
}

impl Rules {
    /// Verifies the machine's set-up. What it is doing at the moment is for the caller to add.
    pub fn qualify(&self, mut fingerprint: Fingerprint) -> Qualification {
        fingerprint.set("profile", Ok(self.name.clone()));
        let mut failures = Vec::new();
        if let Err(reason) = fingerprint.get(facts::DISPLAY_SERVER) {
            failures.push(match self.base {
                Profile::Reference => format!("no graphical session: {reason}; start the agent inside one"),
                Profile::Software => format!("no display: {reason}; install Xvfb, or set DISPLAY"),
            });
        } else {
            if self.enforce {
                let failure = self.renderer_failure(&fingerprint).or_else(|| essential_failure(&fingerprint));
                failures.extend(failure.or_else(|| self.gpu_watch_failure(&fingerprint)));
            }
            let display = [
                self.refresh_hz.and_then(|rate| rate.unmet(&fingerprint)),
                self.resolution.as_ref().and_then(|resolution| resolution.unmet(&fingerprint)),
            ];
            failures.extend(display.into_iter().flatten().map(|unmet| format!("this host {unmet}")));
        }
        failures
            .extend(self.facts.iter().filter_map(|(name, wanted)| fact_failure(&fingerprint, name, wanted)));
        Qualification {
            profile: self.base,
            qualified: failures.is_empty(),
            failures,
            fingerprint,
            rules: self.clone(),
        }
    }

    /// `load` is the one-minute load average.
    pub fn load_failure(&self, load: Option<f64>) -> Option<String> {
        let limit = self.max_load.filter(|&limit| self.enforce && load.is_none_or(|load| load > limit))?;
        let load = load.map_or("unknown".to_owned(), |load| format!("{load:.2}"));
        Some(format!(
            "the one-minute load average is {load}, and must be at most {limit}; stop other work, or let it settle"
        ))
    }

    pub fn disk_failure(&self, folder: &str, free_mib: Result<f64, String>) -> Option<String> {
        match free_mib {
            Ok(free) if free >= self.min_free_mib => None,
            Ok(free) => Some(format!(
                "the disk is full: {folder} has {free:.0} MiB free, and needs {}; delete files there",
                self.min_free_mib
            )),
            Err(reason) => {
                Some(format!("the free space in {folder} is unknown, because {reason}; check the disk"))
            }
        }
    }

    fn gpu_watch_failure(&self, fingerprint: &Fingerprint) -> Option<String> {
        let reason = fingerprint.get(facts::GPU_WATCH).err().filter(|_| self.require_gpu_watch)?;
        Some(format!(
            "other programs' use of the GPU cannot be seen, because {reason}; mend that, or set \
             `require_gpu_watch = false` in a profile of your own"
        ))
    }

    fn renderer_failure(&self, fingerprint: &Fingerprint) -> Option<String> {
        match (fingerprint.get(facts::RENDERER), fingerprint.get(facts::RENDERING)) {
            (Ok(_), Ok("hardware")) => None,
            (Ok(_), _) if self.base == Profile::Software => None,
            (Ok(renderer), _) => Some(format!(
                "software rendering cannot certify GPU budgets: {renderer}; install the GPU's driver, or use \
                 `--profile software` for a trial"
            )),
            (Err(reason), _) => {
                Some(format!("the OpenGL renderer could not be identified: {reason}; make `glxinfo -B` work"))
            }
        }
    }
}

fn essential_failure(fingerprint: &Fingerprint) -> Option<String> {
    ESSENTIAL_FACTS.into_iter().find_map(|name| {
        let reason = fingerprint.get(name).err()?;
        Some(format!("`{name}` is unknown, because {reason}; mend that probe, or a change would go unseen"))
    })
}

fn fact_failure(fingerprint: &Fingerprint, name: &str, wanted: &str) -> Option<String> {
    if fingerprint.get(name).is_ok_and(|value| value.eq_ignore_ascii_case(wanted.trim())) {
        return None;
    }
    let unlisted = "no fact that `pacegate host check` lists".to_owned();
    let found = fingerprint.0.get(name).map_or(unlisted, ToString::to_string);
    Some(format!(
        "the profile wants `{name}` to be {wanted}, and it is {found}; change the host or the profile"
    ))
}

pub fn is_software_renderer(name: &str) -> bool {
    let name = name.to_lowercase();
    SOFTWARE_RENDERERS.iter().any(|software| name.contains(software))
}
