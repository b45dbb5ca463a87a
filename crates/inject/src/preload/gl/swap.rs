//! The end of an OpenGL frame, through GLX or EGL.

use core::ffi::CStr;
use core::sync::atomic::AtomicUsize;
use core::sync::atomic::Ordering::Relaxed;

use super::timer::Timer;
use crate::preload::call::Call;
use crate::preload::function::Function;
use crate::preload::map::Map;
use crate::preload::present::Presenting;
use crate::preload::{lookup, ring, system};
use crate::wire::Topic;

pub(super) const GLX: bool = false;
pub(super) const EGL: bool = true;
const VIEWPORT: usize = 0x0ba2;
const RENDERER: usize = 0x1f01;
const VERSION: usize = 0x1f02;
/// Asking for a window's size can be a round trip to the display server.
const SIZE_PERIOD_NS: u64 = 1_000_000_000;

/// The functions of the library that a swap came from.
#[derive(Clone, Copy)]
struct Library {
    is_egl: bool,
    current_context: Function,
    get_proc_address: Function,
    query_window: Function,
}

struct Context {
    get_integer: Function,
    get_string: Function,
    timer: Option<Timer>,
}

struct Window {
    context: usize,
    size: (u32, u32),
    /// A game changes its viewport when its window changes, and reading that is cheap.
    viewport: [i32; 4],
    asked_ns: u64,
}

/// By the address of the real swap.
static LIBRARIES: Map<Library, 8> = Map::new();
static CONTEXTS: Map<Context, 32> = Map::new();
static WINDOWS: Map<Window, 32> = Map::new();
/// The thread that has swapped and not drawn since, and its way to find the current context.
static BETWEEN_FRAMES: AtomicUsize = AtomicUsize::new(0);
static CURRENT_CONTEXT: AtomicUsize = AtomicUsize::new(0);

/// A new context may have the address of a dead one.
pub(super) extern "C" fn create_context(call: &mut Call) -> usize {
    ring::is_open();
    let context = call.forward();
    CONTEXTS.remove(context);
    // SAFETY: Only the context of a window is changed, and that window's context is dead.
    let windows = WINDOWS.keys().filter_map(|window| unsafe { WINDOWS.get(window) });
    windows.filter(|window| window.context == context).for_each(|window| window.context = usize::MAX);
    context
}

#[inline(always)]
pub(super) fn before_gpu_work() {
    if BETWEEN_FRAMES.load(Relaxed) == system::this_thread() {
        start_frame();
    }
}

#[cold]
fn start_frame() {
    // SAFETY: The function takes no arguments, and a context is current on one thread only.
    if let Some(context) = unsafe { CONTEXTS.get(Function(CURRENT_CONTEXT.load(Relaxed)).call([])) } {
        BETWEEN_FRAMES.store(0, Relaxed);
        context.timer.iter_mut().for_each(Timer::start);
    }
}

/// `(display, window, …)`
pub(super) extern "C" fn swap<const IS_EGL: bool>(call: &mut Call) -> usize {
    let Some(mut presenting) = Presenting::begin() else { return call.forward() };
    let library = Library::of(call.real(), IS_EGL);
    // SAFETY: It takes no arguments.
    let current = unsafe { library.current_context.call([]) };
    let mut context = library.context(current);
    if let Some(timer) = context.as_mut().and_then(|context| context.timer.as_mut()) {
        timer.stop();
    }
    let result = call.forward();
    if IS_EGL && result as u32 == 0 {
        return result;
    }
    let [display, window, ..] = call.arguments;
    let size = library.size_of(display, window, current, context.as_deref());
    if let Some(timer) = context.and_then(|context| context.timer.as_mut()) {
        timer.collect();
        CURRENT_CONTEXT.store(library.current_context.0, Relaxed);
        BETWEEN_FRAMES.store(system::this_thread(), Relaxed);
    }
    presenting.shown(window, size);
    result
}

impl Library {
    fn of(swap: Function, is_egl: bool) -> Self {
        // SAFETY: A library is never changed once it is inserted.
        if let Some(known) = unsafe { LIBRARIES.get(swap.0) } {
            return *known;
        }
        let find = |glx, egl| lookup::beside(swap, if is_egl { egl } else { glx });
        let library = Self {
            is_egl,
            current_context: find(c"glXGetCurrentContext", c"eglGetCurrentContext"),
            get_proc_address: find(c"glXGetProcAddressARB", c"eglGetProcAddress"),
            query_window: find(c"glXQueryDrawable", c"eglQuerySurface"),
        };
        LIBRARIES.insert(swap.0, library);
        library
    }

    fn function(&self, name: &CStr) -> Function {
        // SAFETY: It takes a name.
        Function(unsafe { self.get_proc_address.call([name.as_ptr() as usize]) })
    }

    fn context(&self, current: usize) -> Option<&'static mut Context> {
        // SAFETY: A context is current on one thread only.
        let known = || unsafe { CONTEXTS.get(current) };
        if current != 0 && known().is_none() {
            let (get_integer, get_string) = (self.function(c"glGetIntegerv"), self.function(c"glGetString"));
            let find = |name: &CStr| self.function(name);
            let timer = Timer::new(find, string(get_string, VERSION), |name| string(get_string, name));
            CONTEXTS.insert(current, Context { get_integer, get_string, timer });
        }
        known()
    }

    /// Also says what a window is drawn with, when that is new.
    fn size_of(&self, display: usize, id: usize, current: usize, context: Option<&Context>) -> (u32, u32) {
        let mut viewport = [0; 4];
        if let Some(context) = context {
            // SAFETY: A viewport is four integers.
            unsafe { context.get_integer.call([VIEWPORT, viewport.as_mut_ptr() as usize]) };
        }
        let now_ns = system::tick_ns();
        // SAFETY: One thread at a time presents to a window.
        match unsafe { WINDOWS.get(id) }.filter(|window| window.context == current) {
            Some(window) if window.viewport == viewport || now_ns < window.asked_ns + SIZE_PERIOD_NS => {
                return window.size;
            }
            Some(_) => {}
            None => self.describe(id, context),
        }
        let ask = |glx: usize, egl: usize| {
            let mut side = 0_u32;
            let attribute = if self.is_egl { egl } else { glx };
            // SAFETY: The game has just presented to this window, and the answer is one integer.
            unsafe { self.query_window.call([display, id, attribute, &raw mut side as usize]) };
            side
        };
        let size = (ask(0x801d, 0x3057), ask(0x801e, 0x3056));
        WINDOWS.insert(id, Window { context: current, size, viewport, asked_ns: now_ns });
        size
    }

    fn describe(&self, window: usize, context: Option<&Context>) {
        ring::state(Topic::Api, window, if self.is_egl { b"EGL" } else { b"GLX" });
        if let Some(context) = context {
            ring::state(Topic::Device, window, string(context.get_string, RENDERER));
            ring::state(Topic::Driver, window, string(context.get_string, VERSION));
        }
    }
}

fn string(get_string: Function, name: usize) -> &'static [u8] {
    // SAFETY: `glGetString` gives null or a string that lasts as long as the context.
    unsafe { system::string(get_string.call([name]) as *const _) }.unwrap_or_default().to_bytes()
}
