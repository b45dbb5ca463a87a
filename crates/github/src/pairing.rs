//! Which workflow run a dispatch started. The dispatch has the inputs and the run has the commit, and
//! GitHub gives no key that joins them, so this is inference.

use chrono::{DateTime, TimeDelta, Utc};

use crate::Dispatch;
use crate::dispatch::INPUTS;

/// How late a delivery can be.
pub const WINDOW: TimeDelta = TimeDelta::minutes(30);
/// A run that began longer ago may be another dispatch's, while the right one is yet to be heard of.
const CLOSE: TimeDelta = TimeDelta::seconds(30);

/// An unpaired run of the dispatch's repository, workflow, ref and sender.
#[derive(Debug, Clone)]
pub struct Candidate<'a> {
    pub title: &'a str,
    pub sha: &'a str,
    pub created_at: DateTime<Utc>,
}

#[derive(Debug, PartialEq)]
pub enum RunMatch {
    /// The candidate at this index.
    Found(usize),
    NotYet,
    /// Runs of different commits fit, and nothing says which had these inputs.
    Ambiguous,
}

/// `candidates` come oldest first, and `are_all` says that GitHub has just listed them.
pub fn pair(
    dispatch: &Dispatch,
    sent_at: DateTime<Utc>,
    candidates: &[Candidate],
    are_all: bool,
) -> RunMatch {
    let distance = |candidate: &Candidate| (candidate.created_at - sent_at).abs();
    let within = |limit: TimeDelta| -> Vec<(usize, &Candidate)> {
        let fits =
            |candidate: &Candidate| distance(candidate) <= limit && title_fits(dispatch, candidate.title);
        candidates.iter().enumerate().filter(|(_, candidate)| fits(candidate)).collect()
    };
    let mut fitting = within(CLOSE);
    if fitting.is_empty() && are_all {
        fitting = within(WINDOW);
        fitting.sort_by_key(|(_, candidate)| distance(candidate));
    }
    let Some(&(index, chosen)) = fitting.first() else { return RunMatch::NotYet };
    // Dispatches with the same inputs are interchangeable, so only inputs that the title hides matter.
    let hides_input =
        INPUTS.iter().any(|name| dispatch.input(name).is_some() && shown(chosen.title, name).is_none());
    if hides_input && fitting.iter().any(|(_, other)| other.sha != chosen.sha) {
        return RunMatch::Ambiguous;
    }
    RunMatch::Found(index)
}

fn title_fits(dispatch: &Dispatch, title: &str) -> bool {
    INPUTS.iter().all(|name| {
        let given = dispatch.input(name).unwrap_or_default();
        shown(title, name).is_none_or(|shown| {
            given.split(';').next().unwrap_or_default().split_whitespace().eq(shown.split_whitespace())
        })
    })
}

/// A title shows an input as `name=value;`. One that GitHub cut short has lost its semicolon.
fn shown<'a>(title: &'a str, name: &str) -> Option<&'a str> {
    let pairs = title.split_inclusive(';').filter_map(|part| part.strip_suffix(';')?.split_once('='));
    pairs
        .into_iter()
        .find(|(before, _)| before.split_whitespace().next_back() == Some(name))
        .map(|(_, value)| value)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each run is its title, its commit, and the seconds from the dispatch to its start.
    fn check(preset: &str, runs: &[(&str, &str, i64)], are_all: bool) -> RunMatch {
        let dispatch =
            serde_json::json!({ "ref": "main", "workflow": "a.yml", "inputs": { "preset": preset } });
        let sent_at = DateTime::UNIX_EPOCH;
        let runs = runs.iter().map(|&(title, sha, after)| Candidate {
            title,
            sha,
            created_at: sent_at + TimeDelta::seconds(after),
        });
        pair(&serde_json::from_value(dispatch).unwrap(), sent_at, &runs.collect::<Vec<_>>(), are_all)
    }

    #[test]
    fn a_title_that_shows_the_inputs_picks_the_run() {
        let runs = [("Pacing: sha=; preset=low;", "a", -2), ("Pacing: sha=; preset=high,  low;", "b", 1)];
        assert_eq!(check("high, low", &runs, false), RunMatch::Found(1));
        assert_eq!(check("low", &runs, false), RunMatch::Found(0));
        assert_eq!(check("", &runs, true), RunMatch::NotYet);
        assert_eq!(check("high", &[("Pacing: sha=; preset=hi…", "a", 0)], false), RunMatch::Found(0));
    }

    #[test]
    fn an_old_run_is_taken_only_when_github_lists_no_nearer_one() {
        let old = ("Pacing", "a", -600);
        assert_eq!(check("", &[old], false), RunMatch::NotYet);
        assert_eq!(check("", &[old], true), RunMatch::Found(0));
        assert_eq!(check("", &[old, ("Pacing", "b", -90)], true), RunMatch::Found(1));
        assert_eq!(check("", &[("Pacing", "a", -3600)], true), RunMatch::NotYet);
    }

    #[test]
    fn hidden_inputs_are_not_guessed_between_commits() {
        let run = |sha| ("Pacing", sha, 0);
        assert_eq!(check("low", &[run("a"), run("b")], true), RunMatch::Ambiguous);
        assert_eq!(check("low", &[run("a"), run("a")], true), RunMatch::Found(0));
        assert_eq!(check("", &[run("a"), run("b")], true), RunMatch::Found(0));
    }
}
