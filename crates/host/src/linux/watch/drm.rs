//! Other users of an AMD or Intel GPU, and the game's video memory, from the kernel's `fdinfo`. Only root sees
//! other users' files.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::fs;
use std::io::{self, ErrorKind};
use std::path::PathBuf;

use pacegate_hardware::timeline::Observation;
use pacegate_processes::{Process, Processes};

use super::{cpu::Cpu, raise};
use crate::Machine;
use crate::text::{field, number};

/// A new process is searched for the GPU in so many samples, since it opens it a while after starting.
const SEARCHES: u32 = 10;
const MAX_SEARCHED: usize = 64;

pub(super) struct Drm {
    processes: Processes,
    /// The `fdinfo` of each descriptor that leads to a GPU, with its process.
    files: BTreeMap<PathBuf, i32>,
    searches_left: Vec<(i32, u32)>,
    clients: HashMap<String, Client>,
    /// Some process's files could not be looked at.
    is_blind: bool,
}

/// One opening of a GPU, which several descriptors and processes may share.
#[derive(Debug, Clone, Default, PartialEq)]
pub(super) struct Client {
    pub id: String,
    pub engines: BTreeMap<String, Engine>,
    pub memory_mib: Option<f64>,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum Engine {
    BusySeconds(f64),
    Cycles {
        busy: f64,
        total: f64,
    },
    /// Early amdgpu gives only the share in use at the moment.
    Share(f64),
}

impl Drm {
    pub(super) fn start(machine: &Machine, everyone: &[Process]) -> Option<Self> {
        machine.root.join("dev/dri").exists().then_some(())?;
        let processes = machine.processes();
        let mut drm = Self {
            processes,
            files: BTreeMap::new(),
            searches_left: Vec::new(),
            clients: HashMap::new(),
            // `hidepid` hides it with the rest.
            is_blind: everyone.iter().all(|process| process.pid != 1),
        };
        everyone.iter().filter(|process| !process.is_kernel).for_each(|process| drm.search(process.pid));
        drm.clients = drm.read().into_iter().map(|(_, client)| (client.id.clone(), client)).collect();
        Some(drm)
    }

    /// Whether every user of the GPU can be seen.
    pub(super) fn check(&self) -> Result<(), &'static str> {
        if self.is_blind {
            Err("other users' processes are closed to us, which takes root or the packaged service")
        } else if self.clients.values().all(|client| client.engines.is_empty()) {
            Err("the graphics driver counts no process's time in its `fdinfo`")
        } else {
            Ok(())
        }
    }

    /// Returns the game's video memory, in MiB.
    pub(super) fn observe(&mut self, seen: &mut Observation, cpu: &Cpu, newcomers: Vec<i32>) -> Option<f64> {
        let mut searches = std::mem::take(&mut self.searches_left);
        searches.extend(newcomers.into_iter().map(|pid| (pid, SEARCHES)));
        for (pid, left) in searches.into_iter().rev().take(MAX_SEARCHED).rev() {
            self.search(pid);
            self.searches_left.extend((left > 1).then_some((pid, left - 1)));
        }

        let (mut counted, mut total) = (HashSet::new(), None);
        let mut clients = self.read();
        let games = clients.iter().filter(|(pid, _)| cpu.game.has(*pid));
        let games: HashMap<_, _> = games.filter_map(|(_, it)| Some((&it.id, it.memory_mib?))).collect();
        let game_mib = games.into_values().reduce(|sum, mib| sum + mib);
        // The game's and its companions' first: logind holds the display server's opening too.
        clients.sort_by_key(|&(pid, _)| cpu.is_foreign(pid));
        for (pid, client) in clients.into_iter().filter(|(_, client)| counted.insert(client.id.clone())) {
            let seconds = seen.sample.seconds();
            let share = if cpu.is_foreign(pid) {
                client.share_since(self.clients.get(&client.id), seconds)
            } else {
                0.0
            };
            *total.get_or_insert(0.0) += share;
            let process = (share > 0.0).then(|| self.processes.get(pid)).flatten();
            seen.gpu_users.extend(process.map(|process| self.processes.culprit(&process, share * seconds)));
            self.clients.insert(client.id.clone(), client);
        }
        total.inspect(|&share: &f64| raise(&mut seen.sample.foreign_gpu_percent, share.min(1.0) * 100.0));
        game_mib
    }

