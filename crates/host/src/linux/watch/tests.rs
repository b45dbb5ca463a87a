//! The watch on a scripted machine of two CPUs. Real processes are tried in the binary's own tests.

use pacegate_hardware::profile::Profile;
use pacegate_hardware::timeline::Cause;

use super::drm::Client;
use super::*;
use crate::linux::testing::{FakeMachine, recorded};
use crate::nvidia_smi::Table;

const SUPERVISOR: u32 = 100;

/// Plays one second for each step, and returns the disturbances.
fn watched(fake: &FakeMachine, before: &str, steps: &[&str]) -> Vec<String> {
    let rules = Rules::from(Profile::Reference);
    let (mut busy, mut stolen) = (0, 0);
    let mut play = |second: usize, step: &str| {
        for line in step.split(';').map(str::trim).filter(|line| !line.is_empty()) {
            match line.split(' ').collect::<Vec<_>>()[..] {
                ["busy", ticks] => busy += ticks.parse::<usize>().unwrap(),
                ["stolen", ticks] => stolen += ticks.parse::<usize>().unwrap(),
                ["exit", pid] => fake.write(&format!("proc/{pid}/stat"), ""),
                [_, "=" | "->", ..] => _ = fake.files(line),
                [pid, name, "under", parent, own, reaped] => {
                    write_process(fake, pid, name, parent, own, reaped)
                }
                _ => panic!("{line}"),
            }
        }
        let idle = second * 200 - busy - stolen;
        // The third is not ours to use, and is always busy.
        let cpus = format!(
            "cpu0 {busy} 0 0 {idle} 0 0 0 {stolen}\ncpu1 0 0 0 0 0 0 0 0\ncpu2 {} 0 0 0 0 0 0 0",
            second * 100
        );
        fake.write("proc/stat", &format!("cpu  0 0 0 0 0 0 0 0\n{cpus}\nintr 0"));
    };
    fake.write("proc/self/status", "Cpus_allowed_list:\t0-1");
    play(0, &format!("1 init under 0 0 0; 100 supervisor under 1 0 0; {before}"));
    let mut watch = Watch::start(&fake.machine, &rules);
    watch.follow(SUPERVISOR);
    for (step, second) in steps.iter().zip(1..) {
        play(second, step);
        watch.observe_until(second as f64, false);
    }
    let timeline = Timeline::of(&watch.observations, 0, &rules);
    let brief = |it: &pacegate_hardware::timeline::Disturbance| {
        let culprits =
            it.culprits.iter().map(|who| format!(" {}:{}:{}", who.pid, who.program(), who.busy_seconds));
        format!("{} {}-{}{}", it.cause, it.from_seconds, it.to_seconds, culprits.collect::<String>())
    };
    timeline.disturbances.iter().map(brief).collect()
}

/// The children of pid 2 are the kernel's threads, and `careless` ignores SIGCHLD.
fn write_process(fake: &FakeMachine, pid: &str, name: &str, parent: &str, own: &str, reaped: &str) {
    let cpu = if name == "pinned" { 2 } else { 0 };
    let flags = if parent == "2" { 0x0020_0000 } else { 0 };
    let ignored_signals = if name == "careless" { 1 << 16 } else { 0 };
    let fields = format!(
        "S {parent} 0 0 0 0 {flags} 0 0 0 0 {own} 0 {reaped} 0{} {ignored_signals}{} {cpu}{}",
        " 0".repeat(15),
        " 0".repeat(5),
        " 0".repeat(13)
    );
    fake.write(&format!("proc/{pid}/stat"), &format!("{pid} ({name}) {fields}"));
}

fn check(before: &str, steps: &[&str], expected: &[&str]) {
    assert_eq!(watched(&FakeMachine::new(), before, steps), expected, "{steps:?}");
}

