//! From `pacegate.toml` to the plan of a job, and from a planned run to its verdict.
//!
//! It never knows a file, a clock, SQL or HTTP.

mod checked;
pub mod config;
pub mod credentials;
pub mod criteria;
pub mod git;
pub mod plan;
pub mod run;
pub mod standard_of_iron;
