//! Check runs' summaries and pull requests' comments. All text from outside goes through [`code`].

pub mod hunting;

use std::collections::{BTreeMap, BTreeSet};

use pacegate_api::{Job, JobReport, JobState, RunFigures};
use pacegate_frames::gate::Check;
use pacegate_frames::metric::Metric;
use pacegate_frames::outcome::JobOutcome;
use pacegate_frames::text::{counted, excerpt};
use pacegate_lab::ruling::{Conclusion, Excuse, Leniency, Waiver};
use pacegate_plan::git::Sha;

use crate::words::{check_rows, worst_frame_facts};

/// GitHub takes 65,535, and the rest is left for what surrounds the tables.
const MAX_BYTES: usize = 36_000;
const MAX_CHANGES_SHOWN: usize = 5;
const MAX_EXPLANATION_BYTES: usize = 14_000;

pub struct CommentRow<'a> {
    pub name: &'a str,
    pub conclusion: Option<Conclusion>,
    pub title: &'a str,
    pub url: &'a str,
}

/// One code span, in which GitHub makes no mention, link or markup, and which cannot end a table's cell.
pub fn code(text: &str) -> String {
    format!("` {} `", excerpt(text.trim(), 500).replace('`', "'").replace('|', "¦"))
}

pub fn job_report(job: &Job, runs: &[RunFigures], leniency: &Leniency, dashboard: &str) -> JobReport {
    let (conclusion, excuse) = job.findings().map(|findings| leniency.rule(&findings)).unzip();
    let title = title(job, conclusion, excuse.flatten());
    let link = |text: &str, path: String| format!("[{text}]({dashboard}{path})");
    let mut summary = format!("**{title}**\n\n");
    summary.extend(job.message.iter().map(|message| format!("{}\n\n", code(message))));
    summary += &format!("Commit {}, target {}", code(job.sha.short()), code(&job.target));
    if let Some(attempt) = job.attempts.last() {
        summary += &format!(", host {}", link(&code(&attempt.host), format!("/hosts/{}", attempt.host)));
    }
    summary += ".\n\n";
    summary.extend(remarks(job, excuse.flatten()).map(|remark| format!("> {remark}\n\n")));
    // While it runs the text stays the same, which spares the rate limit.
    if conclusion.is_some() {
        summary += &explanations(runs, dashboard);
        summary += &tables(runs, leniency);
        summary.extend(
            worst_frame(runs)
                .map(|(id, text)| format!("{text} {}\n\n", link("See its run.", format!("/runs/{id}")))),
        );
    }
    let job_link = link(&format!("Job {}, with its logs and captures", job.id), format!("/jobs/{}", job.id));
    summary += &format!("{job_link} · {}\n", link("Trend", format!("/projects/{}", job.project)));
    JobReport { conclusion, title, summary }
}

pub fn comment(sha: &Sha, rows: &[CommentRow]) -> String {
    let mut text = format!("### Frame pacing of {}\n\n| | Check | Result |\n|---|---|---|\n", sha.short());
    for row in rows {
        let sign = match row.conclusion {
            None => "⏳",
            Some(Conclusion::Success) => "✅",
            Some(Conclusion::Failure) => "❌",
            Some(Conclusion::ActionRequired) => "⚠️",
            Some(_) => "➖",
        };
        let line = format!("| {sign} | {} | [{}]({}) |\n", code(row.name), row.title, row.url);
        text.extend((text.len() < MAX_BYTES).then_some(line));
    }
    text
}

/// Our own words only, since a title is also printed in a workflow's log.
fn title(job: &Job, conclusion: Option<Conclusion>, excuse: Option<Excuse>) -> String {
    let title = match (job.outcome, excuse) {
        (None, _) if job.state == JobState::Running => "Measuring",
        (None, _) => "Queued",
        (Some(JobOutcome::Pass), _) => "Within budget",
        (Some(JobOutcome::Fail), None) => {
            let metric =
                job.failed_metric().map(|metric| format!(": {}", metric.title())).unwrap_or_default();
            return format!("Over budget{metric}{}", if job.is_flaky() { " (flaky)" } else { "" });
        }
        (Some(JobOutcome::Fail | JobOutcome::Inconclusive), _) if job.awaits_acceptance() => {
            "Inconclusive: the commit changes what is played"
        }
        (Some(JobOutcome::Fail), _) if conclusion != Some(Conclusion::Neutral) => {
            "Inconclusive: over budget, and some runs are missing or invalid"
        }
        (Some(JobOutcome::Fail), Some(Excuse::ReportOnly)) => "Over budget (report only)",
        (Some(JobOutcome::Fail), Some(Excuse::Waived)) => "Over budget (waived)",
        (Some(JobOutcome::Inconclusive), _) => "Inconclusive: the evidence is not enough",
        (Some(JobOutcome::Error), _) => "Error: the commit could not be measured",
        (Some(JobOutcome::Cancelled), _) => "Cancelled",
    };
    title.to_owned()
}

