//! What a job asks of a host.

use pacegate_frames::text::quoted_list;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::fingerprint::{Fingerprint, facts};

/// A display sold as 60 Hz runs at anything from 59.94 to 60.05.
const REFRESH_TOLERANCE_HZ: f64 = 1.0;

/// Stored, and compared as JSON, so what is not needed is left out.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(default)]
pub struct Needs {
    pub labels: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub refresh_hz: Option<RefreshRate>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub resolution: Option<Resolution>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub tools: Vec<String>,
    /// Set if the job measures a stored build. These are then the tools of the host that makes it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub build_tools: Option<Vec<String>>,
}

/// What a host has.
#[derive(Debug, Clone, Copy)]
pub struct Offer<'a> {
    pub labels: &'a [String],
    pub fingerprint: &'a Fingerprint,
    /// Tools that a job has asked for in vain. Any other is presumed to be there.
    pub missing_tools: &'a [String],
    /// It builds, and never measures.
    pub is_builder: bool,
    /// Its agent can send and fetch stored builds.
    pub moves_builds: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(try_from = "toml::Value")]
pub struct RefreshRate(pub(crate) f64);

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(try_from = "String")]
pub struct Resolution(String);

impl Needs {
    pub fn are_met_by(&self, offer: Offer) -> bool {
        self.unmet(offer).is_empty()
    }

    pub fn has_its_labels(&self, offer: Offer) -> bool {
        self.labels.iter().all(|label| offer.labels.contains(label))
    }

    /// Lists the unmet needs. Each is worded to follow a host's name, and says what to do.
    pub fn unmet(&self, offer: Offer) -> Vec<String> {
        if offer.is_builder {
            return vec!["only builds; start another agent, without --builder".to_owned()];
        }
        let mut unmet = Vec::new();
        if !self.has_its_labels(offer) {
            let lacking = quoted_list(self.labels.iter().filter(|label| !offer.labels.contains(label)));
            unmet.push(format!("lacks the labels {lacking}; start its agent with --label for each"));
        }
        unmet.extend(self.refresh_hz.and_then(|rate| rate.unmet(offer.fingerprint)));
        unmet.extend(self.resolution.as_ref().and_then(|resolution| resolution.unmet(offer.fingerprint)));
        if self.build_tools.is_some() && !offer.moves_builds {
            unmet.push("cannot fetch a stored build; upgrade its agent".to_owned());
        }
        unmet.extend(lacking(&self.tools, offer));
        unmet
    }

    /// What keeps a host from making the job's build, worded like the other unmet needs.
    pub fn unmet_for_building(&self, offer: Offer) -> Option<String> {
        lacking(self.build_tools.as_deref().unwrap_or_default(), offer)
    }

    /// Describes every need except the labels.
    pub fn besides_labels(&self) -> Vec<String> {
        let display =
            [self.resolution.clone().map(|size| size.0), self.refresh_hz.map(|hz| format!("{} Hz", hz.0))];
        display.into_iter().flatten().chain(self.tools.clone()).collect()
    }
}

fn lacking(tools: &[String], offer: Offer) -> Option<String> {
    let missing = quoted_list(tools.iter().filter(|tool| offer.missing_tools.contains(tool)));
    (!missing.is_empty()).then(|| format!("lacks {missing}; install what is missing on its agent's PATH"))
}

impl RefreshRate {
    pub(crate) fn unmet(self, fingerprint: &Fingerprint) -> Option<String> {
        let needed = self.0;
        match fingerprint.get(facts::REFRESH_HZ) {
            Ok(rate) if rate.parse().is_ok_and(|hz: f64| (hz - needed).abs() <= REFRESH_TOLERANCE_HZ) => None,
            Ok(rate) => Some(format!("has a display at {rate} Hz, not {needed}; change its mode")),
            Err(reason) => Some(format!(
                "has an unknown refresh rate, because {reason}; give it a {needed} Hz display as its primary one"
            )),
        }
    }
}

impl Resolution {
    pub(crate) fn unmet(&self, fingerprint: &Fingerprint) -> Option<String> {
        let needed = &self.0;
        match fingerprint.get(facts::RESOLUTION) {
            Ok(size) if size == needed => None,
            Ok(size) => Some(format!("has a display of {size}, not {needed}; change its mode")),
            Err(reason) => Some(format!(
                "has an unknown resolution, because {reason}; give it a {needed} display as its primary one"
            )),
        }
    }
}

impl TryFrom<toml::Value> for RefreshRate {
    type Error = &'static str;

    fn try_from(value: toml::Value) -> Result<Self, Self::Error> {
        let hz = match value {
            toml::Value::String(text) => {
                text.to_lowercase().trim().trim_end_matches("hz").trim().parse().ok()
            }
            number => number.try_into().ok(),
        };
        hz.filter(|hz| (1.0..=2000.0).contains(hz))
            .map(Self)
            .ok_or("expected a rate of 1 to 2000 Hz, such as 60")
    }
}

impl TryFrom<String> for Resolution {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        let side = |text: &str| text.trim().parse::<std::num::NonZeroU16>().ok();
        let sides = text.split_once(['x', 'X', '×', '*']).and_then(|(wide, high)| side(wide).zip(side(high)));
        sides
            .map(|(wide, high)| Self(format!("{wide}x{high}")))
            .ok_or(r#"expected a size such as "1920x1080""#)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn unmet(needs: &str, refresh_hz: Result<&str, &str>) -> String {
        let mut fingerprint = Fingerprint::default();
        fingerprint.set(facts::REFRESH_HZ, refresh_hz.map(String::from).map_err(String::from));
        fingerprint.set(facts::RESOLUTION, Ok("1920x1080".into()));
        let offer = Offer {
            labels: &["rig".into()],
            fingerprint: &fingerprint,
            missing_tools: &["mold".into()],
            is_builder: false,
            moves_builds: true,
        };
        let needs: Needs = toml::from_str(needs).unwrap();
        needs.unmet(offer).iter().map(|need| need.split(';').next().unwrap()).collect()
    }

    #[test]
    fn needs_are_met_however_they_are_spelt() {
        for needs in [
            "labels = ['rig']\ntools = ['cc']",
            "refresh_hz = 60\nresolution = '1920x1080'",
            "refresh_hz = '60 Hz'\nresolution = '1920 × 1080'",
            "refresh_hz = 59.9\nresolution = '1920X1080'",
        ] {
            assert_eq!(unmet(needs, Ok("59.95")), "", "{needs}");
        }
        assert!(toml::from_str::<Needs>("resolution = '1080p'").is_err());
    }

    #[test]
    fn each_unmet_need_is_named() {
        assert_eq!(unmet("labels = ['rig', 'deck']", Ok("60")), "lacks the labels `deck`");
        assert_eq!(unmet("refresh_hz = 144", Ok("60")), "has a display at 60 Hz, not 144");
        assert_eq!(unmet("refresh_hz = 60", Err("it hung")), "has an unknown refresh rate, because it hung");
        assert_eq!(unmet("resolution = '1280x800'", Ok("60")), "has a display of 1920x1080, not 1280x800");
        assert_eq!(unmet("tools = ['cc', 'mold']", Ok("60")), "lacks `mold`");
    }
}
