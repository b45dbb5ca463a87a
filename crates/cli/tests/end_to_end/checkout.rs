//! What the build and the game are given.

use std::fs;

use insta::assert_snapshot;
use serde_json::json;

use pacegate_testkit::*;

#[test]
fn the_tree_has_lfs_files_and_submodules_and_nothing_of_an_earlier_job() {
    let lab = Lab::in_process();
    let engine = Repo::create(&lab.path("engine"));
    engine.write("version", "engine-1\n").commit("First");
    let repo = lab.repo();
    repo.git("lfs install --local");
    repo.git("lfs track *.pak");
    repo.git("submodule add ../engine engine");
    let step =
        "echo built >> history; cat level.pak engine/version >> history; git log -1 --format=%s >> history";
    repo.write(
        "pacegate.toml",
        &format!("[build]\nsteps = [['sh', '-c', '{step}']]\nartifacts = ['hist*']\n{CONFIG}"),
    );
    repo.write("level.pak", "forest\n").game(SMOOTH).commit("One");
    assert_has(&repo.git("show HEAD:level.pak"), "git-lfs");
    lab.add_project();
    let history = || {
        let (code, job) = lab.measure("--ref main");
        assert_eq!(code, 0, "{}", lab.cli(&format!("job log {}", job["id"])).stdout);
        read(lab.download(&job).join("build/history")).replace('\n', " ")
    };
    assert_eq!(history(), "built forest engine-1 One ");

    engine.write("version", "engine-2\n").commit("Second");
    repo.git("submodule update --remote");
    repo.write("level.pak", "desert\n").commit("Two");
    assert_eq!(history(), "built desert engine-2 Two ");

    repo.git("rm engine");
    repo.commit("Three");
    assert_eq!(history(), "built desert Three ");
}

#[test]
fn secrets_reach_only_the_build_and_appear_in_no_evidence() {
    let lab = Lab::in_process();
    let operator = "[project.game]\nvariables = { SDK = '/opt/sdk' }\nsecrets = { LICENCE = 'hunter2-xyz' }";
    fs::write(lab.path("data/projects.toml"), operator).unwrap();
    let build = "[build]\nsteps = [['sh', '-c', 'env | tee cache; echo length ${#LICENCE}']]\nartifacts = ['cache']\n";
    lab.repo()
        .write("pacegate.toml", &format!("{build}{CONFIG}"))
        .game(&format!("env; {SMOOTH}"))
        .commit("Walk");
    lab.add_project();

    let files = lab.download(&lab.measure("--ref main").1);
    let (build_log, game_log) = (read(files.join("job.log")), read(files.join("runs/walk/quick-1/game.log")));
    for part in ["LICENCE=***", "length 11", "SDK=/opt/sdk", "`build/cache` was left out: it holds a secret"]
    {
        assert_has(&build_log, part);
    }
    assert!(game_log.contains("SDK=/opt/sdk") && !game_log.contains("LICENCE"), "{game_log}");
    let records = ["build/cache", "manifest.json", "runs/walk/quick-1/run.json"]
        .map(|name| read(files.join(name)))
        .concat();
    let everything =
        [build_log, game_log, records, lab.page("/jobs/1"), read(lab.path("daemon.log"))].concat();
    for secret in ["hunter2", WEBHOOK_SECRET, &lab.token(), read(lab.path("data/agent.token")).trim()] {
        assert!(!everything.contains(secret), "{secret}");
    }
}

#[test]
fn config_ref_supplies_the_file_and_inputs_for_an_older_commit() {
    let lab = Lab::in_process();
    let repo = lab.repo();
    fs::remove_file(repo.path.join("pacegate.toml")).unwrap();
    let old = repo.game(&format!("cat \"$ROUTE\"; {SMOOTH}")).commit("Before pacegate");
    let config = format!("{CONFIG}inputs = {{ route = 'route.txt' }}\nenv = {{ ROUTE = '{{input.route}}' }}");
    repo.write("pacegate.toml", &config)
        .write("route.txt", "north")
        .game(STUTTERING)
        .commit("Adopt pacegate");
    lab.add_project();

    let (code, job) = lab.measure(&format!("--ref {old}"));
    assert_eq!(code, 2);
    assert_snapshot!(scrubbed(job["message"].as_str().unwrap()), @"this commit has no pacegate.toml; for one older than the file, pass --config-ref");
    let (code, job) = lab.measure(&format!("--ref {old} --config-ref main"));
    assert_eq!((code, &job["sha"]), (0, &json!(old)));
    assert_eq!(read(lab.download(&job).join("runs/walk/quick-1/game.log")), "north");
}

