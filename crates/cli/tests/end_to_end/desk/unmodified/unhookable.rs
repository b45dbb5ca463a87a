//! Programs whose frames we cannot see get a reason and a way on, and no time-out.

use super::*;
use pacegate_testkit::games::game;

#[track_caller]
fn assert_refused(run: &Run, reason: &str) {
    assert_eq!(run.told(), format!("invalid: the game could not be measured: {reason}"));
    assert_eq!(run.verdict["failures"].as_array().unwrap().len(), 1, "{}", run.verdict["failures"]);
}

#[test]
fn a_static_or_32_bit_program() {
    assert_refused(
        &run(&[&game("static")], ""),
        "`static` is linked statically, so no library can be loaded into it; link it dynamically, or have it write \
         its own frame times, with `capture = 'file'`",
    );
    assert_refused(
        &play(&format!("exec {}", game("32-bit")), ""),
        "`32-bit` is a 32-bit program, and our library is 64-bit; use a 64-bit build, or `capture = 'mangohud'` with \
         MangoHud's 32-bit package",
    );
}

#[test]
fn a_set_uid_program() {
    // The loader treats any set-uid process as it does this one, and only root could make a real one.
    let script = format!(
        "cp {} game && chmod u+s game && exec env -u LD_PRELOAD ./game --frames 0 --sleep-us 50000",
        game("egl")
    );
    assert_refused(
        &play(&script, ""),
        "`game` runs with raised privileges, so the system loads no library of ours into it; measure a copy that is \
         not set-uid or set-gid and has no capabilities",
    );
}

#[test]
fn a_sandbox_or_a_launcher_that_drops_the_library() {
    let slow_game = format!("{} --frames 0 --sleep-us 50000", game("glx-linked"));
    let hide = "mount -t tmpfs none $(dirname $LD_PRELOAD)";
    assert_refused(
        &play(&format!("unshare --map-root-user --mount sh -c '{hide} && {slow_game}'; true"), ""),
        "`glx-linked` runs in a sandbox that our library cannot enter; run it outside, or let the sandbox keep the \
         environment and share /tmp and /dev/shm",
    );
    assert_refused(
        &play(&format!("LD_PRELOAD= {slow_game}; true"), ""),
        "`glx-linked` was started without our LD_PRELOAD; its launcher must keep the environment, and add to that \
         variable and not replace it",
    );
}

#[test]
fn a_program_that_never_draws() {
    let way_on = "if it draws in some other way, have it write its own frame times, with `capture = 'file'`";
    assert_refused(
        &run(&["true"], ""),
        &format!("it showed no OpenGL or Vulkan frame before it ended; {way_on}"),
    );
    assert_refused(
        &run(&["sleep", "9999"], ""),
        &format!(
            "it showed no OpenGL or Vulkan frame and has been idle for 30 s (if it only waits that long, give it a `start`); {way_on}"
        ),
    );
}
