//! Follows jobs to their end.

use std::time::{Duration, Instant};

use anyhow::Result;
use indicatif::ProgressBar;
use pacegate_api::{Client, Job, JobLog, JobWait};
use pacegate_frames::outcome::{JobOutcome, RunOutcome};
use pacegate_frames::text::excerpt;

use super::describe::describe_all;
use crate::output::{Output, progress};

const POLL: Duration = Duration::from_millis(200);
/// A restart of the server must not fail a CI job whose measurement goes on.
pub(super) const OUTAGE_PATIENCE: Duration = Duration::from_secs(300);
const LOG_LINES_SHOWN: usize = 15;

/// Prints the jobs once all have ended, and returns their exit code.
pub(super) fn for_verdicts(client: &Client, jobs: Vec<Job>, out: Output) -> Result<u8> {
    let jobs = for_ends(client, jobs)?;
    out.show(&jobs, || describe_all(&jobs, client))?;
    Ok(exit_code(&jobs))
}

pub(super) fn exit_code(jobs: &[Job]) -> u8 {
    JobOutcome::exit_code(&jobs.iter().filter_map(|job| job.outcome).collect::<Vec<_>>())
}

pub(super) fn for_ends(client: &Client, jobs: Vec<Job>) -> Result<Vec<Job>> {
    let count = jobs.len();
    let follow = |(job, number): (Job, usize)| {
        let place = if count > 1 { format!(" ({number} of {count})") } else { String::new() };
        follow(client, &format!("Job {}{place}", job.id), job)
    };
    jobs.into_iter().zip(1..).map(follow).collect()
}

fn follow(client: &Client, name: &str, mut job: Job) -> Result<Job> {
    let spinner = ProgressBar::new_spinner();
    let poller = client.with_patience(Duration::from_secs(90));
    let (mut last_answer, mut last_step) = (Instant::now(), None);
    while job.outcome.is_none() {
        let line = excerpt(&format!("{name} is {}: {}", job.state, job.progress()), 400);
        // A log gets a line for each step, and not for each tick of the estimate.
        let step = Some(job.work_out_step());
        if spinner.is_hidden() && step != last_step {
            progress(&line);
        }
        last_step = step;
        spinner.set_message(line);
        std::thread::sleep(POLL);
        // The server holds the answer until there is news, so that waiting costs a run next to nothing.
        let wait = JobWait { after_step: job.outlook.as_ref().map(|outlook| outlook.step) };
        match poller.query(&format!("jobs/{}", job.id), &wait) {
            Ok(fresh) => (job, last_answer) = (fresh, Instant::now()),
            Err(error) if error.is_transient() && last_answer.elapsed() < OUTAGE_PATIENCE => {}
            Err(error) => return Err(error.into()),
        }
    }
    spinner.finish_and_clear();
    progress(&format!("{name} ended: {}", job.status()));
    if job.outcome == Some(JobOutcome::Inconclusive)
        && job.runs.iter().any(|run| run.outcome == RunOutcome::Invalid)
    {
        progress(&format!(
            "What the game printed is in each run's game.log: pacegate job download {} DIR",
            job.id
        ));
    }
    if job.outcome == Some(JobOutcome::Error) {
        let log: JobLog = poller.get(&format!("jobs/{}/log", job.id))?;
        let lines: Vec<&str> = log.tail.lines().collect();
        // Indented behind a bar, so that a CI runner takes none of it for a command.
        lines[lines.len().saturating_sub(LOG_LINES_SHOWN)..]
            .iter()
            .for_each(|line| progress(&format!("  | {line}")));
    }
    Ok(job)
}
