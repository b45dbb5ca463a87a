//! Diffs and comparisons as plain text, for a terminal and for a model alike.

use pacegate_analysis::diff::{Diff, Row};
use pacegate_api::{ComparedPart, Comparison};
use pacegate_frames::text::{counted, excerpt};

const SPANS_SHOWN: usize = 10;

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

fn figures(it: &Diff) -> String {
    let mut text: String = it
        .new_findings
        .iter()
        .map(|finding| format!("\nNew: {} ({})\n", finding.summary, finding.id))
        .collect();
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
