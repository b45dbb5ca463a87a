//! A game's stacks are sampled by a process of our own beside its supervisor, so that neither the memory of its
//! symbols nor a damaged file of the game's can cost a run.
//!
//! Its standard input is a socket. It reads a `Brief` and answers when it has begun. After the game it reads a
//! `Closing`, writes the file, and answers with an `Account`.

mod process;

use std::io::{BufRead, BufReader, ErrorKind, Write};
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Child, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use pacegate_frames::budget::Budget;
use pacegate_frames::sampling::{Gap, Sampling};
use pacegate_hardware::profile::Profile;
use pacegate_host::{JobUser, capabilities};
use pacegate_plan::plan::PlannedScenario;
use pacegate_plan::run::{EvidenceKind, RunRecord};
pub use pacegate_sampler::probe as probe_sampling;
use pacegate_symbols::Search;
pub use process::sample;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::tree::own_program;
use crate::{Cancel, Secrets};

/// The hidden subcommand under which the `pacegate` binary calls [`sample`].
pub const SAMPLE_COMMAND: &str = "sample-stacks";
const START_PATIENCE: Duration = Duration::from_secs(10);
/// A large game's debug information takes a while to read, and may have to be fetched.
const SYMBOLS_PATIENCE: Duration = Duration::from_secs(300);
/// All but the first are for reaching debuginfod servers.
const VARIABLES: [&str; 9] = [
    "TMPDIR",
    "http_proxy",
    "https_proxy",
    "no_proxy",
    "HTTP_PROXY",
    "HTTPS_PROXY",
    "NO_PROXY",
    "SSL_CERT_FILE",
    "SSL_CERT_DIR",
];
const POLL: Duration = Duration::from_millis(250);

#[derive(Serialize, Deserialize)]
struct Brief {
    supervisor: u32,
    /// The game's files are read with its rights.
    user: JobUser,
    effort: Effort,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum Effort {
    /// Sampling pauses while it would slow the game.
    Light,
    /// It never pauses, as its user has asked.
    Full,
    /// It never pauses, in a launch whose stacks stand in for those of the judged one.
    OtherLaunch,
}

/// What the sampler needs to know once the game has ended.
#[derive(Serialize, Deserialize)]
pub(crate) struct Closing {
    pub record: RunRecord,
    pub scenario: PlannedScenario,
    pub budget: Budget,
    pub capture: PathBuf,
    /// The file to write.
    pub stacks: PathBuf,
    pub source_root: PathBuf,
    pub symbols: Search,
    pub secrets: Secrets,
    pub profile: Profile,
    pub is_compared: bool,
}

#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Account {
    pub sampling: Sampling,
    /// Pauses cost it stacks that are wanted, since the run fails its budget or is part of a comparison.
    pub has_missed: bool,
    pub has_hitch: bool,
}

impl Account {
    /// Whether the stacks of this other launch say more than the judged run's own. A rare hitch may not recur.
    pub(crate) fn improves_on(&self, judged: &RunRecord) -> bool {
        self.has_hitch || judged.evidence.path_of(EvidenceKind::Stacks).is_none()
    }
}

/// A sampler, or why there is none.
pub(crate) struct Sampler(Result<Process, Gap>);

/// It is killed when dropped.
struct Process {
    child: Child,
    socket: BufReader<UnixStream>,
}

impl Sampler {
    /// Samples all that a supervisor starts from now on.
    pub(crate) fn start(scenario: &PlannedScenario, supervisor: u32, user: &JobUser, effort: Effort) -> Self {
        let start = || {
            let mut process = Process::start()?;
            let brief = Brief { supervisor, user: user.clone(), effort };
            let begun: Result<(), Gap> = process.ask(&brief, START_PATIENCE, &Cancel::default())?;
            Ok(begun.map(|()| process))
        };
        Self(if scenario.is_sampled() {
            start().unwrap_or_else(|error| Err(failed(&error)))
        } else {
            Err(Gap::TurnedOff)
        })
    }

    pub(crate) fn pid(&self) -> Option<u32> {
        self.0.as_ref().ok().map(|process| process.child.id())
    }

    /// The file exists afterwards only if it is whole. `record` then lists it as `name`.
    pub(crate) fn finish(
        self,
        closing: &Closing,
        cancel: &Cancel,
        record: &mut RunRecord,
        name: String,
    ) -> Account {
        let told = self
            .0
            .and_then(|mut it| it.ask(closing, SYMBOLS_PATIENCE, cancel).map_err(|error| failed(&error)));
        let account = told.unwrap_or_else(|gap| {
            std::fs::remove_file(&closing.stacks).ok();
            Account { sampling: Sampling::none(gap), ..Account::default() }
        });
        record.evidence.set(EvidenceKind::Stacks, closing.stacks.is_file().then_some(name));
        record.observed.sampling = Some(account.sampling.clone());
        account
    }
}

fn failed(error: &anyhow::Error) -> Gap {
    Gap::Failed { error: format!("{error:#}") }
}

impl Process {
    fn start() -> Result<Self> {
        let (ours, theirs) = UnixStream::pair()?;
        let mut command = own_program(SAMPLE_COMMAND);
        command.envs(crate::order::inherited(&VARIABLES)).stdin(OwnedFd::from(theirs)).stdout(Stdio::null());
        // In a group of its own, since Ctrl-C is how a person ends a recording.
        let child =
            capabilities::pass_on(|| command.process_group(0).spawn()).context("cannot start the sampler")?;
        ours.set_read_timeout(Some(POLL))?;
        ours.set_write_timeout(Some(START_PATIENCE))?;
        Ok(Self { child, socket: BufReader::new(ours) })
    }

    fn ask<T: DeserializeOwned>(
        &mut self,
        message: &impl Serialize,
        patience: Duration,
        cancel: &Cancel,
    ) -> Result<T> {
        // If it has failed already, its answer says why.
        self.socket.get_ref().write_all((serde_json::to_string(message)? + "\n").as_bytes()).ok();
        let (asked, mut answer) = (Instant::now(), Vec::new());
        while self
            .socket
            .read_until(b'\n', &mut answer)
            .is_err_and(|error| error.kind() == ErrorKind::WouldBlock)
        {
            cancel.check()?;
            ensure!(asked.elapsed() < patience, "the sampler did not answer in {} s", patience.as_secs());
        }
        serde_json::from_slice(&answer).ok().with_context(|| {
            self.child.kill().ok();
            self.child
                .wait()
                .map_or("the sampler died".to_owned(), |status| format!("the sampler ended with {status}"))
        })
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.child.kill().ok();
        self.child.wait().ok();
    }
}
