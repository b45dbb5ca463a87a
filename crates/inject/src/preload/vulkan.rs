//! The Vulkan layer: its place in the loader's chain, and the functions that it stands in front of.

mod commands;
mod formats;
mod memory;
mod queue;
mod swapchain;
mod timer;
mod types;

use core::ffi::{CStr, c_char};

use types::{ChainLink, DeviceProperties, Header, InstanceCreateInfo, LoaderInfo, Negotiation, QueueFamily};

use super::call::{self, Binding, Call, bindings};
use super::function::Function;
use super::map::Map;
use super::{ring, system, work};

const INITIALIZATION_FAILED: i32 = -3;
const LOADER_INSTANCE_INFO: u32 = 47;
const LOADER_DEVICE_INFO: u32 = 48;

static HOOKS: &[&Binding] = bindings! { looked_up:
    destroy_device => "vkDestroyDevice";
    queue::get => "vkGetDeviceQueue";
    queue::get2 => "vkGetDeviceQueue2";
    queue::submit::<types::SubmitInfo> => "vkQueueSubmit";
    queue::submit::<types::SubmitInfo2> => "vkQueueSubmit2"[KHR];
    swapchain::create => "vkCreateSwapchainKHR";
    swapchain::destroy => "vkDestroySwapchainKHR";
    swapchain::present => "vkQueuePresentKHR";

    commands::begin => "vkBeginCommandBuffer";
    commands::free => "vkFreeCommandBuffers";
    commands::execute => "vkCmdExecuteCommands";
    commands::draw => "vkCmdDraw", "vkCmdDrawIndexed", "vkCmdDrawIndirect", "vkCmdDrawIndexedIndirect",
        "vkCmdDrawIndirectCount"[KHR AMD], "vkCmdDrawIndexedIndirectCount"[KHR AMD],
        "vkCmdDrawIndirectByteCountEXT", "vkCmdDrawMultiEXT", "vkCmdDrawMultiIndexedEXT",
        "vkCmdDrawMeshTasksEXT", "vkCmdDrawMeshTasksIndirectEXT", "vkCmdDrawMeshTasksIndirectCountEXT",
        "vkCmdDrawMeshTasksNV", "vkCmdDrawMeshTasksIndirectNV", "vkCmdDrawMeshTasksIndirectCountNV";
    commands::update_buffer => "vkCmdUpdateBuffer";
    commands::copy_buffer => "vkCmdCopyBuffer";
    commands::copy_buffer2 => "vkCmdCopyBuffer2"[KHR];
    commands::copy_to_image => "vkCmdCopyBufferToImage";
    commands::copy_to_image2 => "vkCmdCopyBufferToImage2"[KHR];
    commands::create_image => "vkCreateImage";
    commands::destroy_image => "vkDestroyImage";

    memory::bind => "vkBindBufferMemory";
    memory::bind2 => "vkBindBufferMemory2"[KHR];
    memory::destroy_buffer => "vkDestroyBuffer";
    memory::map => "vkMapMemory";
    memory::map2 => "vkMapMemory2"[KHR];
    memory::free => "vkFreeMemory";

    work::allocate => "vkAllocateMemory";
    work::compile_shader => "vkCreateShaderModule";
    create_shaders => "vkCreateShadersEXT";
    create_pipelines::<2> => "vkCreateGraphicsPipelines", "vkCreateComputePipelines";
    create_pipelines::<3> => "vkCreateRayTracingPipelinesKHR";
    work::wait => "vkAcquireNextImageKHR", "vkAcquireNextImage2KHR", "vkWaitForFences", "vkWaitSemaphores"[KHR],
        "vkQueueWaitIdle", "vkDeviceWaitIdle", "vkGetQueryPoolResults", "vkWaitForPresentKHR",
        "vkWaitForPresent2KHR", "vkLatencySleepNV";
};

#[derive(Clone, Copy)]
struct Instance {
    handle: usize,
    get_proc_address: Function,
    /// It is an OpenGL driver's, whose frames we already see as OpenGL.
    is_drivers: bool,
}

struct Device {
    handle: usize,
    get_proc_address: Function,
    is_measured: bool,
    properties: DeviceProperties,
    families: [QueueFamily; 16],
}

/// Both by `dispatch_key`.
static INSTANCES: Map<Instance, 32> = Map::new();
static DEVICES: Map<Device, 32> = Map::new();

/// The loader starts every dispatchable object with a pointer that its instance or device shares.
fn dispatch_key(handle: usize) -> usize {
    // SAFETY: It is only given dispatchable handles, or null.
    unsafe { (handle as *const usize).as_ref() }.copied().unwrap_or(0)
}

fn instance_of(handle: usize) -> Option<Instance> {
    // SAFETY: An instance is never changed once it is inserted.
    unsafe { INSTANCES.get(dispatch_key(handle)) }.copied()
}

fn device_of(handle: usize) -> Option<&'static Device> {
    // SAFETY: A device is never changed once it is inserted.
    unsafe { DEVICES.get(dispatch_key(handle)) }.map(|device| &*device)
}

fn ask(get_proc_address: Function, handle: usize, name: &CStr) -> Function {
    // SAFETY: Both kinds of `GetProcAddr` take a handle and a name.
    Function(unsafe { get_proc_address.call([handle, name.as_ptr() as usize]) })
}

impl Device {
    /// From the layers below us, so our own calls pass none of our hooks.
    fn function(&self, name: &CStr) -> Function {
        ask(self.get_proc_address, self.handle, name)
    }
}

