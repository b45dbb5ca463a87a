//! What became of each finding. The frames decide: a job that got shorter while they did not is no win.

use itertools::Itertools;
use pacegate_frames::metric::Metric;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::growth::GrownFunction;
use super::rows::{self, FrameRows, Row, direction_of};
use super::summary::Window;
use super::{Answer, Method, grown, tell, tell_hidden_growth};
use crate::figures::quoted;
use crate::shift::Direction;
use crate::traits::CAUSES_BELOW;
use crate::{Finding, FindingId};

/// The share of a finding's cost that a whole fix must win back.
const WHOLE: f64 = 0.75;
const NO_WIN: &str = "but the frames got no shorter: that is not a win";

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Fix {
    pub id: FindingId,
    pub subject: Option<String>,
    /// The baseline's, like the next three.
    pub summary: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub function: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub file: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub line: Option<u32>,
    pub answer: Answer,
    pub evidence: String,
    /// Its job got shorter and the frames did not, which `evidence` says.
    #[serde(skip)]
    pub is_no_win: bool,
}

pub(super) struct BothBuilds<'e> {
    pub sides: &'e [Vec<Window<'e>>; 2],
    pub frames: Option<&'e FrameRows>,
    pub metrics: &'e [Row],
    pub grown: &'e [GrownFunction],
    pub method: Method,
}

