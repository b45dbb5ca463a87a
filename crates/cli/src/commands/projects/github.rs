//! `pacegate github`.

use std::path::PathBuf;

use anyhow::{Context, Result};
use pacegate_api::{Client, GitHubStatus, NewApp, Unsent};
use pacegate_local::config::read_at_most;

use crate::output::{Output, progress, table};

const MAX_SECRET_BYTES: u64 = 16 << 10;

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    /// Show the App, its repositories, and what is waiting to be sent
    Status,
    /// Connect an App that exists already; the dashboard's GitHub page creates a new one
    Connect {
        /// The number on the App's settings page
        #[arg(long, value_name = "ID")]
        app_id: i64,
        /// The App's .pem file
        #[arg(long = "private-key-file", alias = "private-key", value_name = "FILE")]
        private_key: PathBuf,
        /// A file with the App's webhook secret, if it is not the server's own
        #[arg(long = "webhook-secret-file", alias = "webhook-secret", value_name = "FILE")]
        webhook_secret: Option<PathBuf>,
        /// A file with a client secret, for signing in with GitHub
        #[arg(long = "client-secret-file", alias = "client-secret", value_name = "FILE")]
        client_secret: Option<PathBuf>,
        /// An Enterprise Server's address
        #[arg(long, value_name = "URL", default_value = "https://github.com")]
        site: String,
        /// Where people open the dashboard [default: the server's address]
        #[arg(long, value_name = "URL")]
        dashboard_url: Option<String>,
    },
}

pub(crate) fn run(command: Command, client: Client, out: Output) -> Result<u8> {
    let status: GitHubStatus = match command {
        Command::Status => client.get("github")?,
        Command::Connect { app_id, private_key, webhook_secret, client_secret, site, dashboard_url } => {
            let new = NewApp {
                site,
                app_id,
                private_key: read_secret(private_key)?,
                webhook_secret: webhook_secret.map(read_secret).transpose()?,
                client_secret: client_secret.map(read_secret).transpose()?,
                dashboard_url: dashboard_url.unwrap_or(client.url().to_owned()),
            };
            client.put("github", &new)?
        }
    };
    out.show(&status, || describe(&status, client.url()))
}

pub(super) fn read_secret(file: PathBuf) -> Result<String> {
    read_at_most(&file, MAX_SECRET_BYTES).with_context(|| format!("cannot read {}", file.display()))
}

fn describe(status: &GitHubStatus, url: &str) -> String {
    let Some(app) = &status.app else {
        return format!("No App yet. Create one at {url}/github, or use `pacegate github connect`.");
    };
    let repositories = status.installations.iter().flat_map(|installation| &installation.repositories);
    let rows = repositories
        .map(|repository| [repository.name.clone(), repository.project.clone().unwrap_or("-".into())]);
    let empty = format!("It sees no repository; install it at {}\n", app.install_url);
    let repositories = table(["REPOSITORY", "PROJECT"], rows, &empty);
    let (slug, id, warnings) = (&app.slug, app.app_id, warnings(status).join("\n"));
    format!(
        "App {slug} (id {id}) on {}, linking to {}\n{repositories}{warnings}",
        app.site, app.dashboard_url
    )
}

/// For after a change that may need more of the App than it has.
pub(super) fn warn_of_problems(client: &Client) -> Result<()> {
    warnings(&client.get("github")?).iter().for_each(|warning| progress(warning));
    Ok(())
}

fn warnings(status: &GitHubStatus) -> Vec<String> {
    let of_polling = status.app.iter().flat_map(|app| &app.poll_problem);
    let of_installations = status.installations.iter().flat_map(|installation| {
        installation.problems.iter().map(|problem| format!("{}: {problem}", installation.account))
    });
    let unsent = status.unsent.iter().filter_map(why_unsent);
    let problems = status.problem.iter().chain(of_polling).cloned().chain(of_installations).chain(unsent);
    problems.map(|problem| format!("warning: {problem}")).collect()
}

pub(super) fn why_unsent(unsent: &Unsent) -> Option<String> {
    Some(format!(
        "{} {} is not reported yet: {}",
        unsent.project,
        unsent.sha.short(),
        unsent.problem.as_ref()?
    ))
}
