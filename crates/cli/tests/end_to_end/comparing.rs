//! `pacegate compare`.

use insta::assert_snapshot;
use serde_json::json;

use pacegate_testkit::*;

#[test]
fn two_commits_are_built_once_each_and_take_turns_until_the_answer_is_clear() {
    let lab = Lab::in_process();
    let (repo, diary) = (lab.repo(), lab.path("diary").display().to_string());
    repo.write(
        "pacegate.toml",
        &format!("[build]\nsteps = [['sh', '-c', 'cat name name >> {diary}']]\n{CONFIG}"),
    );
    let game = |name: &str, ms: u8| {
        repo.write("name", name).game(&format!("cat name >> {diary}; stall {ms}")).commit(name)
    };
    let base = game("a", 16);
    repo.branch("slow");
    game("b", 70);
    repo.git("checkout main");
    game("c", 16);
    lab.add_project();

    let ran = lab.cli("compare game --ref slow --wait --json");
    let job = &ran.json()[0];
    assert_eq!(
        json!([ran.code, job["outcome"], job["base_sha"], job["attempts"].as_array().unwrap().len()]),
        json!([1, "fail", base, 1])
    );
    assert_eq!(read(&diary), "aabbabbaabba");
    let part = &job["comparison"]["parts"][0];
    let longest =
        part["metrics"].as_array().unwrap().iter().find(|row| row["metric"] == "interval_max_ms").unwrap();
    assert_eq!(
        json!([
            longest["direction"],
            longest["after"].as_f64().unwrap().round(),
            each(&part["spans"], "name")
        ]),
        json!(["worse", 70.0, ["pathfinding"]])
    );
    assert_eq!(lab.api("runs/1")["sha"], base);

    // Over budget, and no worse than itself.
    let same = lab.cli("compare game --ref slow --base slow --wait");
    assert_eq!(same.code, 0, "{}", same.stdout);
    assert_snapshot!(scrubbed(&same.stdout), @r"
    SAME: [commit] against [commit]

    == walk / quick on rig
    No metric moved beyond noise.

    4 runs before, 4 after             Before      After      Change  Noise band
    Interval p95                        70 ms      70 ms        0 ms  0 ms to 0 ms               same
    Interval p99                        70 ms      70 ms        0 ms  0 ms to 0 ms               same
    Longest interval                    70 ms      70 ms        0 ms  0 ms to 0 ms               same
    Hitches per minute                 215.83     215.83           0  −215.83 to +454.38         same
    Hitches in a row                        1          1           0  −1 to +2.11                same
    Usual frame                       16.0 ms    16.0 ms        0 ms  −0 µs to +0 µs             same
    Time lost in 1,000 frames       3857.1 ms  3857.1 ms        0 ms  −2035.9 ms to +2721.9 ms   same

    Without a `state_hash` on both sides, only events and inputs could show that the play differs.

    pass: walk / quick: No metric moved beyond noise, in 4 runs a side
    http://[address]/jobs/2/comparison
    ");
    assert_eq!(lab.api("projects/game/trends"), json!([]));
    assert_has(&lab.page("/"), "No verdicts yet");
}

#[test]
fn what_cannot_be_compared_gets_a_plain_answer() {
    let lab = Lab::scripted();
    let repo = lab.repo();
    let root = repo.game(SMOOTH).commit("Walk");
    repo.branch("other")
        .write("pacegate.toml", &CONFIG.replace("\"{preset}\"", "\"{preset}\", \"--fog\""))
        .commit("Fog");
    repo.branch("crash").game("exit 3").commit("Crash");
    repo.branch("unbuilt")
        .write("pacegate.toml", &format!("[build]\nsteps = [['false']]\n{CONFIG}"))
        .commit("Break");
    repo.git("checkout --orphan stranger");
    repo.commit("Unrelated");
    lab.add_project();
    assert_snapshot!(lab.cli("compare game --ref stranger").refusal(), @"error: [commit] and [commit] are unrelated: they share no history");
    assert_snapshot!(lab.cli("compare game --ref main").refusal(), @"error: the commit has no parent to compare it with; name a baseline");
    assert_snapshot!(lab.cli("compare game --ref other --max-repeats 2").refusal(), @"error: a comparison takes 4 to 12 runs a side");
    for (flags, code, message) in [
        ("--ref other", 3, "differ in the scenario's command"),
        ("--ref other --config-ref main", 0, "in 4 runs a side"),
        ("--ref crash", 3, "a run of the commit is invalid: the game exited with code 3"),
        ("--ref main --base unbuilt", 2, "in the baseline: the build failed"),
    ] {
        let ran = lab.cli(&format!("compare game {flags} --wait"));
        assert_has(&ran.stdout, message);
        assert_eq!(ran.code, code, "{flags}");
    }
    assert_has(&lab.page("/jobs/1/comparison"), "the commits differ in the scenario");
    assert_has(&lab.page("/jobs/4/comparison"), "in the baseline: the build failed");
    lab.cli("compare game --ref unbuilt --wait");
    let unbuilt = lab.api("jobs/5/comparison");
    assert!(unbuilt["parts"][0]["summary"].as_str().unwrap().starts_with("the build failed"), "{unbuilt}");
    assert_snapshot!(lab.cli(&format!("diff --project game {root} unbuilt")).refusal(), @"error: no host has measured both commits alike; `pacegate compare game --base [commit] --ref [commit]` does");
}

#[test]
fn a_comparison_that_was_cut_short_is_inconclusive_on_its_page_too() {
    let lab = Lab::in_process();
    let (repo, count) = (lab.repo(), lab.path("count").display().to_string());
    let third_run = |does: &str| format!("echo >> {count}; [ $(wc -l < {count}) != 3 ] || {does}; {SMOOTH}");
    repo.game(SMOOTH).commit("Walk");
    repo.branch("crash").game(&third_run("exit 3")).commit("Crash");
    repo.branch("hang").game(&third_run("sleep 999")).commit("Hang");
    lab.add_project();
    lab.cli("compare game --ref crash --wait");
    std::fs::remove_file(&count).unwrap();
    lab.json("compare game --ref hang");
    eventually("the hang", || (read(&count).len() == 3).then_some(()));
    lab.json("job cancel 2");
    lab.wait_for(&json!(2));
    for (job, why) in
        [(1, "a run of the commit is invalid: the game exited with code 3"), (2, "Cancelled by admin")]
    {
        let part = &lab.api(&format!("jobs/{job}/comparison"))["parts"][0];
        assert_eq!([&part["direction"], &part["summary"]], ["inconclusive", why]);
        assert!(!lab.page(&format!("/jobs/{job}/comparison")).contains("same<"));
    }
}
