//! The graphics cards, from the PCI bus and, for NVIDIA's own driver, from `nvidia-smi`.

use std::path::{Path, PathBuf};

use pacegate_frames::text::decimal;
use pacegate_hardware::fingerprint::facts;

use super::Facts;
use crate::Machine;
use crate::linux::machine::value_in;
use crate::nvidia_smi::Table;
use crate::text::number;

const DISPLAY_CLASS: &str = "0x03";
const NVIDIA_QUERY: &str = "nvidia-smi --query-gpu=memory.total,power.limit,driver_version --format=csv";

/// Nothing where a card has no such thing, and an error where it has one that cannot be read now.
type Setting<T> = Result<Option<T>, String>;

pub(super) fn probe(machine: &Machine) -> Facts {
    let is_card = |device: &PathBuf| {
        value_in(device.join("class")).is_some_and(|class| class.starts_with(DISPLAY_CLASS))
    };
    let cards: Vec<PathBuf> = machine.find("sys/bus/pci/devices/*").into_iter().filter(is_card).collect();
    let nvidia = machine.output(NVIDIA_QUERY).map(|text| Table::of(&text));
    let nvidia_failure = nvidia.as_ref().err().filter(|_| machine.has_nvidia_driver());
    let rows = nvidia.as_deref().unwrap_or_default();

    // Half of a list would look like a change, and open an epoch.
    let of_all_cards = |column: &str, unit: f64, from_kernel: fn(&Path) -> Setting<f64>| {
        nvidia_failure.map_or(Ok(()), |failure| Err(failure.clone()))?;
        let from_nvidia = rows.iter().map(|row| Ok(row.number(column).map(|value| value / unit)));
        let values = from_nvidia.chain(cards.iter().map(|card| from_kernel(card)));
        listed(values.map(|value| Ok(value?.map(|value| decimal(value, 0)))), "no graphics driver reports it")
    };
    let nvidia_driver = rows.first().and_then(|row| row.text("driver_version")).map(String::from);
    let levels = cards.iter().map(|card| setting(card.join("power_dpm_force_performance_level")));
    vec![
        (
            facts::GPU,
            listed(cards.iter().map(|card| Ok(identify(card))), "no graphics card is on the PCI bus"),
        ),
        ("gpu_memory_gib", of_all_cards("memory.total", 1024.0, memory_gib)),
        ("gpu_power_limit_w", of_all_cards("power.limit", 1.0, power_limit_w)),
        ("gpu_performance_level", listed(levels, "only amdgpu has one")),
        (
            "nvidia_driver",
            nvidia_driver.ok_or(nvidia.clone().err().unwrap_or("nvidia-smi printed none".into())),
        ),
    ]
}

fn listed(of_each_card: impl Iterator<Item = Setting<String>>, absent: &str) -> Result<String, String> {
    let values: Vec<String> = of_each_card.filter_map(Result::transpose).collect::<Result<_, _>>()?;
    if values.is_empty() { Err(absent.to_owned()) } else { Ok(values.join(", ")) }
}

/// amdgpu refuses to read the files of a card that is asleep.
fn setting(file: PathBuf) -> Setting<String> {
    file.exists().then(|| value_in(&file).ok_or("a graphics card is asleep".to_owned())).transpose()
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

fn memory_gib(card: &Path) -> Setting<f64> {
    let bytes = setting(card.join("mem_info_vram_total"))?.as_deref().and_then(number);
    Ok(bytes.map(|bytes| bytes / f64::from(1 << 30)).filter(|&gib| gib >= 0.5))
}

/// amdgpu calls it the cap, and Intel's drivers the maximum. Both count microwatts, and 0 is no limit.
fn power_limit_w(card: &Path) -> Setting<f64> {
    let sensors = card.join("hwmon").read_dir().into_iter().flatten().flatten();
    let files = sensors.flat_map(|sensor| ["power1_cap", "power1_max"].map(|name| sensor.path().join(name)));
    let microwatts = files.map(setting).find_map(Result::transpose).transpose()?;
    Ok(microwatts.as_deref().and_then(number).map(|microwatts| microwatts / 1e6).filter(|&watts| watts > 0.0))
}
