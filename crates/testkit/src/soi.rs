//! A compiled stand-in for Standard of Iron, and reports for it to write.

use std::path::Path;
use std::process::Command;

use pacegate_frames::capture::Capture;
use serde_json::{Value, json};

use crate::Ran;

pub const SOURCE: &str = include_str!("../games/soi.c");
pub const COMPILE: [&str; 10] =
    ["cc", "-Wall", "-Wextra", "-Werror", "-g", "-fPIE", "-pie", "-o", "game", "game.c"];
pub const FIXTURE: &str =
    r#"{"version": 1, "name": "battle", "required_coverage": ["fog_reveal"], "actions": []}"#;

/// Makes `game` in the folder.
pub fn compile(folder: &Path) {
    std::fs::write(folder.join("game.c"), SOURCE).unwrap();
    Ran::succeeded(Command::new(COMPILE[0]).args(&COMPILE[1..]).current_dir(folder));
}

/// Of `frames` smooth frames. With `stalls`, the third is a hitch that does asset work.
pub fn report(preset: &str, frames: usize, stalls: bool) -> Value {
    let mut capture = Capture { interval_ms: vec![16.0; frames], ..Capture::default() };
    (0..frames).for_each(|frame| capture.gpu_ms.set(frame, 5.0));
    if stalls {
        capture.interval_ms[2] = 45.0;
        capture.asset_work.set(2, 6.0);
        capture.phases.push(2, "submit", 30.0);
    }
    json!({
        "valid": true,
        "graphics_preset": preset,
        "frame_pacing": pacegate_soi::frame_pacing(&capture, preset),
        "visible_soldiers_average": 176.5,
        "asset_counters": {"load_barrier_marked": true},
        "presentation_coverage": {"fog_reveal": 2, "melee_contact": 0},
        "presentation_cycle": {"completed_cycles": 3},
        "action_fixture": {"actions_executed": 9, "required_coverage": []},
        "renderer_to_first_playable_frame_seconds": 10.5,
    })
}
