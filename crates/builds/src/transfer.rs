//! The calls of one transfer, which outlast an outage, and its progress.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Result, bail};
use pacegate_api::{Client, ClientError};

use crate::chunk::MAX_PACK_BYTES;

const OUTAGE_PATIENCE: Duration = Duration::from_secs(300);
const LONGEST_PAUSE: Duration = Duration::from_secs(5);
/// The time between two reports of progress.
const TICK: Duration = Duration::from_millis(100);

#[derive(Debug, Clone, Copy, Default)]
pub struct Progress {
    pub done_bytes: u64,
    pub total_bytes: u64,
    /// What has crossed the network, in both directions.
    pub transferred_bytes: u64,
}

/// In an error's chain if the store no longer has all of a build. The server has then forgotten that build.
#[derive(Debug, thiserror::Error)]
#[error("the store has lost a part of this build")]
pub struct Lost;

/// In an error's chain if the server or its store stayed away, which is not the build's fault.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Unavailable(pub String);

/// Is called often, from any thread, and during an outage too. An error ends the transfer.
pub type OnProgress<'a> = &'a (dyn Fn(Progress) -> Result<()> + Sync);

pub(crate) struct Transfer<'a> {
    client: &'a Client,
    scope: &'a str,
    on_progress: OnProgress<'a>,
    patience: Duration,
    started: Instant,
    last_tick: AtomicU64,
    done: AtomicU64,
    total: AtomicU64,
    transferred: AtomicU64,
}

impl<'a> Transfer<'a> {
    pub(crate) fn new(client: &'a Client, scope: &'a str, on_progress: OnProgress<'a>) -> Self {
        let [last_tick, done, total, transferred] = Default::default();
        let (patience, started) = (OUTAGE_PATIENCE, Instant::now());
        Self { client, scope, on_progress, patience, started, last_tick, done, total, transferred }
    }

    pub(crate) fn expect(&self, total_bytes: u64, missing_bytes: u64) -> Result<()> {
        self.total.store(total_bytes, Relaxed);
        self.done.store(total_bytes.saturating_sub(missing_bytes), Relaxed);
        self.report()
    }

    pub(crate) fn advance(&self, bytes: u64) -> Result<()> {
        self.done.fetch_add(bytes, Relaxed);
        self.report()
    }

    /// Reports if it is time to, so that long work can be cancelled.
    pub(crate) fn go_on(&self) -> Result<()> {
        let tick = self.started.elapsed().div_duration_f64(TICK) as u64;
        if self.last_tick.fetch_max(tick, Relaxed) < tick { self.report() } else { Ok(()) }
    }

    fn report(&self) -> Result<()> {
        (self.on_progress)(Progress {
            done_bytes: self.done.load(Relaxed),
            total_bytes: self.total.load(Relaxed),
            transferred_bytes: self.transferred.load(Relaxed),
        })
    }

    /// Every route of the store can be called twice.
    pub(crate) fn post(&self, route: &str, body: &[u8]) -> Result<Vec<u8>> {
        let (mut outage, mut pause) = (None, TICK);
        loop {
            let error = match self.post_once(route, body)? {
                Ok(answer) => {
                    self.transferred.fetch_add((body.len() + answer.len()) as u64, Relaxed);
                    return Ok(answer);
                }
                Err(ClientError::Refused { status: 410, .. }) => bail!(Lost),
                Err(
                    error @ (ClientError::Unreachable { .. }
                    | ClientError::Refused { status: 408 | 429 | 500.., .. }),
                ) => error,
                Err(refusal) => bail!(refusal),
            };
            if outage.get_or_insert_with(Instant::now).elapsed() >= self.patience {
                bail!(Unavailable(error.to_string()));
            }
            for _ in 0..pause.div_duration_f64(TICK) as u32 {
                thread::sleep(TICK);
                self.report()?;
            }
            pause = (pause * 2).min(LONGEST_PAUSE);
        }
    }

    /// The server holds a call back while its machine measures, and a cancellation must not wait for that.
    fn post_once(&self, route: &str, body: &[u8]) -> Result<Result<Vec<u8>, ClientError>> {
        let (client, path, body) = (self.client.clone(), format!("{}/{route}", self.scope), body.to_vec());
        let (sender, receiver) = mpsc::channel();
        thread::Builder::new()
            .spawn(move || sender.send(client.post_bytes(&path, body, MAX_PACK_BYTES)).ok())?;
        loop {
            match receiver.recv_timeout(TICK) {
                Err(RecvTimeoutError::Timeout) => self.go_on()?,
                answer => return Ok(answer?),
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use std::net::TcpListener;

    use super::*;

    #[test]
    fn an_outage_ends_with_a_cancellation_or_as_unavailable() {
        let server = TcpListener::bind("127.0.0.1:0").unwrap();
        let client = Client::new(&server.local_addr().unwrap().to_string(), None).unwrap();
        thread::spawn(move || server.incoming().for_each(drop));
        let cancel = |_: Progress| -> Result<()> { bail!("cancelled") };
        let error = Transfer::new(&client, "scope", &cancel).post("chunks", b"").unwrap_err();
        assert_eq!(error.to_string(), "cancelled");
        let go_on = |_: Progress| -> Result<()> { Ok(()) };
        let brief = Transfer { patience: TICK, ..Transfer::new(&client, "scope", &go_on) };
        assert!(brief.post("chunks", b"").unwrap_err().is::<Unavailable>());
    }
}
