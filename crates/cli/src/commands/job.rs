//! `pacegate job`.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use pacegate_api::{Artifact, Cancellation, Cancelled, Client, Job, JobFilter, JobLog, JobState};
use pacegate_frames::metric::Metric;
use pacegate_frames::text::{counted, excerpt, is_contained_path};

use super::confirmation::Confirm;
use super::{Connected, name_of, wait};
use crate::output::{Output, table};

pub(crate) type Args = Connected<Command>;

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    /// List jobs, newest first
    List {
        /// Only this project's
        #[arg(long, value_name = "NAME")]
        project: Option<String>,
        /// Only those that this host has worked on
        #[arg(long, value_name = "NAME")]
        host: Option<String>,
        /// Only `queued`, `running` or `finished` ones
        #[arg(long)]
        state: Option<JobState>,
        /// How many
        #[arg(long, value_name = "N", default_value_t = 100, value_parser = clap::value_parser!(u32).range(1..=1000))]
        limit: u32,
        /// Only jobs older than this one
        #[arg(long, value_name = "ID")]
        before: Option<i64>,
    },
    /// Show a job and its runs
    Show { id: i64 },
    /// Show a job's history and the end of its log
    Log { id: i64 },
    /// Follow a job to its end, and exit with its verdict
    Wait { id: i64 },
    /// Cancel a job, or a project's open jobs
    Cancel {
        #[arg(required_unless_present = "project", conflicts_with_all = ["project", "requested_by", "backfill", "queued"])]
        id: Option<i64>,
        /// All of this project's open jobs
        #[arg(long, value_name = "NAME", value_parser = name_of("project"))]
        project: Option<String>,
        /// Only those that this token or person asked for
        #[arg(long, value_name = "NAME")]
        requested_by: Option<String>,
        /// Only those of backfills
        #[arg(long)]
        backfill: bool,
        /// Not those that are running
        #[arg(long)]
        queued: bool,
    },
    /// Delete a job that has ended, with its runs and files
    #[command(alias = "remove")]
    Delete {
        id: i64,
        #[command(flatten)]
        confirm: Confirm,
    },
    /// Accept that a job's branch plays something else than the default branch
    Accept { id: i64 },
    /// Save a job's artifacts in a folder
    Download { id: i64, dir: PathBuf },
}

impl Args {
    pub(crate) fn run(self, out: Output) -> Result<u8> {
        let client = self.connection.client()?;
        let show = |job: Job| out.show(&job, || describe(&job, &client));
        match self.command {
            Command::List { project, host, state, limit, before } => {
                let jobs: Vec<Job> =
                    client.query("jobs", &JobFilter { project, host, state, before, limit: Some(limit) })?;
                out.show(&jobs, || list(&jobs))
            }
            Command::Show { id } => show(client.get(&format!("jobs/{id}"))?),
            Command::Cancel { id: Some(id), .. } => show(client.post(&format!("jobs/{id}/cancel"), &())?),
            Command::Cancel { id: None, project, requested_by, backfill, queued } => {
                let path = format!("projects/{}/jobs/cancel", project.unwrap_or_default());
                let cancelled: Cancelled =
                    client.post(&path, &Cancellation { requested_by, backfill, queued })?;
                out.show(&cancelled, || format!("Cancelled {}.", counted(cancelled.job_ids.len(), "job")))
            }
            Command::Delete { id, confirm } => confirm.delete(&client, "jobs", id, out),
            Command::Accept { id } => show(client.post(&format!("jobs/{id}/accept"), &())?),
            Command::Wait { id } => {
                wait::for_verdicts(&client, vec![client.get(&format!("jobs/{id}"))?], out)
            }
            Command::Log { id } => {
                let log: JobLog = client.get(&format!("jobs/{id}/log"))?;
                let events = log
                    .events
                    .iter()
                    .map(|event| format!("{}  {}\n", event.at.format("%F %T"), event.message));
                out.show(&log, || format!("{}\n{}", events.collect::<String>(), log.tail))
            }
            Command::Download { id, dir } => {
                let artifacts: Vec<Artifact> = client.get(&format!("jobs/{id}/artifacts"))?;
                for artifact in &artifacts {
                    download(&client, artifact, &dir)
                        .with_context(|| format!("cannot save {}", artifact.path))?;
                }
                out.show(&artifacts, || {
                    format!("Saved {} in {}", counted(artifacts.len(), "file"), dir.display())
                })
            }
        }
    }
}

fn download(client: &Client, artifact: &Artifact, dir: &Path) -> Result<()> {
    ensure!(is_contained_path(&artifact.path), "its path leads outside the folder");
    let path = dir.join(&artifact.path);
    fs::create_dir_all(path.parent().unwrap_or(dir))?;
    std::io::copy(
        &mut client.download(&format!("artifacts/{}", artifact.id))?,
        &mut fs::File::create(&path)?,
    )?;
    ensure!(pacegate_runner::sha256_of(&path)? == artifact.sha256, "it arrived damaged");
    Ok(())
}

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

fn list(jobs: &[Job]) -> String {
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

fn describe(job: &Job, client: &Client) -> String {
    let ms = |value: Option<f64>| value.map_or("-".to_owned(), |value| Metric::IntervalMaxMs.format(value));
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
    let head = format!(
        "Job {} of {}, target {}: {} {}",
        job.id,
        job.project,
        job.target,
        job.sha.short(),
        job.subject
    );
    let runs = table(["RUN", "SCENARIO", "OUTCOME", "P95", "LONGEST", "WHY"], runs, "");
    format!(
        "{head}\n{}{runs}{}: {}\n{}/jobs/{}",
        attempts.collect::<String>(),
        status(job),
        job.progress(),
        client.url(),
        job.id
    )
}
