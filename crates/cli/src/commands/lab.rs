//! `pacegate host`, `delivery`, `token` and `login`.

use anyhow::Result;
use pacegate_api::{self as api, IssuedToken, LoginLink, NewToken, Role};
use pacegate_core::profile::Profile;
use pacegate_runner::Display;

use super::{Connected, Connection};
use crate::output::{Output, progress, table};

pub(crate) type Host = Connected<HostCommand>;

#[derive(clap::Subcommand)]
pub(crate) enum HostCommand {
    /// List the lab's hosts
    List,
    /// Fingerprint this machine, with no server; exits 1 if it does not qualify
    Check {
        /// `reference` or `software`
        #[arg(long, default_value = "reference")]
        profile: Profile,
        /// Hold the software profile to the rule on load too
        #[arg(long)]
        strict: bool,
    },
}

impl Host {
    pub(crate) fn run(self, out: Output) -> Result<u8> {
        let HostCommand::Check { profile, strict } = self.command else {
            let hosts: Vec<api::Host> = self.connection.client()?.get("hosts")?;
            let row = |host: &api::Host| {
                let doing =
                    host.job_id.zip(host.phase.as_ref()).map(|(job, phase)| format!("job {job}: {phase}"));
                let detail = doing.or(host.failures.first().cloned()).unwrap_or_default();
                [
                    host.name.clone(),
                    host.health.to_string(),
                    host.profile.to_string(),
                    host.labels.join(","),
                    detail,
                ]
            };
            let empty = "No hosts yet; start `pacegate agent` on one.";
            return out.show(&hosts, || {
                table(["HOST", "HEALTH", "PROFILE", "LABELS", "DETAIL"], hosts.iter().map(row), empty)
            });
        };
        let host = pacegate_host::qualify(&Display::open(profile).session, profile, strict);
        out.show(&host, || {
            let facts = host.fingerprint.0.iter().map(|(name, fact)| [name.clone(), fact.to_string()]);
            let failures: String = host.failures.iter().map(|failure| format!("\n  - {failure}")).collect();
            let verdict = if host.qualified { "Qualified" } else { "NOT qualified" };
            format!("{}\n{verdict} as a {profile} host{failures}", table(["FACT", "VALUE"], facts, ""))
        })?;
        Ok(u8::from(!host.qualified))
    }
}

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