impl BothBuilds<'_> {
    pub(super) fn fixes(&self) -> Vec<Fix> {
        self.usual_findings(0).filter_map(|finding| self.fix(finding)).collect()
    }

    pub(super) fn new_findings(&self) -> Vec<Finding> {
        let has_owner = |it: &Finding| it.subject.is_some() || it.function.is_some();
        self.usual_findings(1).filter(|it| has_owner(it) && self.is_new(it)).cloned().collect()
    }

    /// The subject of the second build's first finding that is new or has grown. Sustained costs rank by
    /// their size, so among those it is the one that grew most.
    pub(super) fn owner<'s>(&'s self, spans: &'s [Row]) -> Option<&'s str> {
        let growth = |name: &str| {
            spans
                .iter()
                .find(|row| row.name == name && row.shift.direction == Direction::Worse)
                .map(Row::change)
        };
        let suspects = self.usual_findings(1).filter_map(|it| Some((it, it.subject.as_deref()?)));
        let suspects = suspects.filter(|&(it, name)| growth(name).is_some() || self.is_new(it)).collect_vec();
        match suspects.first() {
            None => grown(spans).map(|row| row.name.as_str()).or_else(|| {
                self.grown.first().filter(|it| it.has_symbol).map(|it| it.place.function.as_str())
            }),
            Some(&(first, name)) if first.lost_ms.is_some() => Some(name),
            Some(_) => {
                let sustained = suspects.iter().filter(|it| it.0.lost_ms.is_none()).map(|it| it.1);
                sustained.min_by(|a, b| growth(b).unwrap_or(0.0).total_cmp(&growth(a).unwrap_or(0.0)))
            }
        }
    }

    /// The first finding's answer, unless the frames got worse in some other way.
    pub(super) fn conclusion(&self, fixes: &[Fix], spans: &[Row]) -> (Answer, String) {
        let Some(FrameRows { pace, lost }) = self.frames else { return of_reports(self.metrics) };
        let going = |direction| [lost, pace].into_iter().find(|row| row.shift.direction == direction);
        let span = |direction| spans.iter().find(|row| row.shift.direction == direction);
        if let Some(worse) = going(Direction::Worse) {
            let owner = self.owner(spans).map(|name| format!(", in {}", quoted(name)));
            return (Answer::Regressed, worse.tell() + &owner.unwrap_or_default());
        }
        // Stray slow frames without an owner come and go, and are not what anyone set out to fix.
        let is_stray =
            |fix: &&Fix| fix.subject.is_none() && fix.id == FindingId::Unexplained && !spans.is_empty();
        let first = fixes.first().filter(|fix| !is_stray(fix));
        let (answer, headline) = match (first, going(Direction::Better)) {
            (Some(first), _) => (first.answer, first.evidence.clone()),
            (None, Some(better)) if span(Direction::Better).is_none() || fixes.is_empty() => {
                (Answer::Confirmed, better.tell())
            }
            (None, Some(better)) => {
                (Answer::Inconclusive, format!("{}, but no span owned it", better.tell()))
            }
            (None, None) => {
                (Answer::NotConfirmed, "The frames are as they were, as far as the noise shows".to_owned())
            }
        };
        let is_told = first.is_some_and(|fix| fix.is_no_win);
        let idle_gain = span(Direction::Better).filter(|_| going(Direction::Better).is_none() && !is_told);
        (
            answer,
            [headline].into_iter().chain(idle_gain.map(no_win)).chain(tell_hidden_growth(spans)).join(". "),
        )
    }

    /// The frames need not show a leak, a longer load or a count that grew. A fix that worked keeps its answer.
    pub(super) fn with_causes(&self, (answer, headline): (Answer, String)) -> (Answer, String) {
        let worse = self.metrics.iter().filter(|row| row.shift.direction == Direction::Worse);
        let cause =
            worse.filter(|row| row.rank() < CAUSES_BELOW).min_by(|a, b| a.rank().total_cmp(&b.rank()));
        match cause.filter(|_| self.frames.is_some()) {
            None => (answer, headline),
            Some(cause) if matches!(answer, Answer::Confirmed | Answer::Partial | Answer::Regressed) => {
                (answer, format!("{headline}. {}", cause.tell()))
            }
            Some(cause) => (Answer::Regressed, format!("{}. {headline}", cause.tell())),
        }
    }

    /// Lists the findings that most of a side's runs have, and that a change to the game could cure.
    fn usual_findings(&self, side: usize) -> impl Iterator<Item = &Finding> {
        let typical = Window::typical(&self.sides[side]).run;
        let is_the_games = |it: &&Finding| !matches!(it.id, FindingId::Vsync | FindingId::HostContention);
        typical.findings.iter().filter(is_the_games).filter(move |it| self.is_usual(it, side))
    }

    fn is_usual(&self, finding: &Finding, side: usize) -> bool {
        let having =
            self.sides[side].iter().filter(|run| run.run.findings.iter().any(|it| are_same(it, finding)));
        having.count() * 2 > self.sides[side].len()
    }

    /// The stacks name a function only if the baseline had some, or once the frames are over budget. That it was
    /// not named before then shows nothing.
    fn is_new(&self, finding: &Finding) -> bool {
        let is_worse = match finding.function.as_ref().filter(|_| finding.subject == finding.function) {
            None => true,
            Some(name) if finding.lost_ms.is_none() => self.grown.iter().any(|it| it.place.function == *name),
            Some(_) => {
                self.sides[0].iter().any(|it| it.run.profile.is_some())
                    || self.frames.is_some_and(|it| it.lost.shift.direction == Direction::Worse)
            }
        };
        is_worse && !self.is_usual(finding, 0)
    }

    /// The figure that a fix must move, and by how much a whole one would.
    fn figure_to_move(&self, finding: &Finding) -> Option<(&Row, f64)> {
        if finding.id == FindingId::AssetWork && finding.saving_ms.is_none() {
            let row = self.metrics.iter().find(|row| row.metric == Some(Metric::POST_PLAYABLE_ASSET_WORK))?;
            return Some((row, row.shift.before));
        }
        let (frames, judged) = (self.frames?, Window::typical(&self.sides[0]).run.judged().len());
        Some(match finding.lost_ms {
            Some(lost_ms) => (&frames.lost, (lost_ms * 1000.0 / judged as f64).min(frames.lost.shift.before)),
            None => (&frames.pace, finding.saving_ms.unwrap_or(frames.pace.shift.before) / 2.0),
        })
    }

    fn fix(&self, finding: &Finding) -> Option<Fix> {
        let (row, expected) = self.figure_to_move(finding)?;
        let job = finding.subject.as_deref().map(|name| rows::of_job(self.sides, name, self.method, 1));
        let function =
            finding.function.as_deref().and_then(|name| rows::of_function(self.sides, name, self.method));
        let job = job.into_iter().chain(function).find(|job| row.metric.is_none() && job.shift.before > 0.0);
        let (gain, remains) = (-row.change(), self.is_usual(finding, 1));
        // Once the display sets the pace, what is left of a sustained cost is only headroom.
        let is_paced = |run: &Window| {
            run.run.findings.iter().any(|it| it.id == FindingId::Vsync && it.saving_ms.is_some())
        };
        let is_whole = match finding.lost_ms {
            Some(_) => gain >= WHOLE * expected && (!remains || gain >= WHOLE * row.shift.before),
            None => !remains || gain >= WHOLE * expected || self.sides[1].iter().all(is_paced),
        };
        let is_shorter = |job: &&Row| job.shift.direction == Direction::Better;
        let frames_in_row = if finding.lost_ms.is_some() { 1000.0 } else { 1.0 };
        // Many small calls can be cured without touching the largest of them.
        let is_unmoved = remains
            && finding.id != FindingId::ScriptMany
            && job.as_ref().is_some_and(|job| -job.change() * frames_in_row < 0.25 * gain.min(expected));
        let most_gain = row.shift.band.map_or(f64::MAX, |[low, _]| -low);
        let mut is_no_win = false;
        let (answer, remark) = match row.shift.direction {
            Direction::Worse => (Answer::Regressed, None),
            Direction::Better if is_unmoved => {
                (Answer::NotConfirmed, Some("The gain is something else's".to_owned()))
            }
            Direction::Better => (if is_whole { Answer::Confirmed } else { Answer::Partial }, None),
            _ if row.shift.direction == Direction::Same || (remains && most_gain < WHOLE * expected) => {
                let shorter = job.as_ref().filter(is_shorter);
                is_no_win = shorter.is_some();
                (Answer::NotConfirmed, shorter.map(no_win))
            }
            _ if row.metric.is_some() && !remains => (Answer::Confirmed, None),
            _ => {
                (Answer::Inconclusive, Some(format!("The noise, {}, is larger than the change", row.band())))
            }
        };
        let job = job.filter(|_| answer != Answer::NotConfirmed || remark.is_none());
        let job = job.map(|job| format!(", and {}", job.tell_of_job()));
        Some(Fix {
            id: finding.id,
            subject: finding.subject.clone(),
            summary: finding.summary.clone(),
            function: finding.function.clone(),
            file: finding.file.clone(),
            line: finding.line,
            answer,
            is_no_win,
            evidence: [row.tell() + &job.unwrap_or_default()].into_iter().chain(remark).join(". "),
        })
    }
}

