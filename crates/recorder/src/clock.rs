//! What the recorder asks of the machine.

use std::time::Duration;

#[derive(Clone)]
pub(crate) enum Clock {
    /// The processor's own counter where that is steady, which is quicker to read than the system's clock.
    Machine {
        counter: quanta::Clock,
        origin: u64,
    },
    Supplied(fn() -> Duration),
}

impl Clock {
    /// With `CLOCK_MONOTONIC` at its 0, where that is known.
    pub(crate) fn start(supplied: Option<fn() -> Duration>) -> (Self, Option<u64>) {
        supplied.map_or_else(
            || {
                let counter = quanta::Clock::new();
                (Self::Machine { origin: counter.raw(), counter }, system::monotonic_ns())
            },
            |now| (Self::Supplied(now), None),
        )
    }

    /// Since the start. Records hold ticks, which spares the game's thread the conversion.
    #[inline]
    pub(crate) fn ticks(&self) -> u64 {
        match self {
            Self::Machine { counter, origin } => counter.raw().saturating_sub(*origin),
            Self::Supplied(now) => now().as_nanos() as u64,
        }
    }

    pub(crate) fn to_ns(&self, ticks: u64) -> u64 {
        match self {
            Self::Machine { counter, .. } => counter.delta_as_nanos(0, ticks),
            Self::Supplied(_) => ticks,
        }
    }
}

pub(crate) use system::thread_cpu_ns;

/// Over one, five and fifteen minutes. Linux only.
pub(crate) fn load_average() -> Option<Vec<f64>> {
    std::fs::read_to_string("/proc/loadavg").ok()?.split(' ').take(3).map(|load| load.parse().ok()).collect()
}

#[cfg(unix)]
mod system {
    use rustix::time::{ClockId, clock_gettime};

    pub(super) fn monotonic_ns() -> Option<u64> {
        nanoseconds(ClockId::Monotonic)
    }

    pub(crate) fn thread_cpu_ns() -> Option<u64> {
        nanoseconds(ClockId::ThreadCPUTime)
    }

    fn nanoseconds(clock: ClockId) -> Option<u64> {
        std::time::Duration::try_from(clock_gettime(clock)).ok().map(|time| time.as_nanos() as u64)
    }
}

#[cfg(not(unix))]
mod system {
    pub(super) fn monotonic_ns() -> Option<u64> {
        None
    }

    pub(crate) fn thread_cpu_ns() -> Option<u64> {
        None
    }
}
