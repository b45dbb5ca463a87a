//! Which frames a question is about.

use std::ops::Range;

use pacegate_frames::ensure;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::Trace;

/// Frames are counted from 0 at the start of the capture, warm-up included. Both ends belong to the range.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct FrameRange {
    pub from: usize,
    pub to: usize,
}

impl FrameRange {
    /// By default, the judged frames. An end past the capture's is that end.
    pub(crate) fn of(trace: &Trace, from: Option<usize>, to: Option<usize>) -> Result<Self, String> {
        let last = trace.frames().checked_sub(1).ok_or("the capture has no frames")?;
        let to = to.map_or(last, |to| to.min(last));
        let from = from.unwrap_or(if trace.judged().start <= to { trace.judged().start } else { 0 });
        ensure!(from <= last, "there is no frame {from}: the capture has frames 0 to {last}");
        ensure!(from <= to, "the range ends at frame {to}, before its start at frame {from}");
        Ok(Self { from, to })
    }

    pub fn frames(self) -> Range<usize> {
        self.from..self.to + 1
    }

    pub fn count(self) -> usize {
        self.frames().len()
    }
}
