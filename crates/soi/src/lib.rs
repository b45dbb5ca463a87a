//! Standard of Iron's reports and inputs, and the rules of its pacing scripts. Nothing here starts a process.

mod failures;
mod gate;
mod inputs;
mod qt_json;
mod report;
mod sites;
mod summary;

pub use failures::{Assessment, Expectation};
pub use gate::frame_pacing;
pub use inputs::{ActionFixture, Mission};
pub use qt_json::to_qt_json;
pub use report::{REPORT_KEYS, read_report};
pub use sites::{Site, Sites};
pub use summary::{Competitor, RunRow, Summary};
