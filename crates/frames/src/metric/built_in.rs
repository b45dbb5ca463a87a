//! The built-in metrics. A new one needs a variant and a row here, and everything else follows from the row.

use strum::{Display, EnumIter, EnumString};

use super::row::{Better, PerFrame, Role, Row, Source, Statistic, Unit};

/// The name of a capture's count of draw calls.
pub const DRAWS: &str = "draws";

const COUNT: Unit = Unit::new("", 1.0);
const MILLISECONDS: Unit = Unit::new("ms", 1.0);
const SECONDS: Unit = Unit::new("s", 1.0);
const BYTES: Unit = Unit::new("MiB", 1_048_576.0);
const MEBIBYTES: Unit = Unit::new("MiB", 1.0);
const MEBIBYTES_A_MINUTE: Unit = Unit::new("MiB/min", 1.0);
const FRACTION: Unit = Unit::new("%", 0.01);
const SLOW_FRAMES: &str = "The worst frames, the ten-second windows and the host";

/// In the order in which their failures are listed.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Display, EnumIter, EnumString)]
#[strum(serialize_all = "snake_case")]
pub(super) enum BuiltIn {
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
    ProcessCpuMs,
    MemoryPeakMib,
    MemoryGrowthMibPerMinute,
    VideoMemoryPeakMib,
    CpuHeadroom,
    GpuHeadroom,
}

