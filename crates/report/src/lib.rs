//! Charts and pages from plain data. All markup is in `templates/`, where it is escaped.

mod charts;
pub mod judged;
pub mod markdown;
pub mod pages;
mod words;

pub use askama::Template;
pub use charts::text::{bar_chart, sparkline};
pub use words::{
    CheckRow, FPS_DEFINITIONS, NO_FRAMES, calibration_facts, capture_facts, check_rows, fps_or_dash,
    ms_or_dash, other_reasons, percent_or_dash, record_facts, worst_frame_facts,
};

/// Path, content type and content of each file that the pages load.
pub const ASSETS: [(&str, &str, &str); 3] = [
    ("/static/style.css", "text/css; charset=utf-8", include_str!("../../../templates/static/style.css")),
    (
        "/static/pages.js",
        "text/javascript; charset=utf-8",
        include_str!("../../../templates/static/pages.js"),
    ),
    ("/static/icon.svg", "image/svg+xml", include_str!("../../../templates/static/icon.svg")),
];
