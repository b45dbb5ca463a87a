//! Check runs' summaries and pull requests' comments. All text from outside goes through [`code`].

pub mod regressions;
mod text;

use std::collections::{BTreeMap, BTreeSet};

use pacegate_analysis::Finding;
use pacegate_api::{Caveat, Comparison, Job, JobReport, JobState, RunFigures, RunId, RunSummary};
use pacegate_frames::gate::Check;
use pacegate_frames::metric::{Better, Metric, ProjectMetrics};
use pacegate_frames::outcome::RunOutcome;
use pacegate_frames::text::{counted, excerpt};
use pacegate_lab::merge::{Conclusion, Excuse, MergeDecision, Ruling, Waiver, Waivers};
use pacegate_plan::git::Sha;

pub use self::text::code;
use self::text::prose;
use crate::source::SourceLinks;
use crate::words::{check_rows, worst_frame_facts};

/// GitHub takes 65,535, and the rest is left for what surrounds the tables.
const MAX_BYTES: usize = 36_000;
const MAX_CHANGES_SHOWN: usize = 5;
const MAX_LOSSES_SHOWN: usize = 8;
const MAX_SCREENSHOT_NOTES: usize = 5;
const MAX_EXPLANATION_BYTES: usize = 14_000;

pub struct CommentRow<'a> {
    pub name: &'a str,
    pub conclusion: Option<Conclusion>,
    pub title: &'a str,
    pub url: &'a str,
}

/// All that a job's check run shows.
pub struct CheckContent<'a> {
    pub job: &'a Job,
    pub runs: &'a [RunFigures],
    pub waivers: &'a Waivers<'a>,
    pub decision: MergeDecision,
    /// At the job's commit.
    pub sources: &'a SourceLinks,
    /// The job that compares the commit with its merge base, and its result if there is one.
    pub compared: Option<(&'a Job, Option<&'a Comparison>)>,
}

pub fn job_report(checked: &CheckContent, dashboard: &str) -> JobReport {
    let &CheckContent { job, decision, .. } = checked;
    let (mut title, conclusion) = (title_of(job, decision.on_runs), decision.conclusion());
    let mut summary = if decision.on_runs == Ruling::NoRegression {
        String::new()
    } else {
        summary_of_runs(checked, &title, dashboard)
    };
    if let Some((compared, result)) = checked.compared.filter(|_| decision.is_compared) {
        let section = regressions::comparison(compared, result, dashboard, checked.sources);
        if let Some(stricter) = decision.on_comparison {
            title = title_of(job, stricter);
            summary = format!("**{title}**\n{section}---\n\n{summary}");
        } else {
            let is_worse = result.is_some_and(|it| it.parts.iter().any(regressions::is_worse));
            title.extend(
                (is_worse && decision.on_runs.lets_through()).then_some(", but worse than the merge base"),
            );
            summary += &section;
        }
    }
    JobReport { conclusion, title, summary }
}

