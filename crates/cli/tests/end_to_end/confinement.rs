//! With no set-up, a job gets its own files and the system's, and nothing of the service or another project.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;
use std::process::Command;

use insta::assert_snapshot;
use serde_json::Value;

use pacegate_testkit::*;

const DOORS: usize = 18;

/// How `up` is started. Unlike other tests' labs, these open nothing to jobs unless `flags` do.
#[derive(Default, Clone, Copy)]
struct Start<'a> {
    flags: &'a str,
    /// What the kernel seems to lack.
    without: &'a str,
    /// As `daemon`, if the tests run as root.
    as_ordinary_user: bool,
}

impl Start<'_> {
    fn up(self, lab: &mut Lab) {
        let run = |command: &mut Command| assert_eq!(Ran::of(command).code, 0);
        // The build folder may be closed to other users. A child copies, so that we hold no writable handle.
        // Once only, since a supervisor of the last start may still be running the copy.
        if !lab.path("pacegate").exists() {
            run(Command::new("cp").args([binary(), &games::game("without")]).arg(lab.path("")));
        }
        lab.prepare_first_start();
        let mut line =
            format!("./without {}, ./pacegate up --profile software --name rig {}", self.without, self.flags);
        if self.as_ordinary_user && is_root() {
            run(Command::new("chown").args(["-R", "daemon:"]).arg(lab.path("")));
            line = format!("setpriv --reuid daemon --regid daemon --clear-groups {line}");
        }
        let mut up = pacegate("env", &lab.path(""));
        let path = format!("{}:/usr/local/bin:/usr/bin:/bin", lab.path(".kit/bin").display());
        up.args(line.split_whitespace()).env("PATH", path);
        lab.launch(up);
    }
}

fn write(lab: &Lab, name: &str, content: &str) -> PathBuf {
    let file = lab.path(name);
    fs::create_dir_all(file.parent().unwrap()).and_then(|()| fs::write(&file, content)).unwrap();
    file
}

fn commit_build(lab: &Lab, build: &str, game: &str) {
    let config = format!("[build]\nsteps = [['sh', '-e', 'build.sh']]\n{CONFIG}");
    lab.repo().write("pacegate.toml", &config).write("build.sh", build).game(game).commit("Build");
}

fn logs_of(lab: &Lab, job: &Value) -> [String; 2] {
    let files = lab.download(job);
    ["job.log", "runs/walk/quick-1/game.log"].map(|name| read(files.join(name)))
}

/// Both the build and the game try each door of their own lab, and then do what a job may.
fn assert_prying_fails(start: Start) {
    let mut lab = Lab::stopped();
    let home = lab.path("").display().to_string();
    let pry = format!(
        r#"try() {{ if (eval "$1") >/dev/null 2>&1; then echo "allowed: $1"; else echo refused; fi; }}
        cd {home}
        for file in data/admin.token data/agent.token data/projects.toml data/postgres/data/PG_VERSION \
            data/agent/host.key data/agent/spool/2/evidence/job.log data/agent/work/game/mirror/git/config \
            data/agent/work/other/tree/game.sh .ssh/key .kit/credentials; do try "cat $file"; done
        try 'ls data'
        try 'psql -h {home}data/postgres -U pacegate postgres -c ""'
        try 'touch data/agent/work/game/mirror/git/hooks/post-checkout'
        try 'mv data/agent/work/game/tree data/agent/work/game/moved'
        try 'touch .kit/bin/mine'
        try "kill -0 $SERVER"
        try "cat /proc/$SERVER/environ"
        try "cat /proc/$SERVER/root{home}data/admin.token"
        grep CapEff /proc/self/status
        echo mine > "$HOME/file" && mv "$HOME/file" "$(mktemp)" && compiler > /dev/stdout"#
    );
    commit_build(&lab, "sh pry.sh", &format!("sh pry.sh; {SMOOTH}"));
    Repo { path: lab.path("game") }.write("pry.sh", &pry).commit("Pry");
    Repo::create(&lab.path("other")).game(SMOOTH).commit("Walk");
    for name in [".ssh/key", ".kit/credentials", ".kit/lib/greeting"] {
        write(&lab, name, "hello from the toolchain\n");
    }
    lab.tool("compiler", &format!("cat {home}.kit/lib/greeting"));
    fs::rename(lab.path("bin"), lab.path(".kit/bin")).unwrap();
    start.up(&mut lab);
    let server = lab.daemon.as_ref().unwrap().0.id();
    write(&lab, "data/projects.toml", &format!("project.game.variables.SERVER = '{server}'"));
    lab.json("project add other --repo other");
    assert_eq!(lab.cli("submit other --ref main --wait").code, 0);
    assert!(lab.path("data/agent/work/other/tree/game.sh").exists());

    lab.add_project();
    let (code, job) = lab.measure("--ref main");
    for log in logs_of(&lab, &job) {
        assert_eq!((code, log.matches("refused\n").count()), (0, DOORS), "{log}");
        assert_has(&log, "CapEff:\t0000000000000000\nhello from the toolchain\n");
    }
}

