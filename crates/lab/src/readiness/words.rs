//! A report's values in words that need no engineer. What a user chose stands in backticks.

use chrono::NaiveDate;
use pacegate_frames::text::{counted, excerpt};

use super::report::{Cause, Change, Doubt, Landmark, ListedWaiver, Move, Part, Row, Span, Status};

const MAX_QUOTED_LENGTH: usize = 100;
const HOST_CHANGES_TOLD: usize = 3;

pub(super) fn headline(span: &Span, status: Status, rows: &[Row]) -> String {
    let name = quoted(&span.to) + if span.is_fetched { "" } else { ", as it was last fetched," };
    let worst = Vec::from_iter(rows.iter().filter(|row| row.status == status));
    let Some(first) = worst.first() else {
        return format!("It is not known whether {name} can ship: nothing has been measured.");
    };
    let which = match worst.len() {
        1 => format!("{} is", first.part.tell()),
        count => format!("{} and {} more of {} results are", first.part.tell(), count - 1, rows.len()),
    };
    match status {
        Status::OverBudget => {
            let all_have = |is_it: fn(&Doubt) -> bool| worst.iter().all(|row| row.doubts.iter().any(is_it));
            let caveats = [
                (all_have(|it| *it == Doubt::Software), " on software rendering"),
                (all_have(|it| matches!(it, Doubt::Stale { .. })), ", as last measured"),
            ];
            let caveats: String = caveats.iter().filter(|it| it.0).map(|it| it.1).collect();
            format!("{name} is not ready to ship: {which} over budget{caveats}.")
        }
        Status::Unknown => format!("It is not known whether {name} can ship: {}.", gaps(&worst, rows.len())),
        Status::Waived => {
            let ends = worst.iter().flat_map(|row| row.waived_until.values()).min();
            let until = ends.map(|&last| format!(" until {}", day(last))).unwrap_or_default();
            format!("{name} can ship only under a waiver: {which} over budget, which is allowed{until}.")
        }
        Status::WithinBudget if rows.len() == 1 => format!("{name} is ready to ship: {which} within budget."),
        Status::WithinBudget => {
            format!("{name} is ready to ship: all {} results are within budget.", rows.len())
        }
    }
}

/// How many rows have each doubt as their gravest.
fn gaps(unknown: &[&Row], all: usize) -> String {
    let mut doubts = Vec::from_iter(unknown.iter().filter_map(|row| row.doubts.first()));
    doubts.sort();
    let groups = Vec::from_iter(doubts.chunk_by(|a, b| a.label() == b.label()));
    let told = groups.iter().map(|group| match group.len() {
        1 => format!("1 is {}", group[0].label()),
        count => format!("{count} are {}", group[0].label()),
    });
    match groups[..] {
        [only] if all == 1 => format!("its one result is {}", only[0].label()),
        [only] if only.len() == all => format!("all {all} results are {}", only[0].label()),
        _ => format!("of {all} results, {}", Vec::from_iter(told).join(", and ")),
    }
}

fn quoted(text: &str) -> String {
    format!("`{}`", excerpt(text, MAX_QUOTED_LENGTH).replace('`', "'"))
}

fn day(date: NaiveDate) -> String {
    date.format("%-d %b %Y").to_string()
}

impl Part {
    pub fn tell(&self) -> String {
        format!("{} on {}", quoted(&format!("{} / {}", self.scenario, self.preset)), quoted(&self.target))
    }
}

impl Row {
    /// Its status, or else why that is not known.
    pub fn label(&self) -> &'static str {
        match self.status {
            Status::OverBudget => "over budget",
            Status::Unknown => self.doubts.first().map_or("not known", |doubt| doubt.label()),
            Status::Waived => "waived",
            Status::WithinBudget => "within budget",
        }
    }
}

