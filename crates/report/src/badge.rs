//! A status badge for a README.

use askama::Template;
use pacegate_api::Job;
use pacegate_frames::outcome::JobOutcome;

const LABEL_WIDTH: usize = 86;
const LETTER_WIDTH: usize = 7;
const MARGIN: usize = 6;

#[derive(Template)]
#[template(path = "badge.svg", escape = "html")]
pub struct Badge {
    status: String,
    colour: &'static str,
}

impl Badge {
    /// The worst of the jobs that say where each target stands. A pass is green only if nothing qualifies it.
    pub fn of(status: &[Job]) -> Self {
        let order = [JobOutcome::Fail, JobOutcome::Error, JobOutcome::Inconclusive];
        let worst = order.into_iter().find(|&outcome| status.iter().any(|job| job.outcome == Some(outcome)));
        let caveat = status.iter().flat_map(Job::caveats).next();
        let (status, colour) = match (worst, caveat) {
            _ if status.is_empty() => ("not measured".to_owned(), "#5f6b76"),
            (Some(outcome @ JobOutcome::Inconclusive), _) => (outcome.to_string(), "#8a6100"),
            (Some(outcome), _) => (outcome.to_string(), "#c4302b"),
            (None, Some(caveat)) => (format!("pass ({caveat})"), "#2f6aa8"),
            (None, None) => ("pass".to_owned(), "#1a7f37"),
        };
        Self { status, colour }
    }

    fn status_width(&self) -> usize {
        self.status.len() * LETTER_WIDTH + 2 * MARGIN
    }
}
