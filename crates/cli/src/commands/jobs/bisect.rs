//! `pacegate bisect` and `pacegate bisection`.

use std::time::{Duration, Instant};

use anyhow::Result;
use pacegate_api::{Bisection, BisectionId, Client, JobId, NewBisection};
use pacegate_frames::metric::Metric;
use pacegate_frames::text::{counted, excerpt, rough_duration};
use pacegate_plan::git::Revision;
use pacegate_report::diffed;

use super::submit::SLOW_SERVER;
use super::wait;
use crate::commands::{Connection, metric_named, name_of};
use crate::output::{Output, progress, remarking_if_slow, table};

const POLL: Duration = Duration::from_millis(300);

#[derive(clap::Args)]
#[command(
    after_help = "With --wait it exits 0 when a commit is named, and 3 for a range or when nothing is reproduced."
)]
pub(crate) struct Start {
    #[arg(value_parser = name_of("project"))]
    project: String,
    /// A commit from before the change
    #[arg(long, value_name = "REF")]
    good: Revision,
    /// One from after it
    #[arg(long, value_name = "REF", default_value = "HEAD")]
    bad: Revision,
    /// Such as hitches_per_minute, a project's own, or SECTION.METRIC [default: the one that is most clearly worse]
    #[arg(long, value_name = "NAME", value_parser = metric_named)]
    metric: Option<Metric>,
    /// Needed where the project has several, like the next two
    #[arg(long, value_name = "NAME")]
    scenario: Option<String>,
    #[arg(long, value_name = "NAME")]
    preset: Option<String>,
    #[arg(long, value_name = "NAME")]
    target: Option<String>,
    /// Take pacegate.toml and the inputs from this ref
    #[arg(long, value_name = "REF")]
    config_ref: Option<Revision>,
    /// The host time that it may take, builds included [default: 60]
    #[arg(long, value_name = "N")]
    minutes: Option<u32>,
    /// Show progress until the end, and then the answer
    #[arg(long)]
    wait: bool,
    #[command(flatten)]
    connection: Connection,
}

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    /// List the latest bisections
    List,
    /// Show a bisection and its steps
    Show { id: BisectionId },
    /// Follow a bisection to its end
    Wait { id: BisectionId },
    /// Cancel a bisection and its job
    Cancel { id: BisectionId },
}

impl Start {
    pub(crate) fn run(self, out: Output) -> Result<u8> {
        let Self { project, good, bad, metric, scenario, preset, target, config_ref, minutes, .. } = self;
        let client = self.connection.client()?;
        let new = NewBisection { good, bad, metric, scenario, preset, target, config_ref, minutes };
        let started =
            remarking_if_slow(SLOW_SERVER, || client.post(&format!("projects/{project}/bisections"), &new))?;
        show(&client, started, self.wait, out)
    }
}

pub(crate) fn run(command: Command, client: Client, out: Output) -> Result<u8> {
    match command {
        Command::Show { id } => show(&client, client.get(&format!("bisections/{id}"))?, false, out),
        Command::Wait { id } => show(&client, client.get(&format!("bisections/{id}"))?, true, out),
        Command::Cancel { id } => {
            show(&client, client.post(&format!("bisections/{id}/cancel"), &())?, false, out)
        }
        Command::List => {
            let all: Vec<Bisection> = client.get("bisections")?;
            let row = |it: &Bisection| {
                [it.id.to_string(), it.project.clone(), it.status(), it.message.clone().unwrap_or_default()]
            };
            let header = ["BISECTION", "PROJECT", "STATUS", "ANSWER"];
            out.show(&all, || table(header, all.iter().map(row), "No bisections yet."))
        }
    }
}

pub(super) fn show(client: &Client, mut bisection: Bisection, waits: bool, out: Output) -> Result<u8> {
    let (mut followed, mut last_answer) = (JobId::default(), Instant::now());
    while waits && bisection.outcome.is_none() {
        if let Some(step) = bisection.steps.last().filter(|step| step.job_id > followed) {
            followed = step.job_id;
            progress(&format!("Step {}: {} {}", bisection.steps.len(), step.kind, step.sha.short()));
            // A job's news is waited for on the server, which spares a run on its machine.
            client
                .get(&format!("jobs/{followed}"))
                .map_or(Ok(Vec::new()), |job| wait::for_ends(client, vec![job]))?;
            last_answer = Instant::now();
        }
        std::thread::sleep(POLL);
        match client.get(&format!("bisections/{}", bisection.id)) {
            Ok(fresh) => (bisection, last_answer) = (fresh, Instant::now()),
            Err(error) if error.is_transient() && last_answer.elapsed() < wait::OUTAGE_PATIENCE => {}
            Err(error) => return Err(error.into()),
        }
    }
    out.show(&bisection, || describe(&bisection, client))?;
    Ok(if waits { bisection.exit_code() } else { 0 })
}

fn describe(it: &Bisection, client: &Client) -> String {
    let steps = it.steps.iter().map(|step| {
        [
            step.job_id.to_string(),
            step.kind.clone(),
            step.sha.short().to_owned(),
            excerpt(&it.tell(step), 150),
        ]
    });
    let mut text = format!(
        "Bisection {} of {}, {} / {}: {} in {}..{}\n{}{}: {}\n",
        it.id,
        it.project,
        it.scenario,
        it.preset,
        counted(it.suspects, "suspect"),
        it.good.short(),
        it.bad.short(),
        table(["JOB", "STEP", "COMMIT", "RESULT"], steps, ""),
        it.status(),
        it.message.as_deref().unwrap_or("it waits behind other jobs between its steps"),
    );
    text.extend(it.culprit.iter().map(diffed::culprit));
    format!(
        "{text}{} in {}\n{}/bisections/{}",
        counted(it.runs, "run"),
        rough_duration(it.spent_seconds),
        client.url(),
        it.id
    )
}
