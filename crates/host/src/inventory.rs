//! The processor, the memory and the system.

use pacegate_core::fingerprint::Fingerprint;
use sysinfo::{CpuRefreshKind, MemoryRefreshKind, RefreshKind, System};

pub(crate) fn add_to(fingerprint: &mut Fingerprint) {
    let wanted = RefreshKind::nothing().with_cpu(CpuRefreshKind::nothing());
    let system = System::new_with_specifics(wanted.with_memory(MemoryRefreshKind::nothing().with_ram())).ok();
    let cpus = system.as_ref().map_or(&[][..], System::cpus);
    // Whole GiB, because the exact figure moves with what the kernel reserves.
    let memory_gib =
        system.as_ref().map(|system| (system.total_memory() as f64 / f64::from(1 << 30)).round());
    let probed = [
        ("cpu", cpus.first().map(|cpu| cpu.brand().trim().to_owned())),
        ("cpu_threads", Some(cpus.len().to_string())),
        ("memory_gib", memory_gib.map(|gib| gib.to_string())),
        ("architecture", Some(System::cpu_arch())),
        ("os", System::long_os_version().ok()),
        ("kernel", System::kernel_version().ok()),
    ];
    for (name, value) in probed {
        let reported = value.filter(|value| !value.is_empty() && value != "0");
        fingerprint.set(name, reported.ok_or_else(|| "the system does not report it".to_owned()));
    }
}
