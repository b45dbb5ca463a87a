//! Explanations and blame as plain text, for a terminal and for a model alike.

use itertools::Itertools;
use pacegate_analysis::calls::without_host_folder;
use pacegate_analysis::{Blame, BlameRow, By, Explanation, Finding, SourcePlace, StackEvidence, ms};
use pacegate_frames::text::{counted, excerpt};

/// Of a stack, on each side of the function that it is about.
const CALLEES_SHOWN: usize = 2;
const CALLERS_SHOWN: usize = 3;

pub fn explanation(it: &Explanation) -> String {
    let mut text = format!("{}\n", it.headline);
    for (finding, rank) in it.findings.iter().zip(1..) {
        text += &format!(
            "\n{rank}. {}: {}{}\n{}   Evidence: {}\n   Saving (estimate): {}\n   Confirm: {}\n",
            finding.id,
            finding.summary,
            if finding.is_estimate { " (estimate)" } else { "" },
            function(finding),
            finding.evidence,
            finding.saving,
            finding.confirm
        );
    }
    let worst = it.worst_frames.iter().take(5).map(|frame| {
        let job = frame.largest_job.as_ref().map(|job| format!(", largest job `{}`", excerpt(job, 80)));
        format!("frame {}: {}{}", frame.frame, ms(frame.interval_ms), job.unwrap_or_default())
    });
    let sections = [
        ("Not bound by", it.not_bound_by.clone()),
        (
            "Where to look",
            it.where_to_look.iter().map(|it| format!("{}: {}", it.title(), it.look_at)).collect(),
        ),
        ("Worst frames", worst.collect()),
        ("Notes", it.notes.clone()),
    ];
    for (title, lines) in sections.into_iter().filter(|(_, lines)| !lines.is_empty()) {
        text += &format!("\n{title}:\n");
        text.extend(lines.iter().map(|line| format!("  {line}\n")));
    }
    text
}

/// Tells of a finding that names a function, under the name of its run.
pub fn owner(run: &str, finding: &Finding) -> String {
    format!("In {run}, {}.\n{}", finding.summary, function(finding))
}

/// A sentence, with outside text in backticks.
pub(crate) fn cause(finding: &Finding, it: &StackEvidence) -> String {
    format!(
        "{}, {} the thread `{}`: {:.0}% of {}, from {}.",
        crate::words::sentence(it.cause.describe()),
        if it.waiter.is_some() { "namely" } else { "on" },
        excerpt(&it.thread, 40).replace('`', "'"),
        it.share * 100.0,
        if finding.lost_ms.is_some() { "the lost time" } else { "a frame" },
        counted(it.samples, "sample")
    )
}

/// Indented lines, or nothing for a finding that the stacks add nothing to.
fn function(finding: &Finding) -> String {
    let Some(seen) = &finding.stacks else { return String::new() };
    let waiter = seen.waiter.as_ref().map(|waiter| format!(" The frame's thread waited in {waiter}."));
    let mut text = format!("   Cause: {}{}\n", cause(finding, seen), waiter.unwrap_or_default());
    let calls = stack_around(&seen.stack, finding.function.as_deref().unwrap_or_default());
    text.extend((!calls.is_empty()).then(|| format!("   Stack: {}\n", calls.join("\n          "))));
    text
}

/// The innermost first, with an ellipsis for what is left out.
fn stack_around(stack: &[SourcePlace], function: &str) -> Vec<String> {
    let own =
        stack.iter().rposition(|call| call.function == function).unwrap_or(stack.len().saturating_sub(1));
    let shown = own.saturating_sub(CALLERS_SHOWN)..=own + CALLEES_SHOWN;
    let calls = stack.iter().enumerate().rev().map(|(place, call)| shown.contains(&place).then_some(call));
    let calls = calls.dedup_by(|a, b| a.is_none() && b.is_none());
    // The folders of a compiler's library would bury the names.
    let brief = |call: &SourcePlace| {
        let file = call
            .file
            .as_deref()
            .map(|it| if call.function == function { it } else { without_host_folder(it) });
        SourcePlace { file: file.map(String::from), ..call.clone() }.to_string()
    };
    calls.map(|call| call.map_or("…".to_owned(), brief)).collect()
}

pub fn blame(it: &Blame) -> String {
    if let Some(frames) = it.sampled_frames {
        return functions(it, frames);
    }
    let mut text = format!(
        "Self time by {} in frames {} to {}, which take {}\n\n",
        it.by,
        it.range.from,
        it.range.to,
        ms(it.elapsed_ms)
    );
    if it.rows.is_empty() {
        return text + &format!("The capture has no {} in those frames.\n", it.by);
    }
    text += &format!(
        "{:>10} {:>6} {:>8} {:>10} {:>9}  {:<8} NAME\n",
        "A FRAME", "SHARE", "CALLS", "WORST", "IN FRAME", "CATEGORY"
    );
    for row in &it.rows {
        let place = row.place.as_ref().map(|place| {
            format!(" ({} {})", if it.by == By::Span { "on" } else { "in" }, excerpt(place, 40))
        });
        text += &format!(
            "{:>10} {:>5.1}% {:>8} {:>10} {:>9}  {:<8} {}{}\n",
            ms(row.ms_per_frame),
            row.share * 100.0,
            or_dash(row.calls),
            or_dash(row.worst_ms.map(ms)),
            or_dash(row.worst_frame),
            row.category.to_string(),
            excerpt(&row.name, 80),
            place.unwrap_or_default()
        );
    }
    text + &smaller_rows(it)
        + &format!("\nNo job covers {} a frame.\n", ms(it.uncovered_ms / it.range.count() as f64))
}

fn functions(it: &Blame, frames: usize) -> String {
    let row = |row: &BlameRow| {
        format!(
            "{:>10} {:>5.1}% {:>10} {:>9}  {} (on {}, {})\n    {}\n",
            ms(row.ms_per_frame),
            row.share * 100.0,
            or_dash(row.worst_ms.map(ms)),
            or_dash(row.worst_frame),
            excerpt(&row.name, 80),
            excerpt(row.place.as_deref().unwrap_or_default(), 40),
            or_dash(row.activity.map(|activity| activity.describe())),
            stack_around(&row.stack, &row.name).join(" ← ")
        )
    };
    format!(
        "Time by function in frames {} to {}, from the stacks of {} and {}.\n\
         A function has the time of the libraries that it calls. Idle threads are left out.\n\n\
         {:>10} {:>6} {:>10} {:>9}  FUNCTION, AND ITS HEAVIEST STACK\n{}{}",
        it.range.from,
        it.range.to,
        counted(frames, "frame"),
        ms(it.elapsed_ms),
        "A FRAME",
        "SHARE",
        "WORST",
        "IN FRAME",
        it.rows.iter().map(row).join(""),
        smaller_rows(it)
    )
}

fn smaller_rows(it: &Blame) -> String {
    if it.rows_left_out > 0 {
        format!("and {}\n", counted(it.rows_left_out, "smaller row"))
    } else {
        String::new()
    }
}

fn or_dash(value: Option<impl ToString>) -> String {
    value.map_or("–".to_owned(), |value| value.to_string())
}
