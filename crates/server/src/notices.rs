//! Lets requests and loops sleep until the database says that something happened.

use std::time::Duration;

use pacegate_store::Notice;
use tokio::sync::{broadcast, watch};
use tokio::time::{Instant, timeout_at};
use tokio_util::sync::CancellationToken;

pub(crate) struct Notices {
    /// Holds the time of the last connection to the database.
    work: watch::Sender<Instant>,
    jobs: broadcast::Sender<i64>,
    shutdown: CancellationToken,
}

/// Make it before looking at the database, so that nothing falls in between.
pub(crate) struct Waiting<Topic> {
    topic: Topic,
    until: Instant,
    shutdown: CancellationToken,
}

type Work = watch::Receiver<Instant>;
type Jobs = broadcast::Receiver<i64>;

impl Notices {
    pub(crate) fn new(shutdown: CancellationToken) -> Self {
        Self { work: watch::Sender::new(Instant::now()), jobs: broadcast::Sender::new(1024), shutdown }
    }

    pub(crate) fn relay(&self, notice: Notice) {
        match notice {
            Notice::Job(job_id) => _ = self.jobs.send(job_id),
            Notice::Work => self.work.send_modify(|_| {}),
            Notice::Connected => _ = self.work.send_replace(Instant::now()),
        }
    }

    /// An outage of the database that falls between two queries still breaks this.
    pub(crate) fn listening_for(&self) -> Duration {
        self.work.borrow().elapsed()
    }

    /// For new jobs and deliveries, and changes in hosts.
    pub(crate) fn for_work(&self, patience: Duration) -> Waiting<Work> {
        self.waiting(self.work.subscribe(), patience)
    }

    pub(crate) fn for_jobs(&self, patience: Duration) -> Waiting<Jobs> {
        self.waiting(self.jobs.subscribe(), patience)
    }

    fn waiting<Topic>(&self, topic: Topic, patience: Duration) -> Waiting<Topic> {
        Waiting { topic, until: Instant::now() + patience, shutdown: self.shutdown.clone() }
    }
}

impl Waiting<Work> {
    /// False once the patience is used up, or the server is stopping.
    pub(crate) async fn next(&mut self) -> bool {
        self.next_within(self.until.saturating_duration_since(Instant::now())).await
    }

    pub(crate) async fn next_within(&mut self, patience: Duration) -> bool {
        arrives(self.topic.changed(), self.until.min(Instant::now() + patience), &self.shutdown).await
    }

    pub(crate) fn is_over(&self) -> bool {
        Instant::now() >= self.until
    }
}

impl Waiting<Jobs> {
    /// False once the patience is used up, or the server is stopping.
    pub(crate) async fn next(&mut self, job_id: i64) -> bool {
        // After falling behind, any of the lost notices may have been ours.
        let news = async { while self.topic.recv().await.is_ok_and(|other| other != job_id) {} };
        arrives(news, self.until, &self.shutdown).await
    }
}

async fn arrives(news: impl Future, until: Instant, shutdown: &CancellationToken) -> bool {
    Instant::now() < until
        && matches!(shutdown.run_until_cancelled(timeout_at(until, news)).await, Some(Ok(_)))
}
