//! The processor, the memory and the system.

use std::ffi::CStr;

use pacegate_hardware::fingerprint::facts;

use super::Facts;
use crate::Machine;
use crate::text::{field, number};

pub(super) fn probe(machine: &Machine) -> Facts {
    let read = |path| std::fs::read_to_string(machine.root.join(path)).unwrap_or_default();
    let (cpuinfo, system) = (read("proc/cpuinfo"), rustix::system::uname());
    // Arm's processors give only a part number, which `lscpu` knows the name of.
    let listing = field(&cpuinfo, "CPU part").and_then(|_| machine.output("lscpu").ok()).unwrap_or_default();
    let cpu = field(&listing, "Model name").or(field(&cpuinfo, "model name"));
    let threads = read("proc/stat").lines().skip(1).take_while(|line| line.starts_with("cpu")).count();
    // Whole GiB, because the exact figure moves with what the kernel reserves.
    let memory_gib =
        field(&read("proc/meminfo"), "MemTotal").and_then(number).map(|kib| kib / f64::from(1 << 20));
    let is_virtual = field(&cpuinfo, "flags").map(|flags| flags.split(' ').any(|flag| flag == "hypervisor"));
    let text = |value: &CStr| Some(value.to_string_lossy().into_owned());
    let probed = [
        ("cpu", cpu.map(String::from)),
        ("cpu_threads", Some(threads.to_string())),
        ("microcode", field(&cpuinfo, "microcode").map(String::from)),
        ("virtual_machine", is_virtual.map(|is_virtual| if is_virtual { "yes" } else { "no" }.to_owned())),
        ("memory_gib", memory_gib.map(|gib| gib.round().to_string())),
        (facts::ARCHITECTURE, text(system.machine())),
        (facts::OS, Some(distribution(&read("etc/os-release"), &read("etc/lsb-release")))),
        ("kernel", text(system.release())),
    ];
    let reported = |value: Option<String>| {
        value
            .filter(|value| !value.is_empty() && value != "0")
            .ok_or("the system does not report it".to_owned())
    };
    probed.map(|(name, value)| (name, reported(value))).into()
}

/// "Linux (Ubuntu 24.04)".
fn distribution(os_release: &str, lsb_release: &str) -> String {
    let value =
        |text: &str, key| Some(text.lines().find_map(|line| line.strip_prefix(key))?.replace('"', ""));
    let name = value(os_release, "NAME=").or_else(|| value(lsb_release, "DISTRIB_ID="));
    let version = value(os_release, "VERSION_ID=").or_else(|| value(lsb_release, "DISTRIB_RELEASE="));
    let words = Vec::from_iter(name.into_iter().chain(version));
    if words.is_empty() { "Linux".to_owned() } else { format!("Linux ({})", words.join(" ")) }
}
