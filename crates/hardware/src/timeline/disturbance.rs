//! A stretch in which the host got in the way, and who did it.

use std::fmt;

use serde::{Deserialize, Serialize};
use strum::Display;
use utoipa::ToSchema;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Disturbance {
    pub cause: Cause,
    pub detail: String,
    pub from_seconds: f64,
    pub to_seconds: f64,
    /// The heaviest first. Empty where no process is to blame, or none could be seen.
    pub culprits: Vec<ForeignProgram>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema, Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "lowercase")]
#[cfg_attr(feature = "sqlx", derive(sqlx::Type), sqlx(type_name = "text", rename_all = "snake_case"))]
pub enum Cause {
    #[strum(to_string = "foreign CPU")]
    ForeignCpu,
    Steal,
    #[strum(to_string = "foreign GPU")]
    ForeignGpu,
    Competitor,
    Throttling,
    #[strum(to_string = "screen off or locked")]
    Screen,
    #[strum(to_string = "mode change")]
    ModeChange,
    Power,
    #[strum(to_string = "host changed")]
    HostChanged,
    /// A run that could not be watched is no evidence of a quiet host.
    #[strum(to_string = "not watched")]
    Unwatched,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct ForeignProgram {
    pub pid: i32,
    /// Its full path, or only its name if it is another user's.
    pub executable: String,
    pub uid: Option<u32>,
    /// Of the CPU or the GPU.
    pub busy_seconds: f64,
    /// The time was used by children that came and went.
    pub through_children: bool,
    /// The executable of one such child, if one was caught alive.
    pub child: Option<String>,
}

impl Cause {
    pub fn remedy(self) -> &'static str {
        match self {
            Self::ForeignCpu | Self::ForeignGpu => "keep it from running while this host measures",
            Self::Competitor => "stop it, or take it off the profile's `competitors`",
            Self::Steal => "give this virtual machine CPUs of its own",
            Self::Throttling => "improve the cooling",
            Self::Screen => "unlock it, and turn off locking and blanking, as `xset s off -dpms` does on X11",
            Self::ModeChange | Self::HostChanged => "drain the host before changing it",
            Self::Power => "keep the host on mains power, and turn off suspending",
            Self::Unwatched => "run the agent where that reading works",
        }
    }
}

impl ForeignProgram {
    /// Stands in for a program whose name the reader is not allowed to see.
    pub fn unnamed() -> Self {
        Self { executable: "another program".to_owned(), ..Self::default() }
    }

    /// Returns the name under which all sightings of this program are grouped.
    pub fn program(&self) -> &str {
        self.child.as_ref().unwrap_or(&self.executable)
    }
}

impl Disturbance {
    /// Names the culprits, worded to follow the detail. It is empty if no process is to blame.
    pub(super) fn blame(&self) -> String {
        let culprits: Vec<String> = self.culprits.iter().map(ForeignProgram::to_string).collect();
        match self.cause {
            _ if !culprits.is_empty() => format!(": {}", culprits.join(" and ")),
            Cause::ForeignCpu => ": processes too short-lived to name, or hidden from the agent".to_owned(),
            _ => String::new(),
        }
    }
}

impl fmt::Display for Disturbance {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{}", self.detail, self.blame())
    }
}

impl fmt::Display for ForeignProgram {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if *self == Self::unnamed() {
            return f.write_str(&self.executable);
        }
        match &self.child {
            Some(child) => write!(f, "{child} and other short-lived children of ")?,
            None if self.through_children => f.write_str("short-lived children of ")?,
            None => {}
        }
        write!(f, "{} (pid {}", self.executable, self.pid)?;
        if let Some(uid) = self.uid {
            write!(f, ", uid {uid}")?;
        }
        if self.busy_seconds >= 0.005 {
            write!(f, ", busy for {:.2} s", self.busy_seconds)?;
        }
        f.write_str(")")
    }
}
