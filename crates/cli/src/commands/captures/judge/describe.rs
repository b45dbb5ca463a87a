//! Verdicts for a person at a terminal.

use pacegate_frames::envelope::Envelope;
use pacegate_frames::gate::Verdict;
use pacegate_frames::text::{counted, decimal};
use pacegate_report::judged::{Judged, Judgement, OVERVIEW};
use pacegate_report::{
    FPS_DEFINITIONS, NO_FRAMES, bar_chart, capture_facts, check_rows, figure_facts, fps_or_dash, frame_use,
    other_reasons, section_rows, worst_frame_facts,
};

use crate::output::table;

pub(super) fn describe(all: &[Judged]) -> String {
    if let [Judged { result: Judgement::Run { verdict, envelope }, .. }] = all {
        return in_full(verdict, envelope);
    }
    let header = OVERVIEW.map(str::to_uppercase);
    let mut text = table(header.each_ref().map(String::as_str), all.iter().map(Judged::overview), "");
    text += &format!("\n{FPS_DEFINITIONS}\nA `!` among the intervals is a hitch.\n");
    for judged in all.iter().filter(|judged| !judged.remarks().is_empty()) {
        text += &format!("\n{}:\n", judged.name());
        text.extend(
            judged.remarks().iter().flat_map(|remark| remark.lines()).map(|line| format!("  {line}\n")),
        );
    }
    text
}

pub(crate) fn in_full(verdict: &Verdict, envelope: &Envelope) -> String {
    let summary = &verdict.summary;
    let rows = check_rows(&verdict.checks, &verdict.budget.metrics)
        .into_iter()
        .map(|row| [row.metric.to_string(), row.measured.clone(), row.budget.clone(), row.status()]);
    let mut lines = vec![format!(
        "{} under budget {}: {}",
        verdict.outcome.to_string().to_uppercase(),
        verdict.budget.name,
        verdict.headline()
    )];
    lines.extend(other_reasons(verdict).map(|reason| format!("  and {reason}")));
    lines.push(format!(
        "{} over {} s; mean FPS {}; 1% low {}; hitches: {}\n",
        counted(summary.frames, "frame"),
        decimal(summary.elapsed_seconds, 2),
        fps_or_dash(summary.mean_fps),
        fps_or_dash(summary.one_percent_low_fps),
        summary.hitch_frames
    ));
    lines.push(if verdict.from_report { format!("{NO_FRAMES}\n") } else { bar_chart(envelope, verdict) });
    lines.push(table(["CHECK", "MEASURED", "BUDGET", "RESULT"], rows, ""));
    if !verdict.sections.is_empty() {
        lines.push(table(["SECTION", "RESULT", "PLAYED", "BUDGET", "WHY"], section_rows(verdict), ""));
    }
    let frame_ms = decimal(verdict.budget.frame_ms(), 2);
    let uses = frame_use(verdict).into_iter().map(|(name, used)| {
        (name.to_owned(), format!("uses {:.0}% of a frame's {frame_ms} ms, at p95", used * 100.0))
    });
    let sections = [
        ("Headroom", Some(uses.collect())),
        ("Measured without a budget", Some(figure_facts(verdict))),
        ("Worst frame", verdict.worst_frame.as_ref().map(worst_frame_facts)),
        ("Capture", Some(capture_facts(verdict))),
    ];
    for (title, facts) in sections
        .into_iter()
        .filter_map(|(title, facts)| Some((title, facts.filter(|it: &Vec<_>| !it.is_empty())?)))
    {
        lines.push(format!("{title}:"));
        lines.extend(facts.into_iter().map(|(name, value)| format!("  {name}: {value}")));
    }
    lines.extend(verdict.notes.iter().map(|note| format!("Note: {note}")));
    lines.push(format!("\n{FPS_DEFINITIONS}"));
    lines.join("\n")
}
