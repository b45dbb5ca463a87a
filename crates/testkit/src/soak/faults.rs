//! What can go wrong.

use std::time::{Duration, Instant};

use rand::RngExt;
use rand::rngs::StdRng;
use rustix::process::Signal;
use strum::{Display, EnumIter};

use super::fleet::{AGENTS, Fleet, HOST_TIMEOUT, Part, SERVERS};
use super::volumes::{OF_AGENT, OF_POSTGRES};
use crate::{eventually, kill, read};

/// This share of an agent's outages is long enough to lose its lease.
const LONG_SHARE: f64 = 0.2;
const YEAR: i64 = 365 * 86_400;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Display, EnumIter)]
#[strum(serialize_all = "title_case")]
pub enum Fault {
    ServerKilled,
    AgentKilled,
    PostgresKilled,
    AgentCutOff,
    PostgresCutOff,
    AgentDiskFull,
    PostgresDiskFull,
    ClockShifted,
    LeaseLost,
    PoisonCapture,
    RemoteHung,
    BuildFillsDisk,
    ProjectFloods,
}

impl Fault {
    pub(super) fn strike(self, fleet: &mut Fleet, random: &mut StdRng) {
        let (server, agent) = (random.random_range(0..SERVERS), random.random_range(0..AGENTS));
        let brief = Duration::from_millis(random.random_range(100..2000));
        let maybe_long = if random.random_bool(LONG_SHARE) { brief + HOST_TIMEOUT } else { brief };
        let (part, length) = match self {
            Self::ServerKilled => {
                fleet.kill_server(server);
                (Part::Server(server), brief)
            }
            Self::AgentKilled => {
                fleet.kill_agent(agent);
                (Part::Agent(agent), maybe_long)
            }
            Self::PostgresKilled => {
                kill_postgres(fleet);
                (Part::Postgres, brief)
            }
            Self::AgentCutOff => {
                fleet.agent_links[agent].cut();
                (Part::AgentLink(agent), maybe_long)
            }
            Self::PostgresCutOff => {
                fleet.postgres_link.cut();
                (Part::PostgresLink, brief)
            }
            Self::AgentDiskFull | Self::PostgresDiskFull => {
                let volume = if self == Self::AgentDiskFull { OF_AGENT } else { OF_POSTGRES };
                fleet.volumes.fill(volume);
                (Part::Disk(volume), brief * 2)
            }
            Self::ClockShifted => return fleet.set_clock(agent, random.random_range(-YEAR..YEAR)),
            Self::LeaseLost => return lose_lease(fleet),
            Self::PoisonCapture => return fleet.neighbours.as_mut().unwrap().send_poison(&fleet.lab),
            Self::RemoteHung => return fleet.neighbours.as_mut().unwrap().hang(&fleet.lab),
            Self::BuildFillsDisk => return fleet.neighbours.as_mut().unwrap().fill_disk(&fleet.lab),
            Self::ProjectFloods => return fleet.neighbours.as_mut().unwrap().flood(&fleet.lab),
        };
        fleet.outages.push((part, Instant::now() + length));
    }
}

/// Freezes an agent in the middle of a job until its lease is gone. Other faults wait meanwhile, since a server that
/// has been away gives every host time to report.
fn lose_lease(fleet: &mut Fleet) {
    eventually("the lab to be up", || (fleet.tend() && fleet.is_ready()).then_some(()));
    let open = "SELECT l.id, right(h.name, 1) FROM leases l JOIN hosts h ON h.id = l.host_id JOIN jobs j ON j.id = job_id
                WHERE ended_at IS NULL ORDER BY project_id, l.id DESC LIMIT 1";
    let (lease, agent) = eventually("a lease", || {
        fleet.tend();
        let row = fleet.lab.sql(open);
        if row.is_empty() {
            fleet.lab.cli("submit flood --ref main");
        }
        row.split_once('|').map(|(lease, agent)| (lease.to_owned(), agent.parse::<usize>().unwrap()))
    });
    fleet.signal_agent(agent, Signal::STOP);
    eventually("the lease to end", || {
        fleet.tend();
        (fleet.lab.sql(&format!("SELECT ended_at IS NULL FROM leases WHERE id = {lease}")) == "f")
            .then_some(())
    });
    fleet.signal_agent(agent, Signal::CONT);
}

/// All of its processes at once, as a power cut would.
fn kill_postgres(fleet: &Fleet) {
    let pid_file = read(fleet.postgres_folder.join("data/postmaster.pid"));
    let Some(main) = pid_file.lines().next().filter(|pid| read(format!("/proc/{pid}/comm")) == "postgres\n")
    else {
        return;
    };
    kill(main, Signal::STOP);
    read(format!("/proc/{main}/task/{main}/children"))
        .split_whitespace()
        .for_each(|child| kill(child, Signal::KILL));
    kill(main, Signal::KILL);
}
