//! The graphics cards, from the PCI bus and, for NVIDIA's own driver, from `nvidia-smi`.

use std::path::{Path, PathBuf};

use pacegate_core::text::decimal;

use super::Facts;
use crate::Machine;
use crate::machine::{number_in, value_in};
use crate::nvidia_smi::Table;

const DISPLAY_CLASS: &str = "0x03";
const NVIDIA_QUERY: &str = "nvidia-smi --query-gpu=memory.total,power.limit,driver_version --format=csv";

pub(super) fn probe(machine: &Machine) -> Facts {
    let is_card = |device: &PathBuf| {
        value_in(device.join("class")).is_some_and(|class| class.starts_with(DISPLAY_CLASS))
    };
    let cards: Vec<PathBuf> = machine.find("sys/bus/pci/devices/*").into_iter().filter(is_card).collect();
    let nvidia = machine.output(NVIDIA_QUERY).map(|text| Table::of(&text));
    let nvidia_failure = nvidia.as_ref().err().filter(|_| machine.has_nvidia_driver());
    let rows = nvidia.as_deref().unwrap_or_default();

    let listed = |values: Vec<String>, absent: &str| match values.is_empty() {
        true => Err(absent.to_owned()),
        false => Ok(values.join(", ")),
    };
    // Half of a list would look like a change, and open an epoch.
    let of_all_cards = |column: &str, unit: f64, from_kernel: fn(&Path) -> Option<f64>| {
        nvidia_failure.map_or(Ok(()), |failure| Err(failure.clone()))?;
        let from_nvidia = rows.iter().filter_map(|row| Some(row.number(column)? / unit));
        let values = from_nvidia.chain(cards.iter().filter_map(|card| from_kernel(card)));
        listed(values.map(|value| decimal(value, 0)).collect(), "no graphics driver reports it")
    };
    let nvidia_driver = rows.first().and_then(|row| row.text("driver_version")).map(String::from);
    let levels = cards.iter().filter_map(|card| value_in(card.join("power_dpm_force_performance_level")));
    vec![
        (
            "gpu",
            listed(
                cards.iter().filter_map(|card| identify(card)).collect(),
                "no graphics card is on the PCI bus",
            ),
        ),
        ("gpu_memory_gib", of_all_cards("memory.total", 1024.0, memory_gib)),
        ("gpu_power_limit_w", of_all_cards("power.limit", 1.0, power_limit_w)),
        ("gpu_performance_level", listed(levels.collect(), "only amdgpu has one")),
        (
            "nvidia_driver",
            nvidia_driver.ok_or(nvidia.clone().err().unwrap_or("nvidia-smi printed none".into())),
        ),
    ]
}

impl Machine {
    pub(crate) fn has_nvidia_driver(&self) -> bool {
        ["proc/driver/nvidia", "dev/nvidiactl"].iter().any(|path| self.root.join(path).exists())
    }
}

/// "AMD 1002:73bf (amdgpu)".
fn identify(card: &Path) -> Option<String> {
    let id = |name| Some(value_in(card.join(name))?.trim_start_matches("0x").to_owned());
    let vendor = id("vendor")?;
    let maker = match vendor.as_str() {
        "10de" => "NVIDIA",
        "1002" => "AMD",
        "8086" => "Intel",
        _ => "PCI",
    };
    let driver = card.join("driver").read_link().unwrap_or_else(|_| "no driver".into());
    Some(format!("{maker} {vendor}:{} ({})", id("device")?, driver.file_name()?.to_string_lossy()))
}

fn memory_gib(card: &Path) -> Option<f64> {
    Some(number_in(card.join("mem_info_vram_total"))? / f64::from(1 << 30)).filter(|&gib| gib >= 0.5)
}

/// amdgpu calls it the cap, and Intel's drivers the maximum. Both count microwatts, and 0 is no limit.
fn power_limit_w(card: &Path) -> Option<f64> {
    let sensor = card.join("hwmon").read_dir().ok()?.next()?.ok()?.path();
    let microwatts = ["power1_cap", "power1_max"].iter().find_map(|name| number_in(sensor.join(name)))?;
    Some(microwatts / 1e6).filter(|&watts| watts > 0.0)
}
