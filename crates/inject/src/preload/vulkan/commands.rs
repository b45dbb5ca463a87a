//! The work that each command buffer holds. It counts whenever the buffer is submitted, since a game may
//! record a buffer once and submit it in every frame.

use core::sync::atomic::Ordering::Relaxed;

use super::types::{BufferCopy, CopyBufferInfo2, CopyToImageInfo2, ImageCopy, ImageCreateInfo};
use super::{formats, memory};
use crate::preload::call::{Call, array};
use crate::preload::map::Map;
use crate::preload::{ring, work};

#[derive(Clone, Copy, Default)]
struct Recorded {
    draws: u64,
    upload_bytes: u64,
}

static BUFFERS: Map<Recorded, { 1 << 16 }> = Map::new();
static IMAGE_FORMATS: Map<u32, { 1 << 17 }> = Map::new();

#[inline(always)]
fn recorded(buffer: usize) -> Option<&'static mut Recorded> {
    // SAFETY: Vulkan lets one thread record a buffer, and none while it is submitted or executed.
    unsafe { BUFFERS.get(buffer) }
}

/// Adds to the buffer that is the call's first argument.
#[inline(always)]
fn record(call: &Call, draws: u64, upload_bytes: u64) -> usize {
    if let Some(buffer) = recorded(call.arguments[0]) {
        buffer.draws += draws;
        buffer.upload_bytes += upload_bytes;
    }
    call.forward()
}

fn sum(buffers: impl Iterator<Item = usize>) -> Recorded {
    buffers.fold(Recorded::default(), |sum, buffer| {
        let Some(one) = recorded(buffer) else {
            ring::step_aside("the game has more command buffers than the library can follow");
            return sum;
        };
        Recorded { draws: sum.draws + one.draws, upload_bytes: sum.upload_bytes + one.upload_bytes }
    })
}

pub(super) fn count_submitted(buffers: impl Iterator<Item = usize>) {
    let all = sum(buffers);
    work::DRAWS.fetch_add(all.draws, Relaxed);
    work::UPLOAD_BYTES.fetch_add(all.upload_bytes, Relaxed);
}

pub(super) extern "C" fn begin(call: &mut Call) -> usize {
    match recorded(call.arguments[0]) {
        Some(buffer) => *buffer = Recorded::default(),
        None => BUFFERS.insert(call.arguments[0], Recorded::default()),
    }
    call.forward()
}

pub(super) extern "C" fn free(call: &mut Call) -> usize {
    // SAFETY: `(device, pool, count, buffers)`
    unsafe { call.array(2) }.iter().for_each(|&buffer| BUFFERS.remove(buffer));
    call.forward()
}

pub(super) extern "C" fn execute(call: &mut Call) -> usize {
    // SAFETY: `(buffer, count, secondaries)`
    let all = sum(unsafe { call.array(1) }.iter().copied());
    record(call, all.draws, all.upload_bytes)
}

pub(super) extern "C" fn draw(call: &mut Call) -> usize {
    record(call, 1, 0)
}

pub(super) extern "C" fn update_buffer(call: &mut Call) -> usize {
    record(call, 0, call.arguments[3] as u64)
}

fn copy(call: &Call, from: usize, bytes: u64) -> usize {
    record(call, 0, if memory::is_mapped(from) { bytes } else { 0 })
}

pub(super) extern "C" fn copy_buffer(call: &mut Call) -> usize {
    // SAFETY: `(buffer, from, to, count, regions)`
    let regions = unsafe { call.array::<BufferCopy>(3) };
    copy(call, call.arguments[1], regions.iter().map(|region| region.size).sum())
}

pub(super) extern "C" fn copy_buffer2(call: &mut Call) -> usize {
    // SAFETY: `(buffer, info)`
    let Some(info) = (unsafe { call.pointee::<CopyBufferInfo2>(1) }) else { return call.forward() };
    // SAFETY: The info lists that many.
    let regions = unsafe { array(info.count, info.regions) };
    copy(call, info.from, regions.iter().map(|it| it.region.size).sum())
}

pub(super) extern "C" fn copy_to_image(call: &mut Call) -> usize {
    // SAFETY: `(buffer, from, image, layout, count, regions)`
    let regions = unsafe { call.array(4) };
    copy(call, call.arguments[1], image_bytes(call.arguments[2], regions.iter()))
}

pub(super) extern "C" fn copy_to_image2(call: &mut Call) -> usize {
    // SAFETY: `(buffer, info)`
    let Some(info) = (unsafe { call.pointee::<CopyToImageInfo2>(1) }) else { return call.forward() };
    // SAFETY: The info lists that many.
    let regions = unsafe { array(info.count, info.regions) };
    copy(call, info.from, image_bytes(info.image, regions.iter().map(|it| &it.region)))
}

fn image_bytes<'a>(image: usize, regions: impl Iterator<Item = &'a ImageCopy>) -> u64 {
    const REMAINING_LAYERS: u32 = u32::MAX;
    // SAFETY: A format is never changed once it is inserted.
    let format = unsafe { IMAGE_FORMATS.get(image) }.map_or(formats::USUAL, |format| *format);
    let bytes = |&ImageCopy { size: [width, height, depth], layers, .. }: &ImageCopy| {
        let layers = if layers == REMAINING_LAYERS { 1 } else { layers };
        formats::bytes(format, width, height) * u64::from(depth) * u64::from(layers)
    };
    regions.map(bytes).sum()
}

pub(super) extern "C" fn create_image(call: &mut Call) -> usize {
    let result = call.forward();
    // SAFETY: `(device, info, allocator, made)`
    let (info, made) = unsafe { (call.pointee::<ImageCreateInfo>(1), call.pointee(3)) };
    if let (0, Some(info), Some(&image)) = (result as i32, info, made) {
        IMAGE_FORMATS.insert(image, info.format);
    }
    result
}

pub(super) extern "C" fn destroy_image(call: &mut Call) -> usize {
    IMAGE_FORMATS.remove(call.arguments[1]);
    call.forward()
}
