//! `pacegate delivery`, `token` and `login`.

use anyhow::Result;
use pacegate_api::{self as api, IssuedToken, LoginLink, NewToken, Role};

use super::{Connected, Connection};
use crate::output::{Output, progress, table};

pub(crate) type Delivery = Connected<DeliveryCommand>;

#[derive(clap::Subcommand)]
pub(crate) enum DeliveryCommand {
    /// List the latest hundred deliveries
    List,
}

impl Delivery {
    pub(crate) fn run(self, out: Output) -> Result<u8> {
        let DeliveryCommand::List = self.command;
        let deliveries: Vec<api::Delivery> = self.connection.client()?.get("deliveries")?;
        let row = |delivery: &api::Delivery| {
            let jobs: String = delivery.job_ids.iter().map(|id| format!(" #{id}")).collect();
            let received = delivery.received_at.format("%F %T").to_string();
            [
                received,
                delivery.id.clone(),
                delivery.state.to_string(),
                delivery.message.clone().unwrap_or_default() + &jobs,
            ]
        };
        let empty = "No deliveries yet; point a GitHub App's webhook at /github/webhook.";
        out.show(&deliveries, || {
            table(["RECEIVED (UTC)", "DELIVERY", "STATE", "DETAIL"], deliveries.iter().map(row), empty)
        })
    }
}

pub(crate) type Token = Connected<TokenCommand>;

#[derive(clap::Subcommand)]
pub(crate) enum TokenCommand {
    /// Make a token and print it, once
    Create {
        name: String,
        /// `viewer`, `submitter`, `agent` or `admin`
        #[arg(long)]
        role: Role,
    },
    /// List the tokens in force
    List,
    /// Revoke a token, and the browser sessions that came from it
    Revoke { id: i64 },
}

impl Token {
    pub(crate) fn run(self, out: Output) -> Result<u8> {
        let client = self.connection.client()?;
        match self.command {
            TokenCommand::Create { name, role } => {
                let issued: IssuedToken = client.post("tokens", &NewToken { name, role })?;
                progress(&format!(
                    "Token {} has the {role} role. Keep it now: it cannot be shown again.",
                    issued.id
                ));
                out.show(&issued, || issued.token.clone())
            }
            TokenCommand::List => {
                let tokens: Vec<api::Token> = client.get("tokens")?;
                let row =
                    |token: &api::Token| [token.id.to_string(), token.name.clone(), token.role.to_string()];
                out.show(&tokens, || table(["ID", "NAME", "ROLE"], tokens.iter().map(row), ""))
            }
            TokenCommand::Revoke { id } => {
                client.delete(&format!("tokens/{id}"))?;
                out.show(&serde_json::json!({ "revoked": id }), || format!("Token {id} is revoked."))
            }
        }
    }
}

pub(crate) fn login(connection: &Connection, out: Output) -> Result<u8> {
    let client = connection.client()?;
    let link: LoginLink = client.post("login-links", &())?;
    let url = format!("{}{}", client.url(), link.path);
    out.show(&serde_json::json!({ "url": url }), || url.clone())
}
