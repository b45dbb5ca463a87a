//! The table of metrics. A new one needs a variant and a row here, and everything else follows from the row.

mod definition;

pub use definition::{Definition, PerFrame, Role, Source, Statistic, Unit};
use serde::{Deserialize, Serialize};
use strum::{Display, EnumIter, EnumString};
use utoipa::ToSchema;

use crate::text::decimal;

/// The name of a capture's count of draw calls.
pub const DRAWS: &str = "draws";

const COUNT: Unit = Unit { symbol: "", size: 1.0 };
const MILLISECONDS: Unit = Unit { symbol: "ms", size: 1.0 };
const SECONDS: Unit = Unit { symbol: "s", size: 1.0 };
const MEBIBYTES: Unit = Unit { symbol: "MiB", size: 1_048_576.0 };
const PERCENT: Unit = Unit { symbol: "%", size: 0.01 };

/// The checks, in the order in which their failures are listed, and then what only has a trend.
#[derive(
    Debug,
    Clone,
    Copy,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Hash,
    Serialize,
    Deserialize,
    ToSchema,
    Display,
    EnumIter,
    EnumString,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
#[cfg_attr(feature = "sqlx", derive(sqlx::Type), sqlx(type_name = "text", rename_all = "snake_case"))]
pub enum Metric {
    UntimedPresentationFrames,
    IntervalP95Ms,
    IntervalP99Ms,
    IntervalMaxMs,
    CpuP95Ms,
    GpuP95Ms,
    UploadMaxBytes,
    PostPlayableAssetWork,
    HitchesPerMinute,
    LongestClusterFrames,
    MissingGpuSampleFraction,
    LoadSeconds,
    DrawsP95,
    ShaderCompiles,
}

impl Metric {
    pub fn definition(self) -> Definition {
        use {PerFrame::*, Statistic::*};
        const SLOW_FRAMES: &str = "The worst frames, the ten-second windows and the host";
        match self {
            Self::UntimedPresentationFrames => Definition {
                title: "Untimed frames",
                unit: COUNT,
                role: Role::EvidenceCheck,
                source: Source::UntimedFrames,
                least_change: (0.1, 0.5),
                look_at: "The instrumentation: no presentation was seen",
            },
            Self::IntervalP95Ms => Definition {
                title: "Interval p95",
                unit: MILLISECONDS,
                role: Role::Check,
                source: Source::Frames(Interval, Percentile(95)),
                least_change: (0.02, 0.1),
                look_at: SLOW_FRAMES,
            },
            Self::IntervalP99Ms => Definition {
                title: "Interval p99",
                unit: MILLISECONDS,
                role: Role::Check,
                source: Source::Frames(Interval, Percentile(99)),
                least_change: (0.05, 0.5),
                look_at: SLOW_FRAMES,
            },
            Self::IntervalMaxMs => Definition {
                title: "Longest interval",
                unit: MILLISECONDS,
                role: Role::Check,
                source: Source::Frames(Interval, Max),
                least_change: (0.1, 2.0),
                look_at: SLOW_FRAMES,
            },
            Self::CpuP95Ms => Definition {
                title: "CPU p95",
                unit: MILLISECONDS,
                role: Role::Check,
                source: Source::Frames(Cpu, Percentile(95)),
                least_change: (0.02, 0.1),
                look_at: "The phases of the frames that are over",
            },
            Self::GpuP95Ms => Definition {
                title: "GPU p95",
                unit: MILLISECONDS,
                role: Role::Check,
                source: Source::Frames(Gpu, Percentile(95)),
                least_change: (0.02, 0.1),
                look_at: "The GPU's passes",
            },
            Self::UploadMaxBytes => Definition {
                title: "Largest upload",
                unit: MEBIBYTES,
                role: Role::Check,
                source: Source::Frames(UploadBytes, Max),
                least_change: (0.1, 65_536.0),
                look_at: "The frames that upload too much",
            },
            Self::PostPlayableAssetWork => Definition {
                title: "Asset work in play",
                unit: COUNT,
                role: Role::Check,
                source: Source::Frames(AssetWork, Sum),
                least_change: (0.1, 0.5),
                look_at: "The creation sites: what makes assets after the game is playable",
            },
            Self::HitchesPerMinute => Definition {
                title: "Hitches per minute",
                unit: COUNT,
                role: Role::Check,
                source: Source::HitchRate,
                least_change: (0.1, 0.5),
                look_at: SLOW_FRAMES,
            },
            Self::LongestClusterFrames => Definition {
                title: "Hitches in a row",
                unit: COUNT,
                role: Role::Check,
                source: Source::LongestCluster,
                least_change: (0.1, 0.5),
                look_at: "An event that lasts for several frames, such as a load, a spawn or a change of scene",
            },
            Self::MissingGpuSampleFraction => Definition {
                title: "Missing GPU samples",
                unit: PERCENT,
                role: Role::EvidenceCheck,
                source: Source::MissingGpuSamples,
                least_change: (0.1, 0.01),
                look_at: "The instrumentation: GPU timers that are off, sampled or read too late",
            },
            Self::LoadSeconds => Definition {
                title: "Load time",
                unit: SECONDS,
                role: Role::Trend,
                source: Source::LoadTime,
                least_change: (0.05, 0.1),
                look_at: "What runs before the game is playable",
            },
            Self::DrawsP95 => Definition {
                title: "Draws p95",
                unit: COUNT,
                role: Role::Trend,
                source: Source::Frames(Count(DRAWS), Percentile(95)),
                least_change: (0.05, 2.0),
                look_at: "What the scene holds, and how it is batched and culled",
            },
            Self::ShaderCompiles => Definition {
                title: "Shaders compiled",
                unit: COUNT,
                role: Role::Trend,
                source: Source::Frames(Count("shader_compiles"), Sum),
                least_change: (0.1, 0.5),
                look_at: "The shaders that the game does not compile while it loads",
            },
        }
    }

