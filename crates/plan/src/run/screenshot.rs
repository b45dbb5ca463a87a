//! What a run's record says of each screenshot of the game's window.

mod notes;
mod signature;

use pacegate_frames::text::excerpt;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

pub use self::notes::{own_notes, unlike_base};
pub use self::signature::Signature;

/// In a run's folder. Games often have a `screenshots` of their own.
pub const SCREENSHOT_FOLDER: &str = "window-screenshots";
/// Far more than a JPEG of 320 pixels a side can take.
pub const MAX_SCREENSHOT_BYTES: u64 = 256 << 10;
pub const SCREENSHOT_TYPE: &str = "image/jpeg";

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Screenshot {
    pub moment: Moment,
    /// It is from the unjudged launch that filled the caches, since here it would have disturbed a judged frame.
    pub is_from_priming: bool,
    /// From the end of its launch's warm-up, and so negative within that.
    pub seconds: f64,
    /// Null if much of the window was hidden.
    pub signature: Option<Signature>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
#[schema(as = ScreenshotMoment)]
pub enum Moment {
    Start,
    Section(String),
    /// One of a few that are spread over the run, since nobody knows beforehand where its worst hitch will be.
    Between,
    End,
}

/// Why a run has no screenshot.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema, strum::Display)]
#[serde(rename_all = "snake_case")]
pub enum NoScreenshot {
    #[strum(
        to_string = "any would have disturbed a judged frame, and with `cache = \"cold\"` no launch goes unjudged"
    )]
    NoSafeMoment,
    #[strum(to_string = "the game showed no window, or not for long enough")]
    NoWindow,
    #[strum(to_string = "the game showed no X11 window, and Wayland lets no program see another's")]
    Wayland,
    #[strum(to_string = "nothing was drawn in the game's window, or all of it was hidden")]
    NeverDrawn,
    #[strum(to_string = "{0}")]
    Failed(String),
}

impl Moment {
    /// To follow a verb.
    pub fn words(&self) -> String {
        match self {
            Self::Start => "at the start".to_owned(),
            Self::Section(name) => format!("in section `{}`", excerpt(name, 64).replace('`', "'")),
            Self::Between => "on the way".to_owned(),
            Self::End => "at the end".to_owned(),
        }
    }
}

/// Whether a file may be shown as a screenshot. A job can leave anything under a screenshot's name.
pub fn is_screenshot(content: &[u8]) -> bool {
    content.starts_with(&[0xff, 0xd8, 0xff]) && content.len() as u64 <= MAX_SCREENSHOT_BYTES
}
