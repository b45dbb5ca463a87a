//! The end of a Vulkan frame. A window is its surface, so it stays the same when its swap chain is remade.

use core::sync::atomic::Ordering::Relaxed;

use super::timer::PRESENTS;
use super::types::{DeviceProperties, PresentInfo, SwapchainCreateInfo};
use super::{device_of, queue};
use crate::preload::call::{Call, array};
use crate::preload::map::Map;
use crate::preload::present::Presenting;
use crate::preload::ring;
use crate::preload::system::Buffer;
use crate::wire::Topic;

struct Swapchain {
    surface: usize,
    size: (u32, u32),
}

static SWAPCHAINS: Map<Swapchain, 256> = Map::new();

pub(super) extern "C" fn create(call: &mut Call) -> usize {
    let result = call.forward();
    // SAFETY: `(device, info, allocator, made)`
    let (info, made) = unsafe { (call.pointee::<SwapchainCreateInfo>(1), call.pointee(3)) };
    if let (0, Some(info), Some(&made), Some(device)) =
        (result as i32, info, made, device_of(call.arguments[0]))
    {
        SWAPCHAINS.insert(made, Swapchain { surface: info.surface, size: (info.size[0], info.size[1]) });
        ring::state(Topic::Api, info.surface, b"Vulkan");
        let name = device.properties.name.split(|&byte| byte == 0).next();
        ring::state(Topic::Device, info.surface, name.unwrap_or_default());
        ring::state(Topic::Driver, info.surface, driver_version(&device.properties).bytes());
    }
    result
}

pub(super) extern "C" fn destroy(call: &mut Call) -> usize {
    SWAPCHAINS.remove(call.arguments[1]);
    call.forward()
}

pub(super) extern "C" fn present(call: &mut Call) -> usize {
    let Some(mut presenting) = Presenting::begin() else { return call.forward() };
    let result = call.forward();
    PRESENTS.fetch_add(1, Relaxed);
    queue::after_present(call.arguments[0]);
    // SAFETY: `(queue, info)`
    let info = unsafe { call.pointee::<PresentInfo>(1) }.filter(|_| result as i32 >= 0);
    // SAFETY: The info lists that many.
    let handles = info.map(|info| unsafe { array(info.swapchain_count, info.swapchains) });
    for &handle in handles.unwrap_or_default() {
        // SAFETY: A swap chain is never changed once it is inserted.
        match unsafe { SWAPCHAINS.get(handle) } {
            Some(swapchain) => presenting.shown(swapchain.surface, swapchain.size),
            None => ring::step_aside("the game presented to a swap chain that the library did not see made"),
        }
    }
    result
}

fn driver_version(properties: &DeviceProperties) -> Buffer<32> {
    const NVIDIA: u32 = 0x10de;
    let version = u64::from(properties.driver_version);
    let (minor, patch) = match properties.vendor {
        NVIDIA => (version >> 14 & 0xff, version >> 6 & 0xff),
        _ => (version >> 12 & 0x3ff, version & 0xfff),
    };
    let mut text = Buffer::new();
    text.number(version >> 22).text(b".").number(minor).text(b".").number(patch);
    text
}
