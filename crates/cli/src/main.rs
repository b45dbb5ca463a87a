//! The `pacegate` binary: arguments in, text out.

mod commands;
mod daemon;
mod output;
mod settings;

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use clap::{CommandFactory, FromArgMatches, Parser, Subcommand};

use crate::commands::{
    access, backup, bisect, budget, changes, compare, config, convert, delivery, diff, explain, github, host,
    init, job, judge, manual, policy, project, record, regression, run, soi, storage, submit, upload, view,
};

const BAD_INPUT: u8 = 2;

/// Qualifies a game's frame pacing on real hardware.
#[derive(Parser)]
#[command(
    name = "pacegate",
    version,
    after_help = "Exit codes: 0 pass, 1 fail, 2 bad usage, bad input or error, 3 inconclusive."
)]
struct Cli {
    #[command(subcommand)]
    command: Command,
    /// Print the result as JSON
    #[arg(long, global = true)]
    json: bool,
}

#[derive(Subcommand)]
enum Command {
    /// Run a one-machine lab: the server, an agent and a private Postgres
    Up(daemon::Up),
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
    /// Show what is stored, pin runs against retention, and delete runs and files
    Storage(storage::Args),
    /// Add, list, change and delete projects
    Project(project::Args),
    /// Write a starter pacegate.toml and GitHub workflow into a game's repository
    Init(init::Args),
    /// Connect a GitHub App, and show its state
    Github(github::Args),
    /// Measure pushes, pull requests or on a schedule
    Trigger(policy::Triggers),
    /// Let a check be over budget until a date
    Waiver(policy::Waivers),
    /// Measure a commit
    Submit(submit::Submit),
    /// Measure a range of commits, behind other work
    Backfill(submit::Backfill),
    /// Run two commits in turn on one host, until it is clear what differs
    Compare(compare::Args),
    /// Find the commit that made a metric worse
    Bisect(bisect::Start),
    /// List, show, wait for and cancel bisections
    Bisection(bisect::Args),
    /// List and triage regressions, and mute series
    Regression(regression::Args),
    /// Try a budget on stored runs, or have one suggested
    Budget(budget::Args),
    /// List, show, wait for, cancel, download and delete jobs
    Job(job::Args),
    /// Check this machine, or enrol, inspect and drain the lab's hosts
    Host(host::Args),
    /// Show what came of webhook deliveries, and replay one
    Delivery(delivery::Delivery),
    /// Create, list and revoke tokens
    Token(access::Token),
    /// List sign-ins and requests for a change, newest first
    Audit(access::Audit),
    /// Print a link that signs a browser in, once
    Login(commands::Connection),
    /// Measure any program here, with no configuration
    Record(record::Args),
    /// Build and measure this checkout here, with no server
    Run(run::Args),
    /// Judge capture files against a budget
    Judge(judge::Args),
    /// Say what a capture's frames are bound by, and what owns the slow ones
    Explain(explain::Explain),
    /// List the cost of each job, span or entity, over a range of frames
    Blame(explain::Blame),
    /// Say whether a fix worked, from captures, runs, commits or a replay
    Diff(diff::Args),
    /// Find where series of numbers change
    Changes(changes::Args),
    /// Open a capture, a folder of them or a running game in the profiler
    View(view::Args),
    /// Write a capture as Chrome trace JSON, for Perfetto
    Export(explain::Export),
    /// Serve the same answers to an AI agent, over standard input and output
    Mcp(explain::Mcp),
    /// Have the server judge and keep captures that were made elsewhere
    Upload(upload::Args),
    /// Write any capture as a native trace, with its jobs and spans
    Convert(convert::Args),
    /// Check a pacegate.toml
    #[command(subcommand)]
    Config(config::Command),
    /// Standard of Iron's tools
    #[command(subcommand)]
    Soi(soi::Command),
    /// Print a shell's completions
    Completions { shell: clap_complete::Shell },
    /// Write the man pages into a folder
    Man { dir: PathBuf },
    #[command(name = pacegate_runner::SUPERVISE_COMMAND, hide = true)]
    Supervise,
    #[command(name = pacegate_runner::UNSHARE_COMMAND, hide = true)]
    Unshare,
    #[command(name = pacegate_runner::INIT_COMMAND, hide = true)]
    SandboxInit,
    #[command(name = pacegate_server::WORKER_COMMAND, hide = true)]
    ReadCapture,
    #[command(name = pacegate_host::CALIBRATE_COMMAND, hide = true)]
    Calibrate { rounds: u32 },
}

fn main() -> ExitCode {
    ExitCode::from(parse().and_then(dispatch).unwrap_or_else(|error| {
        output::progress(&format!("error: {error:#}"));
        BAD_INPUT
    }))
}

fn command_line() -> clap::Command {
    settings::offered_by(Cli::command())
}

fn parse() -> Result<Cli> {
    let matches = settings::with_file(command_line())?.get_matches();
    matches.subcommand_matches("restore").map_or(Ok(()), backup::check_target)?;
    Ok(Cli::from_arg_matches(&matches)?)
}

fn dispatch(Cli { command, json }: Cli) -> Result<u8> {
    let out = output::Output { json };
    match command {
        Command::Up(args) => args.run(),
        Command::Server(args) => args.run(),
        Command::Agent(args) => args.run(),
        Command::Doctor(args) => args.run(out),
        Command::Backup(args) => args.run(out),
        Command::Restore(args) => args.run(out),
        Command::Storage(args) => args.run(out),
        Command::Audit(args) => args.run(out),
        Command::Completions { shell } => manual::completions(command_line(), shell),
        Command::Man { dir } => manual::man(command_line(), &dir),
        Command::Project(args) => args.run(out),
        Command::Init(args) => args.run(out),
        Command::Github(args) => args.run(out),
        Command::Trigger(args) => args.run(out),
        Command::Waiver(args) => args.run(out),
        Command::Submit(args) => args.run(out),
        Command::Backfill(args) => args.run(out),
        Command::Compare(args) => args.run(out),
        Command::Bisect(args) => args.run(out),
        Command::Bisection(args) => args.run(out),
        Command::Regression(args) => args.run(out),
        Command::Budget(args) => args.run(out),
        Command::Job(args) => args.run(out),
        Command::Host(args) => args.run(out),
        Command::Delivery(args) => args.run(out),
        Command::Token(args) => args.run(out),
        Command::Login(connection) => access::login(&connection, out),
        Command::Record(args) => args.run(out),
        Command::Run(args) => args.run(out),
        Command::Judge(args) => args.run(out),
        Command::Explain(args) => args.run(out),
        Command::Blame(args) => args.run(out),
        Command::Diff(args) => args.run(out),
        Command::Changes(args) => args.run(),
        Command::View(args) => args.run(out),
        Command::Export(args) => args.run(),
        Command::Mcp(args) => args.run(),
        Command::Upload(args) => args.run(out),
        Command::Convert(args) => args.run(),
        Command::Config(command) => command.run(out),
        Command::Soi(command) => command.run(out),
        Command::Supervise => pacegate_runner::supervise().map(|()| 0),
        Command::Unshare => pacegate_runner::unshare().map(|()| 0),
        Command::SandboxInit => pacegate_runner::init().map(|()| 0),
        Command::ReadCapture => Ok(pacegate_server::run_worker().map(|()| 0)?),
        Command::Calibrate { rounds } => {
            output::print(&serde_json::to_string(&pacegate_host::run_workload(rounds))?).map(|()| 0)
        }
    }
}
