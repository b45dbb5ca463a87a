//! Counts the game's work, and times the calls that do it.

use core::sync::atomic::Ordering::Relaxed;
use core::sync::atomic::{AtomicU32, AtomicU64, AtomicUsize};

use super::call::Call;
use super::{ring, system};
use crate::wire::{CallKind, Record, SlowCall, Text, Totals};

/// A shorter call is counted, but gets no record.
const SLOW_NS: u64 = 100_000;

pub(super) static DRAWS: AtomicU64 = AtomicU64::new(0);
pub(super) static UPLOAD_BYTES: AtomicU64 = AtomicU64::new(0);
pub(super) static BATCHES: AtomicU64 = AtomicU64::new(0);
static ALLOCATIONS: AtomicU64 = AtomicU64::new(0);
static SHADERS: AtomicU32 = AtomicU32::new(0);
static PIPELINES: AtomicU32 = AtomicU32::new(0);
static COMPILE_NS: AtomicU64 = AtomicU64::new(0);

/// A locked add would be a third of what a draw costs us, so the first thread to draw counts apart.
static DRAWING_THREAD: AtomicUsize = AtomicUsize::new(0);
static ITS_DRAWS: AtomicU64 = AtomicU64::new(0);

/// One moment on both clocks, from which the rate of the cycle counter follows.
static STARTED: (AtomicU64, AtomicU64) = (AtomicU64::new(0), AtomicU64::new(0));

/// The first thread to present, and both of its clocks at the end of its last present.
static FIRST_THREAD: AtomicUsize = AtomicUsize::new(0);
static ITS_CLOCKS: (AtomicU64, AtomicU64) = (AtomicU64::new(0), AtomicU64::new(0));
const JUST_AFTER_NS: u64 = 50_000;

pub(super) fn start() {
    STARTED.0.store(system::cycles(), Relaxed);
    STARTED.1.store(system::now_ns(), Relaxed);
}

pub(super) fn totals() -> Totals {
    Totals {
        draws: DRAWS.load(Relaxed) + ITS_DRAWS.load(Relaxed),
        upload_bytes: UPLOAD_BYTES.load(Relaxed),
        allocations: ALLOCATIONS.load(Relaxed),
        shader_compiles: SHADERS.load(Relaxed),
        pipeline_compiles: PIPELINES.load(Relaxed),
        compile_ns: COMPILE_NS.load(Relaxed),
        batches: BATCHES.load(Relaxed),
    }
}

#[inline(always)]
pub(super) fn count_draw() {
    let thread = system::this_thread();
    match DRAWING_THREAD.load(Relaxed) {
        first if first == thread => ITS_DRAWS.store(ITS_DRAWS.load(Relaxed) + 1, Relaxed),
        first => {
            DRAWS.fetch_add(1, Relaxed);
            if first == 0 {
                DRAWING_THREAD.compare_exchange(0, thread, Relaxed, Relaxed).ok();
            }
        }
    }
}

/// For calls that come by the thousand. The exact clock is read only when the kernel has ticked, so every
/// call that is longer than a tick is seen, and shorter ones now and then.
#[inline(always)]
pub(super) fn frequent(call: &Call, kind: CallKind) -> usize {
    static LAST_TICK_NS: AtomicU64 = AtomicU64::new(0);
    let began = system::cycles();
    let result = call.forward();
    let tick_ns = system::tick_ns();
    if tick_ns != LAST_TICK_NS.load(Relaxed) {
        LAST_TICK_NS.store(tick_ns, Relaxed);
        note_by_cycles(call, kind, began);
    }
    result
}

#[cold]
fn note_by_cycles(call: &Call, kind: CallKind, began: u64) {
    let (ended, ended_ns) = (system::cycles(), system::now_ns());
    let ns_per_cycle = (ended_ns - STARTED.1.load(Relaxed)) as f64 / (ended - STARTED.0.load(Relaxed)) as f64;
    let took_ns = (ended.saturating_sub(began) as f64 * ns_per_cycle) as u64;
    note(call, kind, ended_ns.saturating_sub(took_ns), ended_ns, || 0);
}

fn note(call: &Call, kind: CallKind, began_ns: u64, ended_ns: u64, cpu_ns: impl FnOnce() -> u64) {
    if ended_ns - began_ns >= SLOW_NS {
        let (cpu_ns, name) = (cpu_ns(), Text::new(call.name().to_bytes()));
        ring::write(&Record::Call(SlowCall {
            thread: system::thread_id(),
            kind,
            began_ns,
            ended_ns,
            cpu_ns,
            name,
        }));
    }
}

/// Gives the call's result and its length.
fn timed(call: &Call, kind: CallKind) -> (usize, u64) {
    let began_ns = system::now_ns();
    let result = call.forward();
    let ended_ns = system::now_ns();
    note(call, kind, began_ns, ended_ns, || 0);
    (result, ended_ns - began_ns)
}

pub(super) fn upload(call: &Call, bytes: u64) -> usize {
    UPLOAD_BYTES.fetch_add(bytes, Relaxed);
    timed(call, CallKind::Upload).0
}

pub(super) fn allocate_and_upload(call: &Call, bytes: u64) -> usize {
    ALLOCATIONS.fetch_add(1, Relaxed);
    if bytes > 0 { upload(call, bytes) } else { timed(call, CallKind::Allocation).0 }
}

pub(super) extern "C" fn allocate(call: &mut Call) -> usize {
    allocate_and_upload(call, 0)
}

pub(super) fn compile(call: &Call, shaders: u32, pipelines: u32) -> usize {
    let (result, took_ns) = timed(call, CallKind::Compile);
    SHADERS.fetch_add(shaders, Relaxed);
    PIPELINES.fetch_add(pipelines, Relaxed);
    COMPILE_NS.fetch_add(took_ns, Relaxed);
    result
}

pub(super) extern "C" fn compile_shader(call: &mut Call) -> usize {
    compile(call, 1, 0)
}

/// Hands work to the GPU, without being a draw.
pub(super) extern "C" fn render(call: &mut Call) -> usize {
    timed(call, CallKind::Draw).0
}

pub(super) extern "C" fn wait(call: &mut Call) -> usize {
    let began_ns = system::now_ns();
    let cpu_ns = cpu_ns_just_after(began_ns).unwrap_or_else(system::thread_cpu_ns);
    let result = call.forward();
    note(call, CallKind::Wait, began_ns, system::now_ns(), || system::thread_cpu_ns().saturating_sub(cpu_ns));
    result
}

pub(super) fn note_present(ended_ns: u64, cpu_ns: u64) {
    let this = system::this_thread();
    if FIRST_THREAD.compare_exchange(0, this, Relaxed, Relaxed).unwrap_or_else(|first| first) == this {
        ITS_CLOCKS.0.store(ended_ns, Relaxed);
        ITS_CLOCKS.1.store(cpu_ns, Relaxed);
    }
}

/// The CPU clock takes a system call to read, and a frame often starts with its waits. So soon after a
/// present, the thread has been running all the while.
fn cpu_ns_just_after(now_ns: u64) -> Option<u64> {
    let since_ns = now_ns.wrapping_sub(ITS_CLOCKS.0.load(Relaxed));
    (FIRST_THREAD.load(Relaxed) == system::this_thread() && since_ns < JUST_AFTER_NS)
        .then(|| ITS_CLOCKS.1.load(Relaxed) + since_ns)
}
