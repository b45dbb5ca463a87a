//! `pacegate agent`.

use std::ffi::OsString;
use std::io::Read;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, ensure};
use bytesize::ByteSize;
use clap::builder::{PossibleValuesParser, TypedValueParser};
use pacegate_agent::{Credentials, Dismissed, Shutdown};
use pacegate_api::Client;
use pacegate_hardware::profile::Profile;
use pacegate_host::{JobUser, capabilities};
use pacegate_runner::{Confinement, Policy, write_json};
use strum::VariantNames;

use crate::commands::profile::ProfileArgs;
use crate::commands::{Connection, name_of};
use crate::linux::symbols::SymbolArgs;

pub(super) const ENROL_VARIABLE: &str = "PACEGATE_ENROL";
/// `EX_CONFIG`: the exit code after which neither `up` nor the unit starts the agent again.
pub(super) const DISMISSED: u8 = 78;

#[derive(clap::Args)]
pub(crate) struct Agent {
    /// The folder for working trees and unsent results
    #[arg(long, value_name = "DIR")]
    data: PathBuf,
    /// The one-time token from `pacegate host enrol`; later starts need only --data
    #[arg(long, alias = "enroll", value_name = "TOKEN", env = ENROL_VARIABLE, hide_env_values = true)]
    enrol: Option<String>,
    #[command(flatten)]
    host: HostArgs,
    #[command(flatten)]
    logging: super::Logging,
    /// Shut down at the first byte on standard input, and exit when it closes, as it does when `up` dies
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
    /// Only make builds for other hosts to measure; needs no GPU, display or profile
    #[arg(long)]
    pub builder: bool,
    /// The projects' variables and secrets [default: DIR/projects.toml]
    #[arg(long, value_name = "FILE")]
    pub projects_file: Option<PathBuf>,
    /// Let builds and games read this too, such as an SDK; repeatable
    #[arg(long, value_name = "PATH")]
    job_read: Vec<PathBuf>,
    /// Let builds and games write this too, such as a compiler's cache; repeatable
    #[arg(long, value_name = "PATH")]
    job_write: Vec<PathBuf>,
    /// How jobs are confined. `landlock` accepts whatever the kernel's Landlock can do; `off` confines nothing
    #[arg(long, value_name = "HOW", default_value = "auto")]
    #[arg(value_parser = PossibleValuesParser::new(Confinement::VARIANTS).try_map(|how| how.parse::<Confinement>()))]
    pub confinement: Confinement,
    /// A file or folder of the server's, which `up` has its agent keep from jobs
    #[arg(long, hide = true)]
    pub private: Vec<PathBuf>,
    /// Run builds and games as this user
    #[arg(long, value_name = "NAME")]
    pub job_user: Option<String>,
    /// The folder for that user's working trees, outside the data folder [default: DIR-work]
    #[arg(long, value_name = "DIR")]
    work: Option<PathBuf>,
    /// The most that mirrors, kept trees and set-aside results may take between jobs
    #[arg(long, value_name = "SIZE", default_value = "100GiB")]
    max_cache: ByteSize,
    #[command(flatten)]
    pub symbols: SymbolArgs,
    /// The file of settings, which may hold secrets.
    #[arg(from_global)]
    config: Option<PathBuf>,
}

impl HostArgs {
    pub(super) fn policy(&self) -> Policy {
        Policy {
            confinement: self.confinement,
            read: self.job_read.clone(),
            write: self.job_write.clone(),
            private: self.private.iter().chain(&self.config).cloned().collect(),
        }
    }

    pub(super) fn job_user(&self) -> Result<JobUser> {
        self.job_user.as_deref().map_or(Ok(JobUser::default()), JobUser::named).map_err(|why| anyhow!(why))
    }

    /// Fixes the folder for a job user's trees, which lies beside `data` unless it was named.
    pub(super) fn settle_work(&mut self, data: &Path) -> Result<PathBuf> {
        // Collecting the parts drops a trailing slash.
        let mut beside = std::path::absolute(data)?.components().collect::<PathBuf>().into_os_string();
        beside.push("-work");
        Ok(self.work.get_or_insert(beside.into()).clone())
    }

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
        match &mut self.profile.profile {
            Some(built_in) if built_in.parse::<Profile>().is_ok() => {}
            // The next start may be in another working folder.
            Some(file) => *file = std::path::absolute(&file)?.display().to_string(),
            None if self.builder => {}
            None => self.profile = ProfileArgs { strict: self.profile.strict || profile.strict, ..profile },
        }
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
        flags.extend(self.builder.then(|| "--builder".to_owned()));
        flags.extend(self.job_user.iter().map(|name| format!("--job-user={name}")));
        flags.push(format!("--max-cache={}", self.max_cache.as_u64()));
        flags.push(format!("--confinement={}", self.confinement));
        let private = self.policy().private;
        let paths = [
            ("--projects-file", self.projects_file.as_slice()),
            ("--work", self.work.as_slice()),
            ("--job-read", &self.job_read),
            ("--job-write", &self.job_write),
            ("--private", &private),
        ];
        let paths =
            paths.iter().flat_map(|(flag, paths)| paths.iter().map(move |path| [flag.into(), path.into()]));
        flags.into_iter().map(OsString::from).chain(paths.flatten()).chain(self.symbols.to_flags()).collect()
    }
}

impl Agent {
    pub(crate) fn run(self) -> Result<u8> {
        self.logging.start();
        capabilities::withhold()?;
        let shutdown = Shutdown::default();
        if self.exit_with_stdin {
            // `up` starts us through /proc/self/exe, and `top` would call us "exe".
            std::fs::write("/proc/self/comm", "pacegate").ok();
            obey_stdin(shutdown.clone());
        }
        let mut host = self.host;
        host.profile.is_builder = host.builder;
        // Before a one-time token is used up.
        host.profile.rules()?;
        let symbols = host.symbols.search(None)?;
        let (job_user, work) = (host.job_user()?, host.settle_work(&self.data)?);
        let credentials = match &self.enrol {
            Some(token) => Some(Credentials::claim(&self.data, self.connection.url(), token)?),
            None => Credentials::saved_in(&self.data)?,
        };
        if credentials.is_some() {
            host.keep_or_recall(&self.data.join("enrolment/settings.json"))?;
        }
        let (rules, policy) = (host.profile.rules()?, host.policy());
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
            is_builder: host.profile.is_builder,
            projects_file: host.projects_file.unwrap_or_else(|| self.data.join("projects.toml")),
            data: self.data,
            token_file: self.connection.token_file,
            job_user,
            policy,
            work,
            max_cache: host.max_cache,
            symbols,
            shutdown: shutdown.clone(),
        };
        super::on_signals(move |earlier| if earlier == 0 { shutdown.request() } else { shutdown.force() })?;
        match pacegate_agent::run(options) {
            Err(error) if error.is::<Dismissed>() => {
                tracing::error!("{error}");
                Ok(DISMISSED)
            }
            ended => ended.map(|()| 0),
        }
    }
}

/// `up` asks with a byte and not with a signal, which would be the second if a terminal sent us one too.
fn obey_stdin(shutdown: Shutdown) {
    std::thread::spawn(move || {
        std::io::stdin().lock().bytes().map_while(Result::ok).for_each(|_| shutdown.request());
        std::process::exit(0)
    });
}
