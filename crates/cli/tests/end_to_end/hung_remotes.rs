//! Repositories that accept a connection and never answer.
