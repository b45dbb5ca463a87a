//! What spoils a run, and what does not.

use std::fs;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Command, Stdio};

use serde_json::Value;
use tempfile::TempDir;

use crate::{BLIND, Intruder, PROFILE, SPIN, alone, beside_others, copy_program};
use pacegate_testkit::*;

const NOBODY: u32 = 65534;

/// Runs the script as a game once, calls `meanwhile` as soon as it has started, and returns the run's
/// record. `become_user` may change who runs pacegate.
fn watched_as<T>(
    script: &str,
    rules: &str,
    become_user: impl Fn(&Path) -> Command,
    meanwhile: impl FnOnce(&Path) -> T,
) -> (Value, T) {
    let folder = TempDir::new().unwrap();
    let desk = folder.path();
    Repo::create(desk)
        .write("pacegate.toml", &CONFIG.replace("seconds = 0.2", "seconds = 2"))
        .write("profile.toml", &format!("{PROFILE}{rules}retries = 0\nsettle_seconds = 0"))
        .game(&format!("echo $DISPLAY > display; touch started; {script}\nplay 16 125"));
    let mut command = become_user(desk);
    command.args("run --profile profile.toml --output out".split(' ')).stdout(Stdio::null());
    let mut run = Process(command.spawn().unwrap());
    eventually("the game", || desk.join("started").exists().then_some(()));
    let kept = meanwhile(desk);
    let code = run.0.wait().unwrap().code();
    let record: Value = serde_json::from_str(&read(desk.join("out/runs/walk/quick-1/run.json"))).unwrap();
    assert_eq!(code, Some(if disturbances(&record).is_empty() { 0 } else { 3 }), "{record}");
    (record, kept)
}

fn watched<T>(script: &str, meanwhile: impl FnOnce(&Path) -> T) -> (Value, T) {
    watched_as(script, "", |desk| pacegate(binary(), desk), meanwhile)
}

fn disturbances(record: &Value) -> &Vec<Value> {
    record["timeline"]["disturbances"].as_array().unwrap()
}

/// The disturbance that names this process, and what it says of it.
#[track_caller]
fn blamed<'a>(record: &'a Value, intruder: &Intruder) -> (&'a Value, &'a Value) {
    let names = |disturbance: &'a Value| {
        let culprit =
            disturbance["culprits"].as_array()?.iter().find(|culprit| culprit["pid"] == intruder.0.id())?;
        Some((disturbance, culprit))
    };
    disturbances(record).iter().find_map(names).unwrap_or_else(|| panic!("not named: {}", record["timeline"]))
}

/// The CPU-seconds that the watch counted as the game's. No load beside it changes them.
fn game_seconds(record: &Value) -> f64 {
    let number = |sample: &Value, key: &str| sample[key].as_f64().unwrap();
    let used = |it| number(it, "game_cores") * (number(it, "to_seconds") - number(it, "from_seconds"));
    record["timeline"]["samples"].as_array().unwrap().iter().map(used).sum()
}

/// The executables that any disturbance names.
fn culprits(record: &Value) -> String {
    disturbances(record).iter().map(|it| each(&it["culprits"], "executable").to_string()).collect()
}

#[test]
fn a_busy_loop_is_named_under_an_innocent_name() {
    let _turn = alone();
    let names = ["pipewire", "Xvfb"];
    let (record, intruders) =
        watched("sleep 2", |desk| names.map(|name| Intruder::shell_as(&desk.join(name), SPIN)));
    for (name, intruder) in names.iter().zip(&intruders) {
        assert!(blamed(&record, intruder).1["executable"].as_str().unwrap().ends_with(&format!("/{name}")));
    }
}

#[test]
fn a_storm_of_short_lived_compilers_is_traced_to_what_starts_them() {
    let _turn = alone();
    let compile = "while :; do echo 'int f(int x) { return x * x; }' | cc -x c -O2 -S -o /dev/null -; done";
    let (record, storm) = watched("sleep 3", |_| Intruder::shell(compile));
    assert_eq!(blamed(&record, &storm).1["through_children"], true);
}

#[test]
#[ignore = "needs root"]
fn another_users_process_is_named_although_its_executable_is_hidden() {
    let _turn = alone();
    let as_nobody = |desk: &Path| {
        copy_program(binary(), &desk.join("pacegate"));
        std::os::unix::fs::chown(desk, Some(NOBODY), Some(NOBODY)).unwrap();
        let mut command = pacegate(desk.join("pacegate"), desk);
        command.uid(NOBODY).gid(NOBODY).env("PATH", "/usr/bin:/bin");
        command
    };
    let (record, intruder) = watched_as("sleep 2", "", as_nobody, |_| {
        Intruder::start(Command::new("sh").args(["-c", SPIN]).uid(1))
    });
    let (_, culprit) = blamed(&record, &intruder);
    assert_eq!((culprit["executable"].as_str(), culprit["uid"].as_u64()), (Some("sh"), Some(1)));
}

