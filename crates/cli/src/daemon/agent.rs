//! `pacegate agent`.

use std::ffi::OsString;
use std::path::PathBuf;

use anyhow::{Context, Result};
use pacegate_core::profile::Profile;

use crate::commands::{Connection, name_of};

#[derive(clap::Args)]
pub(crate) struct Agent {
    /// The folder for working trees and unsent results
    #[arg(long, value_name = "DIR")]
    data: PathBuf,
    #[command(flatten)]
    host: HostArgs,
    /// Exit when standard input closes, as it does when `up` dies
    #[arg(long, hide = true)]
    exit_with_stdin: bool,
    #[command(flatten)]
    connection: Connection,
}

/// What `up` and `agent` both say about this machine.
#[derive(clap::Args)]
pub(super) struct HostArgs {
    /// The host's name [default: the machine's]
    #[arg(long, value_parser = name_of("host"))]
    name: Option<String>,
    /// A label that targets can ask for; repeatable
    #[arg(long = "label", value_name = "LABEL", value_delimiter = ',')]
    #[arg(value_parser = name_of("label"))]
    labels: Vec<String>,
    /// What this machine must be: `reference`, or `software` for trials [default: reference]
    #[arg(long)]
    pub profile: Option<Profile>,
    /// Hold the software profile to the rule on load too
    #[arg(long)]
    strict: bool,
    /// The projects' variables and secrets [default: DIR/projects.toml]
    #[arg(long, value_name = "FILE")]
    pub projects_file: Option<PathBuf>,
}

impl HostArgs {
    /// The same arguments again, for a child process.
    pub(super) fn to_flags(&self) -> Vec<OsString> {
        let mut flags: Vec<String> = self.labels.iter().map(|label| format!("--label={label}")).collect();
        flags.extend(self.name.iter().map(|name| format!("--name={name}")));
        flags.extend(self.profile.map(|profile| format!("--profile={profile}")));
        flags.extend(self.strict.then(|| "--strict".to_owned()));
        let projects_file =
            self.projects_file.iter().flat_map(|file| ["--projects-file".into(), file.into()]);
        flags.into_iter().map(OsString::from).chain(projects_file).collect()
    }
}

impl Agent {
    pub(crate) fn run(self) -> Result<u8> {
        super::start_logging();
        if self.exit_with_stdin {
            // `up` starts us through /proc/self/exe, and `top` would call us "exe".
            std::fs::write("/proc/self/comm", "pacegate").ok();
            std::thread::spawn(|| {
                std::io::copy(&mut std::io::stdin(), &mut std::io::sink()).ok();
                std::process::exit(0)
            });
        }
        let host = self.host;
        let options = pacegate_agent::Options {
            client: self.connection.client()?,
            name: host
                .name
                .or_else(pacegate_host::host_name)
                .context("this machine has no name; pass --name")?,
            labels: host.labels,
            profile: host.profile.unwrap_or(Profile::Reference),
            strict: host.strict,
            projects_file: host.projects_file.unwrap_or_else(|| self.data.join("projects.toml")),
            data: self.data,
        };
        match pacegate_agent::run(options)? {}
    }
}
