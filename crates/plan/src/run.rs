//! One launch of a game.

mod circumstances;
mod evidence;
mod gpu;
mod process;
pub mod screenshot;
mod sections;
mod stretch;

use std::collections::BTreeMap;
use std::ops::Range;

use chrono::{DateTime, Utc};
pub use circumstances::Circumstances;
pub use evidence::{EvidenceFile, EvidenceFiles, EvidenceKind};
pub use gpu::HostGpu;
use pacegate_frames::capture::Capture;
use pacegate_frames::reason::Reason;
use pacegate_frames::require::Require;
use pacegate_frames::sampling::{Gap, Sampling};
use pacegate_frames::screenshot_note::ScreenshotNote;
use pacegate_hardware::fingerprint::Fingerprint;
use pacegate_hardware::timeline::Timeline;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use self::screenshot::NoScreenshot;
use crate::plan::{PlannedScenario, Slot};

/// A stall that has not ended is a freeze once it has lasted this long.
pub const FREEZE_SECONDS: f64 = 10.0;
/// A game that ends by itself also shows no frames while it shuts down.
pub const FREEZE_AT_EXIT_SECONDS: f64 = 20.0;

pub const MAX_ARTIFACT_BYTES: u64 = 2 << 30;
pub const MANIFEST_FILE: &str = "manifest.json";
pub const RECORD_FILE: &str = "run.json";
pub const STACKS_FILE: &str = "stacks.json.zst";
pub const VERDICT_FILE: &str = "verdict.json";

/// The runner's account of a run. Records are stored, so new fields need a default.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct RunRecord {
    #[serde(flatten)]
    pub slot: Slot,
    pub command: Vec<String>,
    pub env: BTreeMap<String, String>,
    pub workload: String,
    pub started_at: DateTime<Utc>,
    /// Null when the runner did not see the end.
    pub lived_seconds: Option<f64>,
    pub ending: Ending,
    #[serde(flatten)]
    #[schema(value_type = evidence::EvidenceFields)]
    pub evidence: EvidenceFiles,
    /// How many spoiled tries at this slot came before it, in the same attempt.
    #[serde(default)]
    pub retry: u32,
    /// The versions of the tools that the project names.
    #[serde(default)]
    pub tools: Fingerprint,
    /// Null if the runner did not see the end.
    pub timeline: Option<Timeline>,
    /// What the run's own inputs demand to see, beside the scenario's `require`.
    #[serde(default)]
    pub require: Require,
    /// In a comparison, it is a run of the other commit.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_baseline: bool,
    #[serde(default)]
    pub observed: Observed,
}

/// What the runner saw of the game, beside its frames. Times are nanoseconds of `CLOCK_MONOTONIC`.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(default)]
pub struct Observed {
    /// When its command was started, after all our own preparations.
    pub started_ns: Option<u64>,
    /// When it last wrote to a capture of its own.
    pub last_write_ns: Option<u64>,
    /// When the game printed each text that the scenario looks for.
    pub log_times: BTreeMap<String, Vec<u64>>,
    /// The end of its output, if the scenario looks for any text.
    pub last_lines: Vec<String>,
    /// When MangoHud started its log, which was at the game's first frame.
    pub log_started_ns: Option<u64>,
    /// Where our library saw it, even if the capture ends before it.
    pub last_frame_ns: Option<u64>,
    /// The thread on which it saw it, by the number that the game knows.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub frame_thread: Option<u32>,
    /// From the last write to a game's own capture until the game ended.
    pub silent_seconds: Option<f64>,
    /// Why the evidence has no screenshot.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub no_screenshot: Option<NoScreenshot>,
    /// The devices that the game itself drew on.
    pub renderers: Vec<String>,
    /// The one that it should have.
    pub host_gpu: Option<HostGpu>,
    /// Null for a run that could have no stacks, such as one whose game only writes a report.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sampling: Option<Sampling>,
}

impl RunRecord {
    /// A run that has just begun. It counts as interrupted, which is the truth if no more is ever written.
    pub fn begun(slot: Slot) -> Self {
        Self { slot, started_at: Utc::now(), ..Self::default() }
    }

    /// `CLOCK_MONOTONIC` at the start of the capture's first frame, if that can be known.
    pub(crate) fn clock_origin_ns(&self, capture: &Capture) -> Option<f64> {
        let of_log = || Some(self.observed.log_started_ns? as f64 + capture.lead_ms? * 1e6);
        capture.clock_origin_ns.or_else(of_log)
    }

    /// The same, or failing that an estimate, with whether it is exact.
    pub fn origin_ns(&self, capture: &Capture) -> Option<(f64, bool)> {
        Some((stretch::likely_origin_ns(capture, self)?, stretch::origin_ns(capture, self).is_some()))
    }

    /// The frames between the warm-up and the scenario's `end`.
    pub fn judged_frames(&self, capture: &Capture, scenario: &PlannedScenario) -> Option<Range<usize>> {
        let stretch = stretch::find(capture, scenario, self).ok()?;
        Some(stretch.first_frame..stretch.end_frame.unwrap_or(capture.interval_ms.len()))
    }

    /// Makes another launch's stacks stand in for its own. Their file has been moved to `path`.
    pub fn take_stacks_of(&mut self, other: Self, path: String) {
        self.evidence.set(EvidenceKind::Stacks, Some(path));
        self.observed.sampling = other.observed.sampling;
        self.observed.sampling.iter_mut().for_each(|sampling| sampling.gaps.push(Gap::OtherLaunch));
    }

