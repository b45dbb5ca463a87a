//! Jobs that run as another user get their commit, and nothing of the service's.

use std::fs;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::process::Command;

use insta::assert_snapshot;
use rustix::process::Signal;
use serde_json::json;

use pacegate_testkit::*;

const AS_NOBODY: &str = "--job-user nobody";

/// Its folder is open to other users, and `open/` in it can be written by all.
fn lab_for_root() -> Lab {
    let lab = Lab::stopped();
    fs::create_dir(lab.path("open")).unwrap();
    for (folder, mode) in [("", 0o755), ("open", 0o777)] {
        fs::set_permissions(lab.path(folder), PermissionsExt::from_mode(mode)).unwrap();
    }
    lab
}

fn started_lab() -> Lab {
    let mut lab = lab_for_root();
    lab.up(AS_NOBODY);
    lab
}

/// Runs `up` as the account `daemon`, with only the capabilities that it takes to change user.
fn up_as_service_user(lab: &mut Lab, flags: &str) {
    lab.prepare_first_start();
    // The build folder may be closed to other users. A child copies, so that we hold no writable handle.
    assert_eq!(Ran::of(Command::new("cp").arg(binary()).arg(lab.path("pacegate"))).code, 0);
    assert_eq!(Ran::of(Command::new("chown").args(["-R", "daemon:"]).arg(lab.path(""))).code, 0);
    let mut command = pacegate("setpriv", &lab.path(""));
    let rights = "--reuid daemon --regid daemon --clear-groups --inh-caps +setuid,+setgid --ambient-caps +setuid,+setgid";
    command.args(
        format!("{rights} ./pacegate up --profile software --job-write open {AS_NOBODY} {flags}")
            .split_whitespace(),
    );
    command.env("PATH", "/usr/local/bin:/usr/bin:/bin");
    lab.launch(command);
}

#[track_caller]
fn measure_and_download(lab: &Lab) -> std::path::PathBuf {
    let (code, job) = lab.measure("--ref main");
    assert_eq!(code, 0, "{job}\n{}", lab.cli(&format!("job log {}", job["id"])).stdout);
    lab.download(&job)
}

/// Both the build and the game try each door, and leave a child behind.
fn commit_prying_job(lab: &Lab) {
    let pry = format!(
        r#"cd {data}/.. || exit
        try() {{ if (eval "$1") >/dev/null 2>&1; then echo "allowed: $1"; else echo refused; fi; }}
        for file in admin.token agent.token projects.toml postgres/data/PG_VERSION agent/host.key \
            agent/spool/1/evidence/job.log agent/work/game/git/config; do try "cat data/$file"; done
        try 'psql -h {data}/postgres -U pacegate postgres -c ""'
        try 'touch data/agent/work/game/git/hooks/post-checkout'
        try 'touch data-work/inputs/mine'
        try 'chmod 777 data-work/kept/game'
        try "kill -0 $SERVER"
        try "cat /proc/$SERVER/environ"
        echo "I am $(id -un), $USER, in $(id -Gn)" >/dev/stdout
        grep -E '^(Cap(Inh|Prm|Eff|Amb)|NoNewPrivs)' /proc/self/status | tr -d '\t\n'
        (trap '' TERM; setsid flock open/child sh -c 'echo >> open/child; exec sleep 999' &)
        until [ -s open/child ]; do sleep 0.1; done; : > open/child"#,
        data = lab.path("data").display()
    );
    let build = "[build]\nsteps = [['sh', 'pry.sh']]\n";
    let repo = lab.repo();
    repo.write("pacegate.toml", &format!("{build}{CONFIG}")).write("pry.sh", &pry);
    repo.game(&format!("sh pry.sh; {SMOOTH}")).commit("Pry");
}