#[test]
fn the_games_tree_and_the_kernels_threads_are_not_foreign() {
    let worker = "101 game under 100 50 0; 102 worker under 101 100 0; busy 150";
    check("", &[worker, "exit 102; 101 game under 100 100 190; busy 140"], &[]);
    check("", &[worker, "exit 102; 101 game under 100 150 0; busy 100"], &[]);
    check("", &[worker, "exit 101; exit 102; 100 supervisor under 1 0 300; busy 150"], &[]);
    check(
        "7 irq/gpu under 2 0 0",
        &["7 irq/gpu under 2 80 0; busy 80", "7 irq/gpu under 2 160 0; busy 80"],
        &[],
    );
    check("9 make under 1 500 0", &["", ""], &[]);
}

#[test]
fn a_child_that_the_pid_counter_did_not_show_is_still_the_games() {
    check("proc/loadavg = 0 0 0 1/9 0", &["101 game under 100 150 0; busy 150"], &[]);
}

#[test]
fn children_that_vanish_with_their_time_are_the_games_and_hide_no_other_load() {
    let careless = "101 careless under 100 5 0; 1 init under 0 1 0";
    check("", &[&format!("{careless}; busy 100"), "busy 100"], &[]);
    let beside = format!("{careless}; 9 hog under 1 80 0; busy 180");
    check("9 hog under 1 0 0", &[&beside], &["foreign CPU 0-1 9:hog:0.8"]);
    let trickle = format!("{careless}; busy 20");
    let steps = [&trickle, "busy 19", "busy 19", "9 hog under 1 80 0; busy 99"];
    check("9 hog under 1 0 0", &steps, &["foreign CPU 3-4 9:hog:0.8"]);
    let worker = "101 game under 100 0 0; 102 worker under 101 30 0; busy 30";
    check("", &[worker, "exit 102; busy 100"], &[]);
}

#[test]
fn a_bystander_is_not_blamed_for_load_that_nobody_owns() {
    check("", &["1 init under 0 2 0; busy 100"], &["foreign CPU 0-1"]);
}

#[test]
fn the_game_is_not_named_as_the_child_of_an_ancestor_that_is_blamed() {
    let step = "1 init under 0 0 150; 101 game under 100 20 0; busy 170";
    check("", &[step], &["foreign CPU 0-1 1:init:1.5"]);
    check("", &[&format!("{step}; 300 rustc under 1 0 0")], &["foreign CPU 0-1 1:rustc:1.5"]);
}

#[test]
fn foreign_load_is_named() {
    check("9 hog under 1 900 0", &["", "9 hog under 1 1000 0; busy 100", ""], &["foreign CPU 1-2 9:hog:1"]);
    check(
        "",
        &["9 hog under 1 100 0; busy 100", "exit 9; 1 init under 0 0 160; busy 60"],
        &["foreign CPU 0-2 9:hog:1.6"],
    );
    check(
        "8 sh under 1 0 0",
        &["8 sh under 1 0 150; 300 rustc under 8 1 0; busy 151"],
        &["foreign CPU 0-1 8:rustc:1.5"],
    );
    check("", &["busy 100"], &["foreign CPU 0-1"]);
    check("", &["", "stolen 30"], &["steal 1-2"]);
    // What ran on a CPU that is not counted must not be subtracted from those that are.
    let elsewhere = "9 hog under 1 50 0; 7 pinned under 2 90 0; busy 50";
    check("7 pinned under 2 0 0", &[elsewhere], &["foreign CPU 0-1 9:hog:0.5"]);
    check("9 make under 1 5 0", &["9 make under 1 6 0; busy 1"], &["competitor 0-1 9:make:0.01"]);
}