/// One function's stutter may show a rhythm in one run and none in the next, and its line moves with each edit.
fn are_same(a: &Finding, b: &Finding) -> bool {
    let is_same_function = a.function.is_some() && a.function == b.function;
    a.lost_ms.is_some() == b.lost_ms.is_some()
        && (is_same_function || (a.id, &a.subject) == (b.id, &b.subject))
}

/// Draws the conclusion for a game's reports, which have figures and no frames.
fn of_reports(metrics: &[Row]) -> (Answer, String) {
    let is_felt = |it: Metric| {
        it == Metric::POST_PLAYABLE_ASSET_WORK || it.defined_by(None).source.needs_intervals_only()
    };
    let is_win = |row: &Row| row.shift.direction == Direction::Better && row.metric.is_some_and(is_felt);
    let told = tell(metrics, None);
    match direction_of(metrics) {
        Direction::Worse => (Answer::Regressed, told),
        Direction::Better if metrics.iter().any(is_win) => (Answer::Confirmed, told),
        Direction::Better => (Answer::NotConfirmed, format!("{told}, {NO_WIN}")),
        Direction::Same => (Answer::NotConfirmed, told),
        Direction::Inconclusive => (Answer::Inconclusive, told),
    }
}

fn no_win(job: &Row) -> String {
    format!("{}, {NO_WIN}", job.tell_of_job())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::shift::Shift;

    #[test]
    fn a_report_is_better_only_if_its_frames_are() {
        let answer = |metric: Metric| {
            let shift = Shift { before: 30.0, after: 20.0, band: None, direction: Direction::Better };
            of_reports(&[Row::of(&metric.defined_by(None), shift)]).0
        };
        assert_eq!(
            [Metric::CPU_P95_MS, Metric::INTERVAL_P99_MS].map(answer),
            [Answer::NotConfirmed, Answer::Confirmed]
        );
    }
}
