//! Series of numbers to search for changes: JSON Lines of `{id, values}`.

use std::io::Read;

use pacegate_frames::text::excerpt;
use serde::Deserialize;
use serde_json::Value;

use crate::text::Text;
use crate::{ReadError, Result, unpack};

const MAX_VALUES: usize = 1_000_000;
const MAX_SERIES: usize = 1_000_000;

#[derive(Deserialize)]
#[serde(expecting = "an object with `id` and `values`")]
pub struct Series {
    #[serde(default, alias = "ID", alias = "Id")]
    pub id: Value,
    /// Null where nothing was measured.
    #[serde(alias = "Values", alias = "VALUES")]
    pub values: Vec<Option<f64>>,
}

/// Any fault ends the reading, since a series that was left out would read as one without a change.
pub fn read(source: impl Read + Send, mut each: impl FnMut(Series)) -> Result<()> {
    let mut text = Text::new(unpack::text_of(source)?);
    for count in 0..=MAX_SERIES {
        if !text.advance()? {
            let empty = (count == 0).then_some(ReadError::Empty);
            return text.damage().map(ReadError::Broken).or(empty).map_or(Ok(()), Err);
        }
        let series: Series = serde_json::from_slice(text.line().trim_ascii()).map_err(|error| {
            let problem = excerpt(&error.to_string().replace("line 1 column", "column"), 200);
            ReadError::Unusable(format!(
                "line {} is not a whole JSON object of `id` and `values`: {problem}",
                text.lines
            ))
        })?;
        if series.values.len() > MAX_VALUES {
            return Err(ReadError::PastLimit(format!(
                "{MAX_VALUES} values a series, at line {}",
                text.lines
            )));
        }
        each(series);
    }
    Err(ReadError::PastLimit(format!("{MAX_SERIES} series")))
}
