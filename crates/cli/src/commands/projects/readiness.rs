//! `pacegate readiness`.

use std::path::PathBuf;

use anyhow::{Context, Result};
use pacegate_api::{Readiness, ReadinessQuery};
use pacegate_lab::readiness::Status;
use pacegate_report::Template;
use pacegate_report::readiness::{ReadinessFile, in_brief};

use crate::commands::{Connection, name_of};
use crate::output::{Output, progress};

#[derive(clap::Args)]
#[command(
    after_help = "Exit codes: 0 it can ship, if only under a waiver, 1 it is over budget, 2 error, 3 not known."
)]
pub(crate) struct Args {
    #[arg(value_parser = name_of("project"))]
    project: String,
    /// The branch to judge; with --to, the one whose budgets apply [default: the default branch]
    #[arg(long, value_name = "BRANCH")]
    branch: Option<String>,
    /// A tag or any other ref to judge, instead of the branch's tip
    #[arg(long, value_name = "REF")]
    to: Option<String>,
    /// A tag or any other ref to compare with, instead of a period
    #[arg(long, value_name = "REF", conflicts_with = "days")]
    from: Option<String>,
    /// The period in which to look for changes [default: 7]
    #[arg(long, value_name = "N")]
    days: Option<u32>,
    /// Also write the page as one self-contained file
    #[arg(long, value_name = "FILE")]
    html: Option<PathBuf>,
    #[command(flatten)]
    connection: Connection,
}

impl Args {
    pub(crate) fn run(self, out: Output) -> Result<u8> {
        let Self { project, branch, to, from, days, html, connection } = self;
        let query = ReadinessQuery { branch, to, from, days };
        let report: Readiness =
            connection.client()?.query(&format!("projects/{project}/readiness"), &query)?;
        if let Some(path) = html {
            let page = ReadinessFile { report: &report }.render()?;
            std::fs::write(&path, page).with_context(|| format!("cannot write {}", path.display()))?;
            progress(&format!("Wrote {}", path.display()));
        }
        out.show(&report, || in_brief(&report))?;
        Ok(match report.status {
            Status::WithinBudget | Status::Waived => 0,
            Status::OverBudget => 1,
            Status::Unknown => 3,
        })
    }
}
