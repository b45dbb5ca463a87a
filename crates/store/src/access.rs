//! Who may do what, what they did, and the secrets that the database holds.

pub mod audit;
pub mod enrolments;
pub mod keys;
pub mod tokens;