impl BuiltIn {
    pub(super) fn row(self) -> Row {
        use {PerFrame::*, Statistic::*};
        match self {
            Self::UntimedPresentationFrames => Row {
                title: "Untimed frames".into(),
                unit: COUNT,
                better: Better::Lower,
                role: Role::EvidenceCheck,
                source: Source::UntimedFrames,
                least_change: (0.1, 0.5),
                look_at: "The instrumentation: no presentation was seen",
            },
            Self::IntervalP95Ms => Row {
                title: "Interval p95".into(),
                unit: MILLISECONDS,
                better: Better::Lower,
                role: Role::Check,
                source: Source::Frames(Interval, Percentile(95)),
                least_change: (0.02, 0.1),
                look_at: SLOW_FRAMES,
            },
            Self::IntervalP99Ms => Row {
                title: "Interval p99".into(),
                unit: MILLISECONDS,
                better: Better::Lower,
                role: Role::Check,
                source: Source::Frames(Interval, Percentile(99)),
                least_change: (0.05, 0.5),
                look_at: SLOW_FRAMES,
            },
            Self::IntervalMaxMs => Row {
                title: "Longest interval".into(),
                unit: MILLISECONDS,
                better: Better::Lower,
                role: Role::Check,
                source: Source::Frames(Interval, Max),
                least_change: (0.1, 2.0),
                look_at: SLOW_FRAMES,
            },
            Self::CpuP95Ms => Row {
                title: "CPU p95".into(),
                unit: MILLISECONDS,
                better: Better::Lower,
                role: Role::Check,
                source: Source::Frames(Cpu, Percentile(95)),
                least_change: (0.02, 0.1),
                look_at: "The phases of the frames that are over",
            },
            Self::GpuP95Ms => Row {
                title: "GPU p95".into(),
                unit: MILLISECONDS,
                better: Better::Lower,
                role: Role::Check,
                source: Source::Frames(Gpu, Percentile(95)),
                least_change: (0.02, 0.1),
                look_at: "The GPU's passes",
            },
            Self::UploadMaxBytes => Row {
                title: "Largest upload".into(),
                unit: BYTES,
                better: Better::Lower,
                role: Role::Check,
                source: Source::Frames(UploadBytes, Max),
                least_change: (0.1, 65_536.0),
                look_at: "The frames that upload too much",
            },
            Self::PostPlayableAssetWork => Row {
                title: "Asset work in play".into(),
                unit: COUNT,
                better: Better::Lower,
                role: Role::Check,
                source: Source::Frames(AssetWork, Sum),
                least_change: (0.1, 0.5),
                look_at: "The creation sites: what makes assets after the game is playable",
            },
            Self::HitchesPerMinute => Row {
                title: "Hitches per minute".into(),
                unit: COUNT,
                better: Better::Lower,
                role: Role::Check,
                source: Source::HitchRate,
                least_change: (0.1, 0.5),
                look_at: SLOW_FRAMES,
            },
            Self::LongestClusterFrames => Row {
                title: "Hitches in a row".into(),
                unit: COUNT,
                better: Better::Lower,
                role: Role::Check,
                source: Source::LongestCluster,
                least_change: (0.1, 0.5),
                look_at: "An event that lasts for several frames, such as a load, a spawn or a change of scene",
            },
            Self::MissingGpuSampleFraction => Row {
                title: "Missing GPU samples".into(),
                unit: FRACTION,
                better: Better::Lower,
                role: Role::EvidenceCheck,
                source: Source::MissingGpuSamples,
                least_change: (0.1, 0.01),
                look_at: "The instrumentation: GPU timers that are off, sampled or read too late",
            },
            Self::LoadSeconds => Row {
                title: "Load time".into(),
                unit: SECONDS,
                better: Better::Lower,
                role: Role::Check,
                source: Source::Run,
                least_change: (0.05, 0.1),
                look_at: "What runs before the game is playable",
            },
            Self::DrawsP95 => Row {
                title: "Draws p95".into(),
                unit: COUNT,
                better: Better::Lower,
                role: Role::Check,
                source: Source::Frames(Count(DRAWS.into()), Percentile(95)),
                least_change: (0.05, 2.0),
                look_at: "What the scene holds, and how it is batched and culled",
            },
            Self::ShaderCompiles => Row {
                title: "Shaders compiled".into(),
                unit: COUNT,
                better: Better::Lower,
                role: Role::Check,
                source: Source::Frames(Count("shader_compiles".into()), Sum),
                least_change: (0.1, 0.5),
                look_at: "The shaders that the game does not compile while it loads",
            },
            Self::ProcessCpuMs => Row {
                title: "Process CPU".into(),
                unit: MILLISECONDS,
                better: Better::Lower,
                role: Role::Check,
                source: Source::Run,
                least_change: (0.05, 0.2),
                look_at: "The game's other threads and child processes, as well as the frame's thread",
            },
            Self::MemoryPeakMib => Row {
                title: "Peak memory".into(),
                unit: MEBIBYTES,
                better: Better::Lower,
                role: Role::Check,
                source: Source::Run,
                least_change: (0.03, 8.0),
                look_at: "The game's memory on the timeline: whether it peaks in the load or grows in play",
            },
            Self::MemoryGrowthMibPerMinute => Row {
                title: "Memory growth".into(),
                unit: MEBIBYTES_A_MINUTE,
                better: Better::Lower,
                role: Role::Check,
                source: Source::Run,
                least_change: (0.25, 20.0),
                look_at: "What the game allocates in play and never frees",
            },
            Self::VideoMemoryPeakMib => Row {
                title: "Peak video memory".into(),
                unit: MEBIBYTES,
                better: Better::Lower,
                role: Role::Check,
                source: Source::Run,
                least_change: (0.03, 16.0),
                look_at: "The textures, buffers and render targets that are alive at once",
            },
            Self::CpuHeadroom => Row {
                title: "CPU headroom".into(),
                unit: FRACTION,
                better: Better::Higher,
                role: Role::Check,
                source: Source::Headroom(Cpu),
                least_change: (0.0, 0.05),
                look_at: "The phases of the frames with the most CPU time",
            },
            Self::GpuHeadroom => Row {
                title: "GPU headroom".into(),
                unit: FRACTION,
                better: Better::Higher,
                role: Role::Check,
                source: Source::Headroom(Gpu),
                least_change: (0.0, 0.05),
                look_at: "The GPU's passes",
            },
        }
    }
}
