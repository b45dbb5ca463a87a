//! Records a game through our own library: puts it into the game, and gathers what it writes.

mod process;
mod ring;
mod trace;

use std::ffi::CStr;
use std::fs::{self, File};
use std::io::BufWriter;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use pacegate_hardware::timeline::{Timeline, Usage};
use pacegate_host::JobUser;
use pacegate_inject::{LIBRARY, wire};
use pacegate_plan::plan::PlannedScenario;
use pacegate_plan::run::RunRecord;
use pacegate_processes::tree;
use rustix::fs::{StatVfsMountFlags, statvfs};
use serde_json::json;
use tempfile::TempDir;

use self::process::Injected;
use self::ring::Ring;
use super::sandbox::Access;
use crate::order::Order;
use crate::recording::pilot::Drawer;
use crate::recording::tool::{POLL, Recorded, Tool};

pub(crate) const LIBRARY_FILE: &str = "libpacegate_inject.so";
const TOOL: &str = concat!("pacegate inject ", env!("CARGO_PKG_VERSION"));
const MAX_PROCESSES: usize = 100;

pub(crate) struct Injection {
    user: JobUser,
    /// For the library and the layer's manifest.
    folder: PathBuf,
    rings: PathBuf,
    processes: Vec<Injected>,
    next_id: usize,
    /// The last poll found a good part of a ring filled.
    is_busy: bool,
    /// The most records a second that any poll has found.
    highest_rate: f64,
    polled_at: Instant,
}

impl Injection {
    pub(crate) fn set_up(scenario: &PlannedScenario, user: &JobUser, order: &mut Order) -> Result<Self> {
        ensure!(
            !LIBRARY.is_empty(),
            r#"`capture = "inject"` needs x86-64 Linux with glibc; use "mangohud" here"#
        );
        let (folder, rings) =
            user.act(make_folders).context("cannot put our library where the game can load it")?;
        let library = folder.join(LIBRARY_FILE).display().to_string();
        order.opened.extend([(folder.clone(), Access::Read), (rings.clone(), Access::Write)]);

        let env = &mut order.env;
        let mut set = |name: &CStr, value: String| env.insert(name.to_string_lossy().into_owned(), value);
        set(wire::FOLDER_VARIABLE, rings.display().to_string());
        if let Some(fps) = scenario.fps_limit {
            set(wire::FRAME_TIME_VARIABLE, (1e9 / fps).round().to_string());
        }
        if !order.watched.is_empty() {
            set(wire::LINE_BUFFER_VARIABLE, "1".to_owned());
        }
        for (name, ours, otherwise) in [
            ("LD_PRELOAD", &*library, None),
            ("XDG_DATA_DIRS", &folder.to_string_lossy(), Some("/usr/local/share:/usr/share")),
            // A build with AddressSanitizer would refuse to start after another library.
            ("ASAN_OPTIONS", "verify_asan_link_order=0", None),
        ] {
            let own = env.get(name).map(String::as_str).filter(|own| !own.is_empty()).or(otherwise);
            let value = own.map_or(ours.to_owned(), |own| format!("{ours}:{own}"));
            env.insert(name.to_owned(), value);
        }
        Ok(Self {
            user: user.clone(),
            folder,
            rings,
            processes: Vec::new(),
            next_id: 0,
            is_busy: false,
            highest_rate: 0.0,
            polled_at: Instant::now(),
        })
    }

    fn adopt_new_rings(&mut self, root: u32) -> Result<()> {
        let is_whole =
            |file: &fs::DirEntry| file.metadata().is_ok_and(|it| it.len() == wire::FILE_BYTES as u64);
        let files =
            || fs::read_dir(&self.rings).into_iter().flatten().flatten().filter(is_whole).map(|it| it.path());
        for path in self.user.act(|| files().take(MAX_PROCESSES).collect::<Vec<_>>()) {
            let Some(ring) = self.user.open(&path).ok().and_then(|file| Ring::new(&path, file)) else {
                continue;
            };
            // We hold it open, and so its memory is freed even if we are killed.
            self.user.remove(&path)?;
            let host_pid = tree::host_pid(root, ring.pid);
            self.processes.push(Injected::new(self.next_id, ring, host_pid)?);
            self.next_id += 1;
        }
        Ok(())
    }

