//! What a run's screenshots say against it. It stands beside the verdict, and never changes the outcome.

use std::fmt;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

/// Moments are in words, such as "at the end".
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum ScreenshotNote {
    /// With no moments, every screenshot is black.
    Black {
        moments: Vec<String>,
    },
    /// `from_seconds` is null if it never changed at all.
    Unchanging {
        from_seconds: Option<f64>,
    },
    /// The game had a window, and no screenshot could be taken of it.
    NeverDrawn,
    UnlikeBase {
        base_run_id: i64,
        moments: Vec<String>,
    },
}

impl fmt::Display for ScreenshotNote {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Black { moments } if moments.is_empty() => {
                write!(f, "the game's window is black in every screenshot")
            }
            Self::Black { moments } => write!(f, "the game's window is black {}", listed(moments)),
            Self::Unchanging { from_seconds: Some(seconds) } => {
                write!(f, "the game's window is unchanging from {seconds:.0} s on")
            }
            Self::Unchanging { from_seconds: None } => {
                write!(f, "the game's window is unchanging: its screenshots are all the same")
            }
            Self::NeverDrawn => {
                write!(f, "the game's window is unchanging or hidden: nothing was drawn in it")
            }
            Self::UnlikeBase { base_run_id, moments } => write!(
                f,
                "the game's window is unlike the base's (run {base_run_id}) {}, so another scene may have run",
                listed(moments)
            ),
        }
    }
}

fn listed(moments: &[String]) -> String {
    match moments {
        [others @ .., last] if !others.is_empty() => format!("{} and {last}", others.join(", ")),
        _ => moments.concat(),
    }
}
