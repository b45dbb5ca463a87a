//! `pacegate up`: the server, with a private Postgres below it and an agent beside it.

use std::process::Stdio;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use pacegate_api::Role;
use pacegate_core::profile::Profile;

use pacegate_store::cluster::Cluster;
use tokio::process::Command;
use tokio::time::sleep;
use tokio_util::sync::CancellationToken;

use super::agent::HostArgs;
use super::example;
use super::server::{SECRET_VARIABLE, Server, token_in_file};

const RESTART_PAUSE: Duration = Duration::from_secs(3);

#[derive(clap::Args)]
pub(crate) struct Up {
    #[command(flatten)]
    server: Server,
    #[command(flatten)]
    host: HostArgs,
    /// Add an example project and measure its commits; makes `software` the default profile
    #[arg(long)]
    example: bool,
}

impl Up {
    pub(crate) fn run(mut self) -> Result<u8> {
        super::start_logging();
        let _claim = self.server.claim_data_folder()?;
        if self.example {
            self.host.profile.profile.get_or_insert(Profile::Software.to_string());
        }
        // Here, or the agent would only fail and be started again.
        self.host.profile.rules()?;
        self.host.projects_file.get_or_insert(self.server.data.join("projects.toml"));
        tracing::warn!(
            "jobs run as this user and can read the service's files; add only repositories that you trust"
        );

        let runtime = tokio::runtime::Runtime::new()?;
        if let Some(url) = self.server.database_url() {
            return runtime.block_on(self.serve(&url, None)).map(|()| 0);
        }
        let cluster = Arc::new(Cluster::start(&self.server.data.join("postgres"))?);
        let served = runtime.block_on(self.serve(&cluster.url(), Some(cluster.clone())));
        runtime.shutdown_timeout(Duration::from_secs(5));
        served.and(cluster.stop()).map(|()| 0)
    }

    async fn serve(&self, database_url: &str, cluster: Option<Arc<Cluster>>) -> Result<()> {
        let data = &self.server.data;
        let ready = self.server.prepare(database_url).await?;
        let (db, shutdown) = (ready.options.db.clone(), ready.shutdown.clone());
        let token_file = data.join("agent.token");
        token_in_file(&db, &token_file, "local-agent", Role::Agent).await?;

        let mut agent = Command::new("/proc/self/exe");
        agent
            .arg0("pacegate")
            .args(["agent", "--exit-with-stdin", "--url", &ready.url])
            .args(self.host.to_flags());
        agent.arg("--data").arg(data.join("agent")).arg("--token-file").arg(token_file);
        agent
            .env_remove("DATABASE_URL")
            .env_remove("PACEGATE_TOKEN")
            .env_remove(SECRET_VARIABLE)
            .stdin(Stdio::piped());
        if let Some(cluster) = cluster {
            tokio::spawn(shutdown.clone().run_until_cancelled_owned(keep_postgres_running(cluster)));
        }

        let example = example::Setup {
            data: data.to_owned(),
            url: ready.url.clone(),
            admin_token: ready.admin_token.clone(),
            secret: ready.options.webhook_secret.clone(),
        };
        let start_up = async {
            if self.example {
                tokio::task::spawn_blocking(move || example.dispatch())
                    .await?
                    .context("the example could not be set up")?;
            }
            Ok(())
        };
        let landing_page =
            if self.example { format!("/projects/{}", example::PROJECT) } else { "/".to_owned() };
        let welcome = ready.welcome(data, &landing_page).await?;
        let greet = async { start_up.await.and_then(|()| crate::output::print(&welcome)) };
        tokio::try_join!(ready.serve(), keep_agent_running(agent, &shutdown), greet)?;
        Ok(())
    }
}

/// The agent exits when its standard input closes, so it goes with us however we end.
async fn keep_agent_running(mut command: Command, shutdown: &CancellationToken) -> Result<()> {
    while !shutdown.is_cancelled() {
        let mut agent = command.spawn().context("cannot start the agent")?;
        let lifeline = agent.stdin.take();
        let ended = shutdown.run_until_cancelled(agent.wait()).await;
        drop(lifeline);
        let status = agent.wait().await?;
        if ended.is_some() && shutdown.run_until_cancelled(sleep(RESTART_PAUSE)).await.is_some() {
            tracing::warn!(%status, "the agent stopped; starting it again");
        }
    }
    Ok(())
}

async fn keep_postgres_running(cluster: Arc<Cluster>) {
    loop {
        sleep(Duration::from_secs(20)).await;
        if cluster.has_ended()
            && let Err(error) = tokio::task::block_in_place(|| cluster.ensure_running())
        {
            tracing::error!("{error:#}");
        }
    }
}
