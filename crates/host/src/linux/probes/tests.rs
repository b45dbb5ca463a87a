use std::time::Duration;

use pacegate_hardware::profile::{Profile, Rules};

use crate::linux::testing::{FakeMachine, recorded};

const GPU: &str =
    "OpenGL renderer string: Big GPU\nOpenGL version string: 4.6 (Compatibility Profile) Mesa 24.1.2";
const MONITOR: &str = "DP-1 connected primary 1920x1080+0+0\n   1920x1080  60.00*+";

fn facts(fake: &FakeMachine, names: &str) -> String {
    let fingerprint = fake.machine.fingerprint();
    names.split(' ').map(|name| fingerprint.0[name].to_string()).collect::<Vec<_>>().join(" | ")
}

/// Whether the GPU can be watched is tested with the watch.
fn reference_failures(fake: &FakeMachine) -> String {
    Rules { require_gpu_watch: false, ..Profile::Reference.into() }
        .qualify(fake.machine.fingerprint())
        .failures
        .concat()
}

#[test]
fn an_amd_desktop_is_read_and_its_clocks_are_not() {
    let fake = FakeMachine::new();
    fake.files(
        "sys/bus/pci/devices/03:00.0/class = 0x030000
         sys/bus/pci/devices/03:00.0/vendor = 0x1002
         sys/bus/pci/devices/03:00.0/device = 0x73bf
         sys/bus/pci/devices/03:00.0/driver -> ../drivers/amdgpu
         sys/bus/pci/devices/03:00.0/mem_info_vram_total = 17163091968
         sys/bus/pci/devices/03:00.0/power_dpm_force_performance_level = auto
         sys/bus/pci/devices/03:00.0/hwmon/hwmon4/power1_cap = 255000000
         sys/bus/pci/devices/03:00.1/class = 0x040300
         sys/devices/system/cpu/cpufreq/policy0/scaling_governor = schedutil
         sys/devices/system/cpu/cpufreq/policy1/scaling_governor = schedutil
         sys/devices/system/cpu/cpufreq/boost = 1
         sys/devices/system/cpu/smt/active = 0",
    );
    fake.printing("glxinfo", GPU).printing("xrandr", MONITOR);
    assert_eq!(
        facts(&fake, "gpu gpu_memory_gib gpu_power_limit_w gpu_performance_level driver governor boost smt"),
        "AMD 1002:73bf (amdgpu) | 16 | 255 | auto | Mesa 24.1.2 | schedutil | on | off"
    );
    assert_eq!(reference_failures(&fake), "");

    let at = |khz: u32| {
        fake.write("sys/devices/system/cpu/cpufreq/policy0/scaling_cur_freq", &khz.to_string());
        fake.write("proc/cpuinfo", &format!("microcode\t: 0xa2\ncpu MHz\t\t: {}", khz / 1000));
        fake.machine.fingerprint()
    };
    let before = at(2_200_000);
    assert_eq!(at(4_850_000), before);
    fake.write("sys/devices/system/cpu/cpufreq/policy1/scaling_governor", "powersave");
    assert_eq!(at(2_200_000).changes_since(&before), ["governor: schedutil → powersave, schedutil"]);
}

#[test]
fn a_second_card_that_falls_asleep_opens_no_epoch() {
    let fake = FakeMachine::new();
    let level = |card| format!("sys/bus/pci/devices/{card}/power_dpm_force_performance_level");
    for card in ["a", "b"] {
        fake.files(&format!("sys/bus/pci/devices/{card}/class = 0x030000\n{} = auto", level(card)));
    }
    assert_eq!(facts(&fake, "gpu_performance_level"), "auto, auto");
    // There, and not readable.
    fake.files(&format!("{} -> .", level("b")));
    assert_eq!(facts(&fake, "gpu_performance_level"), "unknown, because a graphics card is asleep");
}

