//! Opens the kernel's events, which a process and all that it starts then carry.

use std::fs;
use std::io;
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd};

use pacegate_frames::sampling::Gap;
use perf_event_open_sys::bindings::{self as perf, perf_event_attr};
use perf_event_open_sys::{ioctls, perf_event_open};
use rustix::io::Errno;

use crate::INTERVAL_NS;
use crate::record::REGISTERS;
use crate::ring::Ring;

const MAX_RING_BYTES: usize = 4 << 20;
const MIN_RING_BYTES: usize = 128 << 10;
const ALL_RINGS_BYTES: usize = 64 << 20;
/// A shader compiler goes deep before the game's own frames begin. The kernel copies only what a stack holds.
const STACK_BYTES: usize = 60 << 10;
/// A ring must hold at least this many stacks.
const STACKS_IN_RING: usize = 16;

pub(crate) struct Events {
    /// One for each CPU, since only then do new threads inherit an event.
    pub rings: Vec<Ring>,
    sampling: Vec<OwnedFd>,
    pub gap: Option<Gap>,
}

#[derive(Clone, Copy)]
struct Shape {
    pid: u32,
    ring_bytes: usize,
    sees_kernel: bool,
}

/// What the stacks of a game would lack here.
pub fn probe() -> Option<Gap> {
    Events::open(std::process::id()).map_or_else(Some, |events| events.gap)
}

impl Events {
    /// They begin in each descendant of `pid` when it calls `exec`.
    pub(crate) fn open(pid: u32) -> Result<Self, Gap> {
        let paranoid =
            || fs::read_to_string("/proc/sys/kernel/perf_event_paranoid").ok()?.trim().parse().ok();
        let cpus = online_cpus().map_err(|error| Gap::Failed { error: error.to_string() })?;
        let ring_bytes =
            (ALL_RINGS_BYTES / cpus.len().next_power_of_two()).clamp(MIN_RING_BYTES, MAX_RING_BYTES);
        let mut shape = Shape { pid, ring_bytes, sees_kernel: true };
        shape.sees_kernel = shape.open(shape.clock(), cpus[0]).is_ok();
        loop {
            match shape.open_all(&cpus) {
                Ok(events) => {
                    let gap = (!shape.sees_kernel).then(|| Gap::NoWaits { paranoid: paranoid() });
                    return Ok(Self { gap, ..events });
                }
                // The rings are locked memory, of which a user may have little.
                Err(error) if shape.ring_bytes > MIN_RING_BYTES && is_short_of_memory(&error) => {
                    shape.ring_bytes /= 2
                }
                Err(error) => return Err(Gap::Refused { error: error.to_string(), paranoid: paranoid() }),
            }
        }
    }

    /// New processes and their mappings are told of even while sampling is off.
    pub(crate) fn set_sampling(&self, is_on: bool) {
        for event in &self.sampling {
            let change = if is_on { ioctls::ENABLE } else { ioctls::DISABLE };
            // SAFETY: the descriptor is an open perf event, and neither request takes a pointer.
            unsafe { change(event.as_raw_fd(), 0) };
        }
    }
}

impl Shape {
    fn open_all(self, cpus: &[i32]) -> io::Result<Events> {
        let mut events = Events { rings: Vec::new(), sampling: Vec::new(), gap: None };
        for &cpu in cpus {
            let tracker = self.open(self.tracker(), cpu)?;
            let output = tracker.as_raw_fd();
            events.rings.push(Ring::map(tracker, self.ring_bytes)?);
            for attributes in [self.clock()].into_iter().chain(self.sees_kernel.then(|| self.waits())) {
                let event = self.open(attributes, cpu)?;
                // SAFETY: both descriptors are open perf events.
                if unsafe { ioctls::SET_OUTPUT(event.as_raw_fd(), output) } < 0 {
                    return Err(io::Error::last_os_error());
                }
                events.sampling.push(event);
            }
        }
        Ok(events)
    }

