//! Counts what is submitted to a queue, and puts each batch between two timestamps.

use core::mem::MaybeUninit;
use core::sync::atomic::Ordering::Relaxed;

use super::timer::Timer;
use super::types::{BufferSubmitInfo, FamilyInfo, Header, SubmitInfo, SubmitInfo2};
use super::{Device, commands, device_of};
use crate::preload::call::{Call, array};
use crate::preload::map::Map;
use crate::preload::{ring, work};

/// A larger submission goes through as it is, and its frame has no GPU time.
const MAX_BATCHES: usize = 32;
const MAX_BUFFERS: usize = 256;

struct Queue {
    family: u32,
    /// Made at the first submission, since only then is the queue ours to use.
    timer: Option<Option<Timer>>,
}

static QUEUES: Map<Queue, 64> = Map::new();

/// Either edition of `VkSubmitInfo`.
pub(super) trait Batch: Copy {
    type Entry: Copy;
    fn entries(&self) -> &[Self::Entry];
    fn with(&self, entries: &[MaybeUninit<Self::Entry>]) -> Self;
    fn buffer(entry: &Self::Entry) -> usize;
    fn entry(buffer: usize) -> Self::Entry;
    /// Protected work admits no queries, and a device group has a mask for each buffer.
    fn takes_more_buffers(&self) -> bool;
}

pub(super) extern "C" fn get(call: &mut Call) -> usize {
    remember(call, call.number(1), 3)
}

pub(super) extern "C" fn get2(call: &mut Call) -> usize {
    // SAFETY: `(device, info, queue)`
    remember(call, unsafe { call.pointee::<FamilyInfo>(1) }.map_or(0, |info| info.family), 2)
}

fn remember(call: &Call, family: u32, queue_at: usize) -> usize {
    let result = call.forward();
    // SAFETY: That argument is where the queue was written, and the entry is only looked for.
    if let Some(&queue) = unsafe { call.pointee(queue_at).filter(|&&queue| QUEUES.get(queue).is_none()) } {
        QUEUES.insert(queue, Queue { family, timer: None });
    }
    result
}

pub(super) fn close_all(device: &Device) {
    for handle in QUEUES.keys() {
        if device_of(handle).is_some_and(|owner| owner.handle == device.handle) {
            // SAFETY: Nobody may use a queue while its device is destroyed.
            if let Some(Some(timer)) = unsafe { QUEUES.get(handle) }.and_then(|queue| queue.timer.as_mut()) {
                timer.close(device);
            }
            QUEUES.remove(handle);
        }
    }
}

/// `(queue, count, batches, fence)`
pub(super) extern "C" fn submit<B: Batch>(call: &mut Call) -> usize {
    // SAFETY: See above.
    let batches: &[B] = unsafe { call.array(1) };
    commands::count_submitted(batches.iter().flat_map(B::entries).map(B::buffer));
    let Some(timer) = timer_of(call.arguments[0]) else { return work::render(call) };
    timer.before_submit();

    let mut timed = [MaybeUninit::<B>::uninit(); MAX_BATCHES];
    let mut entries = [MaybeUninit::<B::Entry>::uninit(); MAX_BUFFERS];
    let mut room = entries.as_mut_slice();
    let (fits, before) = (batches.len() <= MAX_BATCHES, timer.position());
    for (index, batch) in batches.iter().enumerate() {
        let (mut batch, own) = (*batch, batch.entries());
        if !own.is_empty() {
            // A number that never gets its times tells the runner that the frame's are not whole.
            let number = work::BATCHES.fetch_add(1, Relaxed);
            if fits
                && batch.takes_more_buffers()
                && let Some(places) = room.split_off_mut(..own.len() + 2)
                && let Some([first, last]) = timer.claim(number)
            {
                let all = [B::entry(first)].into_iter().chain(own.iter().copied()).chain([B::entry(last)]);
                places.iter_mut().zip(all).for_each(|(place, entry)| *place = MaybeUninit::new(entry));
                batch = batch.with(places);
            }
        }
        if let Some(place) = timed.get_mut(index) {
            place.write(batch);
        }
    }
    if fits {
        call.arguments[2] = timed.as_ptr() as usize;
    }
    let result = work::render(call);
    if result as i32 != 0 {
        timer.rewind(before);
    }
    result
}

pub(super) fn after_present(handle: usize) {
    // SAFETY: Vulkan lets one thread at a time present to a queue.
    if let Some(Queue { timer: Some(Some(timer)), .. }) = unsafe { QUEUES.get(handle) } {
        timer.collect_if_due();
    }
}

fn timer_of(handle: usize) -> Option<&'static mut Timer> {
    // SAFETY: Vulkan lets one thread at a time submit to a queue.
    let queue = unsafe { QUEUES.get(handle) }.filter(|_| ring::is_open())?;
    queue.timer.get_or_insert_with(|| Timer::new(device_of(handle)?, handle, queue.family)).as_mut()
}

impl Batch for SubmitInfo {
    type Entry = usize;

    fn entries(&self) -> &[usize] {
        // SAFETY: The batch lists that many.
        unsafe { array(self.buffer_count, self.buffers) }
    }

    fn with(&self, entries: &[MaybeUninit<usize>]) -> Self {
        Self { buffer_count: entries.len() as u32, buffers: entries.as_ptr().cast(), ..*self }
    }

    fn buffer(entry: &usize) -> usize {
        *entry
    }

    fn entry(buffer: usize) -> usize {
        buffer
    }

    fn takes_more_buffers(&self) -> bool {
        const DEVICE_GROUP_SUBMIT_INFO: u32 = 1_000_060_005;
        const PROTECTED_SUBMIT_INFO: u32 = 1_000_145_000;
        // SAFETY: The chain is the game's, and lasts for the call.
        unsafe {
            Header::chain(&self.header)
                .all(|it| !matches!((*it).kind, DEVICE_GROUP_SUBMIT_INFO | PROTECTED_SUBMIT_INFO))
        }
    }
}

impl Batch for SubmitInfo2 {
    type Entry = BufferSubmitInfo;

    fn entries(&self) -> &[BufferSubmitInfo] {
        // SAFETY: The batch lists that many.
        unsafe { array(self.buffer_count, self.buffers) }
    }

    fn with(&self, entries: &[MaybeUninit<BufferSubmitInfo>]) -> Self {
        let mut batch = *self;
        (batch.buffer_count, batch.buffers) = (entries.len() as u32, entries.as_ptr().cast());
        batch
    }

    fn buffer(entry: &BufferSubmitInfo) -> usize {
        entry.buffer
    }

    fn entry(buffer: usize) -> BufferSubmitInfo {
        const COMMAND_BUFFER_SUBMIT_INFO: u32 = 1_000_314_006;
        BufferSubmitInfo { header: Header::new(COMMAND_BUFFER_SUBMIT_INFO), buffer, device_mask: 0 }
    }

    fn takes_more_buffers(&self) -> bool {
        const PROTECTED: u32 = 1;
        self.flags & PROTECTED == 0
    }
}
