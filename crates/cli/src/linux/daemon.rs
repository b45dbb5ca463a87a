//! The commands that keep running: `up`, and its two halves, `server` and `agent`.

mod agent;
mod database;
mod doctor;
mod example;
mod secret_files;
mod server;
mod up;
mod values;

pub(crate) use agent::Agent;
pub(crate) use database::Database;
pub(crate) use doctor::Doctor;
pub(crate) use server::Server;
use signal_hook::consts::{SIGINT, SIGTERM};
use signal_hook::iterator::Signals;
use tracing_subscriber::EnvFilter;
pub(crate) use up::Up;

#[derive(Clone, Copy, clap::Args)]
struct Logging {
    /// How the log is written; RUST_LOG sets its detail
    #[arg(long, value_enum, value_name = "FORMAT", default_value = "text")]
    log_format: LogFormat,
}

#[derive(Clone, Copy, clap::ValueEnum, strum::Display)]
#[strum(serialize_all = "lowercase")]
enum LogFormat {
    Text,
    Json,
}

impl Logging {
    fn start(self) {
        // sqlx warns of slow statements by quoting them, and of a URL's unknown parts by quoting those.
        let filter = EnvFilter::try_from_default_env().unwrap_or_else(|_| EnvFilter::new("info,sqlx=error"));
        let log =
            tracing_subscriber::fmt().with_env_filter(filter).with_target(false).with_writer(std::io::stderr);
        match self.log_format {
            LogFormat::Text => log.with_ansi(std::io::IsTerminal::is_terminal(&std::io::stderr())).init(),
            LogFormat::Json => log.json().flatten_event(true).with_current_span(false).init(),
        }
    }
}

/// Calls `obey` at each SIGINT or SIGTERM, with the number of those that came before it.
fn on_signals(obey: impl Fn(usize) + Send + 'static) -> std::io::Result<()> {
    let mut signals = Signals::new([SIGINT, SIGTERM])?;
    std::thread::spawn(move || signals.forever().enumerate().for_each(|(earlier, _)| obey(earlier)));
    Ok(())
}
