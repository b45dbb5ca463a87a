//! Wakes every server's loops and long polls through `NOTIFY`, once the transaction that asks for it commits.

use pacegate_api::JobId;
use sqlx::postgres::PgListener;
use sqlx::{PgConnection, PgPool};
use strum::{EnumIter, EnumString, IntoStaticStr};

use crate::error::Result;
use crate::execute;

pub(crate) const CHANNEL: &str = "pacegate_wake";

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, EnumIter, EnumString, IntoStaticStr)]
pub enum Topic {
    /// The queue, or a host.
    Work,
    Deliveries,
    Outbox,
    Schedules,
    App,
    /// A series, a bisection or a regression.
    Regressions,
    /// Something was deleted, of which a server may have a copy.
    Deletions,
    /// Stored captures are to be read for a new metric.
    CatchUps,
}

pub enum WakeUp {
    /// Listening has begun or begun again, so wake-ups may have been missed.
    Connected,
    /// Some server may have changed this.
    About(Topic),
    /// This job has moved on.
    Job(JobId),
}

/// Returns only on an error.
pub async fn listen(db: &PgPool, heard: impl Fn(WakeUp)) -> Result<()> {
    let mut listener = PgListener::connect_with(db).await?;
    listener.listen(CHANNEL).await?;
    heard(WakeUp::Connected);
    loop {
        let message = listener.try_recv().await?;
        heard(message.map_or(WakeUp::Connected, |message| {
            let topic = || WakeUp::About(message.payload().parse().unwrap_or(Topic::Work));
            message.payload().parse().map_or_else(|_| topic(), WakeUp::Job)
        }));
    }
}

pub(crate) async fn wake(db: &mut PgConnection, topic: Topic) -> Result<()> {
    send(db, topic.into()).await
}

pub(crate) async fn wake_job(db: &mut PgConnection, job_id: JobId) -> Result<()> {
    send(db, &job_id.to_string()).await
}

async fn send(db: &mut PgConnection, payload: &str) -> Result<()> {
    execute!(db, "SELECT FROM pg_notify($1, $2)", CHANNEL, payload)
}
