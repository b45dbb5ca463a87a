//! Any capture as a file that another profiler opens.

mod firefox;
mod names;
mod perfetto;

use std::io::{self, Write};

use pacegate_analysis::Trace;
use pacegate_frames::choice;
use serde::{Deserialize, Serialize};
use utoipa::IntoParams;

use self::names::Names;

#[derive(Debug, Clone, Default, Serialize, Deserialize, IntoParams)]
#[serde(default, deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct ExportQuery {
    /// `perfetto` by default.
    #[param(inline)]
    pub format: Option<ExportFormat>,
    /// Hashes every name, and leaves out arguments and all that is said of the machine and the game.
    pub redact: bool,
    /// Exports with one salt have the same hashes. By default it is random. Giving one implies `redact`.
    pub salt: Option<String>,
}

choice! {
    #[derive(Default)]
    pub enum ExportFormat {
        /// Chrome trace JSON, with the spans and the stacks.
        #[default]
        Perfetto,
        /// The Firefox Profiler's, with the stacks.
        Firefox,
    }
}

pub fn export(trace: &Trace, query: &ExportQuery, out: impl Write) -> io::Result<()> {
    let names = Names::new(query.redact, query.salt.as_deref());
    match query.format.unwrap_or_default() {
        ExportFormat::Perfetto => perfetto::write(trace, names, out),
        ExportFormat::Firefox => firefox::write(trace, &names, out),
    }
}

impl ExportQuery {
    /// Of its file.
    pub fn extension(&self) -> &'static str {
        match self.format.unwrap_or_default() {
            ExportFormat::Perfetto => "trace.json",
            ExportFormat::Firefox => "profile.json",
        }
    }
}
