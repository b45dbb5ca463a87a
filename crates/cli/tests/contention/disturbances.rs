//! What spoils a run, and what does not.

use std::fs;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Duration;

use serde_json::Value;
use tempfile::TempDir;

use crate::support::*;
use crate::{Intruder, PROFILE, SPIN, alone};

const NOBODY: u32 = 65534;

/// Runs the script as a game once, calls `meanwhile` as soon as it has started, and returns the run's
/// record. `become_user` may change who runs pacegate.
fn watched_as<T>(
    script: &str,
    become_user: impl Fn(&Path) -> Command,
    meanwhile: impl FnOnce(&Path) -> T,
) -> (Value, T) {
    let folder = TempDir::new().unwrap();
    let desk = folder.path();
    Repo::create(desk)
        .write("pacegate.toml", &CONFIG.replace("seconds = 0.2", "seconds = 2"))
        .write("profile.toml", &format!("{PROFILE}retries = 0"))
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
    watched_as(script, |desk| pacegate(BINARY, desk), meanwhile)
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

/// Real noise may spoil a try. What must not spoil a run would spoil them all.
#[track_caller]
fn undisturbed(script: &str) -> Value {
    let mut tries = Vec::new();
    while tries.len() < 5 {
        let (record, ()) = watched(script, |_| ());
        if disturbances(&record).is_empty() {
            return record;
        }
        tries.push(record["timeline"].to_string());
    }
    panic!("every try was spoiled: {tries:#?}");
}

fn peak(record: &Value, reading: &str) -> f64 {
    let samples = record["timeline"]["samples"].as_array().unwrap();
    samples.iter().filter_map(|sample| sample[reading].as_f64()).fold(0.0, f64::max)
}

fn copy_program(from: &str, to: &Path) {
    // A child copies, so that we hold no writable handle when the copy is run.
    assert_eq!(Ran::of(Command::new("cp").arg(from).arg(to)).code, 0);
}

#[test]
fn a_busy_loop_is_named_under_an_innocent_name() {
    let _turn = alone();
    for name in ["pipewire", "Xvfb"] {
        let (record, intruder) = watched("sleep 2", |desk| {
            copy_program("/bin/sh", &desk.join(name));
            Intruder::start(Command::new(desk.join(name)).args(["-c", SPIN]))
        });
        assert!(blamed(&record, &intruder).1["executable"].as_str().unwrap().ends_with(&format!("/{name}")));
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
fn another_users_process_is_named_although_its_executable_is_hidden() {
    if !rustix::process::geteuid().is_root() {
        return eprintln!("skipped: only root can start another user's process");
    }
    let _turn = alone();
    let as_nobody = |desk: &Path| {
        copy_program(BINARY, &desk.join("pacegate"));
        std::os::unix::fs::chown(desk, Some(NOBODY), Some(NOBODY)).unwrap();
        let mut command = pacegate(desk.join("pacegate"), desk);
        command.uid(NOBODY).gid(NOBODY).env("PATH", "/usr/bin:/bin");
        command
    };
    let (record, intruder) =
        watched_as("sleep 2", as_nobody, |_| Intruder::start(Command::new("sh").args(["-c", SPIN]).uid(1)));
    let (_, culprit) = blamed(&record, &intruder);
    assert_eq!((culprit["executable"].as_str(), culprit["uid"].as_u64()), (Some("sh"), Some(1)));
}

#[test]
fn a_two_second_burst_is_named_and_placed_in_mid_run() {
    let _turn = alone();
    let (record, burst) = watched("until [ -e over ]; do sleep 0.5; done", |desk| {
        let pause = || std::thread::sleep(Duration::from_secs(2));
        pause();
        let mut burst = Intruder::shell(SPIN);
        pause();
        burst.0.kill().unwrap();
        burst.0.wait().unwrap();
        pause();
        fs::write(desk.join("over"), "").unwrap();
        burst
    });
    let (disturbance, _) = blamed(&record, &burst);
    let samples = record["timeline"]["samples"].as_array().unwrap();
    let seconds = |of: &Value, end: &str| of[end].as_f64().unwrap();
    assert!(seconds(disturbance, "from_seconds") > seconds(&samples[0], "from_seconds"), "{record}");
    assert!(seconds(disturbance, "to_seconds") < seconds(samples.last().unwrap(), "to_seconds"), "{record}");
}

#[test]
fn a_sleeping_process_and_the_games_own_children_spoil_nothing() {
    let _turn = alone();
    let folder = TempDir::new().unwrap();
    copy_program("/bin/sleep", &folder.path().join("make"));
    let _sleeper = Intruder::start(Command::new(folder.path().join("make")).arg("600"));
    // One that detaches, one that ends in mid-run, and a stream of short ones.
    let children = format!(
        "(setsid sh -c '{SPIN}' &); timeout 1.5 sh -c '{SPIN}'; timeout 2 sh -c 'while :; do ls / > /dev/null; done'"
    );
    assert!(peak(&undisturbed(&children), "game_cores") > 0.4);
}

#[test]
fn a_game_that_ignores_sigchld_is_not_spoiled_by_its_children() {
    let _turn = alone();
    let spawner = r#"$SIG{CHLD} = "IGNORE"; while (1) { fork or do { 1 for 1..3e6; exit }; wait }"#;
    assert!(peak(&undisturbed(&format!("timeout 3 perl -e '{spawner}'")), "game_cores") > 0.4);
}

#[test]
fn the_display_server_drawing_the_game_spoils_nothing() {
    let _turn = alone();
    // The client only asks; the server fills every rectangle, and would count as a whole foreign core.
    let record = undisturbed(
        "timeout 3 x11perf -repeat 100 -reps 100000 -oddtilerect500 > /dev/null; [ $? = 124 ] || exit 9",
    );
    assert!(peak(&record, "game_cores") < 0.4, "{record}");
}

#[test]
fn a_mode_change_and_a_screen_saver_spoil_a_run() {
    let _turn = alone();
    let change_and_back = "xrandr --newmode small 0 640 0 0 0 480 0 0 0 && xrandr --addmode screen small && \
                           xrandr --output screen --mode small && xrandr --output screen --mode 1280x720";
    // A change while it loads would be the game's own, going full screen.
    let script = "sleep 2.2; touch playing; until [ -e over ]; do sleep 0.1; done";
    for (command, cause) in [(change_and_back, "mode_change"), ("xset s activate; xset s reset", "screen")] {
        let (record, ()) = watched(script, |desk| {
            eventually("play", || desk.join("playing").exists().then_some(()));
            let display = read(desk.join("display"));
            let ran = Ran::of(Command::new("sh").args(["-c", command]).env("DISPLAY", display.trim()));
            assert_eq!(ran.code, 0, "{}", ran.stderr);
            fs::write(desk.join("over"), "").unwrap();
        });
        assert!(disturbances(&record).iter().any(|disturbance| disturbance["cause"] == cause), "{record}");
    }
}
