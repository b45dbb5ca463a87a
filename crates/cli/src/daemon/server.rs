//! `pacegate server`, and the start-up that `up` shares with it.

use std::fs::{self, File};
use std::io::Write;
use std::net::{Ipv4Addr, Ipv6Addr};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, bail};
use pacegate_api::Role;
use pacegate_github::WebhookSecret;
use pacegate_store::PgPool;
use pacegate_store::tokens::{self, Bearer, Kind};
use tokio::net::TcpListener;
use tokio::signal::unix::{SignalKind, signal};
use tokio_util::sync::CancellationToken;

use crate::output::print;

pub(super) const SECRET_VARIABLE: &str = "PACEGATE_GITHUB_WEBHOOK_SECRET";

#[derive(clap::Args)]
pub(crate) struct Server {
    /// The folder for the service's own files
    #[arg(long, value_name = "DIR", default_value = ".pacegate")]
    pub(super) data: PathBuf,
    /// The address to serve on
    #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:7260")]
    listen: String,
    /// An existing Postgres; without one, `up` runs a private cluster
    #[arg(long, value_name = "URL", env = "DATABASE_URL", hide_env_values = true)]
    database_url: Option<String>,
    /// Let anyone who can reach the server read it, without a login
    #[arg(long)]
    public_read: bool,
    /// How long a job waits when no host has what its target needs
    #[arg(long, value_name = "TIME", default_value = "30s")]
    unknown_label_wait: humantime::Duration,
    /// How long other hosts leave a job to the one that its series was measured on
    #[arg(long, value_name = "TIME", default_value = "10m")]
    affinity_wait: humantime::Duration,
    /// How long a host may be silent before it is offline and loses its job
    #[arg(long, value_name = "TIME", default_value = "60s", value_parser = time_from(3))]
    host_timeout: Duration,
    /// How often to ask GitHub for deliveries that did not arrive
    #[arg(long, value_name = "TIME", default_value = "30s", value_parser = time_from(1))]
    github_poll: Duration,
}

/// A server that has its port, its database and its secrets, and has yet to serve.
pub(super) struct Ready {
    listener: TcpListener,
    pub options: pacegate_server::Options,
    /// An address at which this machine reaches it.
    pub url: String,
    pub admin_token: String,
    admin: Bearer,
    pub shutdown: CancellationToken,
}

impl Server {
    pub(crate) fn run(mut self) -> Result<u8> {
        super::start_logging();
        let database_url =
            self.database_url().context("set DATABASE_URL, or use `pacegate up` for a private Postgres")?;
        let _claim = self.claim_data_folder()?;
        tokio::runtime::Runtime::new()?.block_on(async {
            let ready = self.prepare(&database_url).await?;
            print(&ready.welcome(&self.data, "/").await?)?;
            ready.serve().await
        })?;
        Ok(0)
    }

    pub(super) fn database_url(&self) -> Option<String> {
        self.database_url.clone().filter(|url| !url.is_empty())
    }

    /// Creates the folder, and keeps other daemons out of it while the returned file is open.
    pub(super) fn claim_data_folder(&mut self) -> Result<File> {
        let created = fs::DirBuilder::new().recursive(true).mode(0o700).create(&self.data);
        let claim = created.and_then(|()| File::create(self.data.join("server.lock")));
        let claim = claim.with_context(|| format!("cannot write to {}", self.data.display()))?;
        self.data = self.data.canonicalize()?;
        if claim.try_lock().is_err() {
            bail!("another pacegate is using {}", self.data.display());
        }
        Ok(claim)
    }

