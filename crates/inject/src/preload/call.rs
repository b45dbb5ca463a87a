//! How a call gets from the game to one of our hooks, and on to the function that the game meant.
//!
//! One name can stand for several functions at once, such as those of two drivers. So each function that
//! the game looks up gets a thunk of its own, which puts its `Binding` in `r11` and jumps to `enter`.
//! Every function that we hook takes at most twelve integers or pointers, so `enter` serves them all.

use core::arch::naked_asm;
use core::cell::UnsafeCell;
use core::ffi::CStr;
use core::mem::{MaybeUninit, offset_of};
use core::sync::atomic::AtomicUsize;
use core::sync::atomic::Ordering::Relaxed;

use super::function::Function;
use super::map::Lock;
use super::{lookup, ring, system};

const THUNKS: usize = 2048;
const THUNK_BYTES: usize = 16;

pub(super) type Hook = extern "C" fn(&mut Call) -> usize;

#[repr(C)]
pub(super) struct Binding {
    /// For an exported function, 0 until its first call.
    real: AtomicUsize,
    hook: Hook,
    pub name: &'static CStr,
}

/// A call that the game is making. Arguments past those that it passed hold rubbish.
#[repr(C)]
pub(super) struct Call {
    binding: &'static Binding,
    pub arguments: [usize; 12],
}

impl Binding {
    pub(super) const fn new(name_and_nul: &'static str, hook: Hook) -> Self {
        let Ok(name) = CStr::from_bytes_with_nul(name_and_nul.as_bytes()) else { panic!("not a C string") };
        Self { real: AtomicUsize::new(0), hook, name }
    }

    /// A function that leads through this binding's hook to `real`.
    pub(super) fn wrap(&self, real: Function) -> Function {
        if !real.exists() || lookup::is_ours(real) {
            return real;
        }
        let index = POOL.lock.hold(|| {
            // SAFETY: The lock is held, and a binding does not change once it is counted in `used`.
            let (bindings, used) = unsafe { (&mut *POOL.bindings.get(), POOL.used.load(Relaxed)) };
            let is_same = |known: &MaybeUninit<Self>| {
                // SAFETY: The first `used` are written.
                let known = unsafe { known.assume_init_ref() };
                known.real.load(Relaxed) == real.0 && known.name == self.name
            };
            bindings.iter().take(used).position(is_same).or_else(|| {
                bindings.get_mut(used)?.write(Self { real: AtomicUsize::new(real.0), ..*self });
                Some(POOL.used.fetch_add(1, Relaxed))
            })
        });
        let Some(index) = index else {
            ring::step_aside("the game looked up more functions than the library can follow");
            return real;
        };
        Function((thunks as *const () as usize).next_multiple_of(THUNK_BYTES) + index * THUNK_BYTES)
    }

    #[cold]
    fn link(&self) -> Function {
        let real = lookup::linked(self.name);
        self.real.store(real.0, Relaxed);
        real
    }
}

impl Call {
    pub(super) fn name(&self) -> &'static CStr {
        self.binding.name
    }

    #[inline(always)]
    pub(super) fn real(&self) -> Function {
        match self.binding.real.load(Relaxed) {
            0 => self.binding.link(),
            real => Function(real),
        }
    }

    /// Makes the call that the game asked for.
    #[inline(always)]
    pub(super) fn forward(&self) -> usize {
        // Volatile, or the words are read in pairs, which stalls since they were pushed one by one.
        // SAFETY: These are the game's own arguments, for the function that it asked for.
        unsafe { self.real().call(self.arguments.each_ref().map(|word| core::ptr::read_volatile(word))) }
    }

    /// A 32-bit argument. The upper half of its register is rubbish.
    pub(super) fn number(&self, index: usize) -> u32 {
        self.arguments[index] as u32
    }

    /// # Safety
    /// The argument must be null or point to a `T`.
    pub(super) unsafe fn pointee<'a, T>(&self, index: usize) -> Option<&'a T> {
        // SAFETY: As the caller promises.
        unsafe { (self.arguments[index] as *const T).as_ref() }
    }

    /// The array that follows a count.
    ///
    /// # Safety
    /// The two arguments must be a count and that many `T`.
    pub(super) unsafe fn array<'a, T>(&self, count_at: usize) -> &'a [T] {
        // SAFETY: As the caller promises.
        unsafe { array(self.number(count_at), self.arguments[count_at + 1] as *const T) }
    }

    /// # Safety
    /// The argument must be null or a C string.
    pub(super) unsafe fn string<'a>(&self, index: usize) -> Option<&'a CStr> {
        // SAFETY: As the caller promises.
        unsafe { system::string(self.arguments[index] as *const _) }
    }
}

