//! `pacegate compare`.

use anyhow::Result;
use pacegate_api::{Comparison, Job, NewComparison};
use pacegate_frames::outcome::JobOutcome;
use pacegate_plan::git::Revision;
use pacegate_report::diffed;
use serde::Serialize;

use super::describe::describe_all;
use super::submit::{SLOW_SERVER, show_queued};
use super::wait;
use crate::commands::{Connection, name_of};
use crate::output::{Output, remarking_if_slow};

#[derive(clap::Args)]
#[command(
    after_help = "With --wait it exits 0 if nothing is worse, 1 if a metric is, and 3 if that stays unclear."
)]
pub(crate) struct Args {
    #[arg(value_parser = name_of("project"))]
    project: String,
    /// A branch, tag or commit id
    #[arg(long = "ref", value_name = "REF", default_value = "HEAD")]
    git_ref: Revision,
    /// What to compare it with [default: its merge base with the default branch, or else its parent]
    #[arg(long, value_name = "REF")]
    base: Option<Revision>,
    /// Only this target; repeatable
    #[arg(long = "target", value_name = "NAME", value_delimiter = ',')]
    targets: Vec<String>,
    /// Only this scenario; repeatable
    #[arg(long = "scenario", value_name = "NAME", value_delimiter = ',')]
    scenarios: Vec<String>,
    /// Only this preset; repeatable
    #[arg(long = "preset", value_name = "NAME", value_delimiter = ',')]
    presets: Vec<String>,
    /// The most runs a side, from 4 to 12 [default: 12]
    #[arg(long, value_name = "N")]
    max_repeats: Option<u32>,
    /// Take pacegate.toml and the inputs of both from this ref
    #[arg(long, value_name = "REF")]
    config_ref: Option<Revision>,
    /// From -100 to 100; higher goes first [default: 0]
    #[arg(long, value_name = "N", allow_negative_numbers = true)]
    priority: Option<i32>,
    /// Show progress until the end, and then the result
    #[arg(long)]
    wait: bool,
    #[command(flatten)]
    connection: Connection,
}

#[derive(Serialize)]
struct Compared<'a> {
    #[serde(flatten)]
    job: &'a Job,
    comparison: Comparison,
}

impl Args {
    pub(crate) fn run(self, out: Output) -> Result<u8> {
        let Self { git_ref, base, targets, scenarios, presets, max_repeats, config_ref, priority, .. } = self;
        let (client, project) = (self.connection.client()?, self.project);
        let new =
            NewComparison { git_ref, base, config_ref, targets, scenarios, presets, max_repeats, priority };
        let jobs: Vec<Job> =
            remarking_if_slow(SLOW_SERVER, || client.post(&format!("projects/{project}/comparisons"), &new))?;
        if !self.wait {
            return show_queued(&jobs, &client, out);
        }
        let jobs = wait::for_ends(&client, jobs)?;
        let mut all = Vec::new();
        for job in &jobs {
            all.push(Compared { job, comparison: client.get(&format!("jobs/{}/comparison", job.id))? });
        }
        let describe = |Compared { job, comparison }: &Compared| match job.outcome {
            Some(JobOutcome::Error | JobOutcome::Cancelled) => {
                describe_all(std::slice::from_ref(job), &client) + "\n"
            }
            _ => format!(
                "{}\n{}: {}\n{}/jobs/{}/comparison\n",
                diffed::comparison(comparison),
                job.status(),
                job.progress(),
                client.url(),
                job.id
            ),
        };
        out.show(&all, || all.iter().map(describe).collect())?;
        Ok(wait::exit_code(&jobs))
    }
}
