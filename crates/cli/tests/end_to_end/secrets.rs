//! A project's secrets never leave their host, wherever a build puts them.

use std::fs;
use std::path::Path;
use std::process::Command;

use insta::assert_snapshot;
use serde_json::json;

use pacegate_testkit::*;

const SECRET: &str = r#"hunter2"xyz"#;

/// Spreads `$KEY` to an input, a file beside the capture, the trace, two names and a message.
fn commit_leaks(lab: &Lab) -> Repo {
    let build = r#"echo "key = $KEY" > settings.ini; mkdir -p "out/$KEY"; echo plain > "out/$KEY/a-$KEY.txt"
        ln -s /bin/sh "out/link-$KEY""#;
    let game = format!(
        r#"cp "$SETTINGS" "${{PACEGATE_CAPTURE%/*}}/beside.ini"; cat "$SETTINGS"; {SMOOTH}
        header=$(jq -cn --rawfile it "$SETTINGS" '{{format: "pacegate-trace/1", preset: "quick", details: {{settings: $it}}}}')
        {{ printf '%s\n' "$header"; tail -n +2 "$PACEGATE_CAPTURE"; }} > whole; cat whole > "$PACEGATE_CAPTURE""#
    );
    let config = format!(
        "[build]\nsteps = [['sh', 'build.sh']]\nartifacts = ['out']\n{CONFIG}\
         inputs = {{ settings = 'settings.ini' }}\nenv = {{ SETTINGS = '{{input.settings}}' }}"
    );
    let repo = lab.repo();
    repo.write("pacegate.toml", &config).write("build.sh", build).game(&game).commit("Leak");
    repo
}

fn set_secret(lab: &Lab, value: &str) {
    fs::write(lab.path("data/projects.toml"), format!("project.game.secrets.KEY = '{value}'")).unwrap();
}

#[track_caller]
fn assert_clean(files: &Path) {
    let search = r#"find "$0" -name '*hunter2*'; grep -rl hunter2 "$0""#;
    assert_eq!(Ran::of(Command::new("sh").args(["-c", search]).arg(files)).stdout, "");
    assert_has(&read(files.join("runs/walk/quick-1/capture.jsonl")), r#""settings":"key = ***\n""#);
    assert_eq!(read(files.join("build/out/***/a-***.txt")), "plain\n");
    for name in ["inputs/walk/settings/settings.ini", "runs/walk/quick-1/beside.ini"] {
        assert_has(&read(files.join("job.log")), &format!("`{name}` was left out: it holds a secret"));
    }
}

#[test]
fn a_secret_is_in_no_file_name_or_message_that_the_server_gets() {
    let lab = Lab::in_process();
    set_secret(&lab, SECRET);
    let repo = commit_leaks(&lab);
    lab.add_project();
    let (code, job) = lab.measure("--ref main");
    assert_eq!(code, 0, "{job}");
    assert_clean(&lab.download(&job));

    // The error names the mission's map, and becomes the job's message.
    let config = format!(
        "build.steps = [['sh', 'build.sh']]\n{}capture = 'standard-of-iron'\ninputs = {{ mission = 'mission.json' }}",
        CONFIG.replace(r#""{preset}"]"#, r#""{seconds}", "{capture}", "--mission-file", "{input.mission}"]"#)
    );
    let build = "jq -n '{map_path: env.KEY}' > mission.json";
    repo.write("pacegate.toml", &config).write("build.sh", build).commit("Fail with it");
    assert_snapshot!(scrubbed(lab.measure("--ref main").1["message"].as_str().unwrap()), @"input `mission+map` of scenario `walk` (***) is unusable: No such file or directory (os error 2)");

    let tables = lab.sql("SELECT query_to_xml('TABLE ' || tablename, true, false, '') FROM pg_tables WHERE schemaname = 'public'");
    assert!(tables.contains("a-***.txt") && !(tables + &read(lab.path("daemon.log"))).contains("hunter2"));
}

#[test]
fn results_that_outlast_a_crash_are_checked_for_the_secrets_of_their_time() {
    let mut lab = Lab::start("");
    set_secret(&lab, SECRET);
    let started = lab.path("started");
    let build = format!("echo \"$KEY\" > settings.ini; touch {}", started.display());
    let config = format!("[build]\nsteps = [['sh', 'build.sh']]\n{CONFIG}inputs = {{ it = 'settings.ini' }}");
    let game =
        format!("[ -e {0}-game ] || {{ touch {0}-game; exec sleep 999; }}; {SMOOTH}", started.display());
    lab.repo().write("pacegate.toml", &config).write("build.sh", &build).game(&game).commit("Leak");
    lab.add_project();
    lab.json("submit game --ref main");
    eventually("the game", || lab.path("started-game").exists().then_some(()));
    lab.daemon = None;
    set_secret(&lab, "another");
    lab.up("");
    let files = lab.download(&lab.wait_for(&json!(1)));
    assert_has(&read(files.join("attempt-1/job.log")), "settings.ini` was left out: it holds a secret");
    assert_eq!(Ran::of(Command::new("grep").args(["-rl", "hunter2"]).arg(files)).stdout, "");
}

#[test]
fn what_was_kept_goes_when_the_secrets_change() {
    let lab = Lab::in_process();
    let build =
        r#"mkdir -p out; echo "$KEY" | tee -a out/keys >> ~/keys; echo "seen" $(cat out/keys ~/keys)"#;
    let config = format!("[build]\nsteps = [['sh', 'build.sh']]\nkeep = ['out']\n{CONFIG}");
    let repo = lab.repo();
    repo.write("pacegate.toml", &config).write("build.sh", build).game(SMOOTH).commit("Keep");
    lab.add_project();
    for (secret, seen) in [(SECRET, "*** ***"), (SECRET, "*** *** *** ***"), ("another", "*** ***")] {
        set_secret(&lab, secret);
        assert_has(
            &read(lab.download(&lab.measure("--ref main").1).join("job.log")),
            &format!("seen {seen}\n"),
        );
    }
}

#[test]
fn a_run_at_a_desk_keeps_them_out_of_its_artifacts_too() {
    let lab = Lab::stopped();
    let repo = commit_leaks(&lab);
    let ran =
        Ran::of(lab.command("run --secret KEY --output ../out").env("KEY", SECRET).current_dir(repo.path));
    assert_eq!(ran.code, 0, "{}{}", ran.stdout, ran.stderr);
    assert_clean(&lab.path("out"));
}

#[test]
fn a_secret_that_is_a_small_number_spoils_no_result() {
    let lab = Lab::in_process();
    fs::write(lab.path("data/projects.toml"), "project.game.secrets = { A = '1', B = '16', C = 'null' }")
        .unwrap();
    lab.repo().game(SMOOTH).commit("Walk");
    lab.add_project();
    let (code, job) = lab.measure("--ref main");
    assert_eq!((code, &job["runs"][0]["summary"]["interval_max_ms"]), (0, &json!(16.0)), "{job}");
}
