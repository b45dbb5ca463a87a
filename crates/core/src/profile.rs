//! What a host must be before it gets jobs.

use serde::{Deserialize, Serialize};
use strum::{Display, EnumString};
use utoipa::ToSchema;

use crate::fingerprint::{Fingerprint, facts};

const MAX_LOAD: f64 = 1.0;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema, Display, EnumString)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case", ascii_case_insensitive)]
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
}

impl Profile {
    /// `load` is the one-minute load average. `strict` holds the software profile to it too.
    pub fn qualify(self, fingerprint: Fingerprint, load: Option<f64>, strict: bool) -> Qualification {
        let mut failures = Vec::new();
        if let Err(reason) = fingerprint.get(facts::DISPLAY_SERVER) {
            failures.push(match self {
                Self::Reference => format!("no graphical session: {reason}; start the agent inside one"),
                Self::Software => format!("no display: {reason}; install Xvfb, or set DISPLAY"),
            });
        } else if self == Self::Reference {
            failures.extend(renderer_failure(&fingerprint));
            failures.extend(refresh_failure(&fingerprint));
        }
        if (self == Self::Reference || strict) && load.is_none_or(|load| load > MAX_LOAD) {
            failures.push(format!(
                "the one-minute load average must be at most {MAX_LOAD}; stop other work on this machine, or let it settle"
            ));
        }
        Qualification { profile: self, qualified: failures.is_empty(), failures, fingerprint }
    }
}

fn renderer_failure(fingerprint: &Fingerprint) -> Option<String> {
    match (fingerprint.get(facts::RENDERER), fingerprint.get(facts::RENDERING)) {
        (Ok(_), Ok("hardware")) => None,
        (Ok(renderer), _) => Some(format!(
            "software rendering cannot certify GPU budgets: {renderer}; install the GPU's driver, or use \
             `--profile software` for a trial"
        )),
        (Err(reason), _) => {
            Some(format!("the OpenGL renderer could not be identified: {reason}; make `glxinfo -B` work"))
        }
    }
}

fn refresh_failure(fingerprint: &Fingerprint) -> Option<String> {
    match fingerprint.get(facts::REFRESH_HZ) {
        Ok(rate) if rate.parse().is_ok_and(|hz: f64| (59.0..=61.0).contains(&hz)) => None,
        Ok(rate) => {
            Some(format!("the reference profile needs 60 Hz and the display runs at {rate}; change its mode"))
        }
        Err(reason) => {
            Some(format!("the refresh rate is unknown: {reason}; use a 60 Hz display that `xrandr` lists"))
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn host(rendering: &str, refresh_hz: &str) -> Fingerprint {
        let mut fingerprint = Fingerprint::default();
        let known = [facts::DISPLAY_SERVER, facts::RENDERER, facts::RENDERING, facts::REFRESH_HZ];
        for (name, value) in known.into_iter().zip(["X11", "Some GPU", rendering, refresh_hz]) {
            fingerprint.set(name, Ok(value.to_owned()));
        }
        fingerprint
    }

    #[test]
    fn reference_needs_a_gpu_60_hz_and_quiet() {
        let qualified =
            |fingerprint, load| Profile::Reference.qualify(fingerprint, Some(load), false).qualified;
        assert!(qualified(host("hardware", "59.95"), 1.0));
        assert!(!qualified(host("software", "60"), 0.0));
        assert!(!qualified(host("hardware", "144"), 0.0));
        assert!(!qualified(host("hardware", "60"), 1.01));
        assert!(!qualified(Fingerprint::default(), 0.0));
    }

    #[test]
    fn software_minds_the_load_only_when_strict() {
        let qualified =
            |strict| Profile::Software.qualify(host("software", "0"), Some(5.0), strict).qualified;
        assert!(qualified(false) && !qualified(true));
    }
}
