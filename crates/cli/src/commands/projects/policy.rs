//! `pacegate trigger` and `pacegate waiver`.

use anyhow::Result;
use chrono::{NaiveDate, Utc};
use pacegate_api::{Client, StoredTrigger, StoredWaiver};
use pacegate_frames::metric::Metric;
use pacegate_lab::merge::Waiver;
use pacegate_lab::trigger::{Occasion, Trigger};
use pacegate_plan::plan::Selection;

use crate::commands::{Matrix, metric_named, name_of};
use crate::output::{Output, table};

#[derive(clap::Subcommand)]
pub(crate) enum TriggerCommand {
    /// Have something start jobs by itself
    Add {
        #[command(flatten)]
        of: Of,
        /// `push`, `schedule` or `pull-request`, which also stands for merge requests and merge queues
        #[arg(value_parser = occasion)]
        on: Occasion,
        /// The branch that is pushed to, merged into or measured, such as 'release/*'; repeatable [default: the default branch]
        #[arg(long = "branch", value_name = "PATTERN", value_delimiter = ',')]
        branches: Vec<String>,
        /// Only if a file like this changed, such as 'src/**' or '!docs'; repeatable
        #[arg(long = "path", value_name = "PATTERN", value_delimiter = ',')]
        paths: Vec<String>,
        /// A schedule's minute, hour, day, month and weekday in UTC, such as '0 3 * * *'
        #[arg(long, value_name = "FIELDS")]
        cron: Option<String>,
        /// Only this target; repeatable
        #[arg(long = "target", value_name = "NAME", value_delimiter = ',')]
        targets: Vec<String>,
        #[command(flatten)]
        matrix: Matrix,
    },
    /// List a project's triggers
    List(Of),
    /// Remove a trigger
    Remove(One),
}

#[derive(clap::Subcommand)]
pub(crate) enum WaiverCommand {
    /// Let a check miss its budget without blocking a merge
    Add {
        #[command(flatten)]
        of: Of,
        /// Its name in pacegate.toml, such as interval_p99_ms, or SECTION.NAME for a section's
        #[arg(value_parser = metric_named)]
        check: Metric,
        /// The last day, in UTC and within a year
        #[arg(long, value_name = "YYYY-MM-DD", value_parser = day)]
        until: NaiveDate,
        /// Shown on the check run and the project's page
        #[arg(long, value_name = "TEXT")]
        reason: String,
        /// Only in this scenario
        #[arg(long, value_name = "NAME")]
        scenario: Option<String>,
        /// Only on this target
        #[arg(long, value_name = "NAME")]
        target: Option<String>,
        /// Under this tracked branch's gate [default: the default branch's]
        #[arg(long, value_name = "NAME")]
        branch: Option<String>,
    },
    /// List a project's waivers
    List(Of),
    /// End a waiver now
    Remove(One),
}

#[derive(clap::Args)]
pub(crate) struct Of {
    #[arg(value_parser = name_of("project"))]
    project: String,
}

#[derive(clap::Args)]
pub(crate) struct One {
    #[command(flatten)]
    of: Of,
    id: i64,
}

impl Of {
    fn route(&self, list: &str) -> String {
        format!("projects/{}/{list}", self.project)
    }
}

impl One {
    fn remove(&self, list: &str, client: &Client, out: Output) -> Result<u8> {
        client.delete(&format!("{}/{}", self.of.route(list), self.id))?;
        out.show(&serde_json::json!({ "removed": self.id }), || "Removed.".to_owned())
    }
}

pub(crate) fn trigger(command: TriggerCommand, client: Client, out: Output) -> Result<u8> {
    match command {
        TriggerCommand::Add { of, on, branches, paths, cron, targets, matrix } => {
            let trigger =
                Trigger { on, branches, paths, cron, selection: Selection { targets, ..matrix.into() } };
            let added: StoredTrigger = client.post(&of.route("triggers"), &trigger)?;
            if on != Occasion::Schedule {
                super::github::warn_of_problems(&client)?;
            }
            out.show(&added, || describe_triggers(std::slice::from_ref(&added)))
        }
        TriggerCommand::List(of) => {
            let triggers: Vec<StoredTrigger> = client.get(&of.route("triggers"))?;
            out.show(&triggers, || describe_triggers(&triggers))
        }
        TriggerCommand::Remove(one) => one.remove("triggers", &client, out),
    }
}

pub(crate) fn waiver(command: WaiverCommand, client: Client, out: Output) -> Result<u8> {
    match command {
        WaiverCommand::Add { of, check, until, reason, scenario, target, branch } => {
            let added: StoredWaiver = client
                .post(&of.route("waivers"), &Waiver { check, scenario, target, branch, until, reason })?;
            out.show(&added, || describe_waivers(std::slice::from_ref(&added)))
        }
        WaiverCommand::List(of) => {
            let waivers: Vec<StoredWaiver> = client.get(&of.route("waivers"))?;
            out.show(&waivers, || describe_waivers(&waivers))
        }
        WaiverCommand::Remove(one) => one.remove("waivers", &client, out),
    }
}

fn describe_triggers(triggers: &[StoredTrigger]) -> String {
    let row = |stored: &StoredTrigger| {
        let next = stored.next_at.map_or("-".to_owned(), |time| time.format("%F %H:%M").to_string());
        let polled = stored.polled_at.map(|time| format!(" (polled at {} UTC)", time.format("%F %T")));
        [stored.id.to_string(), format!("{}{}", stored.trigger, polled.unwrap_or_default()), next]
    };
    let header = ["ID", "TRIGGER", "NEXT (UTC)"];
    let listed =
        table(header, triggers.iter().map(row), "No triggers; only dispatches and submissions make jobs.");
    match triggers.iter().find_map(|stored| stored.poll_problem.as_ref()) {
        Some(problem) => format!("{}\nwarning: no pushes are heard of: {problem}", listed.trim_end()),
        None => listed,
    }
}

fn describe_waivers(waivers: &[StoredWaiver]) -> String {
    let row = |StoredWaiver { id, waiver, granted_by }: &StoredWaiver| {
        let or_all = |name: &Option<String>| name.clone().unwrap_or("all".to_owned());
        let until = format!(
            "{}{}",
            waiver.until,
            if waiver.until < Utc::now().date_naive() { " (over)" } else { "" }
        );
        let (scenario, target) = (or_all(&waiver.scenario), or_all(&waiver.target));
        [
            id.to_string(),
            waiver
                .branch
                .as_ref()
                .map_or(waiver.check.to_string(), |name| format!("{} on {name}", waiver.check)),
            scenario,
            target,
            until,
            granted_by.clone(),
            waiver.reason.clone(),
        ]
    };
    let header = ["ID", "CHECK", "SCENARIO", "TARGET", "UNTIL", "BY", "REASON"];
    table(header, waivers.iter().map(row), "No waivers.")
}

fn occasion(text: &str) -> Result<Occasion, &'static str> {
    text.parse().map_err(|_| "expected `push`, `pull-request` or `schedule`")
}

/// Only spellings in which the day cannot be taken for the month.
fn day(text: &str) -> Result<NaiveDate, &'static str> {
    let formats = ["%Y-%m-%d", "%Y/%m/%d", "%Y.%m.%d", "%d %B %Y", "%B %d %Y"];
    let mut readings = formats
        .iter()
        .filter_map(|format| NaiveDate::parse_from_str(&text.trim().replace(',', ""), format).ok());
    readings
        .find(|day| chrono::Datelike::year(day) >= 1000)
        .ok_or("write the year first, as YYYY-MM-DD, or spell the month out")
}