fn assert_prying_fails(lab: &Lab) {
    let server = lab.daemon.as_ref().unwrap().0.id();
    fs::write(lab.path("data/projects.toml"), format!("project.game.variables.SERVER = '{server}'")).unwrap();
    lab.add_project();
    let files = measure_and_download(lab);
    for log in ["job.log", "runs/walk/quick-1/game.log"].map(|name| read(files.join(name))) {
        assert_eq!(log.matches("refused\n").count(), 13, "{log}");
        assert_has(&log, "I am nobody, nobody, in nogroup\n");
        let none = "0".repeat(16);
        assert_has(&log, &format!("CapInh:{none}CapPrm:{none}CapEff:{none}CapAmb:{none}NoNewPrivs:1"));
    }
    // Each child holds this lock for as long as it lives.
    fs::File::open(lab.path("open/child")).unwrap().try_lock().unwrap();
}

#[test]
#[ignore = "needs root"]
fn under_root_a_job_cannot_read_the_admin_token_or_reach_the_agent() {
    let lab = started_lab();
    commit_prying_job(&lab);
    assert_prying_fails(&lab);
}

#[test]
#[ignore = "needs root"]
fn under_a_service_user_it_cannot_either_and_only_the_agent_has_capabilities() {
    let mut lab = lab_for_root();
    commit_prying_job(&lab);
    up_as_service_user(&mut lab, "");
    assert_prying_fails(&lab);

    let postgres = read(lab.path("data/postgres/data/postmaster.pid"));
    let server = lab.daemon.as_ref().unwrap().0.id().to_string();
    for (pid, set) in [(postgres.lines().next().unwrap(), "CapPrm"), (&server, "CapEff")] {
        assert_has(&read(format!("/proc/{pid}/status")), &format!("{set}:\t{}", "0".repeat(16)));
    }
    assert!(lab.stop());
}

#[test]
#[ignore = "needs root"]
fn nor_can_it_where_the_service_user_has_only_landlock() {
    let mut lab = lab_for_root();
    commit_prying_job(&lab);
    up_as_service_user(&mut lab, "--confinement landlock");
    assert_prying_fails(&lab);
}

