//! The memory that all reading of captures shares.
//!
//! What a capture takes to read cannot be told from its size, so the server reads none itself. Each is read by a
//! worker process whose memory and time the kernel limits, and only a few workers exist at once. A worker that
//! meets its limit dies alone.

mod process;
pub(crate) mod shelf;
pub(crate) mod tasks;
mod worker;

use std::fs::File;
use std::hash::{BuildHasher, RandomState};
use std::io::{self, Seek};

use pacegate_host::Chore;
use pacegate_store::blobs;
use serde::de::DeserializeOwned;
use tokio::io::AsyncWrite;
use tokio::sync::{Mutex, Semaphore, SemaphorePermit};

pub use self::process::WORKER_COMMAND;
use self::process::{Failure, Process};
use self::tasks::{Limits, Task};
pub use self::worker::run_worker;
use crate::error::{AppError, Result};
use crate::{App, chores};

/// Every capture starts in the small lane, where nearly all of them end. So the few that need the large one
/// hold up only each other. With the server's own memory, all workers together stay under 512 MiB.
const SMALL: Limits = Limits { memory_mib: 32, cpu_seconds: 5 };
const SMALL_WORKERS: usize = 2;
const LARGE: Limits = Limits { memory_mib: 304, cpu_seconds: 120 };

/// For an answer that the server holds in its own memory.
const MAX_ANSWER_BYTES: u64 = 4 << 20;
const MAX_FILE_BYTES: u64 = 2 << 30;
/// A limit on the whole service can take the server down with its worker.
const MAX_CRASHES: i64 = 2;

pub(crate) struct Captures {
    small: Lane,
    large: Lane,
    /// Tells this start of the server from others.
    server: i64,
}

struct Lane {
    limits: Limits,
    places: Semaphore,
    /// However many people ask, a job's run waits behind only one of them.
    visitors: Mutex<()>,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Caller {
    Job,
    Visitor,
}

/// Why a task has no answer.
pub(crate) enum Refusal {
    /// The file or the question is at fault, as it would be at a desk.
    Invalid(String),
    PastLimit(String),
}

/// Tasks on one file. Between them it keeps its worker and that worker's place, so drop it promptly.
pub(crate) struct Reading<'a> {
    app: &'a App,
    caller: Caller,
    /// The hash of a capture. It is fetched from the database, unless `file` is given.
    key: String,
    file: Option<File>,
    /// The run whose worker may be on the shelf.
    run_id: Option<i64>,
    lane: &'a Lane,
    process: Option<Process>,
    place: Option<SemaphorePermit<'a>>,
    /// One for all of the tasks, or each could wait for another measurement.
    chore: Option<Chore>,
    /// The limit that a task has met. No other is tried then, or a file of many runs could meet it for each.
    refusal: Option<String>,
}

impl Default for Captures {
    fn default() -> Self {
        let lane =
            |limits, workers| Lane { limits, places: Semaphore::new(workers), visitors: Mutex::new(()) };
        Self {
            small: lane(SMALL, SMALL_WORKERS),
            large: lane(LARGE, 1),
            server: RandomState::new().hash_one(()).cast_signed(),
        }
    }
}

impl<'a> Reading<'a> {
    pub(crate) fn of_stored(app: &'a App, caller: Caller, sha256: String) -> Self {
        let lane = &app.captures.small;
        Self {
            app,
            caller,
            key: sha256,
            file: None,
            run_id: None,
            lane,
            process: None,
            place: None,
            chore: None,
            refusal: None,
        }
    }

    pub(crate) fn of_file(app: &'a App, key: String, file: File) -> Self {
        Self { file: Some(file), ..Self::of_stored(app, Caller::Visitor, key) }
    }

    /// Goes on with the run's last worker, if that was kept.
    pub(crate) fn of_run(app: &'a App, run_id: i64, sha256: String) -> Self {
        let lane = if app.studies.has(run_id, LARGE) { &app.captures.large } else { &app.captures.small };
        Self { run_id: Some(run_id), lane, ..Self::of_stored(app, Caller::Visitor, sha256) }
    }

    /// Leaves the worker on the shelf, until its place is needed.
    pub(crate) fn keep(mut self) {
        if let Some((run_id, process)) = self.run_id.zip(self.process.take()) {
            shelf::put(self.app, run_id, process);
        }
    }

    /// Frees the worker, and leaves its turn for storing what it found.
    pub(crate) fn into_chore(self) -> Option<Chore> {
        self.chore
    }

    pub(crate) async fn answer<T: DeserializeOwned>(&mut self, task: &Task) -> Result<Result<T, Refusal>> {
        Ok(match self.bytes(task).await? {
            Ok(json) => Ok(serde_json::from_slice(&json).map_err(AppError::internal)?),
            Err(refusal) => Err(refusal),
        })
    }

