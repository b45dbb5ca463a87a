//! Lets requests and loops sleep until the database says that something happened.

use std::collections::HashMap;
use std::time::Duration;

use pacegate_api::JobId;
use pacegate_store::{Topic, WakeUp};
use strum::IntoEnumIterator;
use tokio::sync::{broadcast, watch};
use tokio::time::{Instant, timeout_at};
use tokio_util::sync::CancellationToken;

/// How long a loop waits after an error.
pub(crate) const SOON: Duration = Duration::from_secs(2);
/// In case a wake-up was lost.
pub(crate) const LONGEST_SLEEP: Duration = Duration::from_secs(300);

pub(crate) struct Wakeups {
    /// Each holds the time of the last connection to the database.
    topics: HashMap<Topic, watch::Sender<Instant>>,
    jobs: broadcast::Sender<JobId>,
    shutdown: CancellationToken,
}

/// Make it before looking at the database, so that nothing falls in between.
pub(crate) struct Waiting<Source> {
    source: Source,
    until: Instant,
    shutdown: CancellationToken,
}

type News = watch::Receiver<Instant>;
type Jobs = broadcast::Receiver<JobId>;

impl Wakeups {
    pub(crate) fn new(shutdown: CancellationToken) -> Self {
        let topics = Topic::iter().map(|topic| (topic, watch::Sender::new(Instant::now()))).collect();
        Self { topics, jobs: broadcast::Sender::new(1024), shutdown }
    }

    pub(crate) fn relay(&self, wakeup: WakeUp) {
        match wakeup {
            WakeUp::Job(job_id) => _ = self.jobs.send(job_id),
            WakeUp::About(topic) => self.topics[&topic].send_modify(|_| {}),
            WakeUp::Connected => {
                self.topics.values().for_each(|topic| _ = topic.send_replace(Instant::now()))
            }
        }
    }

    /// An outage of the database that falls between two queries still breaks this.
    pub(crate) fn listening_for(&self) -> Duration {
        self.topics[&Topic::Work].borrow().elapsed()
    }

    pub(crate) fn about(&self, topic: Topic, patience: Duration) -> Waiting<News> {
        self.waiting(self.topics[&topic].subscribe(), patience)
    }

    pub(crate) fn for_jobs(&self, patience: Duration) -> Waiting<Jobs> {
        self.waiting(self.jobs.subscribe(), patience)
    }

    fn waiting<Source>(&self, source: Source, patience: Duration) -> Waiting<Source> {
        Waiting { source, until: Instant::now() + patience, shutdown: self.shutdown.clone() }
    }
}

impl Waiting<News> {
    /// False once the patience is used up, or the server is stopping.
    pub(crate) async fn next(&mut self) -> bool {
        self.next_within(self.until.saturating_duration_since(Instant::now())).await
    }

    pub(crate) async fn next_within(&mut self, patience: Duration) -> bool {
        arrives(self.source.changed(), self.until.min(Instant::now() + patience), &self.shutdown).await
    }

    pub(crate) fn is_over(&self) -> bool {
        Instant::now() >= self.until
    }
}

impl Waiting<Jobs> {
    /// False once the patience is used up, or the server is stopping.
    pub(crate) async fn next(&mut self, job_id: JobId) -> bool {
        // After falling behind, any of the lost wake-ups may have been ours.
        let news = async { while self.source.recv().await.is_ok_and(|other| other != job_id) {} };
        arrives(news, self.until, &self.shutdown).await
    }
}

async fn arrives(news: impl Future, until: Instant, shutdown: &CancellationToken) -> bool {
    Instant::now() < until
        && matches!(shutdown.run_until_cancelled(timeout_at(until, news)).await, Some(Ok(_)))
}
