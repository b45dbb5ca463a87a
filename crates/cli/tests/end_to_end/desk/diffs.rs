//! `pacegate diff`, with replays of a scripted game.

use insta::assert_snapshot;
use serde_json::json;

use pacegate_testkit::*;

/// Its path search takes `ms` in one frame of ten, and its state follows `route`.
pub(crate) fn write_game(repo: &Repo, ms: u8, route: u8) {
    let game = format!(
        r#"echo "$*" >> passed
{{ echo '{{"format":"pacegate-trace/1","replay":"sh game.sh --level \"dark wood\""}}'
for tick in $(seq 40); do
    ms=$((tick % 10 == 0 ? {ms} : 1))
    echo "{{\"interval_ms\":$((15 + ms)),\"phases\":{{\"path\":$ms}},\"state_hash\":$((tick > 20 ? tick * {route} : tick))}}"
done; }} > "$PACEGATE_CAPTURE""#
    );
    repo.write("game.sh", &game);
}

pub(crate) fn record_baseline(lab: &Lab) -> Repo {
    let repo = lab.repo();
    write_game(&repo, 50, 1);
    let mut game = std::process::Command::new("sh");
    assert_eq!(
        Ran::of(
            game.arg("game.sh").current_dir(&repo.path).env("PACEGATE_CAPTURE", lab.path("before.jsonl"))
        )
        .code,
        0
    );
    repo
}

