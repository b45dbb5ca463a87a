//! The pages of regressions, bisections and comparisons.

use askama::Template;
use pacegate_analysis::diff::Diff;
use pacegate_analysis::shift::Direction;
use pacegate_api::{
    Bisection, Commit, JobId, MAX_NOTE_LENGTH, Regression, RegressionFilter, RegressionId, RegressionState,
    Run, Trend,
};
use pacegate_frames::text;
use strum::IntoEnumIterator;

use super::Nav;
use super::growth::Growth;
use crate::charts::{FrameChart, TrendChart};
use crate::gallery::{Exhibit, Gallery};
use crate::words;

#[derive(Template)]
#[template(path = "regressions.html")]
pub struct RegressionList {
    pub nav: Nav,
    pub filter: RegressionFilter,
    pub regressions: Vec<Regression>,
    pub older_before: Option<RegressionId>,
}

#[derive(Template)]
#[template(path = "regression.html")]
pub struct RegressionPage {
    pub nav: Nav,
    pub regression: Regression,
    /// Of its main series.
    pub trend: Option<Trend>,
    pub bisection: Option<Bisection>,
    /// Of its culprit.
    pub growth: Growth,
}

#[derive(Template)]
#[template(path = "bisection.html")]
pub struct BisectionPage {
    pub nav: Nav,
    pub bisection: Bisection,
    /// Of its culprit.
    pub growth: Growth,
}

#[derive(Template)]
#[template(path = "compare.html")]
pub struct ComparePage {
    pub nav: Nav,
    pub project: String,
    /// The job that interleaved the runs, if one did, with how it ended and why.
    pub answer: Option<(JobId, Direction, String)>,
    pub commits: [Commit; 2],
    pub parts: Vec<Section>,
}

pub struct Section {
    pub status: String,
    pub summary: String,
    pub diff: Diff,
    /// A typical one of each side.
    pub runs: Option<[Run; 2]>,
    /// Of those runs.
    pub galleries: [Gallery; 2],
    pub growth: Growth,
}

fn states() -> Vec<RegressionState> {
    RegressionState::iter().collect()
}

impl RegressionList {
    fn link(&self, state: Option<RegressionState>, before: Option<RegressionId>) -> String {
        let query = serde_urlencoded::to_string(RegressionFilter { state, before, ..self.filter.clone() });
        format!("/regressions?{}", query.unwrap_or_default())
    }

    /// Each one's title and link, and whether it is showing.
    fn tabs(&self) -> Vec<(String, String, bool)> {
        let title = |state: Option<RegressionState>| {
            state.map_or("All".to_owned(), |it| words::sentence(&it.words()))
        };
        let all = [None].into_iter().chain(states().into_iter().map(Some));
        all.map(|state| (title(state), self.link(state, None), state == self.filter.state)).collect()
    }

    fn older_link(&self) -> Option<String> {
        self.older_before.map(|before| self.link(self.filter.state, Some(before)))
    }
}

impl RegressionPage {
    fn chart(&self) -> Option<TrendChart<'_>> {
        self.trend.as_ref().map(TrendChart::new)
    }
}

impl ComparePage {
    /// For the frame chart. A run that the host disturbed is never compared.
    fn disturbed(&self) -> Vec<(f64, f64)> {
        Vec::new()
    }
}

impl Section {
    fn screenshot_pairs(&self) -> Vec<(&str, [Option<&Exhibit>; 2])> {
        Gallery::pairs(&self.galleries)
    }

    /// Draws both sides' frames on one scale.
    fn strips(&self) -> Vec<(&str, &Run, FrameChart)> {
        let runs = self.runs.iter().flatten();
        let tallest_ms =
            runs.clone().filter_map(|run| run.verdict.summary.interval_max_ms).fold(0.0, f64::max);
        let titled = ["Before", "After"].into_iter().zip(runs);
        titled
            .filter_map(|(title, run)| {
                Some((title, run, FrameChart::new(&run.envelope, &run.verdict, tallest_ms)?))
            })
            .collect()
    }
}
