//! Users' stories, told to the real binary on real Postgres, git, processes and a browser.
//! Games are stand-ins with scripted frames, so nothing here depends on how fast this machine is.

mod access;
mod agents;
mod backups;
mod bad_input;
mod browser;
mod caches;
mod captures;
mod checkout;
mod comparing;
mod confinement;
mod deleting;
mod desk;
mod diffs;
mod engines;
mod explaining;
mod fencing;
mod field_cases;
mod history;
mod hosts;
mod hung_remotes;
mod isolation;
mod keys;
mod large_captures;
mod leaks;
mod main_job;
mod monitoring;
mod profiler;
mod queue;
mod recovery;
mod regression_states;
mod regressions;
mod reruns;
mod retention;
mod routes;
mod secrets;
mod setting_up;
mod sharing;
mod shutdown;
mod soi_commands;
mod soi_scenario;
#[allow(dead_code, reason = "shared with other tests")]
#[path = "../support/mod.rs"]
mod support;
mod uploads;
mod workloads;