#[test]
fn a_laptop_with_two_gpus_keeps_its_epoch_while_nvidia_smi_fails() {
    let fake = FakeMachine::new();
    fake.files(
        "sys/bus/pci/devices/00:02.0/class = 0x030000
         sys/bus/pci/devices/00:02.0/vendor = 0x8086
         sys/bus/pci/devices/00:02.0/device = 0x9a49
         sys/bus/pci/devices/00:02.0/driver -> ../drivers/i915
         sys/bus/pci/devices/00:02.0/hwmon/hwmon1/power1_max = 28000000
         sys/devices/system/cpu/intel_pstate/no_turbo = 1
         proc/driver/nvidia/version = 1",
    );
    fake.printing(
        "nvidia-smi",
        "memory.total [MiB], power.limit [W], driver_version\n4096 MiB, 60.00 W, 550.1",
    );
    assert_eq!(
        facts(&fake, "gpu gpu_power_limit_w nvidia_driver boost"),
        "Intel 8086:9a49 (i915) | 60, 28 | 550.1 | off"
    );
    let before = fake.machine.fingerprint();
    fake.tool("nvidia-smi", "echo version mismatch; exit 18");
    assert_eq!(facts(&fake, "gpu_power_limit_w"), "unknown, because `nvidia-smi` failed: version mismatch");
    assert_eq!(fake.machine.fingerprint().changes_since(&before), [""; 0]);
}

#[test]
fn a_missing_hanging_or_garbled_probe_gives_an_unknown_and_no_qualification() {
    let cases = [
        (None, "`glxinfo` is not installed"),
        (Some("sleep 600 & wait"), "`glxinfo` did not answer"),
        (Some("exec >&- 2>&-; sleep 600"), "`glxinfo` did not answer"),
        (Some("yes"), "`glxinfo` failed"),
        (Some("head -c 9999 /dev/urandom"), "glxinfo printed no `OpenGL renderer string`"),
        (Some("echo 'OpenGL renderer string:'"), "glxinfo printed no `OpenGL renderer string`"),
        (Some("echo 'OpenGL renderer string: Big GPU'; kill -SEGV $$"), "`glxinfo` failed"),
    ];
    for (script, reason) in cases {
        let mut fake = FakeMachine::new();
        if reason.contains("answer") {
            fake.machine.patience = Duration::from_millis(200);
        }
        script.map(|script| fake.tool("glxinfo", script));
        let failures = reference_failures(&fake);
        assert!(
            failures.starts_with(&format!("the OpenGL renderer could not be identified: {reason}")),
            "{failures}"
        );
    }
}

#[test]
fn the_display_that_the_game_will_use_decides() {
    let side = "A connected 800x600+0+0\n   800x600  60.00*+\n";
    let fast = "B connected 1920x1080+0+0\n   1920x1080  60.00 + 143.98*\n";
    let unclear = "unknown, because the displays differ, and none is primary";
    let cases = [
        (format!("{side}{}", fast.replace("connected", "connected primary")), "143.98"),
        (format!("C disconnected primary\n{side}"), "60"),
        (format!("{side}{fast}"), unclear),
        (
            "A connected\n   800x600  NaN*".to_owned(),
            "unknown, because `xrandr --current` lists no active mode",
        ),
    ];
    for (output, expected) in cases {
        assert_eq!(facts(FakeMachine::new().printing("xrandr", &output), "refresh_hz"), expected);
    }
}

#[test]
#[ignore = "needs PACEGATE_TEST_DATA"]
fn every_recorded_software_renderer_fails_reference() {
    let outputs = recorded("glxinfo");
    let hardware = [
        ("amd-rx6900xt", "Mesa 22.3.6"),
        ("d3d12-wsl-rtx3050ti", "Mesa 24.2.4"),
        ("intel-xe-tgl", "Mesa "),
        ("nvidia-rtx3060", "NVIDIA 580.178.04"),
        ("virgl-utm", "Mesa 25.2.6"),
    ];
    assert_eq!(outputs.len(), 11);
    for (name, output) in outputs {
        let fake = FakeMachine::new();
        let failures = reference_failures(fake.printing("glxinfo", &output).printing("xrandr", MONITOR));
        match hardware.iter().find(|(known, _)| *known == name) {
            Some((_, driver)) => {
                assert!(failures.is_empty() && facts(&fake, "driver").starts_with(driver), "{name}")
            }
            None => assert!(failures.starts_with("software rendering cannot certify"), "{name}"),
        }
    }
}

