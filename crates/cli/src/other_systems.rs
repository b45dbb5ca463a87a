//! Stands in for `linux` on Windows and macOS, where pacegate reads captures and talks to a lab.

use anyhow::{Result, bail};
use clap::ArgMatches;
use pacegate_hardware::profile::Rules;

use crate::output::Output;

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    #[command(hide = true, disable_help_flag = true)]
    #[command(aliases = ["server", "agent", "doctor", "backup", "restore", "init", "record", "run", "soi"])]
    Up {
        #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
        arguments: Vec<std::ffi::OsString>,
    },
}

impl Command {
    pub(crate) fn run(self, _: Output) -> Result<u8> {
        bail!("that command runs only on Linux; `pacegate --help` lists those that run here")
    }
}

/// Nothing is measured here.
pub(crate) struct BackgroundWork;

impl BackgroundWork {
    pub(crate) fn start() -> Self {
        Self
    }

    pub(crate) fn give_way(&self) {}
}

pub(crate) fn with_settings(cli: clap::Command) -> clap::Command {
    cli
}

pub(crate) fn parse(cli: clap::Command) -> Result<ArgMatches> {
    Ok(cli.get_matches())
}

pub(crate) fn check_host(_: &Rules, _: Output) -> Result<u8> {
    bail!("only a Linux machine can be a host")
}

pub(crate) fn run_helper() -> Option<Result<()>> {
    None
}
