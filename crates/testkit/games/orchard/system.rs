//! What the standard library cannot ask of Linux.

const PRIO_PROCESS: i32 = 0;

unsafe extern "C" {
    fn sched_getaffinity(thread: i32, size: usize, cores: &mut [u64; 16]) -> i32;
    fn sched_setaffinity(thread: i32, size: usize, cores: &[u64; 16]) -> i32;
    safe fn setpriority(which: i32, who: u32, priority: i32) -> i32;
}

pub fn pin_to_last_core() {
    let (mut allowed, mut last) = ([0; 16], [0; 16]);
    // SAFETY: the size is that of the array.
    assert_eq!(unsafe { sched_getaffinity(0, size_of_val(&allowed), &mut allowed) }, 0);
    let word = allowed.iter().rposition(|it| *it != 0).unwrap();
    last[word] = 1 << allowed[word].ilog2();
    // SAFETY: likewise.
    assert_eq!(unsafe { sched_setaffinity(0, size_of_val(&last), &last) }, 0);
}

/// For this thread alone.
pub fn take_lowest_priority() {
    assert_eq!(setpriority(PRIO_PROCESS, 0, 19), 0);
}
