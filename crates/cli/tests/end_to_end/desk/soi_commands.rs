//! `soi run`, `soi host` and `soi symbolize`, in place of the game's scripts.

use std::fs;

use insta::assert_snapshot;
use serde_json::{Value, json};

use pacegate_testkit::*;

/// Other tests are at work on this machine.
const BLIND: &str =
    "base = 'software'\nmax_foreign_cores = 1e6\nmax_steal_cores = 1e6\nmax_foreign_gpu_percent = 1e6\n";

struct Desk(Lab);

impl Desk {
    fn new() -> Self {
        let desk = Self(Lab::stopped());
        soi::compile(&desk.0.path(""));
        desk.write("blind.toml", BLIND);
        for preset in ["low", "high"] {
            desk.write(&format!("{preset}.json"), &soi::report(preset, 2000, false).to_string());
        }
        desk
    }

    fn write(&self, name: &str, content: &str) {
        fs::create_dir_all(self.0.path(name).parent().unwrap()).unwrap();
        fs::write(self.0.path(name), content).unwrap();
    }

    fn json(&self, name: &str) -> Value {
        serde_json::from_str(&read(self.0.path(name))).unwrap()
    }

    fn command(&self, flags: &str, script: &str) -> std::process::Command {
        let mut command =
            self.0.command(&format!("soi run --binary game --host-profile blind.toml --repeats 1 {flags}"));
        command
            .env("STAND_IN_REPORT", "next.json")
            .env("STAND_IN_SCRIPT", format!("cp $PRESET.json next.json; {script}"));
        command
    }

    fn run(&self, flags: &str, script: &str) -> Ran {
        Ran::of(&mut self.command(flags, script))
    }

    /// Of one run that must fail.
    fn failures(&self, output: &str, flags: &str, script: &str) -> Value {
        let ran = self.run(&format!("--mission a/b --preset high --output {output} {flags}"), script);
        assert_eq!(ran.code, 1, "{}{}", ran.stdout, ran.stderr);
        self.json(&format!("{output}/summary.json"))["runs"][0]["failures"].clone()
    }

    fn sha256(&self, name: &str) -> String {
        Ran::of(std::process::Command::new("sha256sum").arg(self.0.path(name))).stdout[..64].to_owned()
    }
}

#[test]
fn the_lane_runs_in_the_scripts_order_and_leaves_its_files() {
    let desk = Desk::new();
    let script =
        "echo $SOI_SWAP_INTERVAL $SOI_BENCHMARK_CAMERA_CYCLE; cp out/a/summary.json before.json; true";
    let ran = desk.run(
        "--mission c/one --mission c/two --preset high --preset low --repeats 2 --camera --output out/a",
        script,
    );
    let output = desk.0.path("out/a").canonicalize().unwrap();
    let mut lines = Vec::new();
    let mut files = vec!["manifest.json".to_owned(), "summary.json".to_owned()];
    for (index, mission) in ["c/one", "c/two"].into_iter().enumerate() {
        for (repeat, preset) in [(1, "high"), (1, "low"), (2, "high"), (2, "low")] {
            lines.push(format!("Measuring {mission} / {preset} / repeat {repeat}\n"));
            files.extend(["json", "log"].map(|kind| format!("mission{index}.{preset}.run{repeat}.{kind}")));
        }
    }
    assert_eq!(
        (ran.code, ran.stdout),
        (0, format!("{}PASS: {}/summary.json\n", lines.concat(), output.display())),
        "{}",
        ran.stderr
    );
    let mut found: Vec<String> =
        output.read_dir().unwrap().map(|entry| entry.unwrap().file_name().into_string().unwrap()).collect();
    found.sort();
    files.sort();
    assert_eq!(found, files);
    assert_eq!(read(output.join("mission1.low.run2.log")), "1 1\n");

    let (before, summary, manifest) =
        (desk.json("before.json"), desk.json("out/a/summary.json"), desk.json("out/a/manifest.json"));
    assert_eq!(
        json!([before["passed"], before["complete"], before["runs"].as_array().unwrap().len()]),
        json!([false, false, 7])
    );
    assert_eq!(
        summary["outcome_comparison"][1],
        json!({
            "mission": "c/two", "presets": ["high", "low", "high", "low"], "behaviour_missing_somewhere": ["melee_contact"],
            "coverage_spread": {
                "fog_reveal": {"min": 2, "max": 2, "observed_everywhere": true},
                "melee_contact": {"min": 0, "max": 0, "observed_everywhere": false},
            },
        })
    );
    assert_eq!(manifest["binary_sha256"], desk.sha256("game"));
    assert_eq!(manifest["coverage"], json!({"campaign": true, "camera_cycle": true, "ui_actions": false}));
    assert_eq!(
        json!([
            manifest["graphics_environment"]["SOI_SWAP_INTERVAL"],
            manifest["replays"],
            manifest["action_fixture"]
        ]),
        json!(["1", [], null])
    );
}

