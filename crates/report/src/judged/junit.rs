//! A suite for each run: one case for its evidence, and one for each check.

use askama::Template;
use pacegate_frames::gate::Verdict;
use pacegate_frames::outcome::RunOutcome;
use pacegate_frames::reason::Reason;
use pacegate_frames::text::excerpt;

use super::Judged;
use crate::{CheckRow, check_rows};

#[derive(Template)]
#[template(path = "junit.xml")]
struct Report {
    suites: Vec<Suite>,
}

struct Suite {
    name: String,
    seconds: f64,
    cases: Vec<Case>,
}

struct Case {
    name: String,
    /// It is `None` for a pass.
    tag: Option<&'static str>,
    message: String,
}

pub fn junit(all: &[Judged]) -> askama::Result<String> {
    Report { suites: all.iter().map(Suite::of).collect() }.render()
}

impl Report {
    fn count(&self, tag: Option<&str>) -> usize {
        self.suites.iter().map(|suite| tag.map_or(suite.cases.len(), |tag| suite.count(tag))).sum()
    }
}

impl Suite {
    fn of(judged: &Judged) -> Self {
        let verdict = judged.verdict();
        let is_trustworthy = verdict.is_some_and(|verdict| verdict.outcome.is_trustworthy());
        let evidence = Case {
            name: "evidence".to_owned(),
            tag: (!is_trustworthy).then_some("error"),
            message: legal(&verdict.map_or_else(|| judged.remarks(), doubts).join("; ")),
        };
        let case = |row: CheckRow| Case {
            name: row.metric.to_string(),
            tag: match row.outcome {
                Some(RunOutcome::Invalid) => Some("error"),
                // Without evidence a figure neither passes nor blames the game.
                _ if !is_trustworthy => Some("skipped"),
                Some(RunOutcome::Pass) => None,
                Some(RunOutcome::Fail) => Some("failure"),
                _ => Some("skipped"),
            },
            message: format!("{}: {}; budget: {}", row.title, row.measured, row.budget),
        };
        Self {
            name: legal(&judged.name()),
            seconds: verdict
                .map_or(0.0, |verdict| (verdict.summary.elapsed_seconds * 1000.0).round() / 1000.0),
            cases: [evidence]
                .into_iter()
                .chain(
                    verdict.into_iter().flat_map(|it| check_rows(&it.checks, &it.budget.metrics)).map(case),
                )
                .collect(),
        }
    }

    fn count(&self, tag: &str) -> usize {
        self.cases.iter().filter(|case| case.tag == Some(tag)).count()
    }
}

/// All that is said of a run beside its exceeded checks.
fn doubts(verdict: &Verdict) -> Vec<String> {
    let others = verdict.reasons.iter().filter(|reason| !matches!(reason, Reason::OverBudget { .. }));
    others.map(Reason::to_string).chain(verdict.notes.clone()).collect()
}

/// XML cannot hold these characters even when they are escaped.
fn legal(text: &str) -> String {
    excerpt(text, 4000).replace(['\u{fffe}', '\u{ffff}'], " ")
}
