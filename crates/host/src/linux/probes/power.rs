//! How the processor trades speed for power.

use super::Facts;
use crate::Machine;

pub(super) fn probe(machine: &Machine) -> Facts {
    let cpu = |pattern: &str| machine.values(&format!("sys/devices/system/cpu/{pattern}"));
    let switch =
        |pattern: &str, on: &str| cpu(pattern).map(|value| if value == on { "on" } else { "off" }.to_owned());
    vec![
        ("governor", cpu("cpufreq/policy*/scaling_governor")),
        ("frequency_driver", cpu("cpufreq/policy*/scaling_driver")),
        ("energy_preference", cpu("cpufreq/policy*/energy_performance_preference")),
        ("boost", switch("intel_pstate/no_turbo", "0").or_else(|_| switch("cpufreq/boost", "1"))),
        ("smt", switch("smt/active", "1")),
        ("platform_profile", machine.values("sys/firmware/acpi/platform_profile")),
    ]
}
