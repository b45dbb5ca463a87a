//! The ids of stored things. Each is a plain integer in JSON, in a URL and in SQL, and a type of its own here, so that
//! one cannot be passed for another.

use std::fmt;
use std::num::ParseIntError;
use std::str::FromStr;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

macro_rules! ids {
    ($($(#[$doc:meta])* $name:ident,)+) => {$(
        $(#[$doc])*
        #[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, ToSchema)]
        #[serde(transparent)]
        #[cfg_attr(feature = "sqlx", derive(sqlx::Type), sqlx(transparent))]
        pub struct $name(pub i64);

        impl $name {
            /// The lowest id after this one, for bounding a range.
            pub fn successor(self) -> Self {
                Self(self.0 + 1)
            }
        }

        impl From<$name> for i64 {
            fn from(id: $name) -> Self {
                id.0
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                self.0.fmt(f)
            }
        }

        impl FromStr for $name {
            type Err = ParseIntError;

            fn from_str(text: &str) -> Result<Self, ParseIntError> {
                text.parse().map(Self)
            }
        }
    )+};
}

ids! {
    ArtifactId, AuditId, BisectionId, BuildId, EpochId, HostId, JobId, LeaseId, MuteId, ProjectId, RegressionId, RequestId,
    SeriesId, TokenId, TriggerId, WaiverId,
    /// A branch that is or was tracked. The default branch has none.
    BranchId,
    /// Our own number for a delivery, which is not GitHub's id for it.
    DeliveryId,
    /// Measured and uploaded runs share one sequence.
    RunId,
}
