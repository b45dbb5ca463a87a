//! Diffs and comparisons as plain text, for a terminal and for a model alike.

use pacegate_analysis::diff::{Diff, GrownFunction, Row, StackDiff};
use pacegate_analysis::ms;
use pacegate_api::{ComparedPart, Comparison, Culprit};
use pacegate_frames::text::{counted, excerpt};

const SPANS_SHOWN: usize = 10;
pub(crate) const NOTHING_GREW: &str = "No function grew beyond noise.";

pub fn diff(it: &Diff) -> String {
    let title = it.title.as_ref().map(|title| format!("== {title}\n")).unwrap_or_default();
    let mut text = format!("{title}{}: {}.\n", it.answer.to_string().to_uppercase(), it.headline);
    for (fix, rank) in it.findings.iter().zip(1..) {
        text += &format!("\n{rank}. {}: {} ({})\n   {}.\n", fix.answer, fix.summary, fix.id, fix.evidence);
    }
    text + &figures(it)
}

pub fn comparison(it: &Comparison) -> String {
    let part = |ComparedPart { summary, diff, .. }: &ComparedPart| {
        format!("\n== {}\n{summary}.\n{}", diff.title.as_deref().unwrap_or_default(), figures(diff))
    };
    let parts: String = it.parts.iter().map(part).collect();
    format!(
        "{}: {} against {}\n{parts}",
        it.direction.to_string().to_uppercase(),
        it.sha.short(),
        it.base_sha.short()
    )
}

pub fn culprit(it: &Culprit) -> String {
    let mut text = format!("{} {}, by {}\n", it.sha.short(), it.subject, it.author);
    text.extend(it.function.iter().map(|blamed| blamed.tell() + "\n"));
    text.extend(it.finding.iter().map(|it| format!("{}: {}. {}\n", it.id, it.summary, it.evidence)));
    text.extend(it.stacks.iter().map(|it| functions(it) + "\n"));
    text
}

/// What a function does for its added time, with the game's names in backticks.
pub(crate) fn doing(it: &GrownFunction) -> String {
    let named = |word: &str, name: Option<&String>| {
        name.map(|name| format!("{word} `{}`", excerpt(name, 80).replace('`', "'"))).unwrap_or_default()
    };
    let callee = named(" in", it.callee.as_ref());
    let caller = named(", called by", it.callers.first().map(|it| &it.function));
    format!("{}{callee}{caller}{}", it.activity.describe(), named(", on the thread", it.thread.as_ref()))
}

fn functions(it: &StackDiff) -> String {
    if it.grown.is_empty() {
        return format!("\n{}\n", it.problem.as_deref().unwrap_or(NOTHING_GREW));
    }
    let line = |[name, before, after, change, source]: [&str; 5]| {
        format!("{}\n", format!("{name:30} {before:>10} {after:>10} {change:>11}  {source}").trim_end())
    };
    let row = |it: &GrownFunction| {
        let changed = if it.is_touched == Some(true) { " (changed)" } else { "" };
        let source = it.place.file_and_line().unwrap_or_default() + changed;
        let (name, change) = (excerpt(&it.place.function, 80), format!("+{}", ms(it.growth_ms())));
        format!("{}  {}\n", line([&name, &ms(it.before_ms), &ms(it.after_ms), &change, &source]), doing(it))
    };
    let header = line(["Functions that grew, a frame", "Before", "After", "Change", "Source"]);
    format!("\n{header}{}", it.grown.iter().map(row).collect::<String>())
}

fn figures(it: &Diff) -> String {
    let mut text: String = it
        .new_findings
        .iter()
        .map(|finding| format!("\nNew: {} ({})\n", finding.summary, finding.id))
        .collect();
    text.extend(it.stacks.iter().map(functions));
    let heading = format!("{} before, {} after", counted(it.before.runs, "run"), it.after.runs);
    text += &table(&heading, &it.metrics);
    text += &table("Spans beyond noise, a frame", &it.spans[..it.spans.len().min(SPANS_SHOWN)]);
    text.extend(it.notes.iter().map(|note| format!("\n{note}\n")));
    text
}

fn table(heading: &str, rows: &[Row]) -> String {
    if rows.is_empty() {
        return String::new();
    }
    let line = |[name, before, after, change, band, direction]: [&str; 6]| {
        let line = format!("{name:30} {before:>10} {after:>10} {change:>11}  {band:26} {direction}");
        format!("{}\n", line.trim_end())
    };
    let row = |row: &Row| {
        let ([before, after], direction) = (row.levels(), row.shift.direction.to_string());
        line([&excerpt(&row.name, 29), &before, &after, &row.signed(row.change()), &row.band(), &direction])
    };
    let header = line([heading, "Before", "After", "Change", "Noise band", ""]);
    format!("\n{header}{}", rows.iter().map(row).collect::<String>())
}
