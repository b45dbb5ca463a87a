//! The vocabulary of pacegate and its rules. Nothing here touches a file, a clock, SQL or HTTP.

pub mod budget;
pub mod calibration;
pub mod category;
pub mod choices;
pub mod config;
pub mod credentials;
pub mod criteria;
pub mod detail;
pub mod envelope;
pub mod fair_share;
pub mod fingerprint;
pub mod forecast;
pub mod frames;
pub mod gate;
pub mod git;
pub mod metric;
pub mod needs;
pub mod outcome;
pub mod plan;
pub mod profile;
pub mod ruling;
pub mod run;
pub mod standard_of_iron;
pub mod text;
pub mod timeline;
pub mod trigger;