#[test]
fn the_game_runs_hashed_copies_of_its_inputs() {
    let desk = Desk::new();
    desk.write("missions/own.json", r#"{"id": "own", "map_path": "../maps/field.json"}"#);
    desk.write("missions/built-in.json", r#"{"map_path": ":/assets/field.json"}"#);
    desk.write("maps/field.json", "a map");
    desk.write("actions.json", soi::FIXTURE);
    let flags = "--mission-file missions/own.json --mission-file missions/built-in.json --action-fixture actions.json";
    let ran =
        desk.run(&format!("--preset low --output m {flags}"), "cat \"$(jq -r .map_path $MISSION)\" || true");
    assert_eq!(
        (ran.code, read(desk.0.path("m/mission0.low.run1.log"))),
        (0, "a map".to_owned()),
        "{}",
        ran.stderr
    );
    let manifest = desk.json("m/manifest.json");
    assert_eq!(
        manifest["mission_files"][0],
        json!({
            "source": desk.0.path("missions/own.json").canonicalize().unwrap(), "original": "fixture0.source.json",
            "source_sha256": desk.sha256("missions/own.json"), "artifact": "fixture0.mission.json",
            "sha256": desk.sha256("m/fixture0.mission.json"),
            "maps": [{"artifact": "fixture0.map.json", "sha256": desk.sha256("maps/field.json")}],
        })
    );
    assert_eq!(desk.json("m/fixture1.mission.json")["map_path"], ":/assets/field.json");
    assert_eq!(
        json!([manifest["action_fixture"]["name"], manifest["action_fixture"]["required_coverage"]]),
        json!(["battle", ["fog_reveal"]])
    );

    assert_eq!(desk.run("--preset low --replay maps/field.json --output r", "cat $MISSION").code, 0);
    assert_eq!(read(desk.0.path("r/mission0.low.run1.log")), "a map");
    assert_eq!(desk.json("r/manifest.json")["replays"][0]["artifact"], "fixture0.soireplay");
}

#[test]
fn a_run_fails_in_the_scripts_words() {
    let desk = Desk::new();
    let missing = desk.failures("a", "", "rm next.json; exit 3");
    let report = desk.0.path("a").canonicalize().unwrap().join("mission0.high.run1.json");
    assert_eq!(
        missing,
        json!([
            "process exited 3",
            format!("missing or invalid report: [Errno 2] No such file or directory: '{}'", report.display())
        ])
    );
    assert_eq!(desk.failures("b", "", "kill -SEGV $PPID")[0], "process exited -11");
    assert_eq!(desk.failures("c", "", "echo [] > next.json"), json!(["runtime report is invalid"]));
    desk.write("actions.json", &soi::FIXTURE.replace("fog_reveal", "melee_contact"));
    assert_eq!(
        desk.failures("d", "--action-fixture actions.json", ""),
        json!(["required behaviour was never observed: melee_contact"])
    );
    desk.write("tight.toml", "[budget.high]\ninterval_p95_ms = 15");
    assert_eq!(
        desk.failures("e", "--budgets tight.toml --seconds 30", ""),
        json!(["frame-pacing budget failed", "interval_p95_ms exceeded budget"])
    );
    let run = &desk.json("e/summary.json")["runs"][0];
    assert_eq!(
        json!([run["outcome"], run["notes"]]),
        json!(["fail", ["the game's own limit on interval_p95_ms is 18, and ours is 15"]])
    );
}

#[test]
fn bad_arguments_exit_2_and_leave_nothing() {
    let desk = Desk::new();
    desk.write("empty.json", "{}");
    desk.write("case.toml", "[budget.High]\nfps = 60");
    let cases = [
        "--seconds 29",
        "--timeout 62",
        "--preset extreme",
        "--mission a/b --replay empty.json",
        "--binary empty.json",
        "--replay absent",
        "--mission-file empty.json",
        "--action-fixture empty.json",
        "--budgets case.toml",
        "--output .",
    ];
    let refusals = cases.map(|flags| {
        let refusal = desk.run(&format!("--output out {flags}"), "").refusal();
        assert!(!desk.0.path("out").exists(), "{flags}");
        refusal
    });
    assert_snapshot!(lines(refusals), @r"
    error: requires seconds >= 30, repeats >= 1, timeout > seconds + 2
    error: requires seconds >= 30, repeats >= 1, timeout > seconds + 2
    error: invalid value 'extreme' for '--preset <NAME>'
      [possible values: low, medium, high, ultra]

    For more information, try '--help'.
    error: the argument '--mission <ID>' cannot be used with '--replay <FILE>'

    Usage: pacegate soi run --binary <FILE> --host-profile <PROFILE> --repeats <N> --output <DIR> --mission <ID>

    For more information, try '--help'.
    error: binary is not executable: empty.json
    error: cannot copy absent: No such file or directory (os error 2)
    error: mission has no map_path: [folder]/empty.json
    error: action fixture declares no required_coverage: [folder]/empty.json
    error: case.toml needs a table such as [budget.ultra], named exactly one of `low`, `medium`, `high`, `ultra`
    error: . exists already; an old report there could be taken for a new one
    ");
}

#[test]
fn the_watchdog_ends_the_whole_tree_and_the_lock_keeps_a_second_lane_waiting() {
    let desk = Desk::new();
    let flags = "--mission a/b --preset low --seconds 30 --timeout 33 --output";
    let mut first =
        desk.0.spawn(desk.command(&format!("{flags} a"), "setsid sleep 600 & echo $! > orphan; wait"));
    let orphan = eventually("the game's child", || {
        Some(read(desk.0.path("orphan"))).filter(|pid| pid.ends_with('\n'))
    });
    let second = desk.run(&format!("{flags} b"), "! kill -0 $(cat orphan)");
    assert_eq!((second.code, first.0.wait().unwrap().code(), is_alive(orphan.trim())), (0, Some(1), false));
    assert_snapshot!(scrubbed(&second.stderr), @"Waiting for another measurement on this machine to end");
    let failure = desk.json("a/summary.json")["runs"][0]["failures"][0].as_str().unwrap().to_owned();
    assert!(
        failure.starts_with("Command '['/") && failure.ends_with("run1.json']' timed out after 33 seconds"),
        "{failure}"
    );
}

#[test]
fn a_traced_run_cannot_qualify_and_its_sites_are_resolved_against_the_binary() {
    let desk = Desk::new();
    Ran::of(desk.command("--mission a/b --preset low --output t", "").env("SOI_TRACE_PLAYABLE_GL", "1"));
    assert_eq!(
        desk.json("t/summary.json")["runs"][0]["failures"],
        json!(["diagnostics that add work were on: SOI_TRACE_PLAYABLE_GL"])
    );

    let symbolize = |flags: &str| desk.0.cli(&format!("soi symbolize {flags}"));
    let ran = symbolize("t/mission0.low.run1.json --binary game --frames 4");
    let lines: Vec<&str> = ran.stdout.lines().map(|line| line.split(" at /").next().unwrap()).collect();
    assert_eq!(lines[..5], ["", "buffer x6", "    create_vertex_buffer", "    write_report", "    main"]);
    assert_has(lines[5], "libc.so");
    assert_eq!(
        (&lines[6..], ran.code, ran.stderr.as_str()),
        (&["", "1 sites, 6 recorded creations"][..], 0, "")
    );
    assert_has(&ran.stdout, "game.c:");

    desk.write("other/game", &read(desk.0.path("game.c")));
    assert_has(
        &symbolize("t/mission0.low.run1.json --binary other/game").stderr,
        "the frames are as recorded",
    );
    fs::copy("/bin/sh", desk.0.path("other/game")).unwrap();
    assert_snapshot!(scrubbed(&symbolize("t/mission0.low.run1.json --binary other/game").stderr), @"warning: other/game is not the binary that manifest.json says was run; the names are right only if the two differ in their symbols alone");
    assert_eq!(
        ["low.json", "game.c", "absent"].map(|report| symbolize(&format!("{report} --binary game")).code),
        [1, 2, 2]
    );
}

#[test]
fn the_host_check_lists_the_scripts_failures_in_order() {
    let desk = Desk::new();
    let lab = &desk.0;
    ["cmake", "ninja", "python3"].iter().for_each(|tool| lab.tool(tool, "true"));
    let check = |renderer: &str, modes: &str, flags: &str| {
        lab.tool("glxinfo", &format!("echo 'OpenGL renderer string: {renderer}'"));
        lab.tool("xrandr", modes);
        let mut command = lab.command(&format!(
            "soi host --host-profile blind.toml --max-load 999 --output records/host.json {flags}"
        ));
        Ran::of(command.env("WAYLAND_DISPLAY", if flags.is_empty() { "none" } else { "" }))
    };
    let ready = check("RTX 5060", "echo '   1920x1080  144.00+  59.94*'", "");
    assert_eq!(
        (ready.code, ready.stdout.as_str()),
        (0, "Reference host ready: RTX 5060\n"),
        "{}",
        ready.stderr
    );
    assert_snapshot!(scrubbed(&ready.stderr), @"warning: at 59.94 Hz one missed refresh lasts 33.367 ms, which is a hitch");
    assert_eq!(desk.json("records/host.json")["graphics"]["active_refresh_hz"], json!([59.94]));

    let failed =
        check("LLVMpipe (256 bits)", "echo '  a 144.00*+'; echo '  b 74.97*'", "--warn-only --max-load -1");
    let (fixed, load) = failed.stdout.rsplit_once("  - one-minute load average ").unwrap();
    assert_eq!(
        fixed,
        "NOT a reference host:\n  - no graphical session: neither DISPLAY nor WAYLAND_DISPLAY set\n  \
         - software rendering cannot certify GPU budgets: LLVMpipe (256 bits)\n  \
         - the lane's budgets are stated at 60 Hz; active modes: 144, 74.97\n"
    );
    assert_eq!(
        (load.ends_with(" exceeds -1.00\n"), failed.code, &desk.json("records/host.json")["reference_host"]),
        (true, 0, &json!(false))
    );
    let blind = check("", "exit 1", "");
    assert_eq!(
        (blind.code, blind.stdout.as_str()),
        (
            1,
            "NOT a reference host:\n  - the OpenGL renderer could not be identified\n  - the active display mode could not be read\n"
        )
    );
}
