//! Values on their way into a query, and out of it.

use std::time::Duration;

use pacegate_frames::text::printable;
use serde::Serialize;
use serde_json::Value;
use sqlx::types::Json;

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

/// Checks a statement as `query!` does, runs it on `db` and awaits it, for callers that want no rows.
macro_rules! execute {
    ($db:expr, $($statement:tt)+) => {
        sqlx::query!($($statement)+).execute($db).await.map(drop).map_err($crate::StoreError::from)
    };
}
pub(crate) use execute;

/// Builds a value from a row. Fields before the `;` come from the columns of the same names, and those after it are
/// given as usual. It stands in for `query_as!` where a column is a document or a count, or the value has more parts.
macro_rules! from_row {
    ($row:ident => $type:ident { $($field:ident),+ $(; $($rest:tt)*)? }) => {
        $type { $($field: $crate::values::FromColumn::from_column($row.$field),)+ $($($rest)*)? }
    };
}
pub(crate) use from_row;

/// The field that a column of type `C` can fill.
pub(crate) trait FromColumn<C> {
    fn from_column(column: C) -> Self;
}

impl<T> FromColumn<T> for T {
    fn from_column(column: T) -> T {
        column
    }
}

impl<T> FromColumn<Json<T>> for T {
    fn from_column(column: Json<T>) -> T {
        column.0
    }
}

impl<T> FromColumn<Option<Json<T>>> for Option<T> {
    fn from_column(column: Option<Json<T>>) -> Option<T> {
        column.map(|json| json.0)
    }
}

/// Postgres has no unsigned integers.
macro_rules! counts {
    ($($column:ty => $field:ty),+) => {$(
        impl FromColumn<$column> for $field {
            fn from_column(column: $column) -> Self {
                column as Self
            }
        }
    )+};
}
counts!(i32 => u32, i32 => usize, i64 => u64, i64 => usize);
