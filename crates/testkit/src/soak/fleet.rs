//! Two servers, three agents and Postgres, each started again when it is due, as a service manager would.

use std::fs::{self, File};
use std::path::PathBuf;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use pacegate_store::postgres::cluster::PrivateCluster;
use rustix::process::Signal;

use super::neighbours::{Neighbours, SMALL_DISK};
use super::orders::Desk;
use super::relay::{Peer, Relay};
use super::volumes::{OF_AGENT, OF_POSTGRES, Volumes};
use crate::github::{APP_ID, GitHub, KEY, SECRET};
use crate::*;

pub(super) const SERVERS: usize = 2;
pub(super) const AGENTS: usize = 3;
pub(super) const HOST_TIMEOUT: Duration = Duration::from_secs(9);

/// What a fault has taken away.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Part {
    Server(usize),
    Agent(usize),
    Postgres,
    PostgresLink,
    AgentLink(usize),
    Disk(&'static str),
}

pub(super) struct Fleet {
    servers: [Option<Process>; SERVERS],
    agents: [Option<Process>; AGENTS],
    pub agent_links: [Relay; AGENTS],
    pub postgres_link: Relay,
    pub outages: Vec<(Part, Instant)>,
    /// Daemons that ended without being killed, once they had been running.
    pub collapses: Vec<String>,
    /// Set once the lab is up.
    pub neighbours: Option<Neighbours>,
    pub github: Arc<GitHub>,
    pub postgres_folder: PathBuf,
    pub volumes: Volumes,
    addresses: Arc<Mutex<Vec<Option<String>>>>,
    agent_tokens: Vec<String>,
    postgres: PrivateCluster,
    _front: Relay,
    pub lab: Lab,
}

impl Fleet {
    pub(super) fn start() -> Self {
        let mut lab = Lab::stopped();
        let volumes = Volumes::mount_in(&lab.path(""));
        let postgres_folder = volumes.path(OF_POSTGRES).join("postgres");
        let postgres = PrivateCluster::start(&postgres_folder).unwrap();
        // Where the lab's helpers look for it.
        fs::create_dir(lab.path("data")).unwrap();
        std::os::unix::fs::symlink(&postgres_folder, lab.path("data/postgres")).unwrap();
        let addresses = Arc::new(Mutex::new(vec![None; SERVERS]));
        let to_servers = || Relay::to(Peer::Servers(addresses.clone()));
        let front = to_servers();
        lab.url = format!("http://{}", front.address);
        let mut fleet = Self {
            servers: Default::default(),
            agents: Default::default(),
            agent_links: std::array::from_fn(|_| to_servers()),
            postgres_link: Relay::to(Peer::Postgres(postgres_folder.join(".s.PGSQL.5432"))),
            outages: Vec::new(),
            collapses: Vec::new(),
            neighbours: None,
            github: Arc::new(GitHub::start(&lab.path("github"))),
            agent_tokens: Vec::new(),
            _front: front,
            postgres_folder,
            volumes,
            addresses,
            postgres,
            lab,
        };
        eventually("the servers", || fleet.tend().then_some(()));
        fleet.set_up();
        eventually("the agents", || fleet.tend().then_some(()));
        (0..AGENTS).for_each(|number| _ = fleet.lab.wait_until(&format!("rig-{number}"), "qualified"));
        fleet
    }

    fn set_up(&mut self) {
        let (lab, github) = (&self.lab, &self.github);
        github.register_app(&lab.url);
        github.world().reaches_lab = false;
        github.create_repository("game").game(SMOOTH).commit("Walk");
        fs::write(lab.path("key"), &*KEY.pem).unwrap();
        fs::write(lab.path("hook"), SECRET).unwrap();
        lab.json(&format!(
            "github connect --app-id {APP_ID} --private-key-file key --webhook-secret-file hook --site {}",
            github.url
        ));
        lab.json(&format!(
            "project add game --repo {}/studio/game.git --github studio/game --bisect-minutes 0",
            github.url
        ));
        self.neighbours = Some(Neighbours::move_into(lab));
        self.agent_tokens = (0..AGENTS).map(|_| lab.cli("token create rig --role agent").stdout).collect();
        (0..AGENTS).for_each(|number| self.set_clock(number, 0));
    }

    pub(super) fn desk(&self) -> Desk {
        let repo = Repo { path: self.lab.path("github/studio/game") };
        Desk { url: self.lab.url.clone(), token: self.lab.token(), github: self.github.clone(), repo }
    }

    /// Moves the wall clock that the agent sees, at once.
    pub(super) fn set_clock(&self, agent: usize, offset_seconds: i64) {
        fs::write(self.lab.path("clock"), format!("{offset_seconds:+}\n")).unwrap();
        fs::rename(self.lab.path("clock"), self.lab.path(&format!("clock-{agent}"))).unwrap();
    }

    pub(super) fn tend_until(&mut self, then: Instant) {
        while Instant::now() < then {
            self.tend();
            std::thread::sleep(Duration::from_millis(100));
        }
    }