    pub fn title(self) -> &'static str {
        self.definition().title
    }

    pub fn source(self) -> Source {
        self.definition().source
    }

    /// Whether a budget can limit it.
    pub fn is_check(self) -> bool {
        self.definition().role != Role::Trend
    }

    pub fn judges_evidence(self) -> bool {
        self.definition().role == Role::EvidenceCheck
    }

    /// The smallest change from `typical` that is worth anyone's attention.
    pub fn least_change(self, typical: f64) -> f64 {
        let (share, least) = self.definition().least_change;
        f64::max(share * typical, least)
    }

    pub fn format(self, value: f64) -> String {
        self.format_to(value, 2)
    }

    /// Formats a value with enough decimals that it differs visibly from a budget that it exceeds.
    pub fn format_against(self, value: f64, budget: Option<f64>) -> String {
        let Some(budget) = budget.filter(|&budget| value > budget) else { return self.format(value) };
        let distinct = |&places: &usize| self.format_to(value, places) != self.format_to(budget, places);
        self.format_to(value, (2..17).find(distinct).unwrap_or(17))
    }

    fn format_to(self, value: f64, places: usize) -> String {
        let Unit { symbol, size } = self.definition().unit;
        format!("{} {symbol}", decimal(value / size, places)).trim_end().to_owned()
    }
}

#[cfg(test)]
mod tests {
    use strum::IntoEnumIterator;

    use super::*;

    #[test]
    fn a_metric_has_one_name_in_json_and_text() {
        for metric in Metric::iter() {
            assert_eq!(serde_json::to_value(metric).unwrap(), metric.to_string());
        }
        assert_eq!(Metric::IntervalP95Ms.to_string(), "interval_p95_ms");
    }

    #[test]
    fn a_value_just_over_budget_does_not_print_as_the_budget() {
        assert_eq!(Metric::IntervalP95Ms.format_against(18.0004, Some(18.0)), "18.0004 ms");
        assert_eq!(Metric::IntervalP95Ms.format_against(17.9994, Some(18.0)), "18 ms");
    }
}
