//! The agent: leases a job, runs it, spools the evidence to disk and reports until the server has it all.

mod attempt;
mod heartbeat;
mod operator;
mod spool;

use std::fs::{self, File};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow};
use pacegate_api::agent::{Assignment, HostReport, Identity};
use pacegate_api::{Client, ClientError, Host};
use pacegate_core::profile::{Profile, Qualification};
use pacegate_runner::{Cancel, Display, MachineLock};

use crate::heartbeat::{Heart, SENDING};
use crate::spool::Spool;

const RETRY_PAUSE: Duration = Duration::from_secs(2);
/// The server holds a call for work open for less than this.
const CALL_PATIENCE: Duration = Duration::from_secs(60);

pub struct Options {
    pub client: Client,
    pub data: PathBuf,
    pub name: String,
    pub labels: Vec<String>,
    pub profile: Profile,
    pub strict: bool,
    /// The operator's variables and secrets, read again for each job.
    pub projects_file: PathBuf,
}

struct Agent {
    options: Options,
    identity: Identity,
    display: Display,
    next_probe: Instant,
}

/// Works until the process ends, which it may do at any moment: supervisors clean up, and the spool
/// carries on at the next start. Returns only if the server will not have this agent.
pub fn run(mut options: Options) -> Result<std::convert::Infallible> {
    fs::DirBuilder::new().recursive(true).mode(0o700).create(&options.data)?;
    options.data = options.data.canonicalize()?;
    let folder_lock = File::create(options.data.join("agent.lock"))?;
    if folder_lock.try_lock().is_err() {
        tracing::warn!(data = %options.data.display(), "waiting for another agent to leave this data folder");
        folder_lock.lock()?;
    }

    let identity = Identity { name: options.name.clone(), key: host_key(&options.data)? };
    let mut agent =
        Agent { display: Display::open(options.profile), identity, options, next_probe: Instant::now() };

    let mut enrolled = false;
    loop {
        let Err(error) = agent.catch_up(&mut enrolled).and_then(|()| agent.take_job()) else { continue };
        if !enrolled && matches!(error.downcast_ref(), Some(ClientError::Refused { status: 400..500, .. })) {
            return Err(anyhow!("the server refused this agent: {error}"));
        }
        tracing::warn!("{error:#}; trying again");
        agent.next_probe = Instant::now();
        std::thread::sleep(RETRY_PAUSE);
    }
}

impl Agent {
    /// Delivers what is left over, and reports on the machine when that is due.
    fn catch_up(&mut self, enrolled: &mut bool) -> Result<()> {
        // Uploading and probing wait for the lock, so that they cannot disturb a run on this machine.
        let spools = Spool::left_in(&self.options.data)?;
        let _hearts: Vec<Heart> = spools.iter().map(|spool| self.keep_alive(spool)).collect();
        let lock = if !spools.is_empty() || !*enrolled {
            Some(MachineLock::acquire(&Cancel::default(), || {
                tracing::info!("waiting for this machine to be free")
            })?)
        } else if Instant::now() >= self.next_probe {
            MachineLock::try_acquire()?
        } else {
            None
        };
        if let Some(_lock) = lock {
            for spool in spools {
                // Only now, and only if need be: a report could move unsent runs into a new epoch.
                if spool.is_unknown_to(&self.options.client) {
                    self.report()?;
                }
                spool.deliver(&self.options.client)?;
            }
            let host = self.report()?;
            if !std::mem::replace(enrolled, true) {
                tracing::info!(host = self.identity.name, qualified = host.qualified, "agent is ready");
                host.failures.iter().for_each(|failure| tracing::warn!("this host gets no jobs: {failure}"));
            }
        }
        Ok(())
    }

    fn take_job(&mut self) -> Result<()> {
        let client = self.options.client.with_patience(CALL_PATIENCE);
        let assignment: Option<Assignment> = client.post("agent/leases", &self.identity)?;
        assignment.map_or(Ok(()), |assignment| attempt::carry_out(self, &assignment))
    }

    /// Were the lease to expire while its results wait to be sent, their runs would be measured again.
    fn keep_alive(&self, spool: &Spool) -> Heart {
        let heart =
            Heart::start(&self.options.client, spool.lease_id, spool.evidence.clone(), Cancel::default());
        heart.set_phase(SENDING);
        heart
    }

    /// Fingerprints the machine and tells the server.
    fn report(&mut self) -> Result<Qualification, ClientError> {
        let Options { profile, strict, .. } = self.options;
        self.display.revive(profile);
        let mut qualification = pacegate_host::qualify(&self.display.session, profile, strict);
        // The operator's mistake must stop the host, and not fail every job in the queue.
        if let Err(error) = operator::read(&self.options.projects_file) {
            qualification.qualified = false;
            qualification.failures.push(format!("{error:#}"));
        }
        let report = HostReport {
            identity: self.identity.clone(),
            labels: self.options.labels.clone(),
            agent_version: env!("CARGO_PKG_VERSION").to_owned(),
            qualification,
        };
        self.options.client.with_patience(CALL_PATIENCE).post::<Host>("agent/reports", &report)?;
        self.next_probe =
            Instant::now() + Duration::from_secs(if report.qualification.qualified { 300 } else { 10 });
        Ok(report.qualification)
    }
}

fn host_key(data: &Path) -> Result<String> {
    let path = data.join("host.key");
    if !path.exists() {
        fs::write(&path, hex::encode(rand::random::<[u8; 16]>()))?;
    }
    fs::read_to_string(&path).with_context(|| format!("cannot read {}", path.display()))
}
