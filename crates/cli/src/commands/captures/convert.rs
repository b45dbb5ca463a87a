//! `pacegate convert`.

use std::io::{self, BufWriter, ErrorKind};
use std::path::PathBuf;

use anyhow::{Result, ensure};
use pacegate_frames::choices::Choices;

use super::files;
use crate::output::progress;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// A capture of any format; `-` for standard input. The trace goes to standard output
    file: PathBuf,
    #[command(flatten)]
    choices: Choices,
}

impl Args {
    pub(crate) fn run(self) -> Result<u8> {
        let (capture, spans) =
            files::read(&self.file, |source| pacegate_capture::read_with_spans(source, &self.choices))?;
        ensure!(
            capture.reported.is_none(),
            "{} is a game's report, which has no frames",
            self.file.display()
        );
        capture.flaws.iter().chain(&capture.notes).for_each(|remark| progress(&format!("Note: {remark}")));
        match pacegate_capture::write(&capture, spans, BufWriter::new(io::stdout().lock())) {
            Err(error) if error.kind() != ErrorKind::BrokenPipe => Err(error.into()),
            _ => Ok(0),
        }
    }
}