    /// Tells the timeline when the frames were over, for a game that ended well. They last `least_seconds`,
    /// however early they were written.
    pub fn mark_end_of_frames(&mut self, least_seconds: f64) {
        let Some(timeline) = self.timeline.as_mut().filter(|_| self.ending.problem().is_none()) else {
            return;
        };
        let seen = self.observed.last_frame_ns.map(|ns| ns.saturating_sub(timeline.launched_ns) as f64 / 1e9);
        let written =
            self.lived_seconds.zip(self.observed.silent_seconds).map(|(lived, silent)| lived - silent);
        timeline.frames_end_seconds = seen.or(written).map(|seconds| seconds.max(least_seconds));
    }

    /// What its ending and its host hold against it, whatever its frames show.
    pub fn objections(&self) -> Vec<Reason> {
        let ending = self.ending.problem().map(|problem| {
            let detail = format!("the game {problem}");
            match &self.ending {
                Ending::Frozen { .. } => Reason::Froze { detail },
                ending if ending.is_hosts_fault() => Reason::Host { detail },
                _ => Reason::BadEvidence { detail },
            }
        });
        let spoilers =
            self.timeline.iter().flat_map(|timeline| timeline.spoilers().map(|it| timeline.tell(it)));
        ending.into_iter().chain(spoilers.map(|detail| Reason::Host { detail })).collect()
    }

    /// What its screenshots say by themselves.
    pub fn screenshot_notes(&self) -> Vec<ScreenshotNote> {
        screenshot::own_notes(&self.evidence.screenshots(), self.observed.no_screenshot.as_ref())
    }

    pub fn unlike_base(&self, base: &Self, base_run_id: i64) -> Option<ScreenshotNote> {
        screenshot::unlike_base(&self.evidence.screenshots(), &base.evidence.screenshots(), base_run_id)
    }

    pub fn folder(&self) -> String {
        self.slot.folder(self.retry)
    }

    /// Whether the slot must be measured again. It never depends on the frames.
    pub fn needs_repeating(&self) -> bool {
        let is_disturbed =
            self.timeline.as_ref().is_some_and(|timeline| timeline.spoilers().next().is_some());
        self.ending.is_hosts_fault() || (is_disturbed && !self.ending.is_crash())
    }

    /// Puts the timeline on the capture's clock, if there is a capture.
    pub fn align(&mut self, capture: Option<&Result<Capture, String>>) {
        let Some(Ok(capture)) = capture else { return };
        let origin_ns = self.clock_origin_ns(capture);
        if let Some(timeline) = &mut self.timeline {
            timeline.align(capture, origin_ns);
        }
    }
}

/// What a host is doing, whatever its health.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
#[cfg_attr(feature = "sqlx", derive(sqlx::Type), sqlx(type_name = "text", rename_all = "snake_case"))]
pub enum Activity {
    Idle,
    /// Waiting for the machine's lock and checking out too.
    #[default]
    Building,
    /// Settling and sending the evidence too.
    Measuring,
}

/// How a supervised process ended.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum Ending {
    Exited {
        code: i32,
    },
    Signalled {
        signal: i32,
    },
    /// The program that drew ended without calling `exit`, below a launcher that did not say why.
    Died,
    /// It stopped drawing while it was measured, and the runner ended it.
    Frozen {
        seconds: f64,
    },
    /// Its frames could not be seen, or could not be told from another program's.
    NotRecorded {
        reason: String,
    },
    /// The runner ended it because its capture was complete.
    Stopped,
    TimedOut {
        seconds: f64,
    },
    NotStarted {
        reason: String,
    },
    Cancelled,
    /// The runner itself went away.
    #[default]
    Interrupted,
    /// The display answered before the run, and not after it.
    DisplayLost,
    /// So its capture may be cut, or the lack of space may have killed it.
    DiskFull,
}

impl Ending {
    pub fn is_hosts_fault(&self) -> bool {
        matches!(self, Self::Interrupted | Self::DisplayLost | Self::DiskFull)
    }

    /// A crash is never given a second chance, even on a disturbed host.
    pub fn is_crash(&self) -> bool {
        matches!(self, Self::Exited { .. } | Self::Signalled { .. } | Self::Died | Self::NotStarted { .. })
            && self.problem().is_some()
    }

    /// What went wrong, worded to follow the name of the process.
    pub fn problem(&self) -> Option<String> {
        Some(match self {
            Self::Exited { code: 0 } | Self::Stopped => return None,
            Self::Exited { code } => format!("exited with code {code}"),
            Self::Signalled { signal } => format!("crashed with signal {signal}{}", signal_name(*signal)),
            Self::Died => "crashed or was killed, though its launcher did not say so; if it did neither, have the launcher `exec` it".to_owned(),
            Self::Frozen { seconds } => {
                format!("froze: it showed no frame for {seconds:.0} s")
            }
            Self::NotRecorded { reason } => format!("could not be measured: {reason}"),
            Self::TimedOut { seconds } => format!("timed out after {seconds:.0} s"),
            Self::NotStarted { reason } => format!("could not start: {reason}"),
            Self::Cancelled => "was cancelled".to_owned(),
            Self::DisplayLost => "lost its display, which no longer answers".to_owned(),
            Self::DiskFull => "ran on a host whose disk was full".to_owned(),
            Self::Interrupted => "was interrupted: pacegate stopped on this host".to_owned(),
        })
    }
}

/// Names the common signals, as Linux numbers them.
fn signal_name(signal: i32) -> &'static str {
    match signal {
        4 => " (SIGILL)",
        6 => " (SIGABRT)",
        7 => " (SIGBUS)",
        8 => " (SIGFPE)",
        9 => " (SIGKILL)",
        11 => " (SIGSEGV)",
        15 => " (SIGTERM)",
        _ => "",
    }
}