    fn search(&mut self, pid: i32) {
        let is_refused = |error: io::Error| error.kind() == ErrorKind::PermissionDenied;
        self.is_blind |= self.try_search(pid).is_err_and(is_refused);
    }

    fn try_search(&mut self, pid: i32) -> io::Result<()> {
        for descriptor in fs::read_dir(self.processes.path(pid, "fd"))?.flatten() {
            match descriptor.path().read_link() {
                Ok(device) if device.starts_with("/dev/dri") => {
                    self.files.insert(self.processes.path(pid, "fdinfo").join(descriptor.file_name()), pid);
                }
                Err(error) if error.kind() == ErrorKind::PermissionDenied => return Err(error),
                _ => {}
            }
        }
        Ok(())
    }

    /// Forgets descriptors that have been closed, and those whose driver counts nothing.
    fn read(&mut self) -> Vec<(i32, Client)> {
        let mut clients = Vec::new();
        self.files.retain(|file, &mut pid| {
            let client = fs::read_to_string(file).ok().and_then(|text| Client::parse(&text));
            client.map(|client| clients.push((pid, client))).is_some()
        });
        clients
    }
}

impl Client {
    pub(super) fn parse(text: &str) -> Option<Self> {
        let either = |name, earlier_name| field(text, name).or_else(|| field(text, earlier_name));
        let id = format!(
            "{}/{}",
            either("drm-pdev", "pdev").unwrap_or_default(),
            either("drm-client-id", "pasid")?
        );
        let engine = |line: &str| {
            let (key, value) = line.split_once(':')?;
            let related = |prefix: &str, name: &str| number(field(text, &format!("{prefix}{name}"))?);
            // A group of engines adds up the work of all of them.
            let for_each =
                |name| Some(number(value)? / related("drm-engine-capacity-", name).unwrap_or(1.0).max(1.0));
            let engine = match (key.strip_prefix("drm-engine-"), key.strip_prefix("drm-cycles-")) {
                (Some(name), _) if value.ends_with("ns") => Engine::BusySeconds(for_each(name)? / 1e9),
                (_, Some(name)) => {
                    Engine::Cycles { busy: for_each(name)?, total: related("drm-total-cycles-", name)? }
                }
                _ => Engine::Share(number(value.strip_suffix('%')?)? / 100.0),
            };
            Some((key.to_owned(), engine))
        };
        Some(Self { id, engines: text.lines().filter_map(engine).collect(), memory_mib: memory_mib(text) })
    }

    /// The share of its busiest engine. A client that was not seen before is new, and started from 0.
    pub(super) fn share_since(&self, earlier: Option<&Self>, seconds: f64) -> f64 {
        let share =
            |(name, &now): (&String, &Engine)| match (earlier.and_then(|it| it.engines.get(name)), now) {
                (Some(&Engine::BusySeconds(before)), Engine::BusySeconds(busy)) => (busy - before) / seconds,
                (_, Engine::BusySeconds(busy)) => busy / seconds,
                (Some(&Engine::Cycles { busy: before, total: then }), Engine::Cycles { busy, total })
                    if total > then =>
                {
                    (busy - before) / (total - then)
                }
                (_, Engine::Cycles { .. }) => 0.0,
                (_, Engine::Share(share)) => share,
            };
        self.engines.iter().map(share).fold(0.0, f64::max).min(1.0)
    }
}

/// What a client has in the card's own memory. A GPU that has none keeps everything in the machine's.
fn memory_mib(fdinfo: &str) -> Option<f64> {
    let region = |line: &str| {
        let (key, value) = line.split_once(':')?;
        // amdgpu had two earlier spellings, and prints one of them beside the present one.
        let name = key
            .strip_prefix("drm-resident-")
            .or(key.strip_prefix("drm-memory-"))
            .or(key.strip_suffix(" mem"))?;
        let bytes = match value.split_whitespace().nth(1) {
            None => 1.0,
            Some("KiB" | "kB") => 1024.0,
            Some("MiB") => 1_048_576.0,
            Some(_) => return None,
        };
        Some((name.to_owned(), number(value)? * bytes / 1_048_576.0))
    };
    let regions: BTreeMap<String, f64> = fdinfo.lines().filter_map(region).collect();
    let is_own = |name: &str| name.starts_with("vram") || name.starts_with("local");
    let has_own = regions.keys().any(|name| is_own(name));
    regions
        .iter()
        .filter(|(name, _)| is_own(name) || !has_own)
        .map(|(_, &mib)| mib)
        .reduce(|sum, mib| sum + mib)
}