#[test]
fn a_companion_is_known_by_its_path_and_not_by_its_name() {
    let step = ["9 pipewire under 1 100 0; busy 100"];
    check(
        "9 pipewire under 1 0 0; proc/9/exe -> /tmp/pipewire",
        &step,
        &["foreign CPU 0-1 9:/tmp/pipewire:1"],
    );

    let fake = FakeMachine::new();
    let program = std::env::current_exe().unwrap().display().to_string();
    let name = program.rsplit('/').next().unwrap();
    fake.files(&format!("proc/9/exe -> {program}"));
    write_process(&fake, "9", &name[..15], "1", "0", "0");
    let rules = Rules { companions: vec![program], ..Profile::Reference.into() };
    assert!(!Watch::start(&fake.machine, &rules).cpu.is_foreign(9));
}

#[test]
fn a_process_that_is_half_gone_or_oddly_named_is_no_crash() {
    let before = "proc/5/stat = 5 (cut; proc/6/stat = ); proc/7/status = x; 9 a)_(b under 1 0 0";
    check(before, &["9 a)_(b under 1 100 0; busy 100"], &["foreign CPU 0-1 9:a)_(b:1"]);
}

#[test]
fn counters_that_stand_still_are_no_evidence_of_quiet() {
    let (fake, rules) = (FakeMachine::new(), Profile::Reference.into());
    fake.write("proc/stat", "cpu  0 0 0 0 0 0 0 0\ncpu0 0 0 0 0 0 0 0 0");
    let mut watch = Watch::start(&fake.machine, &rules);
    watch.observe_until(1.0, false);
    let seen = &watch.observations[0];
    assert_eq!(
        (seen.sample.foreign_cores, seen.conditions[0].cause.to_string().as_str()),
        (None, "not watched")
    );
}

#[test]
fn heat_the_battery_and_a_dark_monitor_disturb_and_power_capping_does_not() {
    let count = "sys/devices/system/cpu/cpu0/thermal_throttle/package_throttle_count";
    check(&format!("{count} = 7"), &["", &format!("{count} = 9"), ""], &["throttling 1-2"]);
    let reason = "sys/class/drm/card0/gt/gt0/throttle_reason";
    let steps = [&format!("{reason}_pl1 = 1")[..], &format!("{reason}_thermal = 1")];
    check(&format!("{reason}_pl1 = 0; {reason}_thermal = 0"), &steps, &["throttling 1-2"]);
    let chip = "sys/class/hwmon/hwmon2";
    let amdgpu = format!("{chip}/name = amdgpu; {chip}/temp2_crit = 110000; {chip}/temp2_input = 90000");
    check(&amdgpu, &["", &format!("{chip}/temp2_input = 110000")], &["throttling 1-2"]);

    let supply = "sys/class/power_supply";
    let unplugged = format!("{supply}/AC/online = 0; {supply}/B/type = Battery");
    check(&unplugged, &[""], &["power 0-1"]);
    check(&format!("{unplugged}; {supply}/B/scope = Device"), &[""], &[]);
    let port = "sys/class/drm/card0-DP-1";
    let steps = ["", &format!("{port}/dpms = Off")];
    check(&format!("{port}/enabled = enabled; {port}/dpms = On"), &steps, &["screen off or locked 1-2"]);
}

#[test]
fn a_locked_session_is_seen_at_the_end() {
    let (fake, rules) = (FakeMachine::new(), Profile::Reference.into());
    let timeline = Watch::start(&fake.printing("loginctl", "yes").machine, &rules).finish(0.0);
    assert!(timeline.spoilers().any(|disturbance| disturbance.detail == "the screen was locked"));
}

