//! What a thread is doing, as its state and the calls beneath the game's own code tell.

use super::c_library::library_call;
use super::{Activity, Stacks, State};

/// Parts of the names of modules, in lower case.
const DRIVERS: &[&str] = &[
    "_dri.so",
    "libgallium",
    "libgl.",
    "libglx",
    "libegl",
    "libgles",
    "libgldispatch",
    "libglapi",
    "libopengl",
    "libvulkan",
    "libnvidia",
    "libdrm",
    "amdvlk",
    "libpacegate_inject",
    "libmangohud",
];
const COMPILERS: &[&str] =
    &["libllvm", "glvkspirv", "gpucomp", "libspirv", "libshaderc", "libglslang", "libdxcompiler"];
/// Parts of the names of functions in a driver, in lower case. Those with `::` are our injected library's, which
/// stands before drivers that have no symbols.
const COMPILING: &[&str] = &[
    "compileshader",
    "linkprogram",
    "shaderprogram",
    "specializeshader",
    "programbinary",
    "createshader",
    "graphicspipelines",
    "computepipelines",
    "nir_",
    "glsl",
    "aco::",
    "spirv",
    "gl::compile",
    "vulkan::create_pipelines",
    "vulkan::create_shaders",
];
const UPLOADING: &[&str] = &[
    "teximage",
    "texsubimage",
    "texturesubimage",
    "texstorage",
    "texturestorage",
    "bufferdata",
    "buffersubdata",
    "bufferstorage",
    "generatemipmap",
    "allocatememory",
    "gl::uploads",
    "work::allocate",
];
const GPU_WAITS: &[&str] = &[
    "swapbuffers",
    "queuepresent",
    "glfinish",
    "waitsync",
    "readpixels",
    "getteximage",
    "waitforfences",
    "waitsemaphores",
    "waitidle",
    "acquirenextimage",
    "querypoolresults",
    "queryobject",
    "swap::swap",
    "swapchain::present",
    "work::wait",
];
/// Parts of the names of functions that wait for another thread, in lower case.
const THREAD_WAITS: &[&str] = &[
    "pthread_",
    "futex",
    "lll_lock",
    "sem_wait",
    "sem_timedwait",
    "mutex",
    "condvar",
    "condition_variable",
    "rwlock",
    "park",
    "mpmc",
    "mpsc",
    "barrier",
    "future",
    "join",
    "semaphore",
    "syscall",
];

impl Stacks {
    pub fn activity(&self, stack: u32, state: State) -> Activity {
        if state == State::Preempted {
            return Activity::Preempted;
        }
        let beneath = self.calls(stack).map(|call| call.function).take_while(|&it| !self.is_own(it));
        let beneath: Vec<(String, String)> = beneath
            .map(|it| (self.module_of(it).name.to_lowercase(), self.function(it).name.to_lowercase()))
            .collect();
        let has = |text: &str, parts: &[&str]| parts.iter().any(|part| text.contains(part));
        let in_module = |parts: &[&str]| beneath.iter().any(|(module, _)| has(module, parts));
        let in_driver = |parts: &[&str]| beneath.iter().any(|it| has(&it.0, DRIVERS) && has(&it.1, parts));
        // The outermost tells the purpose: `dlopen` maps memory, and `fopen` allocates.
        let library_call = beneath.iter().rev().find_map(|(_, name)| library_call(name));
        let is_blocked = state == State::Blocked;
        match library_call {
            _ if in_module(COMPILERS) || in_driver(COMPILING) => Activity::CompilingShader,
            _ if in_driver(UPLOADING) => Activity::Uploading,
            // That is where it holds a frame to `fps_limit`.
            _ if is_blocked && in_driver(&["presenting::shown"]) => Activity::Sleeping,
            // A driver reads and writes its cache of shaders.
            Some(Activity::ReadingFile | Activity::WritingFile)
                if in_module(DRIVERS) && !in_driver(GPU_WAITS) =>
            {
                Activity::Driver
            }
            _ if in_driver(GPU_WAITS) || (is_blocked && in_module(DRIVERS)) => Activity::WaitingForGpu,
            _ if in_module(DRIVERS) => Activity::Driver,
            Some(activity) => activity,
            None if state == State::Fault => Activity::Memory,
            None if !is_blocked => Activity::Computing,
            // Every thread but the first starts in the thread library, so only the innermost calls count.
            None if beneath.iter().take(6).any(|(_, name)| has(name, THREAD_WAITS)) => {
                Activity::WaitingForThread
            }
            None => Activity::Waiting,
        }
    }
}
