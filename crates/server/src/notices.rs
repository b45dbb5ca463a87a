//! Lets requests and loops sleep until the database says that something happened.

use std::time::Duration;

use tokio::sync::{broadcast, watch};
use tokio::time::{Instant, timeout_at};
use tokio_util::sync::CancellationToken;

pub(crate) struct Notices {
    work: watch::Sender<()>,
    jobs: broadcast::Sender<i64>,
    shutdown: CancellationToken,
}

/// Make it before looking at the database, so that nothing falls in between.
pub(crate) struct Waiting {
    topic: Topic,
    until: Instant,
    shutdown: CancellationToken,
}

enum Topic {
    Work(watch::Receiver<()>),
    Job(i64, broadcast::Receiver<i64>),
}

impl Notices {
    pub(crate) fn new(shutdown: CancellationToken) -> Self {
        Self { work: watch::Sender::new(()), jobs: broadcast::Sender::new(1024), shutdown }
    }

    pub(crate) fn relay(&self, job_id: Option<i64>) {
        match job_id {
            Some(job_id) => _ = self.jobs.send(job_id),
            None => self.work.send_replace(()),
        }
    }

    /// For new jobs and deliveries, and changes in hosts.
    pub(crate) fn for_work(&self, patience: Duration) -> Waiting {
        self.waiting(Topic::Work(self.work.subscribe()), patience)
    }

    pub(crate) fn for_job(&self, job_id: i64, patience: Duration) -> Waiting {
        self.waiting(Topic::Job(job_id, self.jobs.subscribe()), patience)
    }

    fn waiting(&self, topic: Topic, patience: Duration) -> Waiting {
        Waiting { topic, until: Instant::now() + patience, shutdown: self.shutdown.clone() }
    }
}

impl Waiting {
    pub(crate) fn at_most(mut self, patience: Duration) -> Self {
        self.until = self.until.min(Instant::now() + patience);
        self
    }

    /// False once the patience is used up, or the server is stopping.
    pub(crate) async fn next(&mut self) -> bool {
        let news = async {
            match &mut self.topic {
                Topic::Work(work) => _ = work.changed().await,
                // After falling behind, any of the lost notices may have been ours.
                Topic::Job(wanted, jobs) => while jobs.recv().await.is_ok_and(|job_id| job_id != *wanted) {},
            }
        };
        Instant::now() < self.until
            && matches!(self.shutdown.run_until_cancelled(timeout_at(self.until, news)).await, Some(Ok(())))
    }
}
