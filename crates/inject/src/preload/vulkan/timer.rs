//! GPU time on one queue. Each slot is a pair of timestamps, with two command buffers that write them.
//! The buffers are recorded once, so timing a batch costs no more than listing them beside the game's.

use core::ffi::CStr;
use core::sync::atomic::AtomicU64;
use core::sync::atomic::Ordering::Relaxed;

use super::types::{BufferAllocateInfo, Header, Info, SubmitInfo};
use super::{Device, dispatch_key};
use crate::preload::function::Function;
use crate::preload::ring;
use crate::wire::{GpuWork, Record};

/// Batches whose times can be outstanding. Past that, a batch goes untimed.
const SLOTS: usize = 128;
/// A driver can take microseconds to answer, however few queries it is asked about.
const FRAMES_A_READ: u64 = 4;
const CPU_DEVICE: u32 = 4;
const GRAPHICS_OR_COMPUTE: u32 = 0x1 | 0x2;
const SUBMIT_INFO: u32 = 4;
const FENCE_CREATE_INFO: u32 = 8;
const QUERY_POOL_CREATE_INFO: u32 = 11;
const COMMAND_POOL_CREATE_INFO: u32 = 39;
const COMMAND_BUFFER_ALLOCATE_INFO: u32 = 40;
const COMMAND_BUFFER_BEGIN_INFO: u32 = 42;
const TIMESTAMP_QUERIES: u32 = 2;
const SIMULTANEOUS_USE: u32 = 0x4;
/// At this stage the first timestamp comes after the batch's semaphores, and so after the wait for the display.
const BOTTOM_OF_PIPE: usize = 0x2000;
const WIDE_WITH_AVAILABILITY: usize = 0x1 | 0x4;

pub(super) static PRESENTS: AtomicU64 = AtomicU64::new(0);

pub(super) struct Timer {
    device: usize,
    get_results: Function,
    get_fence_status: Function,
    ns_per_tick: f64,
    tick_mask: u64,
    command_pool: usize,
    query_pool: usize,
    /// Signalled once the queries have been reset for the first time. Until then they cannot be read.
    fence: usize,
    is_reset: bool,
    buffers: [[usize; 2]; SLOTS],
    batches: [u64; SLOTS],
    /// A slot shows its old times until the GPU gets to it again.
    old_ticks: [[u64; 2]; SLOTS],
    claimed: usize,
    read: usize,
    presents_seen: u64,
    is_software: bool,
}

impl Timer {
    /// Nothing if the queue has no timestamps, or the driver refuses us what we need.
    #[cold]
    pub(super) fn new(device: &Device, queue: usize, family: u32) -> Option<Self> {
        let properties = device.families.get(family as usize)?;
        if properties.flags & GRAPHICS_OR_COMPUTE == 0 || properties.timestamp_bits == 0 {
            return None;
        }
        let mut timer = Self {
            device: device.handle,
            get_results: device.function(c"vkGetQueryPoolResults"),
            get_fence_status: device.function(c"vkGetFenceStatus"),
            is_software: device.properties.kind == CPU_DEVICE,
            ns_per_tick: device.properties.ns_per_tick.into(),
            tick_mask: u64::MAX >> 64_u32.saturating_sub(properties.timestamp_bits),
            // SAFETY: The rest are integers.
            ..unsafe { core::mem::zeroed() }
        };
        if timer.prepare(device, queue, family).is_none() {
            timer.destroy(device);
            return None;
        }
        Some(timer)
    }

