//! Every query, in folders by subject. It never knows HTTP or GitHub's API, and leaves the rules of the service to
//! `pacegate-lab`.
//!
//! Each change of state is one transaction that rechecks its conditions and logs an event. Rows are locked in the
//! order host, job, lease.

pub mod access;
pub mod builds;
pub mod chunks;
mod connection;
mod error;
pub mod events;
pub mod github;
pub mod gitlab;
pub mod hosts;
pub mod jobs;
pub mod operations;
pub mod postgres;
pub mod projects;
pub mod readiness;
pub mod regressions;
pub mod runs;
pub mod schema;
pub mod trends;
mod values;
mod wake_ups;

pub use connection::{connect, open};
pub use error::{Result, StoreError};
pub use sqlx::{Connection, Error as DatabaseError, PgConnection, PgPool, PgTransaction};
use values::{execute, from_now, from_row, jsonb};
pub use wake_ups::{Topic, WakeUp, listen};
use wake_ups::{wake, wake_job};
