//! Finds the real functions that our hooks stand in front of.

use core::ffi::{CStr, c_char, c_int};
use core::sync::atomic::AtomicUsize;
use core::sync::atomic::Ordering::Relaxed;

use super::function::Function;

pub(super) const RTLD_NEXT: usize = usize::MAX;
const LAZY_IF_LOADED: c_int = 0x1 | 0x4; // RTLD_LAZY | RTLD_NOLOAD
const GL_LIBRARIES: [&CStr; 6] = [
    c"libGL.so.1",
    c"libGLX.so.0",
    c"libOpenGL.so.0",
    c"libEGL.so.1",
    c"libGLESv2.so.2",
    c"libGLESv1_CM.so.1",
];

unsafe extern "C" {
    fn dlvsym(handle: usize, name: *const c_char, version: *const c_char) -> usize;
    fn dlopen(path: *const c_char, flags: c_int) -> usize;
    safe fn dladdr(address: usize, found: &mut [*const c_char; 4]) -> c_int;
    safe fn dlerror() -> usize;
    /// The linker defines these at the start and the end of our code.
    safe static __ehdr_start: u8;
    safe static _etext: u8;
}

pub(super) fn real_dlsym() -> Function {
    static REAL: AtomicUsize = AtomicUsize::new(0);
    if REAL.load(Relaxed) == 0 {
        // SAFETY: Both are C strings. Every glibc for x86-64 has this version.
        REAL.store(unsafe { dlvsym(RTLD_NEXT, c"dlsym".as_ptr(), c"GLIBC_2.2.5".as_ptr()) }, Relaxed);
    }
    Function(REAL.load(Relaxed))
}

#[inline(never)]
pub(super) fn symbol(handle: usize, name: &CStr) -> Function {
    // SAFETY: The handle is one of the two special ones, the game's, or from `dlopen`.
    let found = unsafe { real_dlsym().call([handle, name.as_ptr() as usize]) };
    // As a tail call, it would search from whoever called us.
    Function(core::hint::black_box(found))
}

pub(super) fn is_ours(function: Function) -> bool {
    (&raw const __ehdr_start as usize..&raw const _etext as usize).contains(&function.0)
}

pub(super) fn next(name: &CStr) -> Function {
    symbol(RTLD_NEXT, name)
}

/// What a game that links to `name` would have reached without us. A plug-in may link to a library that
/// is outside the global scope.
pub(super) fn linked(name: &CStr) -> Function {
    let local = GL_LIBRARIES.iter().map(|library| in_library(library.as_ptr(), name));
    // Every library is opened, so that the one that we use cannot be unloaded.
    let local = local.fold(Function(0), |found, other| if found.exists() { found } else { other });
    let global = next(name);
    if global.exists() || !local.exists() {
        return global;
    }
    dlerror();
    local
}

/// The function `name` from the same library as `known`, which need not be the system's.
pub(super) fn beside(known: Function, name: &CStr) -> Function {
    let mut found = [core::ptr::null(); 4];
    let own = if dladdr(known.0, &mut found) == 0 { Function(0) } else { in_library(found[0], name) };
    let function = if own.exists() { own } else { linked(name) };
    // Our failed lookups are not the game's errors.
    dlerror();
    function
}

fn in_library(path: *const c_char, name: &CStr) -> Function {
    // SAFETY: The path is a C string, and with this flag nothing is loaded.
    let library = unsafe { dlopen(path, LAZY_IF_LOADED) };
    Some(library)
        .filter(|&it| it != 0)
        .map(|it| symbol(it, name))
        .filter(|&it| !is_ours(it))
        .unwrap_or_default()
}