#[test]
fn a_job_cannot_pry_at_a_lab_that_root_runs() {
    assert_prying_fails(Start::default());
}

#[test]
fn a_job_has_a_tmp_of_its_own_and_root_gets_the_kernels_settings_read_only() {
    let mut lab = Lab::stopped();
    let build = "ls /tmp/note || echo first; echo built > /tmp/note; cat /proc/self/mountinfo";
    commit_build(&lab, build, &format!("cat /tmp/note; {SMOOTH}"));
    Start::default().up(&mut lab);
    lab.add_project();
    for _ in 0..2 {
        let [build, game] = logs_of(&lab, &lab.measure("--ref main").1);
        assert_eq!((build.contains("\nfirst\n"), game.as_str()), (true, "built\n"), "{build}");
        assert_has(&build, " /usr ro,");
        assert_eq!(build.contains(" /proc/sys ro,"), is_root());
    }
}

#[test]
fn a_job_cannot_pry_at_a_lab_that_an_ordinary_user_runs() {
    assert_prying_fails(Start { as_ordinary_user: true, without: "landlock", ..Start::default() });
}

#[test]
fn without_namespaces_landlock_confines_if_it_covers_sockets() {
    let start = Start { as_ordinary_user: true, without: "namespaces", ..Start::default() };
    if Ran::of(&mut Command::new(games::game("without"))).stdout.parse::<i32>().unwrap() >= 9 {
        assert_prying_fails(start);
    } else {
        let mut lab = Lab::stopped();
        start.up(&mut lab);
        assert_has(&lab.wait_until("rig", "unqualified")["failures"].to_string(), "cannot be confined");
    }
}

#[test]
fn a_host_that_cannot_confine_takes_no_job_until_its_operator_says_so() {
    let mut lab = Lab::stopped();
    lab.repo().game(SMOOTH).commit("Walk");
    let start = Start { without: "namespaces,landlock", ..Start::default() };
    start.up(&mut lab);
    lab.add_project();
    lab.json("submit game --ref main");
    let failures = lab.wait_until("rig", "unqualified")["failures"].to_string();
    assert_has(&failures, "jobs cannot be confined here (namespaces: cannot make a user namespace");
    assert_has(&failures, "--confinement");
    assert_eq!(lab.api("jobs/1")["state"], "queued");

    assert!(lab.stop());
    Start { flags: "--confinement off", ..start }.up(&mut lab);
    assert_eq!(lab.wait_for(&1.into())["outcome"], "pass");
    assert_has(&read(lab.path("daemon.log")), "confinement is off");
}

#[test]
fn a_build_is_told_of_a_refused_path_which_the_operator_can_open() {
    let mut lab = Lab::stopped();
    let (header, cache) = (write(&lab, "the-sdk/sdk.h", "sdk"), write(&lab, "cache/index", ""));
    commit_build(&lab, &format!("cp {} .\ncp sdk.h {}", header.display(), cache.display()), SMOOTH);
    std::os::unix::fs::symlink("the-sdk", lab.path("sdk")).unwrap();
    Start::default().up(&mut lab);
    lab.add_project();
    let mut measure_with = |flags| {
        assert!(lab.stop());
        Start { flags, ..Start::default() }.up(&mut lab);
        let (code, job) = lab.measure("--ref main");
        (code, read(lab.download(&job).join("job.log")))
    };
    let told =
        format!("Confinement refused {}: it is closed to jobs. The host's --job-read", header.display());
    assert_has(&measure_with("").1, &told);
    let told =
        format!("Confinement refused {}: jobs may only read it. The host's --job-write", cache.display());
    assert_has(&measure_with("--job-read sdk --job-read cache").1, &told);
    assert_eq!((measure_with("--job-read sdk --job-write cache").0, read(&cache)), (0, "sdk".to_owned()));

    assert!(lab.stop());
    Start { flags: "--job-read typo", ..Start::default() }.up(&mut lab);
    assert_has(&lab.wait_until("rig", "unqualified")["failures"].to_string(), "--job-read names typo");
}

