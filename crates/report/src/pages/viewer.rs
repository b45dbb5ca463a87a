//! A capture's page without a lab around it.

use askama::Template;
use pacegate_frames::gate::Verdict;
use pacegate_frames::text;

use crate::gallery::Gallery;
use crate::profiler::{Profiler, Reach};
use crate::{PAGE_STYLE, PICTURE_STYLE, words};

#[derive(Template)]
#[template(path = "viewer.html")]
pub struct ViewerPage<'a> {
    pub name: &'a str,
    pub verdict: &'a Verdict,
    pub gallery: Gallery,
    pub profiler: Profiler,
    /// A folder's captures: the name of each, and its link.
    pub siblings: Vec<(String, String)>,
    pub game: Option<LiveGame>,
}

#[derive(Template)]
#[template(path = "viewer_problem.html")]
pub struct ViewerProblem<'a> {
    pub message: &'a str,
}

pub struct LiveGame {
    pub is_following: bool,
    /// To the frames that are shown now.
    pub pause_link: String,
    pub spikes: usize,
    /// What "Capture now" wrote last.
    pub saved: Option<String>,
    /// Why the frames are not fresh.
    pub problem: Option<String>,
}

impl ViewerPage<'_> {
    fn is_standalone(&self) -> bool {
        matches!(self.profiler.reach, Reach::Standalone(_))
    }
}
