//! What the runner has told the library, and the names of the program that it is in.

use core::ffi::{CStr, c_char};
use core::ptr::{null, null_mut};
use core::sync::atomic::Ordering::Relaxed;
use core::sync::atomic::{AtomicPtr, AtomicU64};

use super::system::{self, number, syscall};
use crate::wire::{FOLDER_VARIABLE, FRAME_TIME_VARIABLE, Topic};

unsafe extern "C" {
    static program_invocation_name: *const c_char;
}

static FOLDER: AtomicPtr<c_char> = AtomicPtr::new(null_mut());
static FRAME_NS: AtomicU64 = AtomicU64::new(0);

pub(super) fn read() {
    FOLDER.store(system::variable(FOLDER_VARIABLE).map_or(null(), CStr::as_ptr).cast_mut(), Relaxed);
    let frame_ns = system::variable(FRAME_TIME_VARIABLE).map(|text| system::leading_number(text.to_bytes()));
    FRAME_NS.store(frame_ns.unwrap_or(0), Relaxed);
}

pub(super) fn folder() -> Option<&'static [u8]> {
    // SAFETY: It came from `getenv`. Another library's constructor may draw before ours has run.
    unsafe { system::string(FOLDER.load(Relaxed)) }.or(system::variable(FOLDER_VARIABLE)).map(CStr::to_bytes)
}

/// 0 if there is no cap.
pub(super) fn frame_ns() -> u64 {
    FRAME_NS.load(Relaxed)
}

pub(super) fn names(mut tell: impl FnMut(Topic, &[u8])) {
    let mut tell = |topic, path: &[u8]| {
        tell(topic, path.rsplit(|&byte| byte == b'/' || byte == b'\\').next().unwrap_or(path));
    };
    let mut path = [0_u8; 4096];
    let arguments = [c"/proc/self/exe".as_ptr() as usize, path.as_mut_ptr() as usize, path.len()];
    // SAFETY: The buffer is that long.
    let length = unsafe { syscall(number::READLINK, arguments) }.unwrap_or(0);
    tell(Topic::Program, path.get(..length).unwrap_or_default());
    // SAFETY: glibc points it at the first argument.
    tell(Topic::StartedAs, unsafe { system::string(program_invocation_name) }.unwrap_or_default().to_bytes());
}
