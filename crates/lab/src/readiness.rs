//! Whether a branch or a tag can ship, and what changed on the way to it.

mod changes;
pub mod facts;
mod report;
mod rows;
#[cfg(test)]
mod tests;
mod words;

pub use report::*;

use self::facts::Facts;
use crate::merge::{Waiver, Waivers};

/// The one place that decides what the page, its file and the weekly message say.
pub fn decide(facts: Facts) -> Readiness {
    let mut rows = rows::decide(&facts);
    rows.sort_by_key(|row| row.status);
    let status = rows.first().map_or(Status::Unknown, |worst| worst.status);
    Readiness {
        headline: words::headline(&facts.span, status, &rows),
        changes: changes::decide(&facts, &rows),
        waivers: waivers(&facts, &rows),
        has_more_changes: facts.has_more_steps,
        project: facts.project,
        made_at: facts.now,
        span: facts.span,
        status,
        rows,
    }
}

/// One that has run out is left out, unless something is over budget for want of it.
fn waivers(facts: &Facts, rows: &[Row]) -> Vec<ListedWaiver> {
    let listed = facts.waivers.iter().map(|waiver| ListedWaiver {
        has_run_out: waiver.until < facts.now.date_naive(),
        is_needed: rows.iter().any(|row| is_needed_by(row, waiver, facts)),
        waiver: waiver.clone(),
    });
    let mut listed = Vec::from_iter(listed.filter(|it| it.is_needed || !it.has_run_out));
    listed.sort_by_key(|it| (!it.is_needed, it.waiver.until));
    listed
}

fn is_needed_by(row: &Row, waiver: &Waiver, facts: &Facts) -> bool {
    let holds = waiver.until >= facts.now.date_naive();
    let alone = Waivers::holding([waiver].into_iter(), &row.part.target, waiver.until);
    let mut exceeded = row.exceeded.iter().filter(|metric| holds || !row.waived_until.contains_key(metric));
    exceeded.any(|&metric| alone.find(&row.part.scenario, metric).is_some())
}