fn remarks(job: &Job, excuse: Option<Excuse>) -> impl Iterator<Item = String> {
    let caveats = job.caveats().into_iter().map(|caveat| match caveat {
        "partial" => "This is a part of the matrix, and does not stand in for the full check.".to_owned(),
        "software" => "A trial host measured this, which certifies nothing about real hardware.".to_owned(),
        "provisional" => format!("Not on the default branch yet: {}", code(&job.provisional.join(", "))),
        "flaky" => "Some of this commit's runs passed and some failed. Measuring it again adds runs, and takes none away.".to_owned(),
        "changed workload" => {
            let told = job.workload_changes.iter().take(MAX_CHANGES_SHOWN).map(|change| match &change.accepted_by {
                Some(by) => format!("The {}, which {} accepted.", prose(&change.to_string()), code(by)),
                None => format!("The {}. If that is meant, press **Accept the workload**.", prose(&change.to_string())),
            });
            told.collect::<Vec<_>>().join(" ")
        }
        "fork" => "The commit is a fork's, so it was built afresh and without secrets.".to_owned(),
        "config-ref" => "The configuration came from another commit.".to_owned(),
        purpose => format!("This job was for a {purpose}, and is no check of its commit."),
    });
    let report_only = "This project is report-only: being over budget blocks no merge.";
    caveats.chain((excuse == Some(Excuse::ReportOnly)).then(|| report_only.to_owned()))
}

/// The first run of each scenario and preset that has somewhere to look, or else the headline of the job's first.
fn explanations(runs: &[RunFigures], dashboard: &str) -> String {
    let explained = || runs.iter().filter_map(|run| Some((run, run.explanation.as_ref()?)));
    let place = |run: &RunFigures| {
        format!("[{}]({dashboard}/runs/{})", code(&format!("{} / {}", run.scenario, run.preset)), run.id)
    };
    let (mut text, mut seen) = (String::new(), BTreeSet::new());
    for (run, it) in explained()
        .filter(|(run, it)| !it.where_to_look.is_empty() && seen.insert((&run.scenario, &run.preset)))
    {
        let mut part = format!("#### Why, in {}\n\n{}\n\n", place(run), prose(&it.headline));
        for (finding, rank) in it.findings.iter().zip(1..=3) {
            let lines = [&finding.summary, &finding.evidence, &finding.saving, &finding.confirm];
            let [summary, evidence, saving, confirm] = lines.map(|line| prose(line));
            let mark = if finding.is_estimate { " (estimate)" } else { "" };
            part += &format!(
                "{rank}. **{}**{mark}: {summary}. {evidence}\n   *Saving, estimated:* {saving} *To confirm:* {confirm}\n",
                finding.id
            );
        }
        part += "\nWhere to look:\n\n";
        part.extend(
            it.where_to_look
                .iter()
                .map(|pointer| format!("- {}: {}\n", pointer.title(), prose(&pointer.look_at))),
        );
        part.extend(
            (!it.not_bound_by.is_empty())
                .then(|| format!("\nNot bound by {}.\n", it.not_bound_by.join("; "))),
        );
        if text.len() + part.len() > MAX_EXPLANATION_BYTES {
            break;
        }
        text += &(part + "\n");
    }
    let first = explained().next().filter(|_| text.is_empty());
    first.map_or(text, |(run, it)| format!("{}: {}.\n\n", place(run), prose(&it.headline)))
}

/// Our own words, with the outside text among them in backticks.
fn prose(text: &str) -> String {
    text.split('`')
        .zip([false, true].into_iter().cycle())
        .map(|(part, is_name)| if is_name { code(part) } else { part.to_owned() })
        .collect()
}