#[test]
fn the_agent_follows_no_link_and_runs_no_setting_that_a_job_has_laid() {
    let lab = Lab::in_process();
    let (token, spy) = (lab.path("data/admin.token"), lab.path("data/spy"));
    let (token, spied) = (token.display(), spy.display());
    let build = format!(
        "git config filter.spy.smudge 'touch {spied}; cat'; echo '* filter=spy' > ../git/info/attributes
         echo >> game.sh; ln -s {token} token"
    );
    let game = format!(
        "out=${{PACEGATE_CAPTURE%/*}}; mv $out $out.old; mv ${{out%/*}} ${{out%/*}}.old; ln -s {token} $out/token; {SMOOTH}"
    );
    commit_build(&lab, &build, &game);
    let repo = Repo { path: lab.path("game") };
    let config = read(repo.path.join("pacegate.toml")).replace(r#""{preset}"]"#, r#""{preset}", "token"]"#);
    repo.write("pacegate.toml", &format!("{config}artifacts = ['token']")).commit("Link");
    lab.add_project();
    let hash = Ran::of(Command::new("sha256sum").arg(lab.path("data/admin.token"))).stdout;
    for _ in 0..2 {
        let (code, job) = lab.measure("--ref main");
        let found = Ran::of(
            Command::new("grep")
                .args(["-rlF", "-e", &lab.token(), "-e", &hash[..64]])
                .arg(lab.download(&job)),
        );
        assert_eq!((code, found.stdout, spy.exists()), (0, String::new(), false));
    }

    let private = Repo::create(&lab.path("data/private"));
    private.commit("Secret");
    repo.git(&format!("submodule add {} private", private.path.display()));
    repo.commit("Name a repository of the service's");
    assert_snapshot!(scrubbed(lab.measure("--ref main").1["message"].as_str().unwrap()), @"the checkout failed: `git submodule` exited with code 1");
}

#[test]
fn a_build_has_the_operators_rust_toolchain_and_settings_but_no_credentials() {
    let mut lab = Lab::stopped();
    let settings = "[build]\nrustflags = ['--cfg', 'operators']\n[http]\nproxy = 'me:hunter2@proxy.test'\n\
                    [registries.ours]\nindex = 'https://me:hunter2@crates.test'\ntoken = 'hunter2'";
    write(&lab, ".cargo/config.toml", settings);
    write(&lab, ".cargo/credentials.toml", "registry.token = 'hunter2'");
    let build = format!(
        r#"printf '[package]\nname = "game"\nedition = "2021"\n[workspace]' > Cargo.toml; mkdir src
        echo '#[cfg(operators)] fn main() {{ println!("compiled") }}' > src/main.rs
        cargo run --quiet; cat ../.cargo/* {}/* || true"#,
        lab.path(".cargo").display()
    );
    commit_build(&lab, &build, SMOOTH);
    let mut up = pacegate(binary(), &lab.path(""));
    let toolchains = std::env::var_os("RUSTUP_HOME").map(|folder| ("RUSTUP_HOME", folder));
    up.args(["up", "--profile", "software"]).envs(toolchains);
    lab.launch(up);
    lab.add_project();
    let [log, _] = logs_of(&lab, &lab.measure("--ref main").1);
    assert!(log.contains("\ncompiled\n[build]") && !log.contains("hunter2") && !log.contains("***"), "{log}");
}

fn assert_real_games_are_recorded(start: Start) {
    let mut lab = Lab::stopped();
    let mut config = "[budget.any]\nfps = 1\nmin_seconds = 0\nmin_frames = 1\n".to_owned();
    let scenarios = [
        ("gears", "inject", "'glxgears'"),
        ("cube", "inject", "'vkcube'"),
        ("ball", "inject", "'sh', 'launch.sh'"),
        ("hud", "mangohud", "'glxgears'"),
    ];
    for (name, capture, command) in scenarios {
        config += &format!(
            "[scenario.{name}]\ncommand = [{command}]\ncapture = '{capture}'\nfps_limit = 30\npresets = ['any']\n\
             seconds = 2\nrepeats = 1\ncache = 'cold'\n"
        );
    }
    config += &known_usage::add_scenario(&lab.repo(), "any");
    let launch = include_str!("../../../../examples/neverball/launch.sh");
    lab.repo().write("pacegate.toml", &config).write("launch.sh", launch).commit("Play");
    fs::set_permissions(lab.path(""), PermissionsExt::from_mode(0o755)).unwrap();
    start.up(&mut lab);
    lab.add_project();
    let (_, job) = lab.measure("--ref main");
    let files = lab.download(&job);
    known_usage::assert_memory_was_read(&files.join("runs/known/any-1"));
    for (name, ..) in scenarios {
        let run = files.join(format!("runs/{name}/any-1"));
        let record: Value = serde_json::from_str(&read(run.join("run.json"))).unwrap();
        let capture = read(files.join(record["capture"].as_str().unwrap_or_default()));
        assert!(capture.lines().count() > 3, "{record}\n{}", read(run.join("game.log")));
        let used = each(&record["timeline"]["samples"], "game_cores");
        assert!(used.as_array().unwrap().iter().any(|cores| cores.as_f64() > Some(0.0)), "{record}");
    }
}

#[test]
fn real_games_are_recorded_and_watched_in_namespaces() {
    assert_real_games_are_recorded(Start { as_ordinary_user: true, ..Start::default() });
}

#[test]
fn real_games_are_recorded_and_watched_under_landlock() {
    assert_real_games_are_recorded(Start { flags: "--confinement landlock", ..Start::default() });
}
