//! The parts of Vulkan's structures that we touch. Those that we only read stop at the last field used.

use core::ffi::c_char;
use core::ptr::null;

use crate::preload::function::Function;

#[derive(Clone, Copy)]
#[repr(C)]
pub(super) struct Header {
    pub kind: u32,
    pub next: *const Header,
}

impl Header {
    pub(super) const fn new(kind: u32) -> Self {
        Self { kind, next: null() }
    }

    /// # Safety
    /// `first` must be a Vulkan structure whose chain outlasts the iterator.
    pub(super) unsafe fn chain(first: *const Self) -> impl Iterator<Item = *const Self> {
        // SAFETY: As the caller promises.
        core::iter::successors(Some(first), |&it| Some(unsafe { (*it).next }).filter(|next| !next.is_null()))
    }
}

#[repr(C)]
pub(super) struct Negotiation {
    header: Header,
    pub version: u32,
    pub get_instance_proc_address: usize,
    pub get_device_proc_address: usize,
    pub get_physical_device_proc_address: usize,
}

#[repr(C)]
pub(super) struct LoaderInfo {
    header: Header,
    pub function: u32,
    pub link: *const ChainLink,
}

#[repr(C)]
pub(super) struct ChainLink {
    pub next: *const ChainLink,
    pub get_instance_proc_address: Function,
    /// Only in a device's chain.
    pub get_device_proc_address: Function,
}

#[repr(C)]
pub(super) struct InstanceCreateInfo {
    header: Header,
    flags: u32,
    pub application: *const ApplicationInfo,
}

#[repr(C)]
pub(super) struct ApplicationInfo {
    header: Header,
    name: *const c_char,
    version: u32,
    pub engine_name: *const c_char,
}

#[repr(C, align(8))]
pub(super) struct DeviceProperties {
    api_version: u32,
    pub driver_version: u32,
    pub vendor: u32,
    device: u32,
    pub kind: u32,
    pub name: [u8; 256],
    before: [u8; 444],
    /// `limits.timestampPeriod`
    pub ns_per_tick: f32,
    after: [u8; 100],
}
const _: () = assert!(size_of::<DeviceProperties>() == 824);

#[derive(Clone, Copy)]
#[repr(C)]
pub(super) struct QueueFamily {
    pub flags: u32,
    count: u32,
    pub timestamp_bits: u32,
    granularity: [u32; 3],
}

/// `VkDeviceQueueInfo2` and `VkCommandPoolCreateInfo` start alike.
#[repr(C)]
pub(super) struct FamilyInfo {
    pub header: Header,
    pub flags: u32,
    pub family: u32,
}

#[derive(Clone, Copy)]
#[repr(C)]
pub(super) struct SubmitInfo {
    pub header: Header,
    pub waits: [usize; 3],
    pub buffer_count: u32,
    pub buffers: *const usize,
    pub signals: [usize; 2],
}

#[derive(Clone, Copy)]
#[repr(C)]
pub(super) struct SubmitInfo2 {
    pub header: Header,
    pub flags: u32,
    wait_count: u32,
    waits: usize,
    pub buffer_count: u32,
    pub buffers: *const BufferSubmitInfo,
    signals: [usize; 2],
}

#[derive(Clone, Copy)]
#[repr(C)]
pub(super) struct BufferSubmitInfo {
    pub header: Header,
    pub buffer: usize,
    pub device_mask: u32,
}

#[repr(C)]
pub(super) struct SwapchainCreateInfo {
    header: Header,
    flags: u32,
    pub surface: usize,
    count_format_and_colours: [u32; 3],
    pub size: [u32; 2],
}

#[repr(C)]
pub(super) struct PresentInfo {
    header: Header,
    waits: [usize; 2],
    pub swapchain_count: u32,
    pub swapchains: *const usize,
}

#[repr(C)]
pub(super) struct ImageCreateInfo {
    header: Header,
    flags_and_kind: [u32; 2],
    pub format: u32,
}

#[repr(C)]
pub(super) struct BufferCopy {
    offsets: [u64; 2],
    pub size: u64,
}

#[repr(C)]
pub(super) struct ImageCopy {
    layout_in_buffer: [u64; 2],
    aspect_level_and_first_layer: [u32; 3],
    pub layers: u32,
    offset: [i32; 3],
    pub size: [u32; 3],
}

/// The second edition of a region is the first behind a header.
#[repr(C)]
pub(super) struct Region2<T> {
    header: Header,
    pub region: T,
}

#[repr(C)]
pub(super) struct CopyBufferInfo2 {
    header: Header,
    pub from: usize,
    to: usize,
    pub count: u32,
    pub regions: *const Region2<BufferCopy>,
}

#[repr(C)]
pub(super) struct CopyToImageInfo2 {
    header: Header,
    pub from: usize,
    pub image: usize,
    layout: u32,
    pub count: u32,
    pub regions: *const Region2<ImageCopy>,
}

#[repr(C)]
pub(super) struct BindInfo {
    header: Header,
    pub buffer: usize,
    pub memory: usize,
    offset: u64,
}

#[repr(C)]
pub(super) struct MapInfo {
    header: Header,
    flags: u32,
    pub memory: usize,
}

/// A structure for us to fill, whose fields after the header are all 32 bits wide, or zero.
#[repr(C)]
pub(super) struct Info<const N: usize>(pub Header, pub [u32; N]);

#[repr(C)]
pub(super) struct BufferAllocateInfo {
    pub header: Header,
    pub pool: usize,
    pub level: u32,
    pub count: u32,
}
