//! The store's rules on a real Postgres, with time moved by editing rows instead of waiting.

mod branches;
mod deletion;
mod health;
mod history;
mod leases;
mod metrics;
mod migrations;
mod posts;
mod scheduling;
mod support;
mod weekly;
