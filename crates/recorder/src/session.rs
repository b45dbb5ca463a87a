//! What the threads of a running recorder share, and what each has for itself.

use std::cell::RefCell;
use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64};
use std::sync::{Arc, Mutex};

use crate::clock::Clock;
use crate::record::{Kind, Record};
use crate::ring::Ring;
use crate::{IS_COMPILED_IN, Name, lock};

/// The running session's number, or 0.
static NUMBER: AtomicU32 = AtomicU32::new(0);
/// With the last number that was given out.
static RUNNING: Mutex<(Option<Arc<Session>>, u32)> = Mutex::new((None, 0));
/// Calls from a thread that was so far into exiting that its ring was gone.
pub(crate) static LOST_AT_EXIT: AtomicU64 = AtomicU64::new(0);

thread_local! {
    static LOCAL: RefCell<Option<Local>> = const { RefCell::new(None) };
}

pub(crate) struct Session {
    pub clock: Clock,
    pub ring_records: usize,
    pub gpu_every: u32,
    /// How long a job wants the run to be.
    pub run_ns: Option<u64>,
    /// With their threads' names, until the collector takes them.
    pub new_rings: Mutex<Vec<(Arc<Ring>, Option<String>)>>,
    /// How many frames have started, and when the first and the latest did.
    pub frames: AtomicU64,
    pub first_frame_ns: AtomicU64,
    pub latest_frame_ns: AtomicU64,
    pub shows_overlay: AtomicBool,
    pub overlay: Mutex<[String; 2]>,
    pub status: Mutex<Status>,
}

/// What the recorder has done, and what went wrong.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct Status {
    /// Records that found no room.
    pub lost_records: u64,
    /// Frames that broke a spike rule, whether or not they were saved.
    pub spikes: u64,
    /// The latest spike, capture by hand or finished recording.
    pub last_saved: Option<PathBuf>,
    /// Whether a player's recording is under way, or its warm-up.
    pub is_recording_for_player: bool,
    /// Such as a full disk; the first sixteen. Each was also written to standard error.
    pub problems: Vec<String>,
    /// Where the endpoint listens.
    pub address: Option<SocketAddr>,
}

pub(crate) struct Local {
    pub number: u32,
    pub session: Arc<Session>,
    pub ring: Arc<Ring>,
    /// The time that this thread's ended spans cover, from which a span learns what its children took.
    pub covered_ticks: u64,
}

/// False if another is running.
pub(crate) fn begin(session: &Arc<Session>) -> bool {
    let (running, number) = &mut *lock(&RUNNING);
    let is_free = running.is_none();
    if is_free {
        (*running, *number) = (Some(session.clone()), *number + 1);
        NUMBER.store(*number, Release);
    }
    is_free
}

pub(crate) fn end() {
    let mut running = lock(&RUNNING);
    NUMBER.store(0, Release);
    running.0 = None;
}

/// Nothing, while no recorder runs.
#[inline(always)]
pub(crate) fn on_this_thread<T>(work: impl FnOnce(&mut Local) -> T) -> Option<T> {
    let number = if IS_COMPILED_IN { NUMBER.load(Acquire) } else { 0 };
    if number == 0 {
        return None;
    }
    let done = LOCAL.try_with(|local| {
        let mut local = local.try_borrow_mut().ok()?;
        if local.as_ref().is_none_or(|local| local.number != number) {
            *local = join();
        }
        local.as_mut().map(work)
    });
    done.inspect_err(|_| _ = LOST_AT_EXIT.fetch_add(1, Relaxed)).ok()?
}

#[cold]
fn join() -> Option<Local> {
    let (session, number) = lock(&RUNNING).clone();
    let session = session?;
    let ring = Arc::new(Ring::new(session.ring_records));
    lock(&session.new_rings).push((ring.clone(), std::thread::current().name().map(String::from)));
    Some(Local { number, session, ring, covered_ticks: 0 })
}

impl Local {
    #[inline]
    pub(crate) fn push(&self, kind: Kind, name: Name, value: u64, extra: u64) {
        self.ring.push([Record::new(kind, name, self.session.clock.ticks(), value, extra).pack()]);
    }
}