    pub(super) async fn prepare(&self, database_url: &str) -> Result<Ready> {
        let shutdown = on_signals()?;
        let db = pacegate_store::connect(database_url).await?;
        let (admin_token, admin) =
            token_in_file(&db, &self.data.join("admin.token"), "admin", Role::Admin).await?;
        let options = pacegate_server::Options {
            db,
            mirrors: self.data.join("mirrors"),
            webhook_secret: self.webhook_secret()?,
            public_read: self.public_read,
            timing: pacegate_server::Timing {
                unsuitable_wait: *self.unknown_label_wait,
                affinity_wait: *self.affinity_wait,
                host_timeout: self.host_timeout,
                github_poll: self.github_poll,
            },
        };
        let listener = TcpListener::bind(&self.listen)
            .await
            .with_context(|| format!("cannot listen on {}; --listen names another address", self.listen))?;
        let mut address = listener.local_addr()?;
        if address.ip().is_unspecified() {
            address.set_ip(if address.is_ipv4() {
                Ipv4Addr::LOCALHOST.into()
            } else {
                Ipv6Addr::LOCALHOST.into()
            });
        }
        Ok(Ready { listener, options, url: format!("http://{address}"), admin_token, admin, shutdown })
    }

    fn webhook_secret(&self) -> Result<WebhookSecret> {
        if let Ok(secret) = std::env::var(SECRET_VARIABLE) {
            return WebhookSecret::new(secret)
                .with_context(|| format!("{SECRET_VARIABLE} is empty, which anyone could sign with"));
        }
        let file = self.data.join("webhook.secret");
        if !file.exists() {
            write_private(&file, &tokens::random_secret())?;
        }
        WebhookSecret::new(fs::read_to_string(&file)?.trim().to_owned())
            .with_context(|| format!("{} is empty", file.display()))
    }
}

impl Ready {
    /// The link comes first, so that the first URL printed is the one to open.
    pub(super) async fn welcome(&self, data: &Path, landing_page: &str) -> Result<String> {
        let code = tokens::derive(&self.options.db, Kind::Login, &self.admin).await?;
        let next = if landing_page == "/" { String::new() } else { format!("&next={landing_page}") };
        let (url, token_file) = (&self.url, data.join("admin.token"));
        Ok(format!(
            "\npacegate is ready. This link signs you in, once:\n\n    {url}/login?code={code}{next}\n\n\
             For the command line:\n\n    export PACEGATE_URL={url} PACEGATE_TOKEN=\"$(cat '{}')\"\n\n",
            token_file.display()
        ))
    }

    pub(super) async fn serve(self) -> Result<()> {
        pacegate_server::serve(self.listener, self.options, self.shutdown).await
    }
}

/// The token in the file, replaced by a new one if the file is missing or its token is not in force.
pub(super) async fn token_in_file(
    db: &PgPool,
    file: &Path,
    name: &str,
    role: Role,
) -> Result<(String, Bearer)> {
    let token = fs::read_to_string(file).unwrap_or_default().trim().to_owned();
    if let Some(bearer) =
        tokens::authenticate(db, Kind::Api, &token).await?.filter(|bearer| bearer.role == role)
    {
        return Ok((token, bearer));
    }
    let issued = tokens::create(db, name, role).await?;
    write_private(file, &issued.token)?;
    Ok((issued.token, Bearer { token_id: issued.id, name: name.to_owned(), role, projects: None }))
}

fn time_from(least_seconds: u64) -> impl Fn(&str) -> Result<Duration> + Clone {
    move |text| {
        let time = humantime::parse_duration(text)?;
        anyhow::ensure!(
            (least_seconds..=86_400).contains(&time.as_secs()),
            "expected {least_seconds}s to 24h"
        );
        Ok(time)
    }
}

fn write_private(file: &Path, line: &str) -> Result<()> {
    let opened = File::options().write(true).create(true).truncate(true).mode(0o600).open(file);
    opened
        .and_then(|mut opened| writeln!(opened, "{line}"))
        .with_context(|| format!("cannot write {}", file.display()))
}

fn on_signals() -> Result<CancellationToken> {
    let shutdown = CancellationToken::new();
    for kind in [SignalKind::interrupt(), SignalKind::terminate()] {
        let (mut signals, shutdown) = (signal(kind)?, shutdown.clone());
        tokio::spawn(async move {
            signals.recv().await;
            shutdown.cancel();
        });
    }
    Ok(shutdown)
}
