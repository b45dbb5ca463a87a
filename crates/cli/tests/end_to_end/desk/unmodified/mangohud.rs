//! The same games under whichever MangoHud is installed.

use super::*;
use pacegate_testkit::games::game;

const KEYS: &str = "capture = 'mangohud'\nseconds = 1\nwarmup_seconds = 0.5\nfps_limit = 60";

#[test]
fn a_load_longer_than_the_whole_log_costs_no_frames() {
    for name in ["glx-linked", "vulkan"] {
        let run = run(&[&game(name), "--frames", "0", "--stall", "0", "5000"], KEYS);
        let rows = read(run.assert_measured().artifact("capture.csv")).lines().count() as u64 - 3;
        assert_eq!(run.judged_frames().end, rows);
        assert!(run.verdict["metrics"]["load_seconds"].as_f64().unwrap() >= 5.0);
        assert!(run.record()["tools"]["capture"]["value"].as_str().unwrap().starts_with("MangoHud "));
    }
}

#[test]
fn log_lines_choose_the_frames() {
    let script = format!(
        "exec {} --frames 0 --say 150 'Map loaded' --stall 150 4000 --say 250 'Demo finished' --stall 250 4000",
        game("vulkan")
    );
    let run = play(
        &script,
        "capture = 'mangohud'\nfps_limit = 60\nstart = { log = 'Map loaded' }\nend = { log = 'Demo finished' }",
    );
    assert_eq!(run.assert_measured().judged_frames().count(), 99);
}

#[test]
fn a_launcher_is_told_from_the_game_and_a_freeze_fails() {
    let script =
        format!("{} --sleep-us 30000; exec {} --frames 0 --freeze-at 60", game("glx-linked"), game("vulkan"));
    assert_eq!(
        play(&script, "capture = 'mangohud'").told(),
        "invalid: the game could not be measured: several programs drew: `glx-linked`, `vulkan`; choose one with `program`"
    );
    let told = play(&script, &format!("{KEYS}\nprogram = 'vulkan'")).told();
    assert!(told.starts_with("fail: the game froze"), "{told}");
}
