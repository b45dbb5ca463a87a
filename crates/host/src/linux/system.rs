//! What the kernel says of the machine as a whole.

use std::path::Path;
use std::time::Duration;

use rustix::time::{ClockId, clock_gettime};

/// The path of our own program. It stays good when an upgrade replaces the binary.
pub const OWN_PROGRAM: &str = "/proc/self/exe";

pub fn host_name() -> Option<String> {
    rustix::system::uname().nodename().to_str().ok().map(String::from)
}

/// The clock that all of a run's evidence is on.
pub fn monotonic_ns() -> u64 {
    Duration::try_from(clock_gettime(ClockId::Monotonic)).map_or(0, |now| now.as_nanos() as u64)
}

/// Over one, five and fifteen minutes.
pub fn load_average() -> Option<[f64; 3]> {
    let text = std::fs::read_to_string("/proc/loadavg").ok()?;
    let mut loads = text.split(' ').map(|load| load.parse().ok());
    Some([loads.next()??, loads.next()??, loads.next()??])
}

/// What an ordinary user may still write there.
pub fn free_mib(folder: &Path) -> Result<f64, String> {
    let disk = rustix::fs::statvfs(folder).map_err(|error| error.to_string())?;
    // Some file systems have no fixed number of inodes, and report 0.
    let has_inodes = disk.f_files == 0 || disk.f_favail > 0;
    Ok(if has_inodes { disk.f_bavail as f64 * disk.f_frsize as f64 / f64::from(1 << 20) } else { 0.0 })
}
