//! Jobs as text.

use pacegate_api::{Client, Job};
use pacegate_frames::metric::Metric;
use pacegate_frames::text::excerpt;
use pacegate_report::explained;

use crate::output::table;

pub(super) fn describe_all(jobs: &[Job], client: &Client) -> String {
    match jobs {
        [job] => describe(job, client),
        _ => list(jobs),
    }
}

fn status(job: &Job) -> String {
    let caveats = job.caveats().iter().map(ToString::to_string).collect::<Vec<_>>().join(", ");
    if caveats.is_empty() { job.status() } else { format!("{} ({caveats})", job.status()) }
}

pub(super) fn list(jobs: &[Job]) -> String {
    let row = |job: &Job| {
        let commit = format!("{} {}", job.sha.short(), excerpt(&job.subject, 32));
        [
            job.id.to_string(),
            job.project.clone(),
            job.target.clone(),
            commit,
            status(job),
            excerpt(&job.progress(), 110),
        ]
    };
    let empty = "No jobs yet; make one with `pacegate submit PROJECT --ref REF`.";
    table(["JOB", "PROJECT", "TARGET", "COMMIT", "STATUS", "DETAIL"], jobs.iter().map(row), empty)
}

pub(super) fn describe(job: &Job, client: &Client) -> String {
    let ms = |value: Option<f64>| {
        value.map_or("-".to_owned(), |value| Metric::INTERVAL_MAX_MS.defined_by(None).format(value))
    };
    let runs = job.runs.iter().map(|run| {
        let outcome = format!("{}{}", run.outcome, if run.superseded { " (superseded)" } else { "" });
        let side = if run.is_baseline { " (baseline)" } else { "" };
        let name = format!("{} / {} / {}{side}", run.scenario, run.preset, run.repeat);
        [
            run.id.to_string(),
            name,
            outcome,
            ms(run.summary.interval_p95_ms),
            ms(run.summary.interval_max_ms),
            run.headline.clone(),
        ]
    });
    let attempts = job.attempts.iter().map(|attempt| {
        let ending = attempt.ending.map_or("running".to_owned(), |ending| ending.to_string());
        // An error's reason is the job's own message, below.
        let reason = attempt.reason.as_ref().filter(|&reason| Some(reason) != job.message.as_ref());
        let reason = reason.map_or(String::new(), |reason| format!(" ({reason})"));
        format!("Attempt {} on {}: {ending}{reason}\n", attempt.number, attempt.host)
    });
    let builds = [("Build", &job.build), ("Baseline's build", &job.baseline_build)];
    let builds =
        builds.into_iter().filter_map(|(side, build)| Some(format!("{side}: {}\n", build.as_ref()?)));
    let notes = job
        .runs
        .iter()
        .flat_map(|run| run.screenshot_notes.iter().map(|note| format!("Note on run {}: {note}\n", run.id)));
    let notes: String = notes.collect();
    let owners = job.owners().into_iter().map(|(run, it)| explained::owner(&format!("run {}", run.id), it));
    let owners: String = owners.collect();
    let head = format!(
        "Job {} of {}, target {}: {} {}",
        job.id,
        job.project,
        job.target,
        job.sha.short(),
        job.subject
    );
    let gate = job.gate_among_several().map(|gate| format!("Under the gate of {gate}\n")).unwrap_or_default();
    let runs = table(["RUN", "SCENARIO", "OUTCOME", "P95", "LONGEST", "WHY"], runs, "");
    let lost: String = job.lost_headroom.iter().map(|lost| format!("{lost}\n")).collect();
    format!(
        "{head}\n{gate}{}{runs}{owners}{notes}{}: {}\n{lost}{}/jobs/{}",
        attempts.chain(builds).collect::<String>(),
        status(job),
        job.progress(),
        client.url(),
        job.id
    )
}
