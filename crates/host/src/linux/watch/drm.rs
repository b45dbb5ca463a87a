//! Other users of an AMD or Intel GPU, from the kernel's `fdinfo`. Only root sees other users' files.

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

    pub(super) fn observe(&mut self, seen: &mut Observation, cpu: &Cpu, newcomers: Vec<i32>) {
        let mut searches = std::mem::take(&mut self.searches_left);
        searches.extend(newcomers.into_iter().map(|pid| (pid, SEARCHES)));
        for (pid, left) in searches.into_iter().rev().take(MAX_SEARCHED).rev() {
            self.search(pid);
            self.searches_left.extend((left > 1).then_some((pid, left - 1)));
        }

        let (mut counted, mut total) = (HashSet::new(), None);
        let mut clients = self.read();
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
        Some(Self { id, engines: text.lines().filter_map(engine).collect() })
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