#[test]
fn a_two_second_burst_is_named_and_placed_in_mid_run() {
    let _turn = alone();
    let script = "sleep 2; touch playing; until [ -e over ]; do sleep 0.5; done; sleep 2";
    let (record, burst) = watched(script, |desk| {
        eventually("play", || desk.join("playing").exists().then_some(()));
        let mut burst = Intruder::shell(&format!("ulimit -t 2; {SPIN}"));
        burst.0.wait().unwrap();
        fs::write(desk.join("over"), "").unwrap();
        burst
    });
    let (disturbance, _) = blamed(&record, &burst);
    let samples = record["timeline"]["samples"].as_array().unwrap();
    let seconds = |of: &Value, end: &str| of[end].as_f64().unwrap();
    assert!(seconds(disturbance, "from_seconds") > seconds(&samples[0], "from_seconds"), "{record}");
    assert!(seconds(disturbance, "to_seconds") < seconds(samples.last().unwrap(), "to_seconds"), "{record}");
}

/// Other programs may spoil this run and the next two, so these ask only whose time was whose. The children stop
/// after a fixed CPU time.
#[test]
fn a_sleeping_process_and_the_games_own_children_are_blamed_for_nothing() {
    let _turn = alone();
    let folder = TempDir::new().unwrap();
    copy_program("/bin/sleep", &folder.path().join("make"));
    let _sleeper = Intruder::start(Command::new(folder.path().join("make")).arg("600"));
    // One that detaches, one that ends in mid-run, and a stream of short ones.
    let children = format!(
        "cp /bin/sh own-child; (ulimit -t 1; setsid flock held ./own-child -c '{SPIN}' &)
         (ulimit -t 1; exec ./own-child -c '{SPIN}'); flock held true
         ./own-child -c 'until [ $(( $(cut -d\" \" -f16,17 /proc/$$/stat | tr \" \" +) )) -ge 100 ]; do ls -l /usr/bin > /dev/null; done'"
    );
    let (record, ()) = watched(&children, |_| ());
    // Each uses a second, by a count of ticks. Two of them cannot reach this.
    assert!(game_seconds(&record) > 2.3, "{record}");
    let sleeper = folder.path().display().to_string();
    assert!(!culprits(&record).contains("own-child") && !culprits(&record).contains(&sleeper), "{record}");
}

#[test]
fn a_game_that_ignores_sigchld_is_charged_for_its_children() {
    let _turn = alone();
    let spawner = r#"$SIG{CHLD} = "IGNORE"; for (1..25) { fork or do { 1 while (times)[0] + (times)[1] < 0.1; exit }; wait }"#;
    let (record, ()) = watched(&format!("cp /usr/bin/perl own-child; ./own-child -e '{spawner}'"), |_| ());
    assert!(game_seconds(&record) > 1.5 && !culprits(&record).contains("own-child"), "{record}");
}

#[test]
fn the_display_server_that_draws_the_game_is_neither_blamed_nor_the_game() {
    let _turn = alone();
    // The client only asks; the server fills every rectangle, and would be named for a whole foreign core.
    let script =
        "timeout 3 x11perf -repeat 100 -reps 100000 -oddtilerect500 > /dev/null; [ $? = 124 ] || exit 9";
    let (record, ()) = watched(script, |_| ());
    assert!(game_seconds(&record) < 1.0 && !culprits(&record).contains("Xvfb"), "{record}");
}

#[test]
fn a_mode_change_and_a_screen_saver_spoil_a_run() {
    let _turn = beside_others();
    let change_and_back = "xrandr --newmode small 0 640 0 0 0 480 0 0 0 && xrandr --addmode screen small && \
                           xrandr --output screen --mode small && xrandr --output screen --mode 1280x720";
    // A change while it loads would be the game's own, going full screen.
    let script = "sleep 2.2; touch playing; until [ -e over ]; do sleep 0.1; done";
    for (command, cause) in [(change_and_back, "mode_change"), ("xset s activate; xset s reset", "screen")] {
        let (record, ()) = watched_as(
            script,
            BLIND,
            |desk| pacegate(binary(), desk),
            |desk| {
                eventually("play", || desk.join("playing").exists().then_some(()));
                let display = read(desk.join("display"));
                Ran::succeeded(Command::new("sh").args(["-c", command]).env("DISPLAY", display.trim()));
                fs::write(desk.join("over"), "").unwrap();
            },
        );
        assert!(disturbances(&record).iter().any(|disturbance| disturbance["cause"] == cause), "{record}");
    }
}
