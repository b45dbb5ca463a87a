//! The commands that work on every system, by subject, and the arguments that several share.

pub(crate) mod captures;
mod confirmation;
pub(crate) mod jobs;
pub(crate) mod manual;
pub(crate) mod operations;
pub(crate) mod profile;
pub(crate) mod projects;

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use anyhow::{Context, Result};
use pacegate_api::Client;
use pacegate_frames::metric::{self, Metric};
use pacegate_frames::text::check_name;
use pacegate_plan::plan::Selection;
use signal_hook::consts::{SIGINT, SIGTERM};

use crate::output::Output;

#[derive(clap::Args)]
#[command(next_help_heading = "Connection")]
pub(crate) struct Connection {
    /// The server's address [default: http://127.0.0.1:7260]
    #[arg(long, global = true, env = "PACEGATE_URL")]
    pub url: Option<String>,
    /// A file that holds the token, instead of PACEGATE_TOKEN
    #[arg(long, global = true, value_name = "FILE")]
    pub token_file: Option<PathBuf>,
}

impl Connection {
    pub(crate) fn url(&self) -> &str {
        self.url.as_deref().unwrap_or("http://127.0.0.1:7260")
    }

    pub(crate) fn client(&self) -> Result<Client> {
        let token = match &self.token_file {
            Some(file) => Some(
                std::fs::read_to_string(file).with_context(|| format!("cannot read {}", file.display()))?,
            ),
            None => std::env::var("PACEGATE_TOKEN").ok(),
        };
        Ok(Client::new(self.url(), token.filter(|token| !token.trim().is_empty()))?)
    }
}

/// A group of subcommands that talk to a server.
#[derive(clap::Args)]
pub(crate) struct Connected<C: clap::Subcommand> {
    #[command(subcommand)]
    command: C,
    #[command(flatten)]
    connection: Connection,
}

impl<C: clap::Subcommand> Connected<C> {
    pub(crate) fn run(self, run: fn(C, Client, Output) -> Result<u8>, out: Output) -> Result<u8> {
        run(self.command, self.connection.client()?, out)
    }
}

/// A part of the matrix.
#[derive(clap::Args)]
pub(crate) struct Matrix {
    /// Only this scenario; repeatable
    #[arg(long = "scenario", value_name = "NAME", value_delimiter = ',')]
    scenarios: Vec<String>,
    /// Only this preset; repeatable
    #[arg(long = "preset", value_name = "NAME", value_delimiter = ',')]
    presets: Vec<String>,
    /// Runs of each scenario and preset, instead of the project's number
    #[arg(long, value_name = "N")]
    repeats: Option<u32>,
}

impl From<Matrix> for Selection {
    fn from(Matrix { scenarios, presets, repeats }: Matrix) -> Self {
        Self { targets: Vec::new(), scenarios, presets, repeats }
    }
}

/// Checked here because the name becomes part of a URL.
pub(crate) fn name_of(kind: &'static str) -> impl Fn(&str) -> Result<String, String> + Clone {
    move |name| check_name(kind, name).map(|()| name.to_owned())
}

/// A built-in metric by its name or title, or else any name. Only the server knows a project's own.
fn metric_named(text: &str) -> Result<Metric, String> {
    metric::nearest(text, Metric::built_in())
        .or_else(|problem| text.trim().replace(' ', "_").parse().map_err(|_| problem))
}

/// Ctrl-C then ends the measurement, and the command goes on to report it.
pub(crate) fn cancel_on_signal() -> Result<Arc<AtomicBool>> {
    let cancel = Arc::<AtomicBool>::default();
    for signal in [SIGINT, SIGTERM] {
        signal_hook::flag::register(signal, cancel.clone())?;
    }
    Ok(cancel)
}