#[test]
#[ignore = "needs PACEGATE_TEST_DATA"]
fn every_recorded_display_is_read() {
    let outputs = recorded("xrandr");
    let read = |(name, output): (String, String)| {
        format!("{name}: {}", facts(FakeMachine::new().printing("xrandr", &output), "resolution refresh_hz"))
    };
    let expected = [
        "constructed-mixed-240-60: 2560x1440 | 240.02",
        "constructed-single-144: 2560x1440 | 144",
        "disconnected-primary: 1920x1080 | 60",
        "dual-60: 1366x768 | 60",
        "laptop-60.03-second-off: 1920x1080 | 60.03",
        "nvidia-240-144: 2560x1440 | 240.02",
        "single-59.95: 2560x1440 | 59.95",
        "xvfb-60: 1280x720 | 60",
        "xvfb-default: 1280x720 | unknown, because the display reports no refresh rate",
        "xwayland-dual: 1920x1080 | 59.96",
        "xwayland-weston: 1920x1080 | 59.96",
    ];
    assert_eq!(outputs.into_iter().map(read).collect::<Vec<_>>(), expected);

    let mut fake = FakeMachine::new();
    fake.machine.session.env.insert("WAYLAND_DISPLAY".into(), "absent".into());
    fake.printing("wayland-info", &recorded("wayland")["weston-headless"]);
    assert_eq!(facts(&fake, "resolution refresh_hz"), "1920x1080 | 60");
}

#[test]
#[ignore = "needs PACEGATE_TEST_DATA"]
fn every_recorded_nvidia_card_is_read_the_same_idle_and_under_load() {
    let outputs = recorded("nvidia-smi");
    let read = |name: &str| {
        facts(
            FakeMachine::new().printing("nvidia-smi", &outputs[name]),
            "gpu_memory_gib gpu_power_limit_w nvidia_driver",
        )
    };
    assert_eq!(
        ["rtx2080s-idle-gpu", "rtx4080s-idle-gpu", "rtx4080s-load-gpu"].map(read),
        ["8 | 250 | 595.71.05", "16 | 320 | 595.71.05", "16 | 320 | 595.71.05"]
    );
}

#[test]
fn the_inventory_is_spelt_as_in_stored_fingerprints() {
    let fake = FakeMachine::new();
    let inventory = || facts(&fake, "cpu cpu_threads memory_gib os");
    fake.write("proc/cpuinfo", "processor\t: 0\nmodel name\t: AMD Ryzen 7 5800X 8-Core Processor  ");
    fake.write("proc/stat", "cpu  0\ncpu0 0\ncpu1 0\nintr 0");
    fake.write("proc/meminfo", "MemTotal:       32771604 kB");
    fake.write("etc/os-release", "PRETTY_NAME=\"Ubuntu 24.04 LTS\"\nNAME=\"Ubuntu\"\nVERSION_ID=\"24.04\"");
    assert_eq!(inventory(), "AMD Ryzen 7 5800X 8-Core Processor | 2 | 31 | Linux (Ubuntu 24.04)");

    fake.write("proc/cpuinfo", "processor\t: 0\nCPU part\t: 0xd0c");
    fake.write("etc/os-release", "NAME=\"Arch Linux\"");
    fake.printing("lscpu", "Vendor ID:  ARM\n  Model name:  Neoverse-N1");
    assert_eq!(inventory(), "Neoverse-N1 | 2 | 31 | Linux (Arch Linux)");
}