/// # Safety
/// `first` must be null or point to `count` items.
pub(super) unsafe fn array<'a, T>(count: u32, first: *const T) -> &'a [T] {
    if count == 0 || first.is_null() {
        &[]
    } else {
        // SAFETY: As the caller promises.
        unsafe { core::slice::from_raw_parts(first, count as usize) }
    }
}

pub(super) fn find(table: &[&'static Binding], name: &CStr) -> Option<&'static Binding> {
    table.iter().copied().find(|binding| binding.name == name)
}

#[repr(C)]
struct Pool {
    bindings: UnsafeCell<[MaybeUninit<Binding>; THUNKS]>,
    used: AtomicUsize,
    lock: Lock,
}

// SAFETY: `wrap` changes it only under its lock.
unsafe impl Sync for Pool {}

static POOL: Pool = Pool {
    bindings: UnsafeCell::new([const { MaybeUninit::zeroed() }; THUNKS]),
    used: AtomicUsize::new(0),
    lock: Lock::new(),
};

/// One thunk for each place in the pool. They are ordinary code, so no memory is ever made executable.
#[unsafe(naked)]
extern "C" fn thunks() {
    naked_asm!(
        ".set .Lplace, 0",
        ".rept {count}",
        ".balign {bytes}",
        "lea r11, [rip + {pool} + .Lplace]",
        "jmp {enter}",
        ".set .Lplace, .Lplace + {stride}",
        ".endr",
        count = const THUNKS,
        bytes = const THUNK_BYTES,
        stride = const size_of::<Binding>(),
        pool = sym POOL,
        enter = sym enter,
    )
}

/// Lays out a `Call` on the stack and passes it to the hook of the binding in `r11`.
#[unsafe(naked)]
pub(super) extern "C" fn enter() {
    naked_asm!(
        ".cfi_startproc",
        "push rbp",
        ".cfi_def_cfa_offset 16",
        ".cfi_offset rbp, -16",
        "mov rbp, rsp",
        ".cfi_def_cfa_register rbp",
        "sub rsp, 8",
        ".irp above, 56, 48, 40, 32, 24, 16",
        "push qword ptr [rbp + \\above]",
        ".endr",
        ".irp register, r9, r8, rcx, rdx, rsi, rdi, r11",
        "push \\register",
        ".endr",
        "mov rdi, rsp",
        "call [r11 + {hook}]",
        "leave",
        ".cfi_def_cfa rsp, 8",
        "ret",
        ".cfi_endproc",
        hook = const offset_of!(Binding, hook),
    )
}

/// A table of hooks by name. Each name may be followed by the suffixes of its aliases.
/// With `exported`, the library also defines each name, for games that link to it.
macro_rules! bindings {
    ($how:ident: $($hook:expr => $($name:literal $([$($suffix:ident)*])?),+;)*) => {
        &[$($(
            bindings!(@$how $hook, $name),
            $($(bindings!(@$how $hook, concat!($name, stringify!($suffix))),)*)?
        )+)*]
    };
    (@looked_up $hook:expr, $name:expr) => {{
        static BINDING: Binding = Binding::new(concat!($name, "\0"), $hook);
        &BINDING
    }};
    (@exported $hook:expr, $name:expr) => {{
        static BINDING: Binding = Binding::new(concat!($name, "\0"), $hook);
        #[unsafe(naked)]
        #[unsafe(export_name = $name)]
        extern "C" fn exported() {
            core::arch::naked_asm!("lea r11, [rip + {}]", "jmp {}", sym BINDING, sym $crate::preload::call::enter)
        }
        &BINDING
    }};
}
pub(super) use bindings;
