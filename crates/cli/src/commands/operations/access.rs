//! `pacegate token`, `login` and `audit`.

use anyhow::Result;
use chrono::Utc;
use pacegate_api::{
    self as api, AuditEntry, AuditFilter, AuditId, Client, IssuedToken, LoginLink, NewToken, Role,
};

use crate::commands::{Connection, name_of};
use crate::output::{Output, progress, table};

#[derive(clap::Subcommand)]
pub(crate) enum TokenCommand {
    /// Make a token and print it, once
    Create {
        name: String,
        /// `viewer`, `submitter`, `agent` or `admin`
        #[arg(long)]
        role: Role,
        /// Limit a viewer or a submitter to this project; repeatable
        #[arg(long = "project", value_name = "NAME", value_delimiter = ',', value_parser = name_of("project"))]
        projects: Vec<String>,
        /// How long it lasts, such as `90d` [default: until it is revoked]
        #[arg(long, value_name = "TIME")]
        expires_in: Option<humantime::Duration>,
    },
    /// List the tokens that have not been revoked
    List,
    /// Revoke a token, and the browser sessions that came from it
    Revoke { id: i64 },
}

#[derive(clap::Args)]
pub(crate) struct Audit {
    /// Only this token's name or GitHub login
    #[arg(long, value_name = "NAME")]
    actor: Option<String>,
    /// Only entries older than this one
    #[arg(long, value_name = "ID")]
    before: Option<AuditId>,
    #[command(flatten)]
    connection: Connection,
}

pub(crate) fn token(command: TokenCommand, client: Client, out: Output) -> Result<u8> {
    match command {
        TokenCommand::Create { name, role, projects, expires_in } => {
            let projects = Some(projects).filter(|projects| !projects.is_empty());
            let new =
                NewToken { name, role, projects, expires_in_seconds: expires_in.map(|time| time.as_secs()) };
            let issued: IssuedToken = client.post("tokens", &new)?;
            progress(&format!(
                "Token {} has the {role} role. Keep it now: it cannot be shown again.",
                issued.id
            ));
            out.show(&issued, || issued.token.clone())
        }
        TokenCommand::List => {
            let tokens: Vec<api::Token> = client.get("tokens")?;
            let header = ["ID", "NAME", "ROLE", "PROJECTS", "EXPIRES (UTC)"];
            out.show(&tokens, || table(header, tokens.iter().map(token_row), ""))
        }
        TokenCommand::Revoke { id } => {
            client.delete(&format!("tokens/{id}"))?;
            out.show(&serde_json::json!({ "revoked": id }), || format!("Token {id} is revoked."))
        }
    }
}

fn token_row(token: &api::Token) -> [String; 5] {
    let expiry = token.expires_at.map_or("never".to_owned(), |then| {
        format!("{}{}", then.format("%F %R"), if then <= Utc::now() { " (expired)" } else { "" })
    });
    let projects = token.projects.as_ref().map_or("all".to_owned(), |projects| projects.join(", "));
    [token.id.to_string(), token.name.clone(), token.role.to_string(), projects, expiry]
}

impl Audit {
    pub(crate) fn run(self, out: Output) -> Result<u8> {
        let filter = AuditFilter { actor: self.actor, before: self.before };
        let entries: Vec<AuditEntry> = self.connection.client()?.query("audit", &filter)?;
        let row = |entry: &AuditEntry| {
            [
                entry.id.to_string(),
                entry.at.format("%F %T").to_string(),
                entry.actor.clone(),
                entry.address.clone(),
                entry.action.clone(),
                entry.answer().to_owned(),
                entry.detail.clone().unwrap_or_default(),
            ]
        };
        let header = ["ID", "WHEN (UTC)", "WHO", "FROM", "WHAT", "ANSWER", "DETAIL"];
        out.show(&entries, || table(header, entries.iter().map(row), "No entries."))
    }
}

pub(crate) fn login(connection: &Connection, out: Output) -> Result<u8> {
    let client = connection.client()?;
    let link: LoginLink = client.post("login-links", &())?;
    let url = format!("{}{}", client.url(), link.path);
    out.show(&serde_json::json!({ "url": url }), || url.clone())
}
