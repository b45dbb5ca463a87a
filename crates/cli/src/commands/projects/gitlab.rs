//! `pacegate gitlab`.

use std::path::PathBuf;

use anyhow::Result;
use clap::builder::BoolishValueParser;
use pacegate_api::{Client, GitLabLink, NewGitLabLink};

use super::github::{read_secret, why_unsent};
use crate::commands::name_of;
use crate::output::Output;

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    /// Take a project's webhooks from GitLab, and post statuses there; run it again to change the token
    Connect {
        #[command(flatten)]
        of: Of,
        /// A file with a project access token that has the scope `api` and the role Maintainer
        #[arg(long, value_name = "FILE")]
        access_token_file: PathBuf,
        /// A file with the webhook's secret token or signing token [default: a new secret token, which is printed]
        #[arg(long, value_name = "FILE")]
        webhook_secret_file: Option<PathBuf>,
        /// GitLab's address [default: the host of the project's repository]
        #[arg(long, value_name = "URL")]
        site: Option<String>,
        /// The project on GitLab [default: the path of its repository]
        #[arg(long, value_name = "GROUP/NAME")]
        path: Option<String>,
        /// Where people open the dashboard [default: the server's address]
        #[arg(long, value_name = "URL")]
        dashboard_url: Option<String>,
        /// Let a pass on a `software` host through a merge
        #[arg(long, value_name = "BOOL", num_args = 0..=1, default_missing_value = "true", value_parser = BoolishValueParser::new())]
        allow_software: Option<bool>,
    },
    /// Show a project's place on GitLab, and what is waiting to be sent
    Status(Of),
    /// Forget a project's token and webhook secret
    Disconnect(Of),
}

#[derive(clap::Args)]
pub(crate) struct Of {
    #[arg(value_parser = name_of("project"))]
    project: String,
}

pub(crate) fn run(command: Command, client: Client, out: Output) -> Result<u8> {
    let route = |of: &Of| format!("projects/{}/gitlab", of.project);
    let link: GitLabLink = match command {
        Command::Connect {
            of,
            access_token_file,
            webhook_secret_file,
            site,
            path,
            dashboard_url,
            allow_software,
        } => {
            let new = NewGitLabLink {
                token: read_secret(access_token_file)?,
                site,
                path,
                webhook_secret: webhook_secret_file.map(read_secret).transpose()?,
                dashboard_url,
                allows_software: allow_software,
            };
            client.put(&route(&of), &new)?
        }
        Command::Status(of) => client.get(&route(&of))?,
        Command::Disconnect(of) => {
            client.delete(&route(&of))?;
            return out
                .show(&serde_json::json!({ "disconnected": of.project }), || "Disconnected.".to_owned());
        }
    };
    out.show(&link, || describe(&link))
}

fn describe(link: &GitLabLink) -> String {
    let mut lines = vec![
        format!("Statuses go to {}. It needs this webhook, at {0}/-/hooks:", link.web_url),
        format!("  URL           {}", link.webhook_url),
        "  Triggers      Push events, Comments, Merge request events, Pipeline events".to_owned(),
    ];
    lines.extend(
        link.webhook_secret.iter().map(|secret| format!("  Secret token  {secret}  (shown only now)")),
    );
    lines.extend(link.unsent.iter().filter_map(why_unsent).map(|why| format!("warning: {why}")));
    lines.join("\n")
}
