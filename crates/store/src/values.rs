//! Values on their way into a query, and out of it.

use std::time::Duration;

use pacegate_frames::text::printable;
use serde::Serialize;
use serde_json::Value;

/// Postgres cannot store a NUL, and text from a job can hold one.
pub(crate) fn jsonb(value: &impl Serialize) -> Value {
    fn cleaned(value: Value) -> Value {
        match value {
            Value::String(text) => text.replace('\0', "\u{fffd}").into(),
            Value::Array(items) => items.into_iter().map(cleaned).collect(),
            Value::Object(members) => {
                members.into_iter().map(|(key, item)| (printable(&key), cleaned(item))).collect()
            }
            other => other,
        }
    }
    cleaned(serde_json::json!(value))
}

/// The database's `seconds` from now, which may lie in the past.
pub(crate) fn from_now(seconds: Option<f64>) -> Option<Duration> {
    seconds.map(|seconds| Duration::from_secs_f64(seconds.max(0.0)))
}
