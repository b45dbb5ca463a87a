//! The commands that run a lab or measure on this machine. `other_systems` exports the same names.

mod background_work;
mod backup;
mod daemon;
mod host_check;
mod init;
mod record;
mod run;
mod settings;
mod soi;
mod symbols;

use anyhow::Result;
pub(crate) use background_work::BackgroundWork;
use clap::{ArgMatches, Parser};
pub(crate) use host_check::check_host;
pub(crate) use settings::with_settings;

use crate::output::{self, Output};

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    /// Run a one-machine lab: the server, an agent and a private Postgres
    Up(Box<daemon::Up>),
    /// Run the server alone
    Server(daemon::Server),
    /// Take jobs from a server and measure them on this machine
    Agent(daemon::Agent),
    /// Check a set-up, and say how to mend it
    Doctor(Box<daemon::Doctor>),
    /// Save the whole database in a file, even while the service runs
    Backup(backup::Backup),
    /// Fill a database from a backup
    Restore(backup::Restore),
    /// Write a starter pacegate.toml and GitHub workflow into a game's repository
    Init(init::Args),
    /// Measure any program here, with no configuration
    Record(record::Args),
    /// Build and measure this checkout here, with no server
    Run(run::Args),
    /// Standard of Iron's tools
    #[command(subcommand)]
    Soi(soi::Command),
}

/// The processes that pacegate starts of itself, a dozen for each job.
#[derive(Parser)]
enum Helper {
    #[command(name = pacegate_runner::SUPERVISE_COMMAND)]
    Supervise,
    #[command(name = pacegate_runner::UNSHARE_COMMAND)]
    Unshare,
    #[command(name = pacegate_runner::INIT_COMMAND)]
    SandboxInit,
    #[command(name = pacegate_runner::SAMPLE_COMMAND)]
    Sample,
    #[command(name = pacegate_server::WORKER_COMMAND)]
    ReadCapture,
    #[command(name = pacegate_host::CALIBRATE_COMMAND)]
    Calibrate { rounds: u32 },
}

pub(crate) fn parse(cli: clap::Command) -> Result<ArgMatches> {
    let matches = settings::with_file(cli)?.get_matches();
    matches.subcommand_matches("restore").map_or(Ok(()), backup::check_target).map(|()| matches)
}

impl Command {
    pub(crate) fn run(self, out: Output) -> Result<u8> {
        match self {
            Self::Up(args) => args.run(),
            Self::Server(args) => args.run(),
            Self::Agent(args) => args.run(),
            Self::Doctor(args) => args.run(out),
            Self::Backup(args) => args.run(out),
            Self::Restore(args) => args.run(out),
            Self::Init(args) => args.run(out),
            Self::Record(args) => args.run(out),
            Self::Run(args) => args.run(out),
            Self::Soi(command) => command.run(out),
        }
    }
}

/// Runs the helper that the arguments name, if any, without the cost of building the whole command line.
pub(crate) fn run_helper() -> Option<Result<()>> {
    Some(match Helper::try_parse().ok()? {
        Helper::Supervise => pacegate_runner::supervise(),
        Helper::Unshare => pacegate_runner::unshare(),
        Helper::SandboxInit => pacegate_runner::init(),
        Helper::Sample => pacegate_runner::sample(),
        Helper::ReadCapture => pacegate_server::run_worker().map_err(Into::into),
        Helper::Calibrate { rounds } => {
            output::print(&serde_json::json!(pacegate_host::run_workload(rounds)).to_string())
        }
    })
}
