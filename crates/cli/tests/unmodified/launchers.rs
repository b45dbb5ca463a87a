//! The right program among several.

use crate::support::games::game;
use crate::*;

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
        "invalid: the game crashed or was killed, though its launcher did not say so"
    );
    assert_eq!(
        play(&format!("{crashing} &"), "end = 'exit'").told(),
        "invalid: the game crashed with signal 9 (SIGKILL)"
    );
}