    fn prepare(&mut self, device: &Device, queue: usize, family: u32) -> Option<()> {
        // SAFETY: Each use below passes the arguments that the named function takes.
        let run = |name: &CStr, arguments: [usize; 4]| unsafe { device.function(name).call(arguments) };
        let check = |name, arguments| (run(name, arguments) as i32 == 0).then_some(());
        let create = |name, kind, fields: [u32; 4]| {
            let (info, mut made) = (Info(Header::new(kind), fields), 0_usize);
            check(name, [device.handle, &raw const info as usize, 0, &raw mut made as usize]).map(|()| made)
        };
        self.command_pool = create(c"vkCreateCommandPool", COMMAND_POOL_CREATE_INFO, [0, family, 0, 0])?;
        let queries = [0, TIMESTAMP_QUERIES, 2 * SLOTS as u32, 0];
        self.query_pool = create(c"vkCreateQueryPool", QUERY_POOL_CREATE_INFO, queries)?;
        self.fence = create(c"vkCreateFence", FENCE_CREATE_INFO, [0; 4])?;

        let (pool, queries) = (self.command_pool, self.query_pool);
        let record = |first: usize, to_reset: usize, stamps: bool| {
            let header = Header::new(COMMAND_BUFFER_ALLOCATE_INFO);
            let (info, mut buffer) = (BufferAllocateInfo { header, pool, level: 0, count: 1 }, 0_usize);
            check(
                c"vkAllocateCommandBuffers",
                [device.handle, &raw const info as usize, &raw mut buffer as usize, 0],
            )?;
            // SAFETY: A layer that makes a dispatchable object must give it its device's key, as the loader would.
            unsafe { *(buffer as *mut usize) = dispatch_key(device.handle) };
            let info = Info(Header::new(COMMAND_BUFFER_BEGIN_INFO), [SIMULTANEOUS_USE, 0, 0, 0]);
            check(c"vkBeginCommandBuffer", [buffer, &raw const info as usize, 0, 0])?;
            (to_reset > 0).then(|| run(c"vkCmdResetQueryPool", [buffer, queries, first, to_reset]));
            stamps.then(|| run(c"vkCmdWriteTimestamp", [buffer, BOTTOM_OF_PIPE, queries, first]));
            check(c"vkEndCommandBuffer", [buffer, 0, 0, 0]).map(|()| buffer)
        };
        for (slot, buffers) in self.buffers.iter_mut().enumerate() {
            *buffers = [record(2 * slot, 2, true)?, record(2 * slot + 1, 0, true)?];
        }
        let reset = record(0, 2 * SLOTS, false)?;
        let header = Header::new(SUBMIT_INFO);
        let batch = SubmitInfo { header, waits: [0; 3], buffer_count: 1, buffers: &reset, signals: [0; 2] };
        check(c"vkQueueSubmit", [queue, 1, &raw const batch as usize, self.fence])
    }

    /// The buffers to run before and after a batch.
    pub(super) fn claim(&mut self, batch: u64) -> Option<[usize; 2]> {
        let slot = (self.claimed - self.read < SLOTS).then_some(self.claimed % SLOTS)?;
        self.claimed += 1;
        self.batches[slot] = batch;
        Some(self.buffers[slot])
    }

    pub(super) fn position(&self) -> usize {
        self.claimed
    }

    /// Gives back the slots of a submission that failed.
    pub(super) fn rewind(&mut self, position: usize) {
        self.claimed = position;
    }

    /// Lavapipe waits for its queue before it answers, so it is asked only after a present, which has done that.
    pub(super) fn before_submit(&mut self) {
        if !self.is_software {
            self.collect_if_due();
        }
    }

    pub(super) fn collect_if_due(&mut self) {
        let presents = PRESENTS.load(Relaxed);
        if presents >= self.presents_seen + FRAMES_A_READ || self.claimed - self.read > SLOTS / 2 {
            self.presents_seen = presents;
            self.collect();
        }
    }

    /// Records the batches that the GPU has finished, and waits for none.
    fn collect(&mut self) {
        // SAFETY: Both handles are alive.
        self.is_reset =
            self.is_reset || unsafe { self.get_fence_status.call([self.device, self.fence]) } as i32 == 0;
        while self.is_reset && self.read < self.claimed {
            const AT_ONCE: usize = 16;
            let first = self.read % SLOTS;
            let count = (self.claimed - self.read).min(SLOTS - first).min(AT_ONCE);
            let mut answers = [[0_u64; 4]; AT_ONCE];
            let (size, place) = (size_of_val(&answers), &raw mut answers as usize);
            let arguments =
                [self.device, self.query_pool, 2 * first, 2 * count, size, place, 16, WIDE_WITH_AVAILABILITY];
            // SAFETY: Each query gives two words, and there is room for them.
            unsafe { self.get_results.call(arguments) };
            for [began, has_began, ended, has_ended] in answers.into_iter().take(count) {
                let slot = self.read % SLOTS;
                let [old_began, old_ended] = self.old_ticks[slot];
                if has_began == 0 || has_ended == 0 || began == old_began || ended == old_ended {
                    return;
                }
                self.old_ticks[slot] = [began, ended];
                let ns = |ticks: u64| ((ticks & self.tick_mask) as f64 * self.ns_per_tick) as u64;
                // Apart, since a float cannot hold a large timestamp to the nanosecond.
                let (began_ns, took_ns) = (ns(began), ns(ended.wrapping_sub(began)));
                let ended_ns = began_ns.saturating_add(took_ns);
                ring::write(&Record::Gpu(GpuWork { batch: self.batches[slot], began_ns, ended_ns }));
                self.read += 1;
            }
        }
    }

    pub(super) fn close(&mut self, device: &Device) {
        // SAFETY: The device is being destroyed, so no other thread uses it.
        unsafe { device.function(c"vkDeviceWaitIdle").call([self.device]) };
        self.collect();
        self.destroy(device);
    }

    fn destroy(&self, device: &Device) {
        for (name, handle) in [
            (c"vkDestroyCommandPool", self.command_pool),
            (c"vkDestroyQueryPool", self.query_pool),
            (c"vkDestroyFence", self.fence),
        ] {
            // SAFETY: Each is ours and idle, or null.
            unsafe { device.function(name).call([self.device, handle, 0]) };
        }
    }
}
