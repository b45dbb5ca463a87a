//! The functions of the C library that say what their caller is doing.

use super::Activity;

/// The C library's functions, without their leading underscores and such prefixes as `libc_`.
const LIBRARY_CALLS: &[(Activity, &[&str])] = &[
    (Activity::WaitingForThread, &["sched_yield"]),
    (Activity::Sleeping, &["nanosleep", "clock_nanosleep", "usleep", "sleep", "thrd_sleep"]),
    (
        Activity::ReadingFile,
        &[
            "read",
            "pread",
            "readv",
            "preadv",
            "fread",
            "fgets",
            "getline",
            "getdelim",
            "open",
            "openat",
            "fopen",
            "stat",
            "fstat",
            "fstatat",
            "statx",
            "lseek",
            "readdir",
            "getdents",
            "opendir",
            "dlopen",
            "readahead",
        ],
    ),
    (
        Activity::WritingFile,
        &[
            "write",
            "pwrite",
            "writev",
            "fwrite",
            "fflush",
            "fsync",
            "fdatasync",
            "sync",
            "msync",
            "ftruncate",
            "rename",
            "unlink",
        ],
    ),
    (
        Activity::Memory,
        &[
            "malloc",
            "calloc",
            "realloc",
            "free",
            "cfree",
            "posix_memalign",
            "aligned_alloc",
            "operator new",
            "operator new[]",
            "operator delete",
            "operator delete[]",
            "mmap",
            "munmap",
            "mremap",
            "madvise",
            "mprotect",
            "brk",
            "sbrk",
        ],
    ),
];
const OTHERS: &[&str] =
    &["syscall", "poll", "ioctl", "clock_gettime", "sem_wait", "wait4", "waitpid", "memcpy", "memset"];

pub(super) fn library_call(name: &str) -> Option<Activity> {
    let name = ["gi_", "libc_", "io_"].into_iter().fold(name.trim_start_matches('_'), |name, prefix| {
        name.trim_start_matches(prefix).trim_start_matches('_')
    });
    let name = name.trim_end_matches("_nocancel").trim_end_matches("_chk").trim_end_matches("64");
    LIBRARY_CALLS.iter().find(|(_, names)| names.contains(&name)).map(|(activity, _)| *activity)
}

/// A static program has these among its own functions.
pub(super) fn is_in_c_library(name: &str) -> bool {
    library_call(name).is_some() || OTHERS.contains(&name)
}
