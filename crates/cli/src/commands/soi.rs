//! `pacegate soi`.

use std::path::PathBuf;

use anyhow::{Result, ensure};

use super::judge::read_capture;
use crate::output::print;

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    /// Print the game's own `frame_pacing` object for a trace; exits 1 unless it passed
    Gate {
        /// A capture; `-` for standard input
        file: PathBuf,
        /// The graphics preset [default: the trace's]
        #[arg(long, value_name = "NAME")]
        preset: Option<String>,
    },
}

impl Command {
    pub(crate) fn run(self) -> Result<u8> {
        let Self::Gate { file, preset } = self;
        let capture = read_capture(&file)?;
        // The game's report has no place for damage, and must not pass what is left.
        ensure!(capture.flaws.is_empty(), "{} is damaged: {}", file.display(), capture.flaws.join("; "));
        let report =
            pacegate_soi::frame_pacing(&capture, &preset.or(capture.preset.clone()).unwrap_or_default());
        print(&pacegate_soi::to_qt_json(&report))?;
        Ok(u8::from(report["passed"] != true))
    }
}
