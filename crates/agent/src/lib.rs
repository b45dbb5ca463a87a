//! The agent: leases a job, runs it, spools the evidence to disk and reports until the server has it all.

mod attempt;
mod enrolment;
mod heartbeat;
mod operator;
mod spool;
mod standing;

use std::fs::{self, File};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow};
pub use enrolment::Credentials;
use pacegate_api::agent::{Identity, Orders};
use pacegate_api::{Client, ClientError, Health};
use pacegate_core::profile::Rules;
use pacegate_core::run::Activity;
use pacegate_runner::{Cancel, Display, MachineLock};

use crate::heartbeat::{Heart, SENDING};
use crate::spool::Spool;
use crate::standing::Occasion;

const RETRY_PAUSE: Duration = Duration::from_secs(2);
/// The server holds a call for work open for less than this.
const CALL_PATIENCE: Duration = Duration::from_secs(60);

pub struct Options {
    pub client: Client,
    pub data: PathBuf,
    pub name: String,
    pub labels: Vec<String>,
    pub rules: Rules,
    /// The operator's variables and secrets, read again for each job.
    pub projects_file: PathBuf,
}

struct Agent {
    options: Options,
    identity: Identity,
    display: Display,
    next_probe: Instant,
    worked_at: Option<Instant>,
    /// As the server last said; nothing until it has accepted a report.
    health: Option<Health>,
    /// The most recently wanted first.
    missing_tools: Vec<String>,
}

/// Works until the process ends, which it may do at any moment: supervisors clean up, and the spool
/// carries on at the next start. Returns only if the server will not have this agent.
pub fn run(mut options: Options) -> Result<std::convert::Infallible> {
    create_private_folder(&options.data)?;
    options.data = options.data.canonicalize()?;
    let folder_lock = File::create(options.data.join("agent.lock"))?;
    if folder_lock.try_lock().is_err() {
        tracing::warn!(data = %options.data.display(), "waiting for another agent to leave this data folder");
        folder_lock.lock()?;
    }

    let identity = Identity { name: options.name.clone(), key: host_key(&options.data)? };
    let mut agent = Agent {
        display: Display::open(options.rules.base),
        identity,
        options,
        next_probe: Instant::now(),
        worked_at: None,
        health: None,
        missing_tools: Vec::new(),
    };
    loop {
        let Err(error) = agent.catch_up().and_then(|()| agent.follow_orders()) else { continue };
        if agent.health.is_none()
            && matches!(error.downcast_ref(), Some(ClientError::Refused { status: 400..500, .. }))
        {
            return Err(anyhow!("the server refused this agent: {error}"));
        }
        tracing::warn!("{error:#}; trying again");
        agent.next_probe = Instant::now();
        std::thread::sleep(RETRY_PAUSE);
    }
}

impl Agent {
    /// Delivers what is left over, and reports on the machine when that is due.
    fn catch_up(&mut self) -> Result<()> {
        // Uploading and probing wait for the lock, so that they cannot disturb a run on this machine.
        let spools = Spool::left_in(&self.options.data);
        let _hearts: Vec<Heart> = spools.iter().map(|spool| self.keep_alive(spool)).collect();
        let lock = if !spools.is_empty() || self.health.is_none() {
            Some(wait_for_machine()?)
        } else if self.is_report_due() {
            MachineLock::try_acquire()?
        } else {
            None
        };
        if let Some(lock) = lock {
            for spool in spools {
                // A server that is away costs no probing, and one that knows the lease needs none.
                if spool.is_unknown_to(&self.options.client) {
                    self.report(&lock, Occasion::Idle)?;
                }
                spool.deliver(&self.options.client)?;
            }
            self.report(&lock, Occasion::Idle)?;
        }
        Ok(())
    }

    fn follow_orders(&mut self) -> Result<()> {
        match self.options.client.with_patience(CALL_PATIENCE).post("agent/orders", &self.identity)? {
            Orders::Idle => Ok(()),
            Orders::Qualify => self.qualify(&wait_for_machine()?),
            Orders::Measure { assignment } => attempt::carry_out(self, &assignment),
        }
    }

    /// Were the lease to expire while its results wait to be sent, their runs would be measured again.
    fn keep_alive(&self, spool: &Spool) -> Heart {
        let heart =
            Heart::start(&self.options.client, spool.lease_id, spool.evidence.clone(), Cancel::default());
        heart.set_phase(Activity::Measuring, SENDING);
        heart
    }
}

fn wait_for_machine() -> Result<MachineLock> {
    MachineLock::acquire(&Cancel::default(), || tracing::info!("waiting for this machine to be free"))
}

fn create_private_folder(folder: &Path) -> Result<()> {
    let created = fs::DirBuilder::new().recursive(true).mode(0o700).create(folder);
    created.with_context(|| format!("cannot create {}", folder.display()))
}

fn host_key(data: &Path) -> Result<String> {
    let path = data.join("host.key");
    if !path.exists() {
        fs::write(&path, hex::encode(rand::random::<[u8; 16]>()))?;
    }
    fs::read_to_string(&path).with_context(|| format!("cannot read {}", path.display()))
}
