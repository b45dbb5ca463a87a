//! Webhook deliveries.

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};
use strum::{Display, EnumString};
use utoipa::{IntoParams, ToSchema};

use crate::{DeliveryId, JobId};

/// A webhook call, and what came of it.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct Delivery {
    /// GitHub's `X-GitHub-Delivery`, or else one of our own making.
    pub id: String,
    /// Counts up in the order of arrival.
    pub number: DeliveryId,
    pub event: String,
    pub action: Option<String>,
    /// Empty if it concerns none.
    pub repository: String,
    /// It never arrived, and was found in GitHub's list of deliveries.
    pub recovered: bool,
    pub state: DeliveryState,
    pub message: Option<String>,
    pub job_ids: Vec<JobId>,
    pub received_at: DateTime<Utc>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema, Display, EnumString)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case", ascii_case_insensitive)]
#[cfg_attr(feature = "sqlx", derive(sqlx::Type), sqlx(type_name = "text", rename_all = "snake_case"))]
pub enum DeliveryState {
    Pending,
    /// It made jobs.
    Accepted,
    /// It changed something here, and made no job.
    Noted,
    /// It asked nothing of us.
    Ignored,
    /// It asked for something that cannot be done.
    Rejected,
    /// Its signature was wrong, so nothing that it says is believed.
    Refused,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct DeliveryFilter {
    pub state: Option<DeliveryState>,
    /// Only deliveries with a lower `number`, for paging.
    pub before: Option<DeliveryId>,
}

impl Delivery {
    /// Such as `workflow_run.completed`.
    pub fn kind(&self) -> String {
        self.action.as_ref().map_or(self.event.clone(), |action| format!("{}.{action}", self.event))
    }
}
