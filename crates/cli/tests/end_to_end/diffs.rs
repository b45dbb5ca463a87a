//! `pacegate diff`, with replays of a scripted game.

use serde_json::json;

use crate::support::*;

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
    assert_has(&lab.cli(&format!("diff before.jsonl {}", first.display())).stdout, "1 run before, 3 after");
    assert_has(&lab.cli("diff before.jsonl before.jsonl").stdout, "One capture a side proves little");
    repo.write("game.sh", "exit 4");
    lab.cli("diff before.jsonl --config game").refused_with("the game exited with code 4");
}

#[test]
fn a_recipe_cannot_choose_the_program() {
    let lab = Lab::stopped();
    record_baseline(&lab);
    let trace = read(lab.path("before.jsonl"));
    for program in ["touch ran", "sh -c 'touch ran'", "sh ../other.sh"] {
        std::fs::write(lab.path("sent.jsonl"), trace.replace("sh game.sh", program)).unwrap();
        lab.cli("diff sent.jsonl --config game").refused_with("no scenario runs the program");
    }
    std::fs::write(lab.path("plain.jsonl"), trace.replace("replay", "other")).unwrap();
    lab.cli("diff plain.jsonl --config game").refused_with("no replay recipe");
}

#[test]
fn judge_and_diff_take_the_folder_that_run_writes() {
    let lab = Lab::stopped();
    let repo = lab.repo();
    let swim = &CONFIG[CONFIG.find("[scenario.walk]").unwrap()..].replace("scenario.walk", "scenario.swim");
    repo.write("pacegate.toml", &format!("{CONFIG}{swim}"));
    let cli = |line: &str| Ran::of(pacegate(BINARY, &repo.path).args(line.split(' ')));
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
    assert_has(
        &crashed.stdout,
        "NOT COMPARABLE: No numbers are compared: a run cannot be trusted, as the game exited",
    );
    cli("diff slow fast/runs/walk/quick-1/capture.jsonl").refused_with("name one with --scenario");
    std::fs::remove_dir_all(repo.path.join("fast/runs/swim")).unwrap();
    assert_eq!(
        ["judge fast", "diff slow fast", "diff slow fast --scenario walk"].map(|it| cli(it).code),
        [3, 3, 0]
    );
}
