//! `pacegate submit` and `pacegate backfill`.

mod build;

use std::path::{Path, PathBuf};

use anyhow::Result;
use pacegate_api::{Client, Job, Range, Submission, WorkflowRun};
use pacegate_frames::outcome::JobOutcome;
use pacegate_plan::git::Revision;

use super::describe::describe_all;
use super::wait;
use crate::commands::{Connection, Matrix, name_of};
use crate::output::{Output, remarking_if_slow};

pub(super) const SLOW_SERVER: &str =
    "The server is fetching the repository, or waiting for a run on its machine to end";

#[derive(clap::Args)]
pub(crate) struct Submit {
    #[arg(value_parser = name_of("project"))]
    project: String,
    /// A branch, tag or commit id
    #[arg(long = "ref", value_name = "REF", default_value = "HEAD")]
    git_ref: Revision,
    /// Measure this folder, or this tar or zip archive, as the commit's build. The scenarios' paths are relative to it
    #[arg(long, value_name = "PATH", requires = "git_ref")]
    build: Option<PathBuf>,
    #[command(flatten)]
    options: Options,
}

#[derive(clap::Args)]
pub(crate) struct Backfill {
    #[arg(value_parser = name_of("project"))]
    project: String,
    /// OLDER..NEWER, as in git; a single ref means all of its history. First parents only
    #[arg(default_value = "HEAD")]
    range: String,
    /// Only the newest N commits of the range
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    last: Option<u32>,
    /// Only every N-th commit, counting back from the newest
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    every: Option<u32>,
    #[command(flatten)]
    options: Options,
}

#[derive(clap::Args)]
struct Options {
    /// Only this target; repeatable
    #[arg(long = "target", value_name = "NAME", value_delimiter = ',')]
    targets: Vec<String>,
    #[command(flatten)]
    matrix: Matrix,
    /// Judge it by the gate of the branch that it is to be merged into [default: that of the branch that it is on]
    #[arg(long, value_name = "BRANCH")]
    into: Option<Revision>,
    /// Take pacegate.toml and the inputs from this ref, for commits older than they are
    #[arg(long, value_name = "REF")]
    config_ref: Option<Revision>,
    /// From -100 to 100; higher goes first [default: 0, or -1 for a backfill]
    #[arg(long, value_name = "N", allow_negative_numbers = true)]
    priority: Option<i32>,
    /// Show progress until the end, and exit with the verdict
    #[arg(long)]
    wait: bool,
    /// For the action, whose requests the server must know again
    #[arg(long, hide = true, value_name = "ID/ATTEMPT", value_parser = workflow_run)]
    workflow_run: Option<WorkflowRun>,
    #[command(flatten)]
    connection: Connection,
}

impl Submit {
    pub(crate) fn run(self, out: Output) -> Result<u8> {
        self.options.submit(&self.project, self.git_ref, None, self.build.as_deref(), out)
    }
}

impl Backfill {
    pub(crate) fn run(self, out: Output) -> Result<u8> {
        anyhow::ensure!(!self.range.contains("..."), "write the range with two dots, as OLDER..NEWER");
        let (older, newer) = self.range.split_once("..").unwrap_or(("", &self.range));
        let after = (!older.is_empty()).then(|| older.parse()).transpose()?;
        let tip = if newer.is_empty() { "HEAD" } else { newer }.parse()?;
        let range = Range { after, last: self.last, every: self.every };
        self.options.submit(&self.project, tip, Some(range), None, out)
    }
}

impl Options {
    fn submit(
        self,
        project: &str,
        git_ref: Revision,
        range: Option<Range>,
        build: Option<&Path>,
        out: Output,
    ) -> Result<u8> {
        let client = self.connection.client()?;
        let Matrix { scenarios, presets, repeats } = self.matrix;
        let submission = Submission {
            git_ref,
            into: self.into,
            range,
            config_ref: self.config_ref,
            targets: self.targets,
            scenarios,
            presets,
            repeats,
            priority: self.priority,
            workflow_run: self.workflow_run,
        };
        let jobs: Vec<Job> = match build {
            Some(path) => build::submit(&client, project, submission, path)?,
            None => remarking_if_slow(SLOW_SERVER, || {
                client.post(&format!("projects/{project}/jobs"), &submission)
            })?,
        };
        if self.wait {
            return wait::for_verdicts(&client, jobs, out);
        }
        show_queued(&jobs, &client, out)
    }
}

fn workflow_run(text: &str) -> Result<WorkflowRun> {
    let (id, attempt) = text.split_once('/').unwrap_or((text, "1"));
    Ok(WorkflowRun { id: id.parse()?, attempt: attempt.parse()? })
}

/// A job can end in an error as it is made, such as for a broken pacegate.toml.
pub(super) fn show_queued(jobs: &[Job], client: &Client, out: Output) -> Result<u8> {
    out.show(&jobs, || describe_all(jobs, client))?;
    Ok(if jobs.iter().any(|job| job.outcome == Some(JobOutcome::Error)) { crate::BAD_INPUT } else { 0 })
}