#[test]
fn each_gpu_client_counts_once_and_not_at_all_if_the_game_holds_it() {
    let fake = FakeMachine::new();
    let client = |id: u32, ms: u32| format!("drm-client-id:\t{id}\ndrm-engine-gfx:\t{ms}000000 ns");
    fake.files("dev/dri/card0 = gpu");
    for (pid, descriptor, id) in [(9, 3, 1), (9, 4, 1), (1, 3, 2), (100, 3, 2)] {
        fake.files(&format!(
            "proc/{pid}/fd/{descriptor} -> /dev/dri/card0\nproc/{pid}/fdinfo/{descriptor} -> ../../../now-{id}"
        ));
        fake.write(&format!("idle-{id}"), &client(id, 100));
        fake.write(&format!("busy-{id}"), &client(id, 400));
    }
    let state = |name| format!("now-1 -> {name}-1; now-2 -> {name}-2");
    let before = format!("9 miner under 1 0 0; {}", state("idle"));
    assert_eq!(watched(&fake, &before, &["", &state("busy")]), ["foreign GPU 1-2 9:miner:0.3"]);
}

/// A card whose `pmon` prints `users`, which is `busy` percent in use, and whose slowdowns are in a file.
fn with_nvidia(users: &str, busy: u8) -> FakeMachine {
    let fake = FakeMachine::new();
    fake.files("dev/nvidiactl = gpu").tool(
        "nvidia-smi",
        &format!(
            r#"echo "$*" >> "$0.calls"
            state() {{ printf 'temperature.gpu, utilization.gpu [%%]\n88, {busy} %%\n'; }}
            case "$*" in
                pmon*-c*) printf '# gpu pid sm command\n{users}\n' ;;
                pmon*) echo '# gpu pid sm command'; while echo '{users}'; do sleep 0.1; done ;;
                *--loop*) state; while echo '88, {busy} %'; do sleep 0.1; done ;;
                *utilization*) state ;;
                *counters*) cat "$0.counters" ;;
                *reasons*) cat "$0.reasons" ;;
            esac"#
        ),
    );
    fake
}

/// The first sample in which both of the card's tools have been heard.
fn first_heard(fake: &FakeMachine, is_whole: impl Fn(&Observation) -> bool) -> Observation {
    let rules = Profile::Reference.into();
    let mut watch = Watch::start(&fake.machine, &rules);
    loop {
        std::thread::sleep(INTERVAL / 2);
        watch.observe(false);
        let seen = watch.observations.last().unwrap();
        if seen.sample.celsius == Some(88.0) && is_whole(seen) {
            return seen.clone();
        }
        assert!(seen.sample.to_seconds < 60.0, "{seen:?}");
    }
}

#[test]
fn nvidias_users_are_named_and_a_dash_is_no_zero_on_a_busy_card() {
    let seen = first_heard(&with_nvidia("0 77 35 miner", 35), |seen| !seen.gpu_users.is_empty());
    assert_eq!(
        (seen.sample.foreign_gpu_percent, seen.gpu_users[0].executable.as_str()),
        (Some(35.0), "miner")
    );
    for (busy, percent, is_watched) in [(0, Some(0.0), true), (90, None, false)] {
        let fake = with_nvidia("0 77 - miner", busy);
        assert_eq!(first_heard(&fake, |_| true).sample.foreign_gpu_percent, percent);
        assert_eq!(gpu_source(&fake.machine, "NVIDIA GeForce").is_ok(), is_watched);
    }
    assert!(gpu_source(&with_nvidia("Not supported", 0).machine, "NVIDIA GeForce").is_err());
}

#[test]
fn nvidias_slowdowns_are_asked_for_only_before_and_after_a_run() {
    let rules = Profile::Reference.into();
    let counters = |power: u8, heat: u8| {
        let group = "clocks_event_reasons_counters";
        format!("{group}.sw_power_cap [us], {group}.hw_thermal_slowdown [us]\n{power} us, {heat} us")
    };
    let reasons = |heat: &str| {
        format!("clocks_event_reasons.hw_slowdown, clocks_event_reasons.sw_thermal_slowdown\nActive, {heat}")
    };
    for (file, before, after, is_throttled) in [
        ("counters", counters(0, 7), counters(9, 7), false),
        ("counters", counters(0, 7), counters(0, 8), true),
        ("reasons", reasons("Not Active"), reasons("Not Active"), false),
        ("reasons", reasons("Not Active"), reasons("Active"), true),
    ] {
        let (fake, file) = (with_nvidia("0 77 - idler", 0), format!("bin/nvidia-smi.{file}"));
        fake.write(&file, &before);
        let mut watch = Watch::start(&fake.machine, &rules);
        watch.observe(false);
        let calls = std::fs::read_to_string(fake.machine.root.join("bin/nvidia-smi.calls")).unwrap();
        assert_eq!(calls.lines().filter(|call| call.contains("reasons")).count(), 1, "{calls}");
        fake.write(&file, &after);
        let timeline = watch.finish(0.0);
        assert_eq!(timeline.spoilers().any(|it| it.cause == Cause::Throttling), is_throttled, "{after}");
    }
}