/// One for each scenario and preset. Those that are over budget come first, in case not all fit.
fn tables(runs: &[RunFigures], leniency: &Leniency) -> String {
    let mut groups: BTreeMap<_, (usize, BTreeMap<Metric, Check>)> = BTreeMap::new();
    for run in runs {
        let (count, worst) = groups.entry((&run.scenario, &run.preset)).or_default();
        *count += 1;
        for (&metric, &check) in &run.checks {
            let held = worst.entry(metric).or_insert(check);
            let badness = |check: &Check| (check.passed == Some(false), check.measured);
            if badness(&check) > badness(held) {
                *held = check;
            }
        }
    }
    let mut groups: Vec<_> = groups.into_iter().collect();
    groups.sort_by_key(|(_, (_, checks))| checks.values().all(|check| check.passed != Some(false)));
    let mut text = String::new();
    for (shown, ((scenario, preset), (count, checks))) in groups.iter().enumerate() {
        let mut table = format!("#### {} at {}\n\n", code(scenario), code(preset));
        let heading = if *count == 1 { "Measured".to_owned() } else { format!("Worst of {count} runs") };
        table += &check_table(checks, &heading, |metric| leniency.waiver_of(scenario, metric));
        if text.len() + table.len() > MAX_BYTES {
            return format!("{text}The job's page has {} more.\n\n", counted(groups.len() - shown, "table"));
        }
        text += &(table + "\n");
    }
    text
}

pub(crate) fn check_table<'a>(
    checks: &BTreeMap<Metric, Check>,
    heading: &str,
    waiver_of: impl Fn(Metric) -> Option<&'a Waiver>,
) -> String {
    let mut table = format!("| Check | {heading} | Budget | Result |\n|---|--:|--:|---|\n");
    for row in check_rows(checks) {
        let result = match (row.status, waiver_of(row.metric)) {
            ("fail", Some(waiver)) => {
                format!("➖ over, waived until {}: {}", waiver.until, code(&waiver.reason))
            }
            ("fail", None) => "❌ **over**".to_owned(),
            ("pass", _) => "✅ within".to_owned(),
            ("invalid", _) => "⚠️ not enough evidence".to_owned(),
            _ => "off".to_owned(),
        };
        table += &format!("| {} | {} | {} | {result} |\n", row.metric.title(), row.measured, row.budget);
    }
    table
}

/// With its run's id.
fn worst_frame(runs: &[RunFigures]) -> Option<(i64, String)> {
    let frames = runs.iter().filter_map(|run| Some((run, run.worst_frame.as_ref()?)));
    let (run, frame) = frames.max_by(|a, b| a.1.interval_ms.total_cmp(&b.1.interval_ms))?;
    let facts = worst_frame_facts(frame)
        .into_iter()
        .map(|(name, value)| code(&excerpt(&format!("{name}: {value}"), 100)));
    let place = code(&format!("{} / {}", run.scenario, run.preset));
    Some((run.id, format!("**Worst frame**, in {place}: {}.", facts.collect::<Vec<_>>().join(", "))))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn outside_text_cannot_leave_its_code_span() {
        assert_eq!(code("`@all` |\r\n# [x](y)\n"), "` '@all' ¦  # [x](y) `");
    }

    #[test]
    fn a_matrix_too_large_for_github_keeps_its_failures_and_each_checks_worst_run() {
        let run = |scenario: usize, measured: f64| {
            let check =
                Check { measured: Some(measured), budget: Some(18.0), passed: Some(measured <= 18.0) };
            let checks = [(Metric::IntervalP95Ms, check)].into();
            RunFigures {
                id: 1,
                scenario: format!("s{scenario}"),
                preset: "high".into(),
                checks,
                worst_frame: None,
                explanation: None,
            }
        };
        let runs: Vec<_> =
            (0..1000).map(|scenario| run(scenario, 16.0)).chain([run(999, 24.0), run(999, 20.0)]).collect();
        let text = tables(&runs, &Leniency::new(false, [].iter(), "pc", chrono::NaiveDate::MIN));
        assert!(
            text.starts_with("#### ` s999 ` at ` high `\n\n| Check | Worst of 3 runs |"),
            "{}",
            &text[..99]
        );
        assert!(text.contains("| 24 ms | 18 ms | ❌") && text.ends_with(" tables more.\n\n"));
        assert!(text.len() < MAX_BYTES + 100);
    }
}