fn summary_of_runs(
    &CheckContent { job, runs, waivers, decision, sources, .. }: &CheckContent,
    title: &str,
    dashboard: &str,
) -> String {
    let link = |text: &str, path: String| format!("[{text}]({dashboard}{path})");
    let mut summary = format!("**{title}**\n\n");
    // The title holds no outside text, so the function comes right below it.
    for (run, finding) in job.owners().into_iter().filter(|_| job.outcome.is_some()) {
        let run = link(&code(&format!("{} / {}", run.scenario, run.preset)), format!("/runs/{}", run.id));
        summary += &format!("In {run}, {}.\n\n", linked_summary(finding, sources));
    }
    summary.extend(job.message.iter().map(|message| format!("{}\n\n", code(message))));
    summary += &format!("Commit {}, target {}", code(job.sha.short()), code(&job.target));
    if let Some(attempt) = job.attempts.last() {
        summary += &format!(", host {}", link(&code(&attempt.host), format!("/hosts/{}", attempt.host)));
    }
    summary.extend(job.build.iter().map(|build| format!(", build {}", code(&build.to_string()))));
    if let Some(gate) = job.gate_among_several() {
        summary += &format!(", under the gate of {} at {}", code(&gate.branch), code(gate.sha.short()));
    }
    summary += ".\n\n";
    summary.extend(remarks(job, decision.excuse).map(|remark| format!("> {remark}\n\n")));
    // While it runs the text stays the same, which spares the rate limit.
    if job.outcome.is_some() {
        summary += &screenshot_notes(job, dashboard);
        summary += &explanations(runs, dashboard);
        summary += &tables(runs, waivers);
        summary.extend(
            worst_frame(runs)
                .map(|(id, text)| format!("{text} {}\n\n", link("See its run.", format!("/runs/{id}")))),
        );
    }
    let job_link = link(&format!("Job {}, with its logs and captures", job.id), format!("/jobs/{}", job.id));
    let query = job.tracked_branch().and_then(|name| serde_urlencoded::to_string([("branch", name)]).ok());
    let query = query.map(|query| format!("?{query}")).unwrap_or_default();
    summary + &format!("{job_link} · {}\n", link("Trend", format!("/projects/{}{query}", job.project)))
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
fn title_of(job: &Job, ruling: Ruling) -> String {
    let missed = if job.fell_short() { "Short of budget" } else { "Over budget" };
    let title = match ruling {
        Ruling::Measuring if job.state == JobState::Running => "Measuring",
        Ruling::Measuring => "Queued",
        Ruling::WithinBudget => match job.lost_headroom.first() {
            Some(lost) => {
                return format!(
                    "Within budget, with most of the {} gone",
                    lost.metric.defined_by(None).title
                );
            }
            None => "Within budget",
        },
        Ruling::OverBudget => {
            let metric = job
                .failed_metric()
                .map(|metric| format!(": {}", metric.defined_by(None).title))
                .unwrap_or_default();
            return format!("{missed}{metric}{}", if job.is_flaky() { " (flaky)" } else { "" });
        }
        Ruling::Excused(Excuse::ReportOnly) => return format!("{missed} (report only)"),
        Ruling::Excused(Excuse::Waived) => return format!("{missed} (waived)"),
        Ruling::Incomplete => "Inconclusive: over budget, and some runs are missing or invalid",
        Ruling::AwaitsAcceptance => "Inconclusive: the commit changes what is played",
        Ruling::NotEnoughEvidence => "Inconclusive: the evidence is not enough",
        Ruling::Error => "Error: the commit could not be measured",
        Ruling::Cancelled => "Cancelled",
        Ruling::Comparing => "Comparing with the merge base",
        Ruling::NoRegression => "No regression",
        Ruling::Worse => "Worse than the merge base",
        Ruling::TooNoisy => "No regression is confirmed, but some metrics are too noisy to tell",
        Ruling::NoAnswer => "The comparison with the merge base gave no answer",
    };
    title.to_owned()
}

fn remarks(job: &Job, excuse: Option<Excuse>) -> impl Iterator<Item = String> {
    let caveats = job.caveats().into_iter().map(|caveat| match caveat {
        Caveat::Partial => "This is a part of the matrix, and does not stand in for the full check.".to_owned(),
        Caveat::Software => "A trial host measured this, which certifies nothing about real hardware.".to_owned(),
        Caveat::Provisional => format!("Not on {} yet: {}", job.tracked_branch().map_or("the default branch".to_owned(), code), code(&job.provisional.join(", "))),
        Caveat::Flaky => "Some of this commit's runs passed and some failed. Measuring it again adds runs, and takes none away.".to_owned(),
        Caveat::ChangedWorkload => {
            let told = job.workload_changes.iter().take(MAX_CHANGES_SHOWN).map(|change| match &change.accepted_by {
                Some(by) => format!("The {}, which {} accepted.", prose(&change.to_string()), code(by)),
                None => format!("The {}. If that is meant, press **Accept the workload**.", prose(&change.to_string())),
            });
            told.collect::<Vec<_>>().join(" ")
        }
        Caveat::Fork => "The commit is a fork's, so it was built afresh and without secrets.".to_owned(),
        Caveat::SuppliedBuild => "The build was supplied, so whoever sent it vouches that it is this commit's.".to_owned(),
        Caveat::ConfigRef => "The configuration came from another commit.".to_owned(),
        Caveat::Comparison | Caveat::Bisection | Caveat::NewEpoch | Caveat::Gap => format!("This job was for a {caveat}, and is no check of its commit."),
    });
    let report_only = "This project is report-only: being over budget blocks no merge.";
    let lost = job.lost_headroom.iter().take(MAX_LOSSES_SHOWN).map(|lost| prose(&lost.to_string()));
    lost.chain(caveats).chain((excuse == Some(Excuse::ReportOnly)).then(|| report_only.to_owned()))
}

/// Repeats mostly say the same, and that is said once.
fn screenshot_notes(job: &Job, dashboard: &str) -> String {
    let mut seen = BTreeSet::new();
    let runs = job.runs.iter().filter(|run| !run.superseded);
    let notes = runs.flat_map(|run| run.screenshot_notes.iter().map(move |note| (run, note.to_string())));
    let line = |(run, note): (&RunSummary, String)| {
        let place = code(&format!("{} / {}", run.scenario, run.preset));
        format!("> ⚠️ In [{place}]({dashboard}/runs/{}), {}.\n\n", run.id, prose(&excerpt(&note, 400)))
    };
    let new =
        notes.filter(|(run, note)| seen.insert((run.scenario.clone(), run.preset.clone(), note.clone())));
    new.take(MAX_SCREENSHOT_NOTES).map(line).collect()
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

/// The file and line of its function lead to the source, and so do those of the function that waits for it.
fn linked_summary(finding: &Finding, sources: &SourceLinks) -> String {
    let waiter = finding.stacks.as_ref().and_then(|stacks| stacks.waiter.clone());
    let links = finding.place().into_iter().chain(waiter).filter_map(|place| {
        Some((code(&place.file_and_line()?), sources.to(place.file.as_ref()?, place.line)?))
    });
    links.fold(prose(&finding.summary), |summary, (spot, url)| {
        summary.replace(&format!(" at {spot}"), &format!(" at [{spot}]({url})"))
    })
}

/// Makes a table for each scenario and preset. Those over budget come first, in case not all fit.
fn tables(runs: &[RunFigures], waivers: &Waivers) -> String {
    let mut groups: BTreeMap<_, (usize, BTreeMap<Metric, Check>, ProjectMetrics)> = BTreeMap::new();
    for run in runs {
        let (count, worst, own) = groups.entry((&run.scenario, &run.preset)).or_default();
        *count += 1;
        *own = run.own_metrics.or(own);
        for (&metric, &check) in &run.checks {
            let held = worst.entry(metric).or_insert(check);
            let sign = own.definition(metric).better.sign();
            let badness =
                |check: &Check| (check.passed == Some(false), check.measured.map(|value| sign * value));
            if badness(&check) > badness(held) {
                *held = check;
            }
        }
    }
    let mut groups: Vec<_> = groups.into_iter().collect();
    groups.sort_by_key(|(_, (_, checks, _))| checks.values().all(|check| check.passed != Some(false)));
    let mut text = String::new();
    for (shown, ((scenario, preset), (count, checks, own))) in groups.iter().enumerate() {
        let mut table = format!("#### {} at {}\n\n", code(scenario), code(preset));
        let heading = if *count == 1 { "Measured".to_owned() } else { format!("Worst of {count} runs") };
        table += &check_table(checks, own, &heading, |metric| waivers.find(scenario, metric));
        if text.len() + table.len() > MAX_BYTES {
            return format!("{text}The job's page has {} more.\n\n", counted(groups.len() - shown, "table"));
        }
        text += &(table + "\n");
    }
    text
}

pub(crate) fn check_table<'a>(
    checks: &BTreeMap<Metric, Check>,
    own: &ProjectMetrics,
    heading: &str,
    waiver_of: impl Fn(Metric) -> Option<&'a Waiver>,
) -> String {
    let mut table = format!("| Check | {heading} | Budget | Result |\n|---|--:|--:|---|\n");
    for row in check_rows(checks, own) {
        let side = if row.better == Better::Higher { "under" } else { "over" };
        let result = match (row.outcome, waiver_of(row.metric)) {
            (Some(RunOutcome::Fail), Some(waiver)) => {
                format!("➖ {side}, waived until {}: {}", waiver.until, code(&waiver.reason))
            }
            (Some(RunOutcome::Fail), None) => format!("❌ **{side}**"),
            (Some(RunOutcome::Pass), _) => "✅ within".to_owned(),
            (Some(_), _) => "⚠️ not enough evidence".to_owned(),
            (None, _) => "off".to_owned(),
        };
        table += &format!("| {} | {} | {} | {result} |\n", row.title, row.measured, row.budget);
    }
    table
}

/// Describes the worst frame of all the runs, and gives its run's id.
fn worst_frame(runs: &[RunFigures]) -> Option<(RunId, String)> {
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
            let check = Check::new(Some(measured), Some(18.0), Default::default());
            let checks = [(Metric::INTERVAL_P95_MS, check)].into();
            RunFigures {
                id: RunId(1),
                scenario: format!("s{scenario}"),
                preset: "high".into(),
                checks,
                own_metrics: ProjectMetrics::default(),
                worst_frame: None,
                explanation: None,
            }
        };
        let runs: Vec<_> =
            (0..1000).map(|scenario| run(scenario, 16.0)).chain([run(999, 24.0), run(999, 20.0)]).collect();
        let text = tables(&runs, &Waivers::default());
        assert!(
            text.starts_with("#### ` s999 ` at ` high `\n\n| Check | Worst of 3 runs |"),
            "{}",
            &text[..99]
        );
        assert!(text.contains("| 24 ms | 18 ms | ❌") && text.ends_with(" tables more.\n\n"));
        assert!(text.len() < MAX_BYTES + 100);
    }
}