    /// Mends what is due, and returns whether all is up.
    pub(super) fn tend(&mut self) -> bool {
        self.outages.retain(|(_, until)| *until > Instant::now());
        let out: Vec<Part> = self.outages.iter().map(|(part, _)| *part).collect();
        let is_due = |part| !out.contains(&part);
        for volume in [OF_POSTGRES, OF_AGENT].into_iter().filter(|volume| is_due(Part::Disk(volume))) {
            self.volumes.free(volume);
        }
        if is_due(Part::PostgresLink) {
            self.postgres_link.mend();
        }
        let may_run = is_due(Part::Postgres) && is_due(Part::Disk(OF_POSTGRES));
        let mut is_up = may_run && (!self.postgres.has_ended() || self.postgres.ensure_running().is_ok());
        for number in (0..SERVERS).filter(|&number| is_due(Part::Server(number))) {
            is_up &= self.tend_server(number);
        }
        for number in 0..self.agent_tokens.len() {
            if is_due(Part::AgentLink(number)) {
                self.agent_links[number].mend();
            }
            if is_due(Part::Agent(number)) {
                self.tend_agent(number, is_due(Part::Disk(OF_AGENT)));
            }
        }
        is_up && out.is_empty()
    }

    pub(super) fn kill_server(&mut self, number: usize) {
        self.addresses.lock().unwrap()[number] = None;
        self.servers[number] = None;
    }

    /// A server that cannot reach its database at the start exits, and is started again.
    fn tend_server(&mut self, number: usize) -> bool {
        let welcome = self.lab.path(&format!("welcome-{number}"));
        let address = read(&welcome)
            .split_once("http://")
            .and_then(|(_, rest)| Some(rest.split_once('/')?.0.to_owned()));
        if let Some(server) = &mut self.servers[number] {
            let Some(status) = server.0.try_wait().unwrap() else {
                self.addresses.lock().unwrap()[number] = address.clone();
                return address.is_some();
            };
            self.collapses.extend(address.map(|_| format!("server {number}: {status}")));
        }
        self.kill_server(number);
        let data = if number == 0 { "data".to_owned() } else { format!("data-{number}") };
        let mut server = self.lab.command(&format!(
            "server --data {data} --listen 127.0.0.1:0 --host-timeout {}s --github-poll 2s --affinity-wait 0s",
            HOST_TIMEOUT.as_secs()
        ));
        server.env(
            "DATABASE_URL",
            format!("postgres://pacegate@{}/postgres?sslmode=disable", self.postgres_link.address),
        );
        server.env("PACEGATE_GITHUB_WEBHOOK_SECRET", WEBHOOK_SECRET).stdout(File::create(welcome).unwrap());
        self.servers[number] = Some(self.lab.spawn(server));
        false
    }

    pub(super) fn is_ready(&self) -> bool {
        self.lab.request("GET", "/healthz").send().is_ok_and(|answer| answer.status() == 200)
    }

    pub(super) fn signal_agent(&self, number: usize, signal: Signal) {
        self.agents[number].iter().for_each(|agent| kill(&agent.0.id().to_string(), signal));
    }

    pub(super) fn kill_agent(&mut self, number: usize) {
        let Some(pid) = self.agents[number].take().map(|agent| agent.0.id()) else { return };
        // libfaketime would refuse to start in a later process of that number.
        for leftover in ["faketime_shm", "sem.faketime_sem"] {
            fs::remove_file(format!("/dev/shm/{leftover}_{pid}")).ok();
        }
    }

    fn tend_agent(&mut self, number: usize, has_room: bool) {
        if let Some(agent) = &mut self.agents[number] {
            let Some(status) = agent.0.try_wait().unwrap() else { return };
            self.collapses.extend(has_room.then(|| format!("agent {number}: {status}")));
        }
        let volumes = (number == 0).then_some(&self.volumes);
        let data = if volumes.is_some() { format!("{OF_AGENT}/rig") } else { format!("rig-{number}") };
        let mut agent =
            self.lab.command(&format!("agent --profile software --name rig-{number} --data {data}"));
        agent
            .args(volumes.map(|_| format!("--label={SMALL_DISK}")))
            .env("PACEGATE_URL", &self.agent_links[number].address)
            .env("PACEGATE_TOKEN", &self.agent_tokens[number]);
        // Each is a machine of its own, as far as locks and clocks go.
        agent.env("PACEGATE_LOCK", self.lab.path(&format!("rig-{number}.lock")));
        agent.env("LD_PRELOAD", "/usr/$LIB/faketime/libfaketimeMT.so.1");
        agent.env("FAKETIME_TIMESTAMP_FILE", self.lab.path(&format!("clock-{number}")));
        agent.envs(
            ["FAKETIME_NO_CACHE", "FAKETIME_DONT_FAKE_MONOTONIC", "NO_FAKE_STAT"].map(|name| (name, "1")),
        );
        let agent = volumes.map(|volumes| volumes.enter(&agent)).unwrap_or(agent);
        self.agents[number] = Some(self.lab.spawn(agent));
    }
}

impl Drop for Fleet {
    fn drop(&mut self) {
        (0..AGENTS).for_each(|number| self.kill_agent(number));
        self.servers = Default::default();
        self.postgres.stop().ok();
    }
}
