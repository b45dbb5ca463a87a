//! Servers on one private Postgres, which has the settings that `pacegate up` gives it.

use std::process::Command;

use pacegate_api::Client;
use pacegate_store::postgres::cluster::PrivateCluster;

use pacegate_testkit::*;

pub(crate) struct Site {
    /// The first has the cluster in its folder.
    pub servers: Vec<Lab>,
    cluster: PrivateCluster,
    flags: &'static str,
}

impl Site {
    pub(crate) fn start(servers: usize, flags: &'static str) -> Self {
        let servers: Vec<Lab> = (0..servers).map(|_| Lab::stopped()).collect();
        let cluster = PrivateCluster::start(&servers[0].path("data/postgres")).unwrap();
        let mut site = Self { servers, cluster, flags };
        site.start_servers();
        site
    }

    pub(crate) fn start_servers(&mut self) {
        for lab in &mut self.servers {
            let mut command = lab.command(&format!("server {}", self.flags));
            command.env("DATABASE_URL", self.cluster.url());
            lab.launch(command);
        }
    }

    pub(crate) fn lab(&self) -> &Lab {
        &self.servers[0]
    }

    pub(crate) fn admin(&self, server: usize) -> Client {
        let lab = &self.servers[server % self.servers.len()];
        Client::new(&lab.url, Some(lab.token())).unwrap()
    }

    /// For another thread to run.
    pub(crate) fn psql(&self, statement: &str) -> Command {
        let mut psql = Command::new("psql");
        psql.args(["-X", &self.cluster.url(), "-c", statement]);
        psql
    }

    #[track_caller]
    pub(crate) fn number(&self, query: &str) -> f64 {
        self.lab().sql(query).parse().unwrap()
    }

    /// `field` is `VmRSS` for the first server's resident memory now, or `VmHWM` for its peak.
    pub(crate) fn mebibytes(&self, field: &str) -> f64 {
        let status = read(format!("/proc/{}/status", self.lab().daemon.as_ref().unwrap().0.id()));
        let line = status.lines().find(|line| line.starts_with(field)).unwrap();
        line.split_whitespace().nth(1).unwrap().parse::<f64>().unwrap() / 1024.0
    }

    /// Waits until change detection has seen every result.
    pub(crate) fn settle(&self) {
        eventually("the hunt", || (self.number("SELECT count(*) FROM stale_series") == 0.0).then_some(()));
    }
}

impl Drop for Site {
    fn drop(&mut self) {
        self.servers.iter_mut().for_each(|lab| _ = lab.stop());
        self.cluster.stop().ok();
    }
}