    pub(crate) async fn bytes(&mut self, task: &Task) -> Result<Result<Vec<u8>, Refusal>> {
        self.run(task, || Ok(Vec::new()), MAX_ANSWER_BYTES).await
    }

    /// For an answer that grows with its capture.
    pub(crate) async fn file(&mut self, task: &Task) -> Result<Result<File, Refusal>> {
        let new_file = || tempfile::tempfile().map(tokio::fs::File::from_std);
        let mut file = match self.run(task, new_file, MAX_FILE_BYTES).await? {
            Ok(file) => file.into_std().await,
            Err(refusal) => return Ok(Err(refusal)),
        };
        file.rewind()?;
        Ok(Ok(file))
    }

    async fn run<W: AsyncWrite + Unpin>(
        &mut self,
        task: &Task,
        new_answer: impl Fn() -> io::Result<W>,
        most_bytes: u64,
    ) -> Result<Result<W, Refusal>> {
        loop {
            let mut answer = new_answer()?;
            if let Some(refusal) = self.known_refusal() {
                return Ok(Err(refusal));
            }
            self.take_place().await?;
            // The same run may have been refused to someone else meanwhile.
            if let Some(refusal) = self.known_refusal() {
                return Ok(Err(refusal));
            }
            let limit = match self.try_in_lane(task, &mut answer, most_bytes).await? {
                Ok(()) => return Ok(Ok(answer)),
                Err(Failure::Refused(problem)) => return Ok(Err(Refusal::Invalid(problem))),
                Err(Failure::LongAnswer) => format!("{} MiB for an answer", most_bytes >> 20),
                Err(Failure::PastLimit(_)) if self.lane.limits == SMALL => {
                    (self.place, self.chore, self.lane) = (None, None, &self.app.captures.large);
                    continue;
                }
                Err(Failure::PastLimit(limit)) => limit,
            };
            self.refusal = Some(format!(
                "it is past the server's limit of {limit}; the command line can still read it at a desk"
            ));
        }
    }

    fn known_refusal(&self) -> Option<Refusal> {
        self.refusal.clone().or_else(|| self.app.studies.refusal(self.run_id?)).map(Refusal::PastLimit)
    }

    async fn try_in_lane(
        &mut self,
        task: &Task,
        answer: &mut (impl AsyncWrite + Unpin),
        most_bytes: u64,
    ) -> Result<Result<(), Failure>> {
        let (db, server, is_large) = (&self.app.db, self.app.captures.server, self.lane.limits == LARGE);
        // A question about a small capture that has been read costs what any page does.
        let is_light = !is_large && self.process.is_some() && self.run_id.is_some();
        if !is_light && self.chore.is_none() {
            self.chore = chores::turn().await;
        }
        if is_large && blobs::crashes(db, &self.key, server).await? >= MAX_CRASHES {
            let limit = format!("{MAX_CRASHES} readings a day during which the server stopped");
            return Ok(Err(Failure::PastLimit(limit)));
        }
        let mut process = match self.process.take() {
            Some(process) => process,
            None => self.start().await?,
        };
        if is_large {
            blobs::begin_reading(db, &self.key, server).await?;
        }
        let outcome = process.carry_out(task, answer, most_bytes).await;
        if is_large {
            blobs::end_reading(db, &self.key, server).await?;
        }
        if matches!(outcome, Ok(Ok(()) | Err(Failure::Refused(_)))) {
            self.process = Some(process);
        }
        Ok(outcome?)
    }

    async fn take_place(&mut self) -> Result<()> {
        if self.place.is_some() {
            return Ok(());
        }
        let (lane, shelf) = (self.lane, &self.app.studies);
        let _first_visitor =
            if self.caller == Caller::Visitor { Some(lane.visitors.lock().await) } else { None };
        self.place = Some(lane.places.acquire().await.map_err(AppError::internal)?);
        self.process = self.run_id.and_then(|run_id| shelf.take(run_id, lane.limits));
        // Kept workers stand in the places that nobody has taken.
        while let Some(mut oldest) = shelf.take_surplus(lane.limits, lane.places.available_permits()) {
            oldest.end().await?;
        }
        Ok(())
    }

    async fn start(&mut self) -> Result<Process> {
        let file = match self.file.take() {
            Some(file) => file,
            None => blobs::copy_to_file(&self.app.db, self.key.clone()).await?,
        };
        Ok(Process::start(self.file.insert(file).try_clone()?, self.lane.limits)?)
    }
}

impl Refusal {
    pub(crate) fn into_message(self) -> String {
        let (Self::Invalid(message) | Self::PastLimit(message)) = self;
        message
    }
}
