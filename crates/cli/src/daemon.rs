//! The commands that keep running: `up`, and its two halves, `server` and `agent`.

mod agent;
mod example;
mod server;
mod up;

pub(crate) use agent::Agent;
pub(crate) use server::Server;
use tracing_subscriber::EnvFilter;
pub(crate) use up::Up;

/// `RUST_LOG` overrides the levels.
fn start_logging() {
    let filter = EnvFilter::try_from_default_env().unwrap_or_else(|_| EnvFilter::new("info,sqlx=error"));
    let colours = std::io::IsTerminal::is_terminal(&std::io::stderr());
    tracing_subscriber::fmt()
        .with_env_filter(filter)
        .with_target(false)
        .with_ansi(colours)
        .with_writer(std::io::stderr)
        .init();
}