#[test]
fn a_gpu_whose_users_cannot_all_be_seen_is_not_measured() {
    let read = |fdinfo: &str, init: &str| {
        let (fake, rules) = (FakeMachine::new(), Profile::Reference.into());
        fake.files("dev/dri/card0 = gpu\nproc/9/fd/3 -> /dev/dri/card0").write("proc/9/fdinfo/3", fdinfo);
        write_process(&fake, "9", "Xorg", "1", "0", "0");
        write_process(&fake, init, "init", "0", "0", "0");
        let mut watch = Watch::start(&fake.machine, &rules);
        watch.observe_until(1.0, false);
        (watch.observations[0].sample.foreign_gpu_percent, gpu_source(&fake.machine, "AMD Radeon").is_ok())
    };
    let counted = "drm-client-id: 1\ndrm-engine-gfx: 5 ns";
    assert_eq!(read(counted, "1"), (Some(0.0), true));
    assert_eq!(read("drm-client-id: 1", "1"), (None, false));
    assert_eq!(read(counted, "5"), (None, false));
    assert!(gpu_source(&FakeMachine::new().machine, "AMD Radeon").is_err());
}

#[test]
fn the_compositor_behind_kwins_wrapper_is_found() {
    let (mut fake, wrapper) = (FakeMachine::new(), std::process::id().to_string());
    let socket = fake.machine.root.join("wayland-0");
    let _listener = std::os::unix::net::UnixListener::bind(&socket).unwrap();
    fake.machine.session.env.insert("WAYLAND_DISPLAY".into(), socket.display().to_string());
    write_process(&fake, &wrapper, "kwin_wayland_wr", "1", "0", "0");
    write_process(&fake, "3", "konsole", &wrapper, "0", "0");
    assert_eq!(fake.machine.wayland_compositor(), wrapper.parse().ok());
    write_process(&fake, "4", "kwin_wayland", &wrapper, "0", "0");
    assert_eq!(fake.machine.fingerprint().get("compositor"), Ok("kwin_wayland"));
    assert!(!Watch::start(&fake.machine, &Profile::Reference.into()).cpu.is_foreign(4));
}

#[test]
fn a_late_gpu_reading_of_a_game_that_has_ended_is_not_foreign() {
    let (fake, rules) = (FakeMachine::new(), Profile::Reference.into());
    write_process(&fake, "100", "supervisor", "1", "0", "0");
    write_process(&fake, "101", "game", "100", "0", "0");
    let mut watch = Watch::start(&fake.machine, &rules);
    watch.follow(SUPERVISOR);
    watch.observe_until(1.0, false);
    fake.write("proc/101/stat", "");
    watch.observe_until(2.0, false);
    let mut seen = Observation::default();
    let users = Table::of("# gpu pid sm command\n0 101 85 game\n0 7 3 other");
    assert_eq!(nvidia::add_users(&mut seen, &users, &watch.cpu), 3.0);
}

