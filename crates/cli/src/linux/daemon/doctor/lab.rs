//! What the running server says.

use std::time::Duration;

use anyhow::{Result, ensure};
use chrono::{TimeDelta, Utc};
use pacegate_agent::Credentials;
use pacegate_api::{self as api, Alert, Client, ClientError, GitHubStatus, Role, Token};

use super::{Doctor, Findings, Part};

const PATIENCE: Duration = Duration::from_secs(30);
/// GitHub refuses an App's token from a clock that is further off.
const MOST_DRIFT: TimeDelta = TimeDelta::seconds(60);
const EXPIRES_SOON: TimeDelta = TimeDelta::days(14);

pub(super) fn check(doctor: &Doctor, found: &mut Findings) {
    if let Err(error) = ask(doctor, found) {
        found.require("server", Err(error));
    }
}

/// As the daemon would connect, or for a server as its admin.
fn client(doctor: &Doctor) -> Result<Client> {
    let (data, given) = (&doctor.server.database.data, &doctor.connection);
    if doctor.serves() {
        let token = std::fs::read_to_string(data.join("admin.token")).ok();
        return Ok(Client::new(&doctor.server.own_url(), token)?);
    }
    match Credentials::saved_in(data)?.filter(|_| doctor.part == Part::Agent) {
        Some(Credentials { url, token, .. }) => {
            Ok(Client::new(given.url.as_ref().unwrap_or(&url), Some(token))?)
        }
        None => given.client(),
    }
}

fn ask(doctor: &Doctor, found: &mut Findings) -> Result<()> {
    let client = client(doctor)?.with_patience(PATIENCE);
    let status: api::Status = match client.get("status") {
        Err(ClientError::Unreachable { url, .. }) if doctor.serves() => {
            found.warn("server", format!("nothing answers at {url}; start it, and run this again"));
            return Ok(());
        }
        Err(error @ ClientError::Unreachable { .. }) => anyhow::bail!("{error}; check --url or PACEGATE_URL"),
        Err(error) if doctor.part == Part::Agent => {
            anyhow::bail!("{error}; `pacegate host enrol NAME` makes a new one")
        }
        answer => answer?,
    };
    ensure!(
        doctor.part != Part::Agent || status.role.includes(Role::Agent),
        "`{}` has the {} role; `pacegate host enrol NAME` makes an agent's token",
        status.caller,
        status.role
    );
    found.ok(
        "server",
        format!("{} is {}, and knows `{}` as {}", client.url(), status.version, status.caller, status.role),
    );
    if let (Part::Agent, Err(why)) = (doctor.part, api::check_versions(&status.version, api::VERSION)) {
        found.problem("version", why);
    } else if status.version != api::VERSION {
        found.warn("version", format!("this program is {}; upgrade the older, and restart it", api::VERSION));
    }
    let drift = (Utc::now() - status.time).abs();
    if drift > MOST_DRIFT {
        found.warn("clock", format!("{} s from the server's; turn on NTP on both", drift.num_seconds()));
    }
    if status.role == Role::Admin {
        ask_as_admin(&client, found)?;
    }
    Ok(())
}

fn ask_as_admin(client: &Client, found: &mut Findings) -> Result<()> {
    for Alert { subject, message } in client.get::<Vec<Alert>>("alerts")? {
        found.problem("lab", format!("{subject} {message}"));
    }
    for token in client.get::<Vec<Token>>("tokens")? {
        if let Some(then) = token.expires_at.filter(|then| *then < Utc::now() + EXPIRES_SOON) {
            let (name, id, day) = (token.name, token.id, then.date_naive());
            found.warn(
                "tokens",
                format!("`{name}` ends on {day}; make another, then `pacegate token revoke {id}`"),
            );
        }
    }
    let github: GitHubStatus = client.get("github")?;
    let of_installations = github.installations.into_iter().flat_map(|installation| installation.problems);
    let of_checks = github.unsent.into_iter().find_map(|unsent| unsent.problem);
    let of_polling = github.app.and_then(|app| app.poll_problem);
    for problem in github.problem.into_iter().chain(of_installations).chain(of_checks).chain(of_polling) {
        found.problem("github", format!("{problem}; see {}/github", client.url()));
    }
    Ok(())
}
