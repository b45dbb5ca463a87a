//! The agent: leases a job, runs it, spools the evidence to disk and reports until the server has it all.

mod attempt;
mod builds;
mod caches;
mod enrolment;
mod full_disk;
mod heartbeat;
mod host_report;
mod operator;
mod reporter;
mod shutdown;
mod spool;
mod workspace;

use std::fs::{self, File};
use std::os::unix::fs::{DirBuilderExt, PermissionsExt};
use std::panic::AssertUnwindSafe;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow};
use bytesize::ByteSize;
pub use enrolment::Credentials;
use pacegate_api::agent::{self as api, Identity, Orders, SetAside};
use pacegate_api::{Client, ClientError, Health, JobId};
use pacegate_hardware::profile::Rules;
use pacegate_host::JobUser;
use pacegate_plan::run::Activity;
use pacegate_runner::{Cancel, Display, MachineLock, Policy, Sandbox, Search};
pub use shutdown::Shutdown;

use crate::attempt::Task;
use crate::caches::Caches;
use crate::heartbeat::{Heart, SENDING};
use crate::host_report::Moment;
use crate::spool::Spool;
use crate::workspace::Workspace;

const RETRY_PAUSE: Duration = Duration::from_secs(2);
/// The server holds a call for work open for less than this.
const CALL_PATIENCE: Duration = Duration::from_secs(60);

pub struct Options {
    pub client: Client,
    pub data: PathBuf,
    pub name: String,
    pub labels: Vec<String>,
    pub rules: Rules,
    /// It builds, and never measures.
    pub is_builder: bool,
    /// The operator's variables and secrets, read again for each job.
    pub projects_file: PathBuf,
    /// Named only so that jobs are kept from reading it.
    pub token_file: Option<PathBuf>,
    pub job_user: JobUser,
    /// The agent adds its own files to the private ones.
    pub policy: Policy,
    /// Where jobs work if they run as another user, who cannot enter `data`.
    pub work: PathBuf,
    pub max_cache: ByteSize,
    /// The agent adds a cache for each project.
    pub symbols: Search,
    pub shutdown: Shutdown,
}

/// The error of an agent whose token the server will never take again, so that a restart is no use.
#[derive(Debug, thiserror::Error)]
#[error("the server refused this agent: {0}")]
pub struct Dismissed(String);

struct Agent {
    options: Options,
    identity: Identity,
    display: Display,
    /// Only if jobs run as another user.
    workspace: Option<Workspace>,
    /// As of the last report. Nothing, if confinement is off or the host is unqualified for lack of it.
    sandbox: Option<Sandbox>,
    caches: Caches,
    next_probe: Instant,
    worked_at: Option<Instant>,
    /// As the server last said; nothing until it has accepted a report.
    health: Option<Health>,
    /// The most recently wanted first.
    missing_tools: Vec<String>,
}

/// Works until a shutdown, or until the server will not have this agent. The process should then exit, as it
/// may at any moment: supervisors clean up, and the spool carries on at the next start.
pub fn run(options: Options) -> Result<()> {
    let shutdown = options.shutdown.clone();
    // On a thread of its own, so that a shutdown need not wait for a long poll or a probe.
    std::thread::spawn(move || {
        let shutdown = options.shutdown.clone();
        let worked = std::panic::catch_unwind(AssertUnwindSafe(|| work(options)));
        shutdown.end(worked.unwrap_or_else(|_| Err(anyhow!("the agent crashed"))));
    });
    shutdown.wait()
}