/// Plays a second for each step, below a sandbox's init. A line gives a process's parent, its CPU ticks and
/// those of its children, and its anonymous, mapped and peak MiB. Returns each reading's CPU time and peak.
fn metered(steps: &[&str], largest_mib: Option<f64>) -> Vec<(f64, Option<f64>)> {
    let (fake, rules) = (FakeMachine::new(), Profile::Reference.into());
    write_process(&fake, "100", "supervisor", "1", "0", "0");
    let mut watch = Watch::start(&fake.machine, &rules);
    watch.follow(SUPERVISOR);
    watch.meter(Some(101), largest_mib);
    for (step, second) in steps.iter().zip(1..) {
        write_process(&fake, "100", "supervisor", "1", &(second * 7).to_string(), "0");
        for line in format!("101 100 {second} 0 9 9 18; {step}").split("; ") {
            let words: Vec<&str> = line.split(' ').collect();
            let [pid, parent, own, reaped, sizes @ ..] = &words[..] else {
                fake.write(&format!("proc/{}/stat", words[1]), "");
                continue;
            };
            write_process(&fake, pid, "game", parent, own, reaped);
            let labelled = ["RssAnon", "RssFile", "VmHWM"].iter().zip(sizes);
            let lines =
                labelled.map(|(label, mib)| format!("\n{label}:\t{} kB", mib.parse::<u32>().unwrap() * 1024));
            fake.write(
                &format!("proc/{pid}/status"),
                &format!("Name: game\nRssShmem: 0 kB{}", String::from_iter(lines)),
            );
        }
        watch.observe_until(second as f64, false);
    }
    watch.game.finish().iter().map(|reading| (reading.cpu_seconds, reading.peak_mib())).collect()
}

#[test]
fn the_games_use_holds_its_ended_children_and_nothing_of_ours() {
    let steps = ["102 101 10 0 90 10 100; 103 102 20 0 50 1 51", "exit 103; 102 101 20 50 90 10 100"];
    assert_eq!(metered(&steps, None), [(0.3, Some(150.0)), (0.7, Some(100.0))]);
}

#[test]
fn a_peak_between_two_readings_or_after_the_last_is_found() {
    let peaks =
        |steps: &[&str], largest| Vec::from_iter(metered(steps, largest).into_iter().map(|it| it.1.unwrap()));
    let steady = "102 101 0 0 100 0 100; 103 102 0 0 50 0 50";
    let spiked = "102 101 0 0 100 0 400";
    assert_eq!(peaks(&[steady, spiked, spiked], Some(400.0)), [150.0, 450.0, 150.0]);
    assert_eq!(peaks(&[steady, steady], Some(120.0)), [150.0, 170.0]);
    // The child may have come only after the spike.
    assert_eq!(peaks(&["102 101 0 0 100 0 400; 103 102 0 0 50 0 50"], None), [400.0]);
}

#[test]
fn memory_that_may_be_shared_and_cannot_be_looked_at_is_not_measured() {
    let steps = ["102 101 0 0 10 100 110", "103 102 0 0 10 100 110"];
    assert_eq!(metered(&steps, Some(110.0)), [(0.0, None), (0.0, None)]);
}

#[test]
fn video_memory_is_the_cards_own_and_counts_each_client_of_the_game_once() {
    let (fake, rules) = (FakeMachine::new(), Profile::Reference.into());
    fake.files("dev/dri/card0 = gpu");
    let clients = [
        (
            101,
            3,
            "drm-client-id: 1\ndrm-memory-vram: 2048 KiB\ndrm-resident-vram: 2 MiB\ndrm-resident-gtt: 9 MiB",
        ),
        (101, 4, "drm-client-id: 1\ndrm-resident-vram: 2 MiB"),
        (101, 5, "drm-client-id: 2\ndrm-total-system0: 99 MiB\ndrm-resident-system0: 31457280"),
        (9, 3, "drm-client-id: 3\ndrm-resident-local0: 500 MiB"),
    ];
    for (pid, descriptor, fdinfo) in clients {
        fake.files(&format!("proc/{pid}/fd/{descriptor} -> /dev/dri/card0"));
        fake.write(&format!("proc/{pid}/fdinfo/{descriptor}"), fdinfo);
    }
    for (pid, parent) in [("9", "1"), ("100", "1"), ("101", "100")] {
        write_process(&fake, pid, "any", parent, "0", "0");
    }
    let mut watch = Watch::start(&fake.machine, &rules);
    watch.follow(SUPERVISOR);
    watch.meter(Some(SUPERVISOR), None);
    watch.observe_until(1.0, false);

    let rounds =
        Table::of("# gpu pid sm fb ccpm command\n0 101 - 300 0 game\n0 9 3 50 0 other\n0 101 9 310 0 game");
    assert_eq!(nvidia::game_mib(&rounds, &watch.cpu), Some(310.0));
    assert_eq!(watch.game.finish()[0].video_memory_mib, Some(32.0));
}