    /// The rings lie in the game's memory, but they are ours.
    fn discount_rings(&self, timeline: &mut Timeline) {
        for process in &self.processes {
            let [from, to] = [process.ring.opened_ns, process.unmapped_ns.unwrap_or(u64::MAX)]
                .map(|ns| timeline.seconds_at(ns as f64));
            Usage::discount(&mut timeline.usage, wire::FILE_BYTES as f64 / 1_048_576.0, from, to);
        }
    }
}

impl Tool for Injection {
    fn poll(&mut self, root: u32, start_ns: Option<u64>) -> Result<Vec<Drawer>> {
        self.adopt_new_rings(root)?;
        self.is_busy = false;
        let seconds =
            std::mem::replace(&mut self.polled_at, Instant::now()).elapsed().max(POLL).as_secs_f64();
        for process in &mut self.processes {
            let records = process.read_more(start_ns)?;
            self.is_busy |= records > wire::SLOTS / 16;
            self.highest_rate = self.highest_rate.max(records as f64 / seconds);
        }
        self.processes.retain(|process| !process.has_gone() || process.has_drawn());
        ensure!(
            self.processes.len() <= MAX_PROCESSES,
            "more than {MAX_PROCESSES} of its processes use graphics"
        );
        Ok(self.processes.iter().filter_map(Injected::drawer).collect())
    }

    fn patience(&self, wanted: Duration) -> Duration {
        // Before a record is lost, a game must become sixteen times as quick as it ever was.
        let has_room = self.highest_rate * wanted.as_secs_f64() < (wire::SLOTS / 16) as f64;
        match (self.is_busy, has_room) {
            (true, _) => POLL / 20,
            (false, false) => POLL,
            (false, true) => wanted,
        }
    }

    fn is_one_preparing(&self) -> bool {
        self.processes.iter().any(|process| !process.has_drawn())
    }

    fn write(&mut self, id: usize, recorded: &Recorded, record: &mut RunRecord) -> Result<()> {
        let process = self.processes.iter().find(|process| process.id == id).context("its ring is lost")?;
        record.observed.renderers = process.renderers();
        record.observed.last_frame_ns = process.drawer().map(|drawer| drawer.last_ns);
        record.observed.frame_thread = process.measured_windows().first().map(|window| window.thread);
        record.timeline.iter_mut().for_each(|timeline| self.discount_rings(timeline));
        trace::write(process, recorded, BufWriter::new(File::create(recorded.capture)?))
    }

    fn name(&self) -> Result<String, String> {
        Ok(TOOL.to_owned())
    }
}

/// The library's folder, and one in memory for the rings.
fn make_folders() -> Result<(PathBuf, PathBuf)> {
    let new_folder = |base: &Path| TempDir::with_prefix_in("pacegate-inject-", base).ok();
    // `LD_PRELOAD` is split at spaces and colons.
    let can_load_from = |base: &PathBuf| {
        base.is_absolute()
            && base.to_str().is_some_and(|path| path.len() < 200 && !path.contains([' ', ':']))
            && statvfs(base).is_ok_and(|mount| !mount.f_flag.contains(StatVfsMountFlags::NOEXEC))
    };
    let bases = [std::env::temp_dir(), "/tmp".into(), "/var/tmp".into(), "/dev/shm".into()];
    let folder = bases.into_iter().filter(can_load_from).find_map(|base| new_folder(&base));
    let folder = folder.context("every temporary folder is read-only or mounted `noexec`; set TMPDIR")?;
    let rings = new_folder(Path::new("/dev/shm")).or_else(|| new_folder(folder.path()));
    let rings = rings.context("there is no room for its records")?;

    let (library, layers) = (folder.path().join(LIBRARY_FILE), folder.path().join("vulkan/implicit_layer.d"));
    let manifest = json!({
        "file_format_version": "1.1.2",
        "layer": {
            "name": "VK_LAYER_PACEGATE_inject",
            "type": "GLOBAL",
            "description": "Measures frame pacing",
            "library_path": library,
            "api_version": "1.4.0",
            "implementation_version": "1",
            "functions": { "vkNegotiateLoaderLayerInterfaceVersion": wire::NEGOTIATE_FUNCTION },
            "disable_environment": { "PACEGATE_NO_LAYER": "1" },
        },
    });
    fs::write(&library, LIBRARY)?;
    fs::create_dir_all(&layers)?;
    fs::write(layers.join("pacegate.json"), manifest.to_string())?;
    Ok((folder.keep(), rings.keep()))
}

impl Drop for Injection {
    fn drop(&mut self) {
        self.user.remove(&self.rings).ok();
        self.user.remove(&self.folder).ok();
    }
}
