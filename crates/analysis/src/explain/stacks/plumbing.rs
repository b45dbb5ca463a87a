//! Names that say nothing of a game, such as `Sys_Sleep`, `Mutex::lock` or `now_ms`. Whoever calls such a function
//! is the one that chose to spend the time.

use pacegate_frames::stacks::{Call, Stacks};

use crate::trace::words;

/// What such a function does, or draws.
const DEEDS: &[&str] = &[
    "sleep",
    "delay",
    "nap",
    "spin",
    "busy",
    "burn",
    "crunch",
    "waste",
    "wait",
    "yield",
    "join",
    "lock",
    "mutex",
    "guard",
    "semaphore",
    "alloc",
    "allocate",
    "malloc",
    "calloc",
    "realloc",
    "free",
    "new",
    "copy",
    "now",
    "clock",
    "time",
    "ticks",
    "seconds",
    "milliseconds",
    "microseconds",
    "millis",
    "nanos",
    "elapsed",
    "monotonic",
    "rand",
    "random",
    "rng",
    "xorshift",
    "lcg",
    "hash",
    "operator",
    "invoke",
    "read",
    "write",
    "open",
    "getc",
    "quad",
    "quads",
    "rect",
    "triangle",
    "triangles",
    "elements",
    "arrays",
    "indexed",
    "instanced",
    "primitive",
    "primitives",
];
const WAITS: &[&str] =
    &["wait", "await", "join", "sync", "lock", "acquire", "barrier", "fence", "finish", "complete"];
const FILLERS: &[&str] = &[
    "draw", "r", "fs", "io", "sys", "os", "platform", "util", "utils", "do", "get", "for", "until", "next",
    "current", "raw", "static", "impl", "ms", "us", "ns", "s", "msec", "usec", "nsec", "sec", "secs", "cpu",
    "loop", "work", "mem", "memory", "thread", "mono", "u", "f", "x", "z",
];

/// Whether it is the game's own, and more than plumbing.
pub(crate) fn may_own(stacks: &Stacks, call: &Call) -> bool {
    stacks.is_own(call.function) && !is_plumbing(&stacks.function(call.function).name)
}

pub(crate) fn is_plumbing(name: &str) -> bool {
    let mut parts = name.rsplit("::");
    let (own, scope) = (parts.next().unwrap_or(name), parts.next().unwrap_or_default());
    // These are named by their type: `NavMesh::new` is the game's, and `Mutex::new` is not.
    let is_of_type = scope.starts_with(char::is_uppercase)
        && (["new", "operator()", "read", "write", "open"].contains(&own) || words(own).ends_with("work"));
    let words = words(if is_of_type { scope } else { own });
    let mut telling = words.split_whitespace().filter(|word| !FILLERS.contains(word)).peekable();
    // An address in a library without symbols is no word at all.
    !name.contains("+0x")
        && (telling.peek().is_some() || words.contains("work"))
        && telling.all(|it| DEEDS.contains(&it))
}

/// Whether its name says that it waits for another thread, however it passes the time.
pub(super) fn is_named_for_waiting(name: &str) -> bool {
    let words = words(name.rsplit("::").next().unwrap_or(name));
    words.split_whitespace().any(|word| WAITS.contains(&word))
}

#[cfg(test)]
mod tests {
    use super::is_plumbing;

    #[test]
    fn a_name_with_any_word_of_the_games_is_not_plumbing() {
        for name in [
            "Sys_Sleep",
            "OS_Unix::delay_usec",
            "Mutex::lock",
            "now_ms",
            "busy_wait",
            "fs_read",
            "R_DrawElements",
            "Vec3::operator+",
            "do_work",
        ] {
            assert!(is_plumbing(name), "{name}");
        }
        for name in [
            "wait_for_assets",
            "allocate_chunks",
            "World::update",
            "lock_door",
            "Level::read",
            "Sky::draw",
            "NavMesh::new",
            "PathJob::operator()",
            "Baker::DoWork",
            "f",
            "libgame.so+0x10",
        ] {
            assert!(!is_plumbing(name), "{name}");
        }
    }
}
