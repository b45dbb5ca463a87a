//! What a job can reach, and what it cannot.
