//! `pacegate host`.

pub(crate) mod describe;

use std::time::Duration;

use anyhow::{Result, ensure};
use pacegate_api::{Client, Drain, Enrolment, Host, HostDetail, HostStatus, NewEnrolment};

use crate::commands::profile::ProfileArgs;
use crate::commands::{Connected, name_of};
use crate::output::{Output, progress};

/// The host may be measuring on the server's own machine.
const POLL: Duration = Duration::from_secs(2);

pub(crate) type Args = Connected<Command>;

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    /// Qualify this machine, with no server; exits 1 if it does not qualify. The profile is `reference` by default
    Check(ProfileArgs),
    /// List the lab's hosts
    List,
    /// Show a host's health, fingerprint, calibration and history
    Show(Named),
    /// Print the one command that makes a machine a host, with a token that works once
    #[command(alias = "enroll")]
    Enrol(Named),
    /// Have a host qualify again before its next job
    Qualify {
        #[command(flatten)]
        host: Named,
        /// Wait for the result, and exit 1 if it does not qualify
        #[arg(long)]
        wait: bool,
    },
    /// Let a host finish its job, and give it no other
    Drain {
        #[command(flatten)]
        host: Named,
        /// Shown wherever the host is
        #[arg(long, value_name = "TEXT")]
        reason: Option<String>,
        /// Wait until it has no job
        #[arg(long)]
        wait: bool,
    },
    /// End a host's maintenance; it qualifies before it takes a job
    Resume(Named),
    /// Delete a host that is offline; what it measured stays
    #[command(alias = "remove")]
    Delete {
        #[command(flatten)]
        host: Named,
        #[command(flatten)]
        confirm: crate::commands::confirmation::Confirm,
    },
}

#[derive(clap::Args)]
pub(crate) struct Named {
    #[arg(value_parser = name_of("host"))]
    name: String,
}

impl Args {
    /// Connects only where it must, since `host check` needs no server.
    pub(crate) fn run_on_demand(self, out: Output) -> Result<u8> {
        let client = || self.connection.client();
        let show = |host: &Host| out.show(host, || describe::state(host));
        match self.command {
            Command::Check(profile) => crate::platform::check_host(&profile.rules()?, out),
            Command::List => {
                let hosts: Vec<HostStatus> = client()?.get("hosts")?;
                out.show(&hosts, || describe::fleet(&hosts))
            }
            Command::Show(Named { name }) => {
                let detail: HostDetail = client()?.get(&format!("hosts/{name}"))?;
                out.show(&detail, || describe::detail(&detail))
            }
            Command::Enrol(Named { name }) => enrol(&client()?, name, out),
            Command::Delete { host, confirm } => confirm.delete(&client()?, "hosts", host.name, out),
            Command::Resume(Named { name }) => show(&client()?.post(&format!("hosts/{name}/resume"), &())?),
            Command::Drain { host: Named { name }, reason, wait } => {
                let host = client()?.post(&format!("hosts/{name}/drain"), &Drain { reason })?;
                show(&follow(&client()?, host, |host| wait && host.job_id.is_some())?)
            }
            Command::Qualify { host: Named { name }, wait } => {
                let host = client()?.post(&format!("hosts/{name}/qualify"), &())?;
                let host = follow(&client()?, host, |host| wait && host.qualifying)?;
                let figures = host.calibration.as_ref().and_then(|latest| latest.figures.as_ref());
                let passed = figures.filter(|_| wait && host.failures.is_empty());
                let result = passed.map_or(String::new(), |figures| {
                    format!("{}\nIt keeps its rules.\n", describe::calibration(figures))
                });
                out.show(&host, || result + &describe::state(&host))?;
                Ok(u8::from(wait && !host.failures.is_empty()))
            }
        }
    }
}

fn follow(client: &Client, mut host: Host, goes_on: impl Fn(&Host) -> bool) -> Result<Host> {
    let mut told = None;
    while goes_on(&host) {
        ensure!(!host.offline, "{} is offline", host.name);
        if told.replace(host.job_id) != Some(host.job_id) {
            let what = host.job_id.map_or("qualify".to_owned(), |job| format!("finish job {job}"));
            progress(&format!("Waiting for {} to {what}", host.name));
        }
        std::thread::sleep(POLL);
        host = client.get(&format!("hosts/{}", host.name))?;
    }
    Ok(host)
}

fn enrol(client: &Client, name: String, out: Output) -> Result<u8> {
    let Enrolment { name, token } = client.post("enrolments", &NewEnrolment { name })?;
    let command = format!("pacegate agent --url {} --enrol {token} --data ~/pacegate-agent", client.url());
    progress(&format!(
        "Run this on {name} within a day, inside its graphical session. Add --label and --profile as needed, and \
         change the address if that machine knows the server by another."
    ));
    out.show(&serde_json::json!({ "name": name, "token": token, "command": command }), || command.clone())
}
