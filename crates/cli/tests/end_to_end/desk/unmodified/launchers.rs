//! The right program among several.

use super::*;
use pacegate_testkit::games::game;

#[test]
fn a_game_is_followed_after_its_launcher_has_left() {
    let run = play(&format!("(sleep 1; exec setsid {} --frames 25) &", game("vulkan")), "end = 'exit'");
    assert_eq!(run.assert_measured().frames().len(), 25);
}

#[test]
fn a_launcher_that_draws_is_never_taken_for_the_game() {
    let script = format!("{} --frames 30; sleep 1; exec {} --frames 45", game("sdl"), game("vulkan"));
    assert_eq!(
        play(&script, "end = 'exit'").told(),
        "invalid: the game could not be measured: several programs drew: `sdl`, `vulkan`; choose one with `program`"
    );
    assert_eq!(play(&script, "end = 'exit'\nprogram = 'vulkan'").assert_measured().frames().len(), 45);
    assert_eq!(
        play(&script, "end = 'exit'\nprogram = 'vulcan'").told(),
        "invalid: the game could not be measured: no program called `vulcan` drew, only `sdl`, `vulkan`; correct `program`"
    );
}

#[test]
fn a_crash_is_seen_through_a_launcher_that_hides_it() {
    let crashing = format!("{} --crash-at 20", game("egl"));
    assert_eq!(
        play(&format!("{crashing}; true"), "end = 'exit'").told(),
        "invalid: the game crashed or was killed, though its launcher did not say so; if it did neither, have the launcher `exec` it"
    );
    assert_eq!(
        play(&format!("{crashing} &"), "end = 'exit'").told(),
        "invalid: the game crashed with signal 9 (SIGKILL)"
    );
}

#[test]
fn a_clean_end_is_no_crash_behind_a_launcher() {
    play(&format!("{} --quick-exit; true", game("egl")), "end = 'exit'").assert_measured();
    // Only the layer is left then, and Vulkan unloads that before the game exits.
    play(&format!("LD_PRELOAD= {}", game("vulkan")), "end = 'exit'").assert_measured();
}

#[test]
fn a_launcher_that_goes_on_drawing_does_not_stand_in_for_a_game_that_is_not_seen() {
    let (launcher, keys) = (format!("{} --frames 0", game("sdl")), "seconds = 0.2\nfps_limit = 20");
    let unhooked = format!("LD_PRELOAD= {} --frames 0 --sleep-us 50000 --counts ready", game("egl"));
    assert_eq!(
        play(&format!("{unhooked} & until [ -s ready ]; do sleep 0.1; done; {launcher}"), keys).told(),
        "invalid: the game could not be measured: `sdl` drew, but it is not the only program that uses graphics: `egl` \
         was started without our LD_PRELOAD; its launcher must keep the environment, and add to that variable and not \
         replace it. If `sdl` is the game, choose it with `program`"
    );
    let loading = format!("stdbuf -oL {} --say 0 loading --stall 0 99000", game("egl"));
    assert_has(
        &play(&format!("{loading} | (read line; {launcher})"), keys).told(),
        "uses graphics: another has yet to show a frame",
    );
}