#[test]
fn a_commit_that_stops_building_its_game_is_not_measured_with_the_last_ones() {
    let lab = Lab::in_process();
    let repo = lab.repo();
    let config = CONFIG.replace("game.sh", "built.sh");
    repo.write("pacegate.toml", &format!("[build]\nsteps = [['cp', 'game.sh', 'built.sh']]\n{config}"));
    repo.game(SMOOTH).commit("Walk");
    lab.add_project();
    assert_eq!(lab.measure("--ref main").0, 0);

    repo.branch("lazy").write("pacegate.toml", &config).game(STUTTERING).commit("Skip the build");
    assert_eq!(lab.measure("--ref lazy").0, 3);
}

#[test]
fn a_kept_file_that_the_build_no_longer_makes_is_not_measured() {
    let lab = Lab::in_process();
    let repo = lab.repo();
    let config = CONFIG.replace("game.sh", "out/built");
    repo.write("pacegate.toml", &format!("[build]\nsteps = [['sh', 'build.sh']]\nkeep = ['out']\n{config}"));
    // It trusts its stamp, as hand-written build scripts do, and does not notice a missing program.
    let script = "[ -e out/stamp ] || { mkdir out; cp game.sh out/built; touch out/stamp; }";
    repo.write("build.sh", script).game(SMOOTH).commit("Walk");
    lab.add_project();
    assert_eq!(lab.measure("--ref main").0, 0);

    repo.game(STUTTERING).commit("Slow down");
    assert_eq!(lab.measure("--ref main").0, 1);
    repo.write("build.sh", &script.replace("built", "built64")).commit("Rename the program");
    assert_eq!(lab.measure("--ref main").0, 3);
}

#[test]
fn only_the_default_branchs_build_is_kept_and_never_what_a_game_writes() {
    let lab = Lab::in_process();
    let repo = lab.repo();
    let step =
        "mkdir -p out; git log -1 --format=%s | tee -a out/history >> loose; cat out/history loose > seen";
    let build = format!("[build]\nsteps = [['sh', '-c', '{step}']]\nartifacts = ['seen']\n");
    repo.write("pacegate.toml", &format!("{build}keep = ['out']\n{CONFIG}"));
    repo.game(&format!("echo game | tee -a loose >> out/history; {SMOOTH}")).commit("One");
    lab.add_project();
    let measure = |branch: &str| {
        let files = lab.download(&lab.measure(&format!("--ref {branch}")).1);
        (read(files.join("build/seen")).replace('\n', " "), read(files.join("job.log")))
    };
    assert_eq!(measure("main").0, "One One ");
    repo.branch("side").commit("Side");
    assert_eq!(measure("side").0, "One Side Side ");
    repo.git("checkout main");
    repo.commit("Two");
    assert_eq!(measure("main").0, "One Two Two ");

    repo.write("pacegate.toml", &format!("{build}{CONFIG}")).commit("Three");
    let (seen, log) = measure("main");
    assert_eq!(seen, "Three Three ");
    assert_has(&log, " s from a clean tree. `keep = ");
    repo.write("pacegate.toml", &format!("{build}keep = ['game.sh']\n{CONFIG}")).commit("Four");
    assert_has(&measure("main").1, "`keep` names `game.sh`, which holds files that git tracks");
}

#[test]
fn a_mistake_in_the_operators_file_stops_the_host_and_fails_no_job() {
    let lab = Lab::in_process();
    lab.repo().game(SMOOTH).commit("Walk");
    lab.add_project();
    lab.wait_until("rig", "qualified");
    fs::write(lab.path("data/projects.toml"), "[project.game]\nsecret = 1").unwrap();

    lab.json("submit game --ref main");
    let blocked =
        eventually("the refusal", || lab.api("jobs/1")["outlook"]["blocked"].as_str().map(String::from));
    assert_has(&blocked, "projects.toml: line 2 is wrong");
    fs::remove_file(lab.path("data/projects.toml")).unwrap();
    assert_eq!(each(&lab.wait_for(&json!(1))["attempts"], "ending"), json!(["declined", "completed"]));
}

#[test]
fn neither_a_tag_nor_a_shallow_repository_gets_another_commit_measured() {
    let lab = Lab::scripted();
    let repo = lab.repo();
    repo.game(SMOOTH).commit("Walk");
    for line in ["tag main", "tag side"] {
        repo.git(line);
    }
    let tip = repo.game(STUTTERING).commit("Stutter");
    repo.git("branch side HEAD");
    lab.add_project();
    let (code, job) = lab.measure("--ref main");
    assert_eq!((code, job["sha"].as_str()), (1, Some(&*tip)));
    assert_snapshot!(lab.cli("submit game --ref side").refusal(), @"error: `side` is both a branch and a tag; name `refs/heads/side` or `refs/tags/side`");

    repo.commit("Unseen");
    let newest = repo.commit("Newest");
    repo.write(".git/shallow", &format!("{newest}\n"));
    assert_snapshot!(lab.cli("submit game --ref main").refusal(), @"error: [folder]/game is a shallow clone, and trends and bisection need its history; run `git fetch --unshallow` there, or use the URL that it was cloned from");
}