#[test]
fn a_baseline_is_replayed_in_the_working_tree() {
    let lab = Lab::stopped();
    let repo = record_baseline(&lab);
    for (ms, route, code, answer) in [
        (1, 1, 0, "confirmed"),
        (25, 1, 1, "partial"),
        (50, 1, 1, "not confirmed"),
        (99, 1, 1, "regressed"),
        (1, 2, 3, "diverged"),
    ] {
        write_game(&repo, ms, route);
        let ran = lab.cli("diff before.jsonl --config game --json");
        assert_eq!(
            json!([ran.code, ran.json()["answer"], ran.json()["after"]["runs"]]),
            json!([code, answer, 3])
        );
    }
    assert_eq!(read(repo.path.join("passed")).trim(), ["--level dark wood"; 15].join("\n"));

    let replays =
        std::fs::read_dir(repo.path.join("pacegate-artifacts")).unwrap().flatten().map(|it| it.path());
    let first = replays.filter(|path| path.is_dir()).min().unwrap();
    assert_snapshot!(scrubbed(&lab.cli(&format!("diff before.jsonl {}", first.display())).stdout), @r"
    CONFIRMED: Time lost in 1,000 frames fell from 4900.0 ms to 0 ms, and `path` fell from 5.9 ms to 1.0 ms a frame.

    1. confirmed: `path` owns 4 of 4 slow frames (spike-owner)
       Time lost in 1,000 frames fell from 4900.0 ms to 0 ms, and `path` fell from 5.9 ms to 1.0 ms a frame.

    2. not confirmed: No span of work covers 15.0 ms of the frame (unexplained)
       Usual frame went from 16.0 ms to 16.0 ms.

    1 run before, 3 after              Before      After      Change  Noise band
    Interval p95                        65 ms      16 ms      −49 ms  −49 ms to −49 ms           better
    Interval p99                        65 ms      16 ms      −49 ms  −49 ms to −49 ms           better
    Longest interval                    65 ms      16 ms      −49 ms  −49 ms to −49 ms           better
    Hitches per minute                 287.08          0     −287.08  −287.08 to −20.95          better
    Hitches in a row                        1          0          −1  −1 to 0                    inconclusive
    Usual frame                       16.0 ms    16.0 ms        0 ms  −0.43 ms to +0.43 ms       same
    Time lost in 1,000 frames       4900.0 ms       0 ms  −4900.0 ms  −5640.0 ms to −4160.0 ms   better

    Spans beyond noise, a frame        Before      After      Change  Noise band
    path                               5.9 ms     1.0 ms     −4.9 ms  −5.5 ms to −4.3 ms         better
    ");
    assert_snapshot!(scrubbed(&lab.cli("diff before.jsonl before.jsonl").stdout), @r"
    NOT CONFIRMED: Time lost in 1,000 frames went from 4900.0 ms to 4900.0 ms, and `path` went from 5.9 ms to 5.9 ms a frame.

    1. not confirmed: `path` owns 4 of 4 slow frames (spike-owner)
       Time lost in 1,000 frames went from 4900.0 ms to 4900.0 ms, and `path` went from 5.9 ms to 5.9 ms a frame.

    2. not confirmed: No span of work covers 15.0 ms of the frame (unexplained)
       Usual frame went from 16.0 ms to 16.0 ms.

    1 run before, 1 after              Before      After      Change  Noise band
    Interval p95                        65 ms      65 ms        0 ms  too few runs               inconclusive
    Interval p99                        65 ms      65 ms        0 ms  too few runs               inconclusive
    Longest interval                    65 ms      65 ms        0 ms  too few runs               inconclusive
    Hitches per minute                 287.08     287.08           0  too few runs               inconclusive
    Hitches in a row                        1          1           0  too few runs               inconclusive
    Usual frame                       16.0 ms    16.0 ms        0 ms  −0.64 ms to +0.64 ms       same
    Time lost in 1,000 frames       4900.0 ms  4900.0 ms        0 ms  −1230.0 ms to +1230.0 ms   same

    One capture a side proves little: nothing shows how much two runs of one build differ, so 10% is assumed for each, and 2% for the pace. Three a side are a start.
    ");
    repo.write("game.sh", "exit 4");
    assert_snapshot!(lab.cli("diff before.jsonl --config game").refusal(), @r"
    error: the game exited with code 4; its logs are in [folder]/game/pacegate-artifacts/[date]/runs
    ");
}

#[test]
fn a_recipe_cannot_choose_the_program() {
    let lab = Lab::stopped();
    record_baseline(&lab);
    let trace = read(lab.path("before.jsonl"));
    let refusals = ["touch ran", "sh -c 'touch ran'", "sh ../other.sh"].map(|program| {
        std::fs::write(lab.path("sent.jsonl"), trace.replace("sh game.sh", program)).unwrap();
        lab.cli("diff sent.jsonl --config game").refusal()
    });
    assert_snapshot!(lines(refusals), @r#"
    error: no scenario runs the program of the replay recipe, `touch ran --level "dark wood"`
    error: no scenario runs the program of the replay recipe, `sh -c 'touch ran' --level "dark wood"`
    error: no scenario runs the program of the replay recipe, `sh ../other.sh --level "dark wood"`
    "#);
    std::fs::write(lab.path("plain.jsonl"), trace.replace("replay", "other")).unwrap();
    assert_snapshot!(lab.cli("diff plain.jsonl --config game").refusal(), @"error: plain.jsonl has no replay recipe; name a capture to compare it with");
}

#[test]
fn judge_and_diff_take_the_folder_that_run_writes() {
    let lab = Lab::stopped();
    let repo = lab.repo();
    let swim = &CONFIG[CONFIG.find("[scenario.walk]").unwrap()..].replace("scenario.walk", "scenario.swim");
    repo.write("pacegate.toml", &format!("{CONFIG}{swim}"));
    let cli = |line: &str| Ran::of(pacegate(binary(), &repo.path).args(line.split(' ')));
    for (folder, game, code) in [("slow", STUTTERING, 1), ("fast", SMOOTH, 0), ("crash", "exit 4", 3)] {
        repo.game(game);
        assert_eq!(
            [format!("run --output {folder}"), format!("judge {folder}")].map(|it| cli(&it).code),
            [code; 2]
        );
    }
    assert_eq!(cli("judge slow --fps 30").code, 0);
    let diffs = cli("diff slow fast --json").json();
    assert_eq!(
        json!([each(&diffs, "title"), each(&diffs, "answer")]),
        json!([["swim / quick", "walk / quick"], ["confirmed", "confirmed"]])
    );
    let crashed = cli("diff slow crash --scenario walk");
    assert_snapshot!(scrubbed(&crashed.stdout), @r"
    == walk / quick
    NOT COMPARABLE: No numbers are compared: a run cannot be trusted, as the game exited with code 4.
    ");
    assert_snapshot!(cli("diff slow fast/runs/walk/quick-1/capture.jsonl").refusal(), @"error: slow holds runs of `swim / quick`, `walk / quick`; name one with --scenario, or one run's folder");
    std::fs::remove_dir_all(repo.path.join("fast/runs/swim")).unwrap();
    assert_eq!(
        ["judge fast", "diff slow fast", "diff slow fast --scenario walk"].map(|it| cli(it).code),
        [3, 3, 0]
    );
}