fn work(mut options: Options) -> Result<()> {
    create_private_folder(&options.data)?;
    if options.job_user.is_another() {
        fs::set_permissions(&options.data, PermissionsExt::from_mode(0o700))?;
    }
    options.data = options.data.canonicalize()?;
    let folder_lock = File::create(options.data.join("agent.lock"))?;
    if folder_lock.try_lock().is_err() {
        tracing::warn!(data = %options.data.display(), "waiting for another agent to leave this data folder");
        folder_lock.lock()?;
    }

    let own = [&options.data, &options.work, &options.projects_file].into_iter().chain(&options.token_file);
    options.policy.private.extend(own.cloned());

    let identity = Identity { name: options.name.clone(), key: host_key(&options.data)? };
    let mut agent = Agent {
        display: match options.is_builder {
            true => Display::none(options.job_user.clone()),
            false => Display::open_for(options.job_user.clone(), options.rules.base),
        },
        workspace: options
            .job_user
            .is_another()
            .then(|| Workspace::new(&options.work, &options.job_user))
            .transpose()?,
        sandbox: None,
        caches: Caches::new(&options.data, options.max_cache),
        identity,
        options,
        next_probe: Instant::now(),
        worked_at: None,
        health: None,
        missing_tools: Vec::new(),
    };
    while !agent.options.shutdown.is_requested() {
        let Err(error) = agent.catch_up().and_then(|()| agent.follow_orders()) else { continue };
        match error.downcast_ref() {
            // A token that is no longer in force never will be again.
            Some(ClientError::Refused { status: 401, .. }) => {
                return Err(Dismissed(format!("{error:#}")).into());
            }
            Some(ClientError::Refused { status: 400..500, .. }) if agent.health.is_none() => {
                return Err(anyhow!("the server refused this agent: {error:#}"));
            }
            _ => {}
        }
        tracing::warn!("{error:#}; trying again");
        agent.next_probe = Instant::now();
        std::thread::sleep(RETRY_PAUSE);
    }
    Ok(())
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
            lock.kill_strays(&self.options.job_user)?;
            for spool in spools {
                let _span = job_span(spool.job_id()).entered();
                // A server that is away costs no probing, and one that knows the lease needs none.
                if spool.is_unknown_to(&self.options.client) {
                    self.report(&lock, Moment::Idle)?;
                }
                spool.deliver(&self.options.client)?;
            }
            // Until we have reported, the server may not know the leases of set-aside results by this token.
            if self.health.is_none() && self.options.data.join(spool::SET_ASIDE).exists() {
                self.report(&lock, Moment::Idle)?;
            }
            self.trim_caches(&lock);
            self.report(&lock, Moment::Idle)?;
        }
        Ok(())
    }

    fn follow_orders(&mut self) -> Result<()> {
        match self.options.client.with_patience(CALL_PATIENCE).post("agent/orders", &self.identity)? {
            Orders::Idle => Ok(()),
            Orders::Qualify => self.qualify(&wait_for_machine()?),
            Orders::Measure { assignment } => attempt::carry_out(self, &assignment, &Task::BuildAndMeasure),
            Orders::Build { assignment, recipes } => {
                attempt::carry_out(self, &assignment, &Task::Build(recipes))
            }
            Orders::MeasureBuilds { assignment, builds } => {
                attempt::carry_out(self, &assignment, &Task::Measure(builds))
            }
        }
    }

    fn trim_caches(&mut self, lock: &MachineLock) {
        let client = self.options.client.with_patience(CALL_PATIENCE);
        let held = api::Caches { projects: Vec::from_iter(self.caches.projects(self.workspace.as_ref())) };
        // A server that does not answer is asked again next time.
        let unused: api::Caches = client.post("agent/unused-caches", &held).unwrap_or_default();
        let is_unused = |name: &str| unused.projects.iter().any(|project| project == name);
        if let Err(error) = self.caches.remove_projects(self.workspace.as_ref(), is_unused) {
            tracing::warn!("a deleted project's caches are not removed yet: {error:#}");
        }
        let tell =
            |lease_id, why: &str| spool::tell(&client, lease_id, &SetAside::Removed { why: why.to_owned() });
        self.caches.trim(self.workspace.as_ref(), &self.options.rules, tell, lock);
    }

    /// Were the lease to expire while its results wait to be sent, their runs would be measured again.
    fn keep_alive(&self, spool: &Spool) -> Heart {
        let heart =
            Heart::start(&self.options.client, spool.lease_id, spool.artifacts.clone(), Cancel::default());
        heart.set_phase(Activity::Measuring, SENDING);
        heart
    }
}

/// At the level of errors, so that a quieter log keeps the field.
fn job_span(job_id: Option<JobId>) -> tracing::Span {
    tracing::error_span!("job", job_id = job_id.map(i64::from))
}

fn names_in(folder: &Path) -> Vec<String> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    entries.filter_map(|entry| entry.file_name().into_string().ok()).collect()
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
