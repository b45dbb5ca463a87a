//! Hands out our hooks when the game calls `dlsym`.

use core::arch::naked_asm;
use core::ffi::c_char;

use super::call::{self, Binding};
use super::function::Function;
use super::lookup::{RTLD_NEXT, is_ours, linked, next, real_dlsym, symbol};
use super::{gl, system};

const RTLD_DEFAULT: usize = 0;

/// `dlsym` searches from its caller, whom it knows by the return address. So this jumps to the real one
/// and does not call it, which keeps `RTLD_NEXT` right for every other library.
#[unsafe(naked)]
#[unsafe(no_mangle)]
extern "C" fn dlsym() {
    naked_asm!("push rdi", "push rsi", "push rax", "call {}", "pop rcx", "pop rsi", "pop rdi", "jmp rax", sym route)
}

extern "C" fn route(handle: usize, name: *const c_char) -> Function {
    if handle != RTLD_NEXT && hooked(name).is_some() {
        Function(dlsym_and_wrap as *const () as usize)
    } else {
        real_dlsym()
    }
}

extern "C" fn dlsym_and_wrap(handle: usize, name: *const c_char) -> Function {
    let Some(binding) = hooked(name) else { return Function(0) };
    let mut real = symbol(handle, binding.name);
    if is_ours(real) {
        // The game must not find a function that only our being here has defined.
        real = if handle == RTLD_DEFAULT { linked(binding.name) } else { next(binding.name) };
    }
    binding.wrap(real)
}

fn hooked(name: *const c_char) -> Option<&'static Binding> {
    // SAFETY: It is the name that was passed to `dlsym`.
    let name = unsafe { system::string(name) }?;
    matches!(name.to_bytes(), [b'g', b'l', ..] | [b'e', b'g', b'l', ..])
        .then(|| call::find(gl::HOOKS, name))?
}
