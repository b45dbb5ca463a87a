//! What check runs say of comparisons and regressions.

use pacegate_analysis::diff::{GrownFunction, Row, StackDiff};
use pacegate_analysis::shift::Direction;
use pacegate_analysis::{SourcePlace, ms};
use pacegate_api::{ComparedPart, Comparison, Job, Regression};
use pacegate_frames::text::counted;

use super::text::{code, prose};
use crate::diffed;
use crate::source::SourceLinks;

const MAX_BYTES: usize = 8000;
const SPANS_SHOWN: usize = 5;
const FUNCTIONS_SHOWN: usize = 5;
/// Names and paths can be long, and must leave room for the figures.
const MAX_FUNCTION_BYTES: usize = 2500;
const FINDINGS_SHOWN: usize = 3;
const SERIES_SHOWN: usize = 30;

/// The section of a check run that shows a comparison. `job` is the one that compares.
pub(super) fn comparison(
    job: &Job,
    comparison: Option<&Comparison>,
    dashboard: &str,
    sources: &SourceLinks,
) -> String {
    let base = job.base_sha.as_ref().map_or("", |sha| sha.short());
    let (page, state) = match comparison {
        Some(_) => (format!("/jobs/{}/comparison", job.id), code(job.message.as_deref().unwrap_or_default())),
        None if job.outcome.is_some() => {
            (format!("/jobs/{}", job.id), "Its captures have been removed.".to_owned())
        }
        None => (format!("/jobs/{}", job.id), "Still to come.".to_owned()),
    };
    let mut section = format!("\n### [Compared with {}]({dashboard}{page})\n\n", code(base));
    let parts = comparison.map_or(&[][..], |it| &it.parts);
    section.extend(parts.is_empty().then(|| state + "\n\n"));
    let worse_first = parts.iter().filter(|it| is_worse(it)).chain(parts.iter().filter(|it| !is_worse(it)));
    for part in worse_first.map(|it| part(it, sources)) {
        section.extend((section.len() + part.len() <= MAX_BYTES).then_some(part));
    }
    section
}

pub(super) fn is_worse(part: &ComparedPart) -> bool {
    part.direction == Direction::Worse
}

fn part(ComparedPart { summary, diff: it, .. }: &ComparedPart, sources: &SourceLinks) -> String {
    let title = code(it.title.as_deref().unwrap_or_default());
    let mut text = format!(
        "{title}, {} a side: {}.\n\n",
        counted(it.before.runs.min(it.after.runs), "run"),
        prose(summary)
    );
    let named = it.new_findings.iter().filter(|it| it.function.is_some()).take(FINDINGS_SHOWN);
    text.extend(named.map(|it| format!("**New:** {}.\n\n", prose(&it.summary))));
    text.extend(it.stacks.iter().map(|it| functions(it, sources)));
    let line = |name: String, row: &Row| {
        let direction = match row.shift.direction {
            Direction::Worse => "❌ **worse**".to_owned(),
            Direction::Better => "✅ better".to_owned(),
            other => other.to_string(),
        };
        let [before, after] = row.levels();
        format!("| {name} | {before} | {after} | {} | {direction} |\n", row.band())
    };
    if !it.metrics.is_empty() {
        text += "| | Before | After | Change, with its noise | |\n|---|--:|--:|--:|---|\n";
        text.extend(it.metrics.iter().map(|row| line(row.name.clone(), row)));
        text.extend(it.spans.iter().take(SPANS_SHOWN).map(|row| line(code(&row.name), row)));
    }
    text.extend(it.notes.iter().map(|note| format!("\n> {}\n", prose(note))));
    text + "\n"
}

fn functions(it: &StackDiff, sources: &SourceLinks) -> String {
    if it.grown.is_empty() {
        return format!("{}\n\n", it.problem.as_deref().unwrap_or(diffed::NOTHING_GREW));
    }
    let row = |it: &GrownFunction| {
        let changed = if it.is_touched == Some(true) { " **changed**" } else { "" };
        let (name, doing) = (code(&it.place.function), prose(&diffed::doing(it)));
        let [before, after] = [it.before_ms, it.after_ms].map(ms);
        let source = source(&it.place, sources).unwrap_or_default();
        format!("| {name} {doing} | {source}{changed} | {before} | {after} |\n")
    };
    let mut text =
        "| Functions that grew, in a frame | Source | Before | After |\n|---|---|--:|--:|\n".to_owned();
    for row in it.grown.iter().take(FUNCTIONS_SHOWN).map(row) {
        text.extend((text.len() + row.len() <= MAX_FUNCTION_BYTES).then_some(row));
    }
    text + "\n"
}

/// The file and line, as a link if they have one.
fn source(place: &SourcePlace, sources: &SourceLinks) -> Option<String> {
    let (shown, link) = (code(&place.file_and_line()?), sources.to(place.file.as_ref()?, place.line));
    Some(link.map_or(shown.clone(), |link| format!("[{shown}]({link})")))
}

/// A title in our own words, and a summary. `sources` are at its culprit.
pub fn regression(it: &Regression, dashboard: &str, sources: &SourceLinks) -> (String, String) {
    let what = it.main_series().map(|main| format!("{} {}", main.definition().title, main.verb()));
    let place = if it.culprit().is_some() { "at this commit" } else { "at or before this commit" };
    let mut summary = format!("{}.\n\n", prose(&it.headline()));
    if let Some(blamed) = it.culprit().and_then(|it| it.function.as_ref()) {
        let link = blamed.place.file.as_ref().and_then(|file| sources.to(file, blamed.place.line));
        let link = link.map(|link| format!(" [See the source.]({link})")).unwrap_or_default();
        summary += &format!("{}{link}\n\n", prose(&blamed.tell_briefly()));
    }
    summary.extend(
        it.culprit()
            .and_then(|it| it.finding.as_ref())
            .map(|it| format!("{}. {}\n\n", prose(&it.summary), prose(&it.evidence))),
    );
    let stacks = it.culprit().and_then(|it| it.stacks.as_ref()).filter(|it| !it.grown.is_empty());
    summary.extend(stacks.map(|it| functions(it, sources)));
    summary += "| Series | Before | After |\n|---|--:|--:|\n";
    summary.extend(it.series.iter().take(SERIES_SHOWN).map(|it| {
        let name = code(&format!("{} / {} on {}", it.scenario, it.preset, it.host));
        let definition = it.definition();
        let [before, after] = [it.before, it.after].map(|value| definition.format(value));
        format!("| {} of {name} | {before} | {after} |\n", definition.title)
    }));
    summary.extend((!it.note.is_empty()).then(|| format!("\nNote: {}\n", code(&it.note))));
    summary += &format!("\n[Regression {0}]({dashboard}/regressions/{0})\n", it.id);
    let what = what.as_deref().unwrap_or("Frame pacing got worse");
    (format!("{what} {place} ({})", it.state.words()), summary)
}
