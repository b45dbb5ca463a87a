//! The part of a page that shows which functions got slower.

use askama::Template;
use pacegate_analysis::diff::{GrownFunction, StackDiff};
use pacegate_analysis::{SourcePlace, ms};

use crate::diffed;
use crate::pictures::flame_diff;
use crate::source::SourceLinks;

#[derive(Default, Template)]
#[template(path = "parts/growth.html")]
pub struct Growth {
    pub stacks: Option<StackDiff>,
    /// At the second commit.
    pub sources: SourceLinks,
}

impl Growth {
    pub(super) fn link(&self, place: &SourcePlace) -> Option<String> {
        self.sources.to(place.file.as_ref()?, place.line)
    }
}

fn figures(it: &GrownFunction) -> [String; 3] {
    [ms(it.before_ms), ms(it.after_ms), format!("+{}", ms(it.growth_ms()))]
}
