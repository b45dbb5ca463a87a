//! The capabilities that a service manager gave this process, which every child would inherit.
//!
//! Each thread has its own, and passes them to the threads that it starts. Root is not affected.

use std::io;

use rustix::process::geteuid;
use rustix::thread::{
    CapabilitySet, CapabilitySets, capabilities, clear_ambient_capability_set,
    configure_capability_in_ambient_set, set_capabilities, set_no_new_privs,
};

/// Keeps them from git, Postgres and every other child. Call it before any thread starts.
pub fn withhold() -> io::Result<()> {
    Ok(clear_ambient_capability_set()?)
}

/// For a process that has them only to pass them on.
pub fn suspend() -> io::Result<()> {
    if geteuid().is_root() {
        return Ok(());
    }
    Ok(set_capabilities(None, CapabilitySets { effective: CapabilitySet::empty(), ..capabilities(None)? })?)
}

/// Gives them all up, for this thread and all that it starts. Root does too, and does not get them back.
pub fn renounce() -> io::Result<()> {
    let none = CapabilitySet::empty();
    set_no_new_privs(true)?;
    Ok(set_capabilities(None, CapabilitySets { effective: none, permitted: none, inheritable: none })?)
}

/// The child that `spawn` starts has all of ours, such as those of a new user namespace.
pub fn pass_on_all<T>(spawn: impl FnOnce() -> io::Result<T>) -> io::Result<T> {
    let ours = capabilities(None)?;
    set_capabilities(None, CapabilitySets { inheritable: ours.permitted, ..ours })?;
    pass_on(spawn)
}

/// The child that `spawn` starts has them after all.
pub fn pass_on<T>(spawn: impl FnOnce() -> io::Result<T>) -> io::Result<T> {
    let ours = capabilities(None)?;
    let given = (ours.permitted & ours.inheritable).iter_names();
    given.map(|(_, one)| one).try_for_each(|one| configure_capability_in_ambient_set(one, true))?;
    let child = spawn();
    withhold().and(child)
}
