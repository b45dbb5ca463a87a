//! `pacegate agent`.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use pacegate_agent::Credentials;
use pacegate_api::Client;
use pacegate_runner::write_json;

use crate::commands::profile::ProfileArgs;
use crate::commands::{Connection, name_of};

#[derive(clap::Args)]
pub(crate) struct Agent {
    /// The folder for working trees and unsent results
    #[arg(long, value_name = "DIR")]
    data: PathBuf,
    /// The one-time token from `pacegate host enrol`; later starts need only --data
    #[arg(long, alias = "enroll", value_name = "TOKEN")]
    enrol: Option<String>,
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
    #[command(flatten)]
    pub profile: ProfileArgs,
    /// The projects' variables and secrets [default: DIR/projects.toml]
    #[arg(long, value_name = "FILE")]
    pub projects_file: Option<PathBuf>,
}

impl HostArgs {
    /// Saves the labels and the profile if they are given, and else uses the saved ones: a start that
    /// forgot its profile would open an epoch.
    fn keep_or_recall(&mut self, file: &Path) -> Result<()> {
        let (labels, profile): (Vec<String>, ProfileArgs) = match std::fs::read(file) {
            Ok(saved) => {
                serde_json::from_slice(&saved).with_context(|| format!("cannot read {}", file.display()))?
            }
            Err(_) => Default::default(),
        };
        if self.labels.is_empty() {
            self.labels = labels;
        }
        let given = std::mem::take(&mut self.profile).anchored()?;
        self.profile = if given.profile.is_some() {
            given
        } else {
            ProfileArgs { strict: given.strict || profile.strict, ..profile }
        };
        // A full disk must not keep the agent from starting and saying so.
        write_json(file, &(&self.labels, &self.profile)).unwrap_or_else(|error| tracing::warn!("{error:#}"));
        Ok(())
    }

    /// The same arguments again, for a child process.
    pub(super) fn to_flags(&self) -> Vec<OsString> {
        let mut flags: Vec<String> = self.labels.iter().map(|label| format!("--label={label}")).collect();
        flags.extend(self.name.iter().map(|name| format!("--name={name}")));
        flags.extend(self.profile.profile.iter().map(|profile| format!("--profile={profile}")));
        flags.extend(self.profile.strict.then(|| "--strict".to_owned()));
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
        let mut host = self.host;
        // Before a one-time token is used up.
        host.profile.rules()?;
        let credentials = match &self.enrol {
            Some(token) => Some(Credentials::claim(&self.data, self.connection.url(), token)?),
            None => Credentials::saved_in(&self.data)?,
        };
        if credentials.is_some() {
            host.keep_or_recall(&self.data.join("enrolment/settings.json"))?;
        }
        let rules = host.profile.rules()?;
        let (client, name) = match credentials {
            Some(Credentials { url, name, token, .. }) => {
                ensure!(
                    host.name.is_none_or(|given| given == name),
                    "this folder's host was enrolled as `{name}`; leave out --name"
                );
                (Client::new(self.connection.url.as_ref().unwrap_or(&url), Some(token))?, Some(name))
            }
            None => (self.connection.client()?, host.name.or_else(pacegate_host::host_name)),
        };
        let options = pacegate_agent::Options {
            client,
            name: name.context("this machine has no name; pass --name")?,
            labels: host.labels,
            rules,
            projects_file: host.projects_file.unwrap_or_else(|| self.data.join("projects.toml")),
            data: self.data,
        };
        match pacegate_agent::run(options)? {}
    }
}
