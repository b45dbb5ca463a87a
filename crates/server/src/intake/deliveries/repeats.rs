//! The same signed body under a new delivery id.
//!
//! A signature covers no id and no time, so a copy that someone sends again looks just like a second dispatch with
//! the same inputs. None is dropped, then, but they get a commit measured ever less often.

use std::time::Duration;

use pacegate_api::{DeliveryId, DeliveryState, RequestSource};
use pacegate_frames::text::{counted, rough_duration};
use pacegate_store::PgConnection;
use pacegate_store::github::deliveries;
use pacegate_store::jobs::requests::NewRequest;

use super::Handled;
use crate::error::Result;

/// How often in a day one body has one commit measured without waiting.
const AT_ONCE: u32 = 3;
/// It doubles with each further time, which comes to about a dozen in a day.
const FIRST_PAUSE: Duration = Duration::from_secs(300);

/// Nothing, if the request may go ahead.
pub(super) async fn put_off(
    db: &mut PgConnection,
    id: DeliveryId,
    new: &NewRequest,
) -> Result<Option<Handled>> {
    // GitHub vouches for a workflow run, and a schedule is our own.
    if new.request.workflow_run.is_some() || new.request.source == RequestSource::Schedule {
        return Ok(None);
    }
    let sha = &new.commit.sha;
    let Some((times, since_last)) = deliveries::times_measured(db, id, new.project_id, sha).await? else {
        return Ok(None);
    };
    let pause = pause_after(times).saturating_sub(since_last);
    if pause.is_zero() {
        return Ok(None);
    }
    Ok(Some(match deliveries::waiting_copy(db, id).await? {
        Some(guid) => Handled::new(
            DeliveryState::Noted,
            format!("delivery {guid} has the same body, and waits to measure the same commit"),
        ),
        None => Handled::waiting(
            pause,
            format!(
                "the same body has had commit {} measured {} in a day, so this one waits {}",
                sha.short(),
                counted(times as usize, "time"),
                rough_duration(pause.as_secs_f64())
            ),
        ),
    }))
}

fn pause_after(times: u32) -> Duration {
    times.checked_sub(AT_ONCE).map_or(Duration::ZERO, |over| FIRST_PAUSE * (1 << over.min(8)))
}