/// Under its usual name, a preloaded library would answer for every other layer too.
#[unsafe(no_mangle)]
extern "C" fn pacegate_negotiate_layer(negotiation: &mut Negotiation) -> i32 {
    if negotiation.version < 2 {
        return INITIALIZATION_FAILED;
    }
    negotiation.version = 2;
    negotiation.get_instance_proc_address = get_instance_proc_address as *const () as usize;
    negotiation.get_device_proc_address = get_device_proc_address as *const () as usize;
    negotiation.get_physical_device_proc_address = 0;
    0
}

extern "C" fn get_instance_proc_address(handle: usize, name: *const c_char) -> usize {
    // SAFETY: The loader passes a name.
    let name = unsafe { system::string(name) }.unwrap_or_default();
    match name.to_bytes() {
        b"vkGetInstanceProcAddr" => get_instance_proc_address as *const () as usize,
        b"vkGetDeviceProcAddr" => get_device_proc_address as *const () as usize,
        b"vkCreateInstance" => create_instance as *const () as usize,
        b"vkDestroyInstance" => destroy_instance as *const () as usize,
        b"vkCreateDevice" => create_device as *const () as usize,
        _ => instance_of(handle).map_or(0, |instance| ask(instance.get_proc_address, handle, name).0),
    }
}

extern "C" fn get_device_proc_address(handle: usize, name: *const c_char) -> usize {
    // SAFETY: The loader passes a name.
    let name = unsafe { system::string(name) }.unwrap_or_default();
    if name == c"vkGetDeviceProcAddr" {
        return get_device_proc_address as *const () as usize;
    }
    let Some(device) = device_of(handle) else { return 0 };
    let real = device.function(name);
    let binding = call::find(HOOKS, name).filter(|_| device.is_measured || name == c"vkDestroyDevice");
    binding.map_or(real, |binding| binding.wrap(real)).0
}

/// Takes our link out of the chain that the loader put in a create info, and leaves the next layer's.
fn take_link(info: *const Header, kind: u32) -> Option<&'static ChainLink> {
    const LINK: u32 = 0;
    // SAFETY: The chain is made of Vulkan structures, and the loader means its own to be changed.
    unsafe {
        let mut infos = Header::chain(info).filter(|it| (**it).kind == kind).map(|it| it as *mut LoaderInfo);
        let info = &mut *infos.find(|info| (**info).function == LINK)?;
        let link = info.link.as_ref()?;
        info.link = link.next;
        Some(link)
    }
}

extern "C" fn create_instance(info: *const InstanceCreateInfo, allocator: usize, made: *mut usize) -> i32 {
    let Some(link) = take_link(info.cast(), LOADER_INSTANCE_INFO) else { return INITIALIZATION_FAILED };
    let get_proc_address = link.get_instance_proc_address;
    // SAFETY: These are the arguments of `vkCreateInstance`.
    unsafe {
        let create = ask(get_proc_address, 0, c"vkCreateInstance");
        let result = create.call([info as usize, allocator, made as usize]) as i32;
        if result == 0 {
            let engine = (*info).application.as_ref().and_then(|it| system::string(it.engine_name));
            let is_drivers = engine == Some(c"mesa zink");
            INSTANCES.insert(dispatch_key(*made), Instance { handle: *made, get_proc_address, is_drivers });
        }
        result
    }
}

extern "C" fn destroy_instance(handle: usize, allocator: usize) {
    if let Some(instance) = instance_of(handle) {
        INSTANCES.remove(dispatch_key(handle));
        // SAFETY: These are the arguments of `vkDestroyInstance`.
        unsafe { ask(instance.get_proc_address, handle, c"vkDestroyInstance").call([handle, allocator]) };
    }
}

extern "C" fn create_device(gpu: usize, info: *const Header, allocator: usize, made: *mut usize) -> i32 {
    let (Some(link), Some(instance)) = (take_link(info, LOADER_DEVICE_INFO), instance_of(gpu)) else {
        return INITIALIZATION_FAILED;
    };
    let function = |name| ask(link.get_instance_proc_address, instance.handle, name);
    // SAFETY: These are the arguments of `vkCreateDevice`, and the two queries get room for their answers.
    unsafe {
        let result = function(c"vkCreateDevice").call([gpu, info as usize, allocator, made as usize]) as i32;
        if result == 0 {
            let mut device = Device {
                handle: *made,
                get_proc_address: link.get_device_proc_address,
                is_measured: !instance.is_drivers && ring::is_open(),
                ..core::mem::zeroed()
            };
            let mut count = device.families.len() as u32;
            function(c"vkGetPhysicalDeviceProperties").call([gpu, &raw mut device.properties as usize]);
            let families = [gpu, &raw mut count as usize, &raw mut device.families as usize];
            function(c"vkGetPhysicalDeviceQueueFamilyProperties").call(families);
            DEVICES.insert(dispatch_key(*made), device);
        }
        result
    }
}

extern "C" fn destroy_device(call: &mut Call) -> usize {
    if let Some(device) = device_of(call.arguments[0]) {
        queue::close_all(device);
        DEVICES.remove(dispatch_key(device.handle));
    }
    call.forward()
}

extern "C" fn create_shaders(call: &mut Call) -> usize {
    work::compile(call, call.number(1), 0)
}

extern "C" fn create_pipelines<const COUNT: usize>(call: &mut Call) -> usize {
    work::compile(call, 0, call.number(COUNT))
}