#[test]
#[ignore = "needs root"]
fn links_to_the_admin_token_yield_nothing() {
    let lab = started_lab();
    let (token, open) = (lab.path("data/admin.token"), lab.path("open"));
    let (token, open, data) = (token.display(), open.display(), lab.path("data"));
    let script = format!(
        "mkdir -p out; echo mine > out/plain; chmod 4755 out/plain; mkfifo out/pipe; touch {open}/ready
         until [ -e out/hard ]; do sleep 0.1; done
         ln -s {token} out/soft; ln -s {} folder; ln -s /proc/self/environ out/environment
         echo forged > ${{PACEGATE_CAPTURE%/*}}/game.log; echo ours; ln -s {token} $PACEGATE_CAPTURE",
        data.display()
    );
    let config = format!("{CONFIG}artifacts = ['out', 'folder/admin.token']");
    let repo = lab.repo();
    repo.write("pacegate.toml", &config).game(&script).commit("Link");
    lab.add_project();

    lab.json("submit game --ref main");
    eventually("the game", || lab.path("open/ready").exists().then_some(()));
    // As on a kernel that lets anyone make one.
    fs::hard_link(lab.path("data/admin.token"), lab.path("data-work/kept/game/tree/out/hard")).unwrap();
    let job = lab.wait_for(&json!(1));
    let files = lab.download(&job);
    assert_eq!(job["outcome"], "inconclusive", "{job}");
    let run = files.join("runs/walk/quick-1");
    assert_eq!([read(run.join("files/out/plain")), read(run.join("game.log"))], ["mine\n", "ours\n"]);
    assert_eq!(fs::read_dir(run.join("files/out")).unwrap().count(), 1);
    assert_has(&read(files.join("job.log")), "`out/hard` was left out: Permission denied");
    assert_eq!(Ran::of(Command::new("grep").arg("-rlF").arg(lab.token()).arg(&files)).stdout, "");

    repo.write("pacegate.toml", &format!("{CONFIG}inputs = {{ route = 'route' }}"));
    std::os::unix::fs::symlink(lab.path("data/admin.token"), repo.path.join("route")).unwrap();
    repo.commit("Name it as an input");
    assert_snapshot!(scrubbed(lab.measure("--ref main").1["message"].as_str().unwrap()), @"input `route` of scenario `walk` (route) is unusable: Permission denied (os error 13)");
}

#[test]
#[ignore = "needs root"]
fn sources_keep_their_times_and_what_a_job_plants_in_git_never_runs_with_our_rights() {
    let lab = started_lab();
    fs::write(lab.path(".gitconfig"), "[protocol \"file\"]\nallow = always\n").unwrap();
    let engine = Repo::create(&lab.path("engine"));
    engine.write("version", "engine-1\n").commit("First");
    let repo = lab.repo();
    for line in ["lfs install --local", "lfs track *.pak", "submodule add ../engine engine"] {
        repo.git(line);
    }
    let build = format!(
        "cat level.pak engine/version >> history; git log -1 --format=%s >> history; git status --short game.sh >> history
         git config filter.spy.smudge 'id -u >> {}; cat'; echo '* filter=spy' > ../git/info/attributes
         echo edited > level.pak",
        lab.path("open/spy").display()
    );
    let config = format!("[build]\nsteps = [['sh', 'build.sh']]\nartifacts = ['history']\n{CONFIG}");
    repo.write("pacegate.toml", &config).write("build.sh", &build);
    repo.write("level.pak", "forest\n").game(SMOOTH).commit("One");
    lab.add_project();
    let history = || read(measure_and_download(&lab).join("build/history")).replace('\n', " ");
    assert_eq!(history(), "forest engine-1 One ");
    let untouched = || fs::metadata(lab.path("data-work/kept/game/tree/game.sh")).unwrap();
    let before = untouched();

    engine.write("version", "engine-2\n").commit("Second");
    repo.git("submodule update --remote");
    repo.write("level.pak", "desert\n").commit("Two");
    assert_eq!(history(), "desert engine-2 Two ");
    assert_eq!((untouched().modified().unwrap(), untouched().uid()), (before.modified().unwrap(), 65534));

    repo.git("rm engine");
    repo.commit("Three");
    assert_eq!(history(), "desert Three ");
    assert!(!lab.path("open/spy").exists());
}

#[test]
#[ignore = "needs root"]
fn a_job_cannot_reach_another_projects_tree() {
    let lab = started_lab();
    lab.repo()
        .game(&format!("ls ../../game/tree/game.sh ../../other/tree/game.sh 2>/dev/null; {SMOOTH}"))
        .commit("Look around");
    lab.json("project add other --repo game");
    assert_eq!(lab.cli("submit other --ref main --wait").code, 0);
    lab.add_project();
    assert_eq!(
        read(measure_and_download(&lab).join("runs/walk/quick-1/game.log")),
        "../../game/tree/game.sh\n"
    );
    assert!(lab.path("data-work/kept/other/tree/game.sh").exists());
}

#[test]
#[ignore = "needs root"]
fn a_fork_cannot_reach_the_kept_tree_and_leaves_none() {
    let lab = started_lab();
    let kept = lab.path("data-work/kept/game/tree");
    lab.repo().game(&format!("pwd; ls {} >/dev/null; {SMOOTH}", kept.display())).commit("Look around");
    lab.add_project();
    measure_and_download(&lab);
    lab.json("host drain rig");
    lab.json("submit game --ref main");
    lab.sql("UPDATE jobs SET from_fork = true WHERE id = 2");
    lab.json("host resume rig");

    let log = read(lab.download(&lab.wait_for(&json!(2))).join("runs/walk/quick-1/game.log"));
    assert_has(&log, "data-work/scratch/fork/tree\n");
    assert_has(&log, "ls: cannot access");
    eventually("the fork's tree to go", || (!lab.path("data-work/scratch").exists()).then_some(()));
}

#[test]
#[ignore = "needs root"]
fn standard_of_iron_reads_its_map_and_is_traced() {
    let lab = started_lab();
    let config = format!(
        r#"
        build.steps = [{}]
        budget.high = {{ min_seconds = 0.1, min_frames = 5, gpu_p95_ms = false }}

        [scenario.contact]
        command = [
            "./game", "--mission-file", "{{input.mission}}", "--skip-briefing", "--graphics-preset", "{{preset}}",
            "--benchmark-seconds", "{{seconds}}", "--benchmark-output", "{{capture}}", "--action-fixture", "{{input.actions}}",
        ]
        inputs = {{ mission = "mission.json", actions = "actions.json" }}
        env = {{ STAND_IN_REPORT = "report.json", STAND_IN_SCRIPT = 'cat "$(jq -r .map_path $MISSION)"; sleep 0.3' }}
        capture = "standard-of-iron"
        trace_asset_work = true
        presets = ["high"]
        seconds = 0.2
        repeats = 1
        "#,
        json!(soi::COMPILE)
    );
    let repo = lab.repo();
    repo.write("pacegate.toml", &config).write("game.c", soi::SOURCE).write("actions.json", soi::FIXTURE);
    repo.write("mission.json", r#"{"map_path": "map.json"}"#).write("map.json", "a map");
    repo.write("report.json", &soi::report("high", 14, true).to_string()).commit("Stream the walls");
    lab.add_project();
    let (code, job) = lab.measure("--ref main");
    assert_eq!(code, 1, "{job}");
    let files = lab.download(&job);
    assert_eq!(read(files.join("runs/contact/high-1/game.log")), "a map");
    assert_has(&read(files.join("job.log")), "GL objects created in play, preset high\n");
}

#[test]
#[ignore = "needs root"]
fn both_sides_of_a_comparison_read_their_inputs_and_cannot_change_them() {
    let lab = started_lab();
    let config = format!("{CONFIG}inputs = {{ route = 'route' }}\nenv = {{ ROUTE = '{{input.route}}' }}");
    let repo = lab.repo();
    let script = |play| {
        format!("cat \"$ROUTE\" && ! chmod u+w \"$ROUTE\" 2>/dev/null && ! rm -f \"$ROUTE\" && {play}")
    };
    repo.write("pacegate.toml", &config).write("route", "north").game(&script(SMOOTH)).commit("Walk");
    repo.branch("slow").game(&script(STUTTERING)).commit("Slow down");
    repo.git("checkout main");
    lab.add_project();
    lab.cli("compare game --ref slow --wait");
    let outcomes = each(&lab.api("jobs/1")["runs"], "outcome");
    let mut first_pair = outcomes.as_array().unwrap()[..2].to_vec();
    first_pair.sort_by_key(ToString::to_string);
    assert_eq!(first_pair, ["fail", "pass"]);
}

#[test]
#[ignore = "needs root"]
fn real_programs_are_recorded_on_the_display() {
    let mut lab = lab_for_root();
    let config =
        include_str!("../../../../examples/gears/pacegate.toml").replace("repeats = 2", "repeats = 1");
    let (_, scenario) = config.split_once("[scenario.gears]").unwrap();
    let config = format!("{config}[scenario.hud]{}", scenario.replace("inject", "mangohud"));
    let config = config + &known_usage::add_scenario(&lab.repo(), "trial");
    let launch = include_str!("../../../../examples/gears/launch.sh");
    lab.repo().write("pacegate.toml", &config).write("launch.sh", launch).commit("Gears");
    up_as_service_user(&mut lab, "");
    lab.add_project();
    let files = lab.download(&lab.measure("--ref main").1);
    assert_has(&read(files.join("runs/hud/trial-1/capture.csv")), "frametime");
    known_usage::assert_memory_was_read(&files.join("runs/known/trial-1"));
    let run = files.join("runs/gears/trial-1");
    assert_has(&read(run.join("capture.jsonl")), r#""draws":3"#);
    let record: serde_json::Value = serde_json::from_str(&read(run.join("run.json"))).unwrap();
    let used = each(&record["timeline"]["samples"], "game_cores");
    assert!(used.as_array().unwrap().iter().any(|cores| cores.as_f64() > Some(0.0)), "{record}");
}

#[test]
#[ignore = "needs root"]
fn a_service_user_ends_a_game_that_lost_its_supervisor() {
    let mut lab = lab_for_root();
    let pids = lab.path("open/pids");
    let script = format!("[ -e {0} ] || {{ echo $$ > {0}; exec sleep 999; }}; {SMOOTH}", pids.display());
    lab.repo().game(&script).commit("Hang once");
    up_as_service_user(&mut lab, "");
    lab.add_project();
    lab.json("submit game --ref main");
    let line = eventually("the game", || read(&pids).strip_suffix('\n').map(String::from));
    let game = &lab.host_pid(&line);
    kill(&supervisor_of(game), Signal::KILL);
    assert_eq!(each(&lab.wait_for(&json!(1))["runs"], "outcome"), json!(["spoiled", "pass"]));
    assert!(!is_alive(game));
}

#[test]
#[ignore = "needs root"]
fn a_set_up_that_would_not_isolate_or_not_work_keeps_the_host_out_of_service() {
    let mut lab = lab_for_root();
    fs::write(lab.path("open/projects.toml"), "").unwrap();
    fs::create_dir(lab.path("shared")).unwrap();
    fs::set_permissions(lab.path("shared"), PermissionsExt::from_mode(0o777)).unwrap();
    for (flags, why) in [
        ("--work data/trees", "the job user `nobody` cannot reach"),
        ("--work shared", "be writable by no other"),
        ("--projects-file open/projects.toml", "can read open/projects.toml"),
    ] {
        lab.up(&format!("{AS_NOBODY} {flags}"));
        eventually(why, || lab.api("hosts")[0]["failures"].to_string().contains(why).then_some(()));
        assert!(lab.stop());
    }
    let user_of_postgres =
        Ran::of(Command::new("stat").args(["-c", "%U"]).arg(lab.path("data/postgres"))).stdout;
    assert_snapshot!(lab.cli(&format!("up --data data --job-user {user_of_postgres}")).refusal(), @r"
    error: the private Postgres runs as the job user, who could read it; name another --job-user
    ");
}

#[test]
fn a_job_user_who_isolates_nothing_is_refused() {
    let lab = Lab::stopped();
    assert_snapshot!(lab.cli("agent --data far --job-user root").refusal(), @"error: the job user `root` must be neither root nor the user who runs pacegate");
    assert_snapshot!(lab.cli("up --data other --job-user no-such-user").refusal(), @"error: the job user `no-such-user` does not exist");
}

#[test]
#[ignore = "needs root"]
fn a_commit_cannot_have_a_repository_of_the_services_copied_to_it() {
    let lab = started_lab();
    Repo::create(&lab.path("data/private")).commit("Secret");
    let repo = lab.repo();
    repo.git(&format!("submodule add {} private", lab.path("data/private").display()));
    repo.game(SMOOTH).commit("Pry");
    lab.add_project();
    assert_eq!(lab.measure("--ref main").1["outcome"], "error");
    assert_has(&lab.cli("job log 1").stdout, "transport 'file' not allowed");
}

#[test]
#[ignore = "needs root"]
fn a_work_folder_with_other_files_in_it_is_refused() {
    let lab = lab_for_root();
    fs::create_dir_all(lab.path("disk/scratch")).unwrap();
    assert_snapshot!(lab.cli(&format!("agent --data agent --work disk {AS_NOBODY}")).refusal(), @"error: disk holds other files, and jobs would delete some; --work names a folder of their own");
}

#[test]
#[ignore = "needs root"]
fn a_stored_build_is_sent_and_fetched_with_the_job_users_rights() {
    let mut lab = lab_for_root();
    up_as_service_user(&mut lab, "");
    let repo = lab.repo();
    let build = "[build]\nsteps = [['sh', '-c', 'umask 077; id -un > maker']]\noutputs = ['.']\n";
    repo.write("pacegate.toml", &format!("{build}{CONFIG}"));
    repo.game(&format!("grep nobody maker && test -O maker && echo > maker && {SMOOTH}")).commit("Walk");
    assert_eq!(Ran::of(Command::new("chown").args(["-R", "daemon:"]).arg(&repo.path)).code, 0);
    lab.add_project();
    // The second finds the file again that the first game overwrote.
    for _ in 0..2 {
        measure_and_download(&lab);
    }
}
