//! `pacegate compare`.

use serde_json::json;

use crate::support::*;

#[test]
fn two_commits_are_built_once_each_and_take_turns_until_the_answer_is_clear() {
    let lab = Lab::start("");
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
    assert_has(&same.stdout, "No metric moved beyond noise");
    assert_eq!(lab.api("projects/game/trends"), json!([]));
    assert_has(&lab.page("/"), "No verdicts yet");
}

#[test]
fn what_cannot_be_compared_gets_a_plain_answer() {
    let lab = Lab::start("");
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
    lab.cli("compare game --ref stranger").refused_with("share no history");
    lab.cli("compare game --ref main").refused_with("no parent");
    lab.cli("compare game --ref other --max-repeats 2").refused_with("4 to 12");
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
    lab.cli(&format!("diff --project game {root} unbuilt")).refused_with("pacegate compare game --base");
}

#[test]
fn a_comparison_that_was_cut_short_is_inconclusive_on_its_page_too() {
    let lab = Lab::start("");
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