#[test]
#[ignore = "needs PACEGATE_TEST_DATA"]
fn every_recorded_fdinfo_is_read() {
    let outputs = recorded("fdinfo");
    let read = |(name, text): (String, String)| {
        let client = Client::parse(&text).unwrap();
        // A second later, with a quarter of a second's more work.
        let later = text.replace("107322799", "357322799").replace("9288864723", "9538864723");
        let later = later.replace("28257900", "33057900").replace("7655183225", "7674383225");
        let share = Client::parse(&later).unwrap().share_since(Some(&client), 1.0);
        format!("{name}: {} has {}, {share:.2}, {:.1?}", client.id, client.engines.len(), client.memory_mib)
    };
    let expected = [
        "amdgpu: 0000:08:00.0/217 has 1, 0.25, Some(2.0)",
        "amdgpu-linux-5.15: 0000:04:00.0/32774 has 1, 0.71, Some(16.8)",
        "i915: 0000:00:02.0/7 has 4, 0.25, None",
        "xe: 0000:03:00.0/3 has 5, 0.25, Some(23.4)",
    ];
    assert_eq!(outputs.into_iter().map(read).collect::<Vec<_>>(), expected);
}

#[test]
#[ignore = "needs PACEGATE_TEST_DATA"]
fn every_recorded_nvidia_reading_is_read() {
    let outputs = recorded("nvidia-smi");
    let fake = FakeMachine::new();
    let rules = Rules { max_foreign_gpu_mib: 20.0, ..Profile::Reference.into() };
    let cpu = Watch::start(&fake.machine, &rules).cpu;
    let read = |(name, text): (String, String)| {
        let rows = Table::of(&text);
        let mut seen = Observation::default();
        nvidia::add_users(&mut seen, &rows, &cpu);
        seen.conditions.extend(nvidia::memory_holders(&rows, &cpu, &rules));
        let culprits =
            seen.gpu_users.iter().chain(seen.conditions.iter().map(|it| it.culprit.as_ref().unwrap()));
        let named: String = culprits.map(|who| format!(" {}:{}", who.pid, who.executable)).collect();
        let state = rows
            .first()
            .and_then(|row| row.number("temperature.gpu"))
            .zip(nvidia::slowed_microseconds(&rows));
        format!("{name}: {state:?}{named}")
    };
    let expected = [
        "rtx2080s-idle-apps: None",
        "rtx2080s-idle-gpu: Some((40.0, 0.0))",
        "rtx4080s-idle-apps: None 2165:/usr/bin/kwin_wayland",
        "rtx4080s-idle-gpu: Some((43.0, 0.0))",
        "rtx4080s-load-apps: None 2165:/usr/bin/kwin_wayland 5022:ffmpeg 5021:ffmpeg",
        "rtx4080s-load-gpu: Some((46.0, 0.0))",
        "rtx4080s-load-pmon: None 5021:ffmpeg 5022:ffmpeg",
    ];
    assert_eq!(outputs.into_iter().map(read).collect::<Vec<_>>(), expected);
}
