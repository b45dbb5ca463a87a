//! Deleting what is stored.

use std::fmt;

use pacegate_frames::text::counted;
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

#[derive(Debug, Clone, Default, Serialize, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct Confirmation {
    /// The name or number in the path, again. Without it the request is refused, and says what would go.
    pub confirm: Option<String>,
}

/// What a deletion takes.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct Deletion {
    /// Such as "job 12 of `game`".
    pub subject: String,
    pub jobs: i64,
    pub runs: i64,
    pub files: i64,
}

impl fmt::Display for Deletion {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let parts = [(self.jobs, "job"), (self.runs, "run"), (self.files, "file")];
        let parts = Vec::from_iter(
            parts.iter().filter(|it| it.0 > 0).map(|&(count, noun)| counted(count as usize, noun)),
        );
        match &parts[..] {
            [] => f.write_str(&self.subject),
            [only] => write!(f, "{}, with {only}", self.subject),
            [first @ .., last] => write!(f, "{}, with {} and {last}", self.subject, first.join(", ")),
        }
    }
}
