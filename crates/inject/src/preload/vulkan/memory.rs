//! Which buffers lie in memory that the game has mapped. Only a copy from one of those is an upload.

use super::types::{BindInfo, MapInfo};
use crate::preload::call::Call;
use crate::preload::map::Map;

static MEMORY_OF: Map<usize, { 1 << 16 }> = Map::new();
/// It stays after an unmap, since a game fills a buffer before it copies from it.
static MAPPED: Map<(), { 1 << 13 }> = Map::new();

pub(super) fn is_mapped(buffer: usize) -> bool {
    // SAFETY: Neither value is changed once it is inserted.
    unsafe { MEMORY_OF.get(buffer).is_some_and(|memory| MAPPED.get(*memory).is_some()) }
}

/// `(device, buffer, memory, offset)`
pub(super) extern "C" fn bind(call: &mut Call) -> usize {
    MEMORY_OF.insert(call.arguments[1], call.arguments[2]);
    call.forward()
}

pub(super) extern "C" fn bind2(call: &mut Call) -> usize {
    // SAFETY: `(device, count, infos)`
    unsafe { call.array::<BindInfo>(1) }.iter().for_each(|info| MEMORY_OF.insert(info.buffer, info.memory));
    call.forward()
}

pub(super) extern "C" fn destroy_buffer(call: &mut Call) -> usize {
    MEMORY_OF.remove(call.arguments[1]);
    call.forward()
}

/// `(device, memory, …)`
pub(super) extern "C" fn map(call: &mut Call) -> usize {
    MAPPED.insert(call.arguments[1], ());
    call.forward()
}

pub(super) extern "C" fn map2(call: &mut Call) -> usize {
    // SAFETY: `(device, info, address)`
    unsafe { call.pointee::<MapInfo>(1) }.inspect(|info| MAPPED.insert(info.memory, ()));
    call.forward()
}

pub(super) extern "C" fn free(call: &mut Call) -> usize {
    MAPPED.remove(call.arguments[1]);
    call.forward()
}
