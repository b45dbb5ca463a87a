//! The processor, the memory and the system.

use sysinfo::{CpuRefreshKind, MemoryRefreshKind, RefreshKind, System};

use super::Facts;
use crate::Machine;
use crate::machine::field;

pub(super) fn probe(machine: &Machine) -> Facts {
    let wanted = RefreshKind::nothing().with_cpu(CpuRefreshKind::nothing());
    let system = System::new_with_specifics(wanted.with_memory(MemoryRefreshKind::nothing().with_ram())).ok();
    let cpus = system.as_ref().map_or(&[][..], System::cpus);
    // Whole GiB, because the exact figure moves with what the kernel reserves.
    let memory_gib =
        system.as_ref().map(|system| (system.total_memory() as f64 / f64::from(1 << 30)).round());
    let cpuinfo = std::fs::read_to_string(machine.root.join("proc/cpuinfo")).unwrap_or_default();
    let is_virtual = field(&cpuinfo, "flags").map(|flags| flags.split(' ').any(|flag| flag == "hypervisor"));
    let probed = [
        ("cpu", cpus.first().map(|cpu| cpu.brand().trim().to_owned())),
        ("cpu_threads", Some(cpus.len().to_string())),
        ("microcode", field(&cpuinfo, "microcode").map(String::from)),
        ("virtual_machine", is_virtual.map(|is_virtual| if is_virtual { "yes" } else { "no" }.to_owned())),
        ("memory_gib", memory_gib.map(|gib| gib.to_string())),
        ("architecture", Some(System::cpu_arch())),
        ("os", System::long_os_version().ok()),
        ("kernel", System::kernel_version().ok()),
    ];
    let reported = |value: Option<String>| {
        value
            .filter(|value| !value.is_empty() && value != "0")
            .ok_or("the system does not report it".to_owned())
    };
    probed.map(|(name, value)| (name, reported(value))).into()
}
