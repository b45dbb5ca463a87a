//! Whether a run's stacks were sampled, and what the sampling missed.

use std::fmt;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::text::{counted, decimal, excerpt};

/// It is stored with its run, so new fields need a default.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(default)]
pub struct Sampling {
    /// The CPU time between two samples of a thread. Null if the run was not sampled.
    pub interval_ms: Option<f64>,
    /// The stacks that were taken, of running and of waiting threads.
    pub samples: u64,
    /// The records that the kernel dropped, because they were not read in time.
    pub lost_samples: u64,
    pub gaps: Vec<Gap>,
}

/// Something that the stacks of a run lack.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum Gap {
    /// The scenario has `stacks = false`.
    TurnedOff,
    /// The kernel allows no sampling. `paranoid` is its setting `kernel.perf_event_paranoid`.
    Refused {
        error: String,
        paranoid: Option<i32>,
    },
    /// It allows samples only of threads that run the game's own code.
    NoWaits {
        paranoid: Option<i32>,
    },
    /// The samples cannot be placed among the frames.
    NoClock,
    /// The game switched threads so often that sampling would have slowed it.
    Paused {
        seconds: f64,
    },
    /// The stacks are those of one more launch, which was not judged.
    OtherLaunch,
    Failed {
        error: String,
    },
    /// Their file is gone or damaged.
    Unreadable {
        error: String,
    },
    /// A kind that only a later release knows.
    #[serde(other)]
    Unknown,
}

impl Sampling {
    pub fn none(gap: Gap) -> Self {
        Self { gaps: vec![gap], ..Self::default() }
    }

    /// Says in one sentence how much was sampled.
    pub fn summary(&self) -> String {
        match self.interval_ms {
            None => "Stacks were not sampled.".to_owned(),
            Some(ms) => format!(
                "Stacks were sampled every {} ms: {}, and {} lost.",
                decimal(ms, 1),
                counted(self.samples as usize, "sample"),
                self.lost_samples
            ),
        }
    }
}

impl Gap {
    /// What would close it, as a sentence.
    pub fn remedy(&self) -> Option<&'static str> {
        Some(match self {
            Self::Refused { paranoid: Some(3..), .. } => {
                "Run `sudo sysctl kernel.perf_event_paranoid=2` for an agent that has CAP_PERFMON, as the packaged \
                 one does, or set it to 1 for any user."
            }
            Self::Refused { .. } => {
                "Let pacegate call `perf_event_open`. In a container, that takes `--cap-add PERFMON`."
            }
            Self::NoWaits { .. } => {
                "Give the agent CAP_PERFMON, as the packaged units do, or run \
                 `sudo sysctl kernel.perf_event_paranoid=1`."
            }
            Self::NoClock => "Write `clock_origin_ns` in the capture, or use `capture = \"inject\"`.",
            Self::Paused { .. } => "At a desk, `pacegate record --always-sample` never pauses.",
            _ => return None,
        })
    }
}

impl fmt::Display for Gap {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let level = |paranoid: &Option<i32>| {
            paranoid.map_or(String::new(), |level| format!(" (`kernel.perf_event_paranoid` is {level})"))
        };
        match self {
            Self::TurnedOff => write!(f, "There are no stacks, since sampling was turned off."),
            Self::Refused { error, paranoid } => write!(
                f,
                "There are no stacks, since the kernel refused to sample: {}{}.",
                excerpt(error, 200),
                level(paranoid)
            ),
            Self::NoWaits { paranoid } => write!(
                f,
                "The kernel gave no stacks of threads that wait or are in the kernel{}.",
                level(paranoid)
            ),
            Self::NoClock => write!(f, "No stacks could be placed among the frames, whose clock is unknown."),
            Self::Paused { seconds } => write!(
                f,
                "Sampling paused for {} s, since the game switched or started threads too often for it.",
                decimal(*seconds, 1)
            ),
            Self::OtherLaunch => write!(
                f,
                "Sampling would have slowed this game, so the stacks are from one more launch, which was not judged."
            ),
            Self::Failed { error } => {
                write!(f, "There are no stacks, since sampling failed: {}.", excerpt(error, 200))
            }
            Self::Unreadable { error } => write!(f, "The stacks cannot be read: {}.", excerpt(error, 200)),
            Self::Unknown => write!(f, "The stacks lack something that only a later release can describe."),
        }
    }
}
