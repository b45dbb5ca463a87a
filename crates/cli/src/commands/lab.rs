//! `pacegate delivery`, `token` and `login`.

use anyhow::Result;
use pacegate_api::{self as api, DeliveryFilter, DeliveryState, IssuedToken, LoginLink, NewToken, Role};

use super::{Connected, Connection, name_of};
use crate::output::{Output, progress, table};

pub(crate) type Delivery = Connected<DeliveryCommand>;

#[derive(clap::Subcommand)]
pub(crate) enum DeliveryCommand {
    /// List a hundred deliveries, newest first
    List {
        /// Only `pending`, `accepted`, `noted`, `ignored`, `rejected` or `refused` ones
        #[arg(long)]
        state: Option<DeliveryState>,
        /// Only those older than this number
        #[arg(long, value_name = "NUMBER")]
        before: Option<i64>,
    },
    /// Act on a delivery again; it makes no job that it has made before
    Replay {
        /// Its id, as GitHub shows it
        #[arg(value_parser = name_of("delivery"))]
        id: String,
    },
}

impl Delivery {
    pub(crate) fn run(self, out: Output) -> Result<u8> {
        let client = self.connection.client()?;
        match self.command {
            DeliveryCommand::List { state, before } => {
                let deliveries: Vec<api::Delivery> =
                    client.query("deliveries", &DeliveryFilter { state, before })?;
                out.show(&deliveries, || describe(&deliveries))
            }
            DeliveryCommand::Replay { id } => {
                let delivery: api::Delivery = client.post(&format!("deliveries/{id}/replay"), &())?;
                out.show(&delivery, || {
                    format!("Delivery {id} is queued again; `pacegate delivery list` says what comes of it.")
                })
            }
        }
    }
}

fn describe(deliveries: &[api::Delivery]) -> String {
    let row = |delivery: &api::Delivery| {
        let jobs: String = delivery.job_ids.iter().map(|id| format!(" #{id}")).collect();
        [
            delivery.number.to_string(),
            delivery.received_at.format("%F %T").to_string(),
            delivery.id.clone(),
            delivery.kind(),
            delivery.state.to_string(),
            delivery.message.clone().unwrap_or_default() + &jobs,
        ]
    };
    let header = ["NUMBER", "RECEIVED (UTC)", "DELIVERY", "EVENT", "STATE", "DETAIL"];
    table(
        header,
        deliveries.iter().map(row),
        "No deliveries; they come once the GitHub App is set up, at /github.",
    )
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
