//! How many bytes each kind of OpenGL call hands to the driver.

use crate::preload::call::Call;
use crate::preload::work;

/// In place of the position of the data, for a call that changes part of an image and allocates nothing.
pub(super) const NO_DATA: usize = 0;

/// `(buffer, size, data, …)`
pub(super) extern "C" fn buffer_data(call: &mut Call) -> usize {
    let [_, size, data, ..] = call.arguments;
    work::allocate_and_upload(call, if data == 0 { 0 } else { length(size) })
}

/// `(buffer, offset, size, …)`
pub(super) extern "C" fn buffer_sub_data(call: &mut Call) -> usize {
    work::upload(call, length(call.arguments[2]))
}

/// `(buffer, offset, size, access)`. With an explicit flush, the flush says how much was written.
/// With a persistent mapping nothing does.
pub(super) extern "C" fn map_range(call: &mut Call) -> usize {
    const WRITE: u32 = 0x2;
    const FLUSH_EXPLICIT: u32 = 0x10;
    const PERSISTENT: u32 = 0x40;
    let is_written_whole = call.number(3) & (WRITE | FLUSH_EXPLICIT | PERSISTENT) == WRITE;
    work::upload(call, if is_written_whole { length(call.arguments[2]) } else { 0 })
}

pub(super) extern "C" fn unsized_upload(call: &mut Call) -> usize {
    work::upload(call, 0)
}

/// The size has `SIDES` arguments from `WIDTH` on. The format and the type come just before the data.
pub(super) extern "C" fn pixels<const WIDTH: usize, const SIDES: usize, const DATA: usize>(
    call: &mut Call,
) -> usize {
    let format_at = if DATA == NO_DATA { WIDTH + SIDES } else { DATA - 2 };
    let count: u64 = (WIDTH..WIDTH + SIDES).map(|side| count(call.number(side))).product();
    let bytes = count * pixel_bytes(call.number(format_at), call.number(format_at + 1));
    match DATA {
        NO_DATA => work::upload(call, bytes),
        _ if is_proxy(call) => call.forward(),
        _ => work::allocate_and_upload(call, if call.arguments[DATA] == 0 { 0 } else { bytes }),
    }
}

/// The data follows its size.
pub(super) extern "C" fn compressed<const SIZE: usize, const ALLOCATES: bool>(call: &mut Call) -> usize {
    let bytes = count(call.number(SIZE));
    match ALLOCATES {
        false => work::upload(call, bytes),
        true if is_proxy(call) => call.forward(),
        true => work::allocate_and_upload(call, if call.arguments[SIZE + 1] == 0 { 0 } else { bytes }),
    }
}

/// A proxy target only asks whether a texture would fit.
fn is_proxy(call: &Call) -> bool {
    matches!(call.number(0), 0x8063 | 0x8064 | 0x8070 | 0x84f7 | 0x851b | 0x8c19 | 0x8c1b | 0x900b)
}

/// Sizes are signed, and the driver refuses a negative one.
fn length(size: usize) -> u64 {
    (size as i64).max(0) as u64
}

fn count(size: u32) -> u64 {
    (size as i32).max(0) as u64
}

fn pixel_bytes(format: u32, kind: u32) -> u64 {
    let channels = match format {
        0x1908 | 0x80e1 | 0x8000 | 0x8d99 | 0x8d9b | 0x8c42 => 4, // RGBA, BGRA, ABGR, integer and sRGB forms
        0x1907 | 0x80e0 | 0x8d98 | 0x8d9a | 0x8c40 => 3,          // RGB, BGR, likewise
        0x8227 | 0x8228 | 0x190a => 2,                            // RG, RG_INTEGER, LUMINANCE_ALPHA
        _ => 1,
    };
    match kind {
        0x1400 | 0x1401 => channels,                       // bytes
        0x1402 | 0x1403 | 0x140b | 0x8d61 => 2 * channels, // shorts and half floats
        0x1404..=0x1406 => 4 * channels,                   // ints and floats
        // The rest pack a whole pixel.
        0x8032 | 0x8362 => 1,
        0x8033 | 0x8034 | 0x8363..=0x8366 => 2,
        0x8dad => 8,
        _ => 4,
    }
}