impl Doubt {
    pub fn label(self) -> &'static str {
        match self {
            Self::NotMeasured => "not measured",
            Self::Error => "not built",
            Self::NotEnoughEvidence => "short of valid runs",
            Self::AwaitsAcceptance => "awaiting acceptance",
            Self::Stale { .. } => "out of date",
            Self::Partial => "partly measured",
            Self::Software => "on software rendering only",
        }
    }

    pub fn tell(self) -> String {
        match self {
            Self::NotMeasured => "Neither this commit nor a recent one has a result under these budgets.",
            Self::Error => "The game could not be built or started.",
            Self::NotEnoughEvidence => "Some runs are missing, crashed or were disturbed.",
            Self::AwaitsAcceptance => "It plays a changed scene, which an admin has yet to accept.",
            Self::Stale { commits_behind } => {
                return format!("Last measured {} earlier.", counted(commits_behind, "commit"));
            }
            Self::Partial => "Only a part of the required runs was asked for.",
            Self::Software => "Measured without a real graphics card.",
        }
        .to_owned()
    }
}

impl Cause {
    /// What changed besides the code, as a clause.
    pub fn tell(&self) -> Option<String> {
        Some(match self {
            Self::Code => return None,
            Self::Host { changes } if changes.is_empty() => "the test machine changed".to_owned(),
            Self::Host { changes } => {
                let first = Vec::from_iter(changes.iter().take(HOST_CHANGES_TOLD).map(|it| quoted(it)));
                format!("the test machine changed ({})", first.join(", "))
            }
            Self::Tools => "the build's tools changed".to_owned(),
            Self::Workload => "what is played, or how it is counted, changed".to_owned(),
        })
    }
}

impl Landmark {
    pub fn tell(&self) -> String {
        quoted(&format!("{} {}", self.sha.short(), self.subject))
    }

    pub fn day(&self) -> String {
        day(self.committed_at.date_naive())
    }
}

impl Span {
    /// What the changes were looked for in.
    pub fn tell(&self) -> String {
        let commits = counted(self.commits, "commit");
        match (&self.from, self.days.unwrap_or_default() as usize) {
            (Some(from), _) => format!("{commits} since {}", quoted(from)),
            (None, days) => format!("{commits} in {}", counted(days, "day")),
        }
    }
}

impl Move {
    pub fn tell(&self) -> String {
        let definition = self.definition();
        let [before, after] = [self.before, self.after].map(|value| definition.format(value));
        let verb = if self.after < self.before { "fell" } else { "rose" };
        let target = if self.targets.is_empty() { self.host.clone() } else { self.targets.join(", ") };
        let part = Part { target, scenario: self.scenario.clone(), preset: self.preset.clone() };
        format!("{} {verb} from {before} to {after} in {}", definition.title, part.tell())
    }
}

impl Change {
    /// Where it happened and what came of it, in whole sentences.
    pub fn tell(&self) -> String {
        let (commit, since) = (self.commit.tell(), quoted(self.since.short()));
        let between = format!("{since} and {}", quoted(self.commit.sha.short()));
        let place = match (self.cause.tell(), self.suspects) {
            (Some(cause), _) => format!("Between {between} {cause}, so this is not put down to the code."),
            (None, _) if self.is_proven => format!("Confirmed at {commit}."),
            (None, Some(1)) => format!("At {commit}."),
            (None, Some(count)) => {
                format!("In one or more of the {count} commits after {since}, up to {commit}.")
            }
            (None, None) => format!("Between {between}; which commit did it is not known."),
        };
        let expected = self.is_expected.then(|| "The team calls it expected.".to_owned());
        let undone = self.undone_at.as_ref().map(|commit| format!("Fixed since, by {}.", commit.tell()));
        Vec::from_iter([place].into_iter().chain(expected).chain(undone)).join(" ")
    }
}

impl ListedWaiver {
    /// Without its reason.
    pub fn tell(&self) -> String {
        let waiver = &self.waiver;
        let scenario = waiver.scenario.as_deref().map_or("every scenario".to_owned(), quoted);
        let target = waiver.target.as_deref().map_or("every target".to_owned(), quoted);
        let state = if self.has_run_out { "counts again: it was waived" } else { "is waived" };
        let title = waiver.check.defined_by(None).title;
        format!("{title} in {scenario} on {target} {state} until {}", day(waiver.until))
    }
}
