//! What is said of the example game's faults, from recordings of it. `scripts/bench faults` plays them afresh.

use std::os::unix::fs::PermissionsExt;

use pacegate_testkit::forest_walk::{FAULTS, SHORT_WALK, findings, recording};
use pacegate_testkit::*;

#[test]
fn each_fault_is_the_top_finding_and_none_is_invented() {
    let lab = Lab::stopped();
    for (name, _, expected) in FAULTS {
        let found = findings(&lab, &recording(name));
        assert_eq!(
            if expected == ["vsync -"] { &found } else { &found[..expected.len()] },
            expected,
            "{name}"
        );
    }
}

#[test]
fn a_replay_confirms_only_a_fix_that_a_player_would_feel() {
    let lab = Lab::stopped();
    let repo = lab.repo();
    repo.write("pacegate.toml", SHORT_WALK);
    for (before, after, answer, part) in [
        ("path-search", "no-fault", "CONFIRMED", "`path search` fell"),
        ("slow-autosave", "no-fault", "NOT CONFIRMED", "`autosave` fell"),
        ("path-search", "another-seed", "DIVERGED", "no numbers are compared"),
    ] {
        repo.write(
            "forest-walk",
            &format!("#!/bin/sh\ncp '{}' \"$PACEGATE_CAPTURE\"\n", recording(after).display()),
        );
        std::fs::set_permissions(repo.path.join("forest-walk"), PermissionsExt::from_mode(0o755)).unwrap();
        let told = Ran::of(lab.command("diff --config game").arg(recording(before))).stdout;
        assert!(told.starts_with(answer) && told.contains(part), "{told}");
    }
}