    /// Tells of new threads, their names and their code.
    fn tracker(self) -> perf_event_attr {
        let mut attributes = self.attributes(perf::PERF_COUNT_SW_DUMMY);
        attributes.set_mmap(1);
        attributes.set_mmap2(1);
        attributes.set_comm(1);
        attributes.set_comm_exec(1);
        attributes.set_task(1);
        attributes.set_watermark(1);
        attributes.__bindgen_anon_2.wakeup_watermark = self.ring_bytes as u32 / 3;
        attributes
    }

    /// Takes the stacks of running threads, and tells when each thread gets and leaves a CPU.
    fn clock(self) -> perf_event_attr {
        let mut attributes = self.with_stacks(perf::PERF_COUNT_SW_CPU_CLOCK, INTERVAL_NS, STACK_BYTES);
        attributes.set_context_switch(1);
        attributes
    }

    /// Takes a thread's stack whenever it leaves a CPU.
    fn waits(self) -> perf_event_attr {
        self.with_stacks(perf::PERF_COUNT_SW_CONTEXT_SWITCHES, 1, STACK_BYTES / 3)
    }

    fn with_stacks(self, kind: u32, period: u64, stack_bytes: usize) -> perf_event_attr {
        let mut attributes = self.attributes(kind);
        attributes.__bindgen_anon_1.sample_period = period;
        attributes.sample_type |=
            u64::from(perf::PERF_SAMPLE_PERIOD | perf::PERF_SAMPLE_REGS_USER | perf::PERF_SAMPLE_STACK_USER);
        attributes.sample_regs_user = REGISTERS.iter().map(|number| 1 << number).sum();
        attributes.sample_stack_user = stack_bytes.min(self.ring_bytes / STACKS_IN_RING) as u32;
        attributes
    }

    fn attributes(self, kind: u32) -> perf_event_attr {
        let mut attributes = perf_event_attr {
            type_: perf::PERF_TYPE_SOFTWARE,
            size: size_of::<perf_event_attr>() as u32,
            config: kind.into(),
            sample_type: u64::from(perf::PERF_SAMPLE_TID | perf::PERF_SAMPLE_TIME),
            clockid: rustix::time::ClockId::Monotonic as i32,
            ..Default::default()
        };
        attributes.set_disabled(1);
        attributes.set_enable_on_exec(1);
        attributes.set_inherit(1);
        attributes.set_sample_id_all(1);
        attributes.set_use_clockid(1);
        attributes.set_exclude_hv(1);
        attributes.set_exclude_kernel((!self.sees_kernel).into());
        attributes
    }

    fn open(self, mut attributes: perf_event_attr, cpu: i32) -> io::Result<OwnedFd> {
        let flags = perf::PERF_FLAG_FD_CLOEXEC.into();
        // SAFETY: `attributes` is whole, and states its own size.
        match unsafe { perf_event_open(&mut attributes, self.pid as i32, cpu, -1, flags) } {
            ..0 => Err(io::Error::last_os_error()),
            // SAFETY: the descriptor is new, and nothing else has it.
            descriptor => Ok(unsafe { OwnedFd::from_raw_fd(descriptor) }),
        }
    }
}

fn is_short_of_memory(error: &io::Error) -> bool {
    matches!(Errno::from_io_error(error), Some(Errno::PERM | Errno::NOMEM))
}

/// The kernel lists them as `0-3,8`.
fn online_cpus() -> io::Result<Vec<i32>> {
    let range = |part: &str| {
        let (first, last) = part.split_once('-').unwrap_or((part, part));
        Some(first.parse::<i32>().ok()?..=last.parse().ok()?)
    };
    let list = fs::read_to_string("/sys/devices/system/cpu/online")?;
    let cpus: Vec<i32> = list.trim().split(',').filter_map(range).flatten().collect();
    if cpus.is_empty() { Err(io::Error::other("the kernel lists no CPU")) } else { Ok(cpus) }
}
