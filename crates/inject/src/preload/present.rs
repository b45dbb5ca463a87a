//! The end of a frame, whatever the API: its record, and the frame cap.

use core::sync::atomic::AtomicUsize;
use core::sync::atomic::Ordering::Relaxed;

use super::map::Map;
use super::{ring, settings, system, work};
use crate::wire::{Present, Record};

/// The threads that are inside a present.
static PRESENTING: [AtomicUsize; 8] = [const { AtomicUsize::new(0) }; 8];
/// When each window's last frame was due to end.
static DEADLINES: Map<u64, 32> = Map::new();

pub(super) struct Presenting {
    mark: Option<&'static AtomicUsize>,
    record: Present,
}

impl Presenting {
    /// Nothing if we are not measuring, or if this present is part of another, as it is below an overlay
    /// or a library that turns one API into another.
    pub(super) fn begin() -> Option<Self> {
        let thread = system::this_thread();
        if !ring::is_open() || PRESENTING.iter().any(|mark| mark.load(Relaxed) == thread) {
            return None;
        }
        let mark = PRESENTING.iter().find(|mark| mark.compare_exchange(0, thread, Relaxed, Relaxed).is_ok());
        let (cpu_ns, began_ns) = (system::thread_cpu_ns(), system::now_ns());
        Some(Self { mark, record: Present { began_ns, cpu_ns: (cpu_ns, 0), ..Present::default() } })
    }

    /// Records that a frame went to this window, once the cap lets the next one start.
    pub(super) fn shown(&mut self, window: usize, size: (u32, u32)) {
        let returned_ns = system::now_ns();
        let ended_ns = hold_to_cap(window, returned_ns);
        let cpu_ns = (self.record.cpu_ns.0, system::thread_cpu_ns());
        work::note_present(ended_ns, cpu_ns.1);
        let (thread, window, totals) = (system::thread_id(), window as u64, work::totals());
        let present = Present { thread, window, size, returned_ns, ended_ns, cpu_ns, totals, ..self.record };
        ring::write(&Record::Present(present));
    }
}

impl Drop for Presenting {
    fn drop(&mut self) {
        if let Some(mark) = self.mark {
            mark.store(0, Relaxed);
        }
    }
}

/// Gives the time afterwards. A late frame is not made up for with short ones.
fn hold_to_cap(window: usize, now_ns: u64) -> u64 {
    let frame_ns = settings::frame_ns();
    if frame_ns == 0 {
        return now_ns;
    }
    // SAFETY: One thread at a time presents to a window.
    let Some(deadline) = (unsafe { DEADLINES.get(window) }) else {
        DEADLINES.insert(window, now_ns);
        return now_ns;
    };
    *deadline = now_ns.max(*deadline + frame_ns);
    if *deadline == now_ns {
        return now_ns;
    }
    system::sleep_until(*deadline);
    system::now_ns()
}
