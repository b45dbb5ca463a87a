//! Explanations and blame as plain text, for a terminal and for a model alike.

use pacegate_analysis::{Blame, By, Explanation, ms};
use pacegate_frames::text::{counted, excerpt};

pub fn explanation(it: &Explanation) -> String {
    let mut text = format!("{}\n", it.headline);
    for (finding, rank) in it.findings.iter().zip(1..) {
        text += &format!(
            "\n{rank}. {}: {}{}\n   Evidence: {}\n   Saving (estimate): {}\n   Confirm: {}\n",
            finding.id,
            finding.summary,
            if finding.is_estimate { " (estimate)" } else { "" },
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

pub fn blame(it: &Blame) -> String {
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
            row.calls.map_or("–".to_owned(), |calls| calls.to_string()),
            ms(row.worst_ms),
            row.worst_frame,
            row.category.to_string(),
            excerpt(&row.name, 80),
            place.unwrap_or_default()
        );
    }
    text.extend(
        (it.rows_left_out > 0).then(|| format!("and {}\n", counted(it.rows_left_out, "smaller row"))),
    );
    text + &format!("\nNo job covers {} a frame.\n", ms(it.uncovered_ms / it.range.count() as f64))
}
