//! From a signed webhook to the trend page.

use serde_json::{Value, json};

use pacegate_testkit::*;

fn trend(lab: &Lab, field: &str) -> Value {
    each(&lab.api("projects/game/trends")[0]["points"], field)
}

#[test]
fn dispatched_commits_are_measured_judged_stored_and_charted_in_commit_order() {
    let lab = Lab::in_process();
    assert_has(&lab.page("/"), "Add your first project");
    let repo = lab.repo();
    let build = "[build]\nsteps = [['cp', 'game.sh', 'built.sh']]\n";
    let config = CONFIG.replace("game.sh", "built.sh").replace("repeats = 1", "repeats = 2");
    repo.write("pacegate.toml", &format!("{build}{config}inputs = {{ route = 'route.txt' }}"));
    let first = repo.write("route.txt", "north").game(SMOOTH).commit("Walk");
    let second = repo.game(STUTTERING).commit("Add <script>alert(1)</script> trees");
    let third = repo.game("play 15 15").commit("Cull the trees");
    lab.add_project();
    assert_has(&lab.page("/projects/game"), "pacegate backfill game");

    let inputs =
        [Value::Null, json!({ "sha": first }), json!({ "sha": second[..8].to_uppercase(), "repeats": "2" })];
    let deliveries =
        inputs.into_iter().zip(["a", "b", "c"]).map(|(inputs, id)| lab.dispatch(id, &Lab::payload(inputs)));
    let jobs: Value = deliveries.map(|delivery| lab.wait_for(&delivery["job_ids"][0])).collect();
    assert_eq!(each(&jobs, "sha"), json!([third, first, second]));
    assert_eq!(each(&jobs, "outcome"), json!(["pass", "pass", "fail"]));
    assert_eq!(each(&each(&jobs, "request"), "sha_origin"), json!(["tip_at_receipt", "given", "given"]));
    assert_eq!(
        jobs[2]["message"],
        "walk / quick / repeat 1: Interval p95 is 24 ms, over its budget of 18 ms"
    );

    assert_eq!(lab.send_webhook("a", &Lab::payload(Value::Null), WEBHOOK_SECRET), 200);
    assert_eq!(each(&lab.json("delivery list"), "id"), json!(["c", "b", "a"]));
    assert_eq!(each(&lab.json("job list"), "id"), json!([3, 2, 1]));

    assert_eq!(trend(&lab, "value"), json!([16.0, 16.0, 24.0, 24.0, 15.0, 15.0]));
    let page = lab.page("/projects/game");
    let marks: Vec<&str> = page
        .split("<a href=\"/runs/")
        .skip(1)
        .filter_map(|rest| rest.split_once("\" class=\"mark"))
        .map(|mark| mark.0)
        .collect();
    assert_eq!(marks, ["3", "4", "5", "6", "1", "2"]);
    assert_has(&page, "budget 18 ms");
    assert_has(&lab.page("/"), "1 passing");
    for path in ["/", "/projects/game", "/jobs", "/jobs/3", "/runs/5", "/hosts/rig"] {
        let page = lab.page(path);
        assert!(page.contains("alert(1)") && !page.contains("<script>alert"), "{path}");
    }

    let files = lab.download(&jobs[2]);
    let manifest: Value = serde_json::from_str(&read(files.join("manifest.json"))).unwrap();
    let hash = |path| json!(pacegate_runner::sha256_of(path).unwrap());
    assert_eq!(manifest["commit"], json!(second));
    assert_eq!(manifest["host"]["fingerprint"]["display_server"]["value"], "Xvfb");
    let walk = &manifest["scenarios"]["walk"];
    let (shell, route) = ("/bin/sh".as_ref(), repo.path.join("route.txt"));
    assert_eq!(
        (&walk["binary"]["sha256"], &walk["inputs"]["route"]["sha256"]),
        (&hash(shell), &hash(&route))
    );
    assert_eq!(read(files.join("inputs/walk/route/route.txt")), "north");
    assert_eq!(read(files.join("runs/walk/quick-2/capture.jsonl")).lines().count(), 11);
    assert_has(&read(files.join("runs/walk/quick-2/verdict.json")), "interval_p95_ms exceeded budget");
}

#[test]
fn the_trend_follows_first_parents_through_merges_and_force_pushes() {
    let lab = Lab::scripted();
    let repo = lab.repo();
    let root = repo.game(SMOOTH).commit("Root");
    lab.add_project();
    repo.branch("side").game(STUTTERING).commit("Side");
    assert_eq!(lab.measure("--ref side").0, 1);
    repo.git("checkout main");
    repo.git("merge --no-ff --no-edit side");
    let merge = repo.git("rev-parse HEAD");

    let backfill = lab.cli("backfill game main --wait --json");
    assert_eq!((backfill.code, each(&backfill.json(), "sha")), (1, json!([root, merge])));
    assert_eq!(trend(&lab, "sha"), json!([root, merge]));
    assert_has(&lab.page("/"), "1 not passing");

    repo.git(&format!("reset --hard {root}"));
    let rewritten =
        repo.write("pacegate.toml", &format!("{CONFIG}env = {{ ROUTE = 'south' }}")).commit("Rewritten");
    assert_eq!(each(&lab.json(&format!("backfill game {root}..main --wait")), "outcome"), json!(["pass"]));
    assert_eq!(trend(&lab, "sha"), json!([root, rewritten]));
    assert_has(&lab.page("/projects/game"), "new workload");
}

#[test]
fn only_the_same_part_or_a_full_check_clears_a_failure() {
    let lab = Lab::scripted();
    let repo = lab.repo();
    let config = format!("{CONFIG}{}", CONFIG[CONFIG.find("[scenario").unwrap()..].replace("walk", "swim"));
    repo.write("pacegate.toml", &config).game(SMOOTH).commit("Walk");
    lab.add_project();
    let shows_green = |game: &str, flags: &str| {
        repo.game(game).commit("Change");
        lab.measure(&format!("--ref main {flags}"));
        lab.page("/").contains("1 passing")
    };
    assert!(!shows_green("play 16 40; echo '{\"interval_ms\":30}' >> $PACEGATE_CAPTURE; sleep 0.5", ""));
    assert_has(&lab.page("/"), "Interval p99 on");
    assert!(!shows_green(SMOOTH, "--scenario walk"));
    assert!(!shows_green(SMOOTH, "--config-ref main~1"));
    assert!(shows_green(SMOOTH, ""));
    assert!(!shows_green(STUTTERING, "--scenario walk"));
    assert!(!shows_green(SMOOTH, "--scenario swim"));
    assert!(shows_green(SMOOTH, "--scenario walk"));

    // Naming a target retires the default one, and its failure with it.
    assert!(!shows_green(STUTTERING, ""));
    repo.write("pacegate.toml", &format!("{config}[target.pc]"));
    assert!(shows_green(SMOOTH, ""));
}
