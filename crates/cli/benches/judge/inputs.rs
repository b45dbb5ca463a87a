//! Seeded captures of a size that no repository should hold.

use std::fs::File;
use std::io::{BufWriter, Write};
use std::path::Path;

use anyhow::Result;
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};

const SYSTEM: &str = "os,cpu,gpu,ram,kernel,driver,cpuscheduler\nLinux,CPU,GPU,65438132,6.17,,performance";
const HEADER: &str = "fps,frametime,cpu_load,cpu_power,gpu_load,cpu_temp,gpu_temp,gpu_core_clock,gpu_mem_clock,\
                      gpu_vram_used,gpu_power,ram_used,swap_used,process_rss,cpu_mhz,elapsed";
const SENSORS: &str = "21.6521,40.5,84,54,51,3121,1358,4.93264,255,10.734,0,1.25,4441";
const JOBS: usize = 40;

/// As MangoHud 0.8 writes it, at about 120 fps with a rare hitch.
pub(crate) fn mangohud_log(path: &Path, rows: usize) -> Result<()> {
    let (mut random, mut file) = (StdRng::seed_from_u64(1), BufWriter::new(File::create(path)?));
    writeln!(file, "{SYSTEM}\n{HEADER}")?;
    let mut elapsed_ns = 0;
    for _ in 0..rows {
        let hitch_ms = if random.random_ratio(1, 5000) { 36.0 } else { 0.0 };
        let ms: f64 =
            5.5 + random.random_range(0.0..3.0) + random.random_range(0.0..1.7f64).powi(3) + hitch_ms;
        elapsed_ns += (ms * 1e6) as u64;
        writeln!(file, "{},{},{SENSORS},{elapsed_ns}", six_digits(1000.0 / ms), six_digits(ms))?;
    }
    Ok(file.into_inner()?.sync_all()?)
}

/// As a C++ stream prints a float.
fn six_digits(value: f64) -> String {
    pacegate_frames::text::decimal(value, 5 - value.log10() as usize)
}

/// Short whole-span events on four threads, each written when it ends. Returns the number of frames.
pub(crate) fn chrome_trace(path: &Path, bytes: usize) -> Result<usize> {
    let (mut random, mut file) = (StdRng::seed_from_u64(1), BufWriter::new(File::create(path)?));
    write!(file, r#"{{"traceEvents":[{{}}"#)?;
    let (mut written, mut markers) = (0, 0);
    while written < bytes {
        let start_us = markers * 16_667;
        let jobs = (0..JOBS).map(|job| {
            (format!("job{job}"), job % 4, start_us + 10 + job / 4 * 1000, random.random_range(100..900))
        });
        for (name, thread, at_us, length_us) in jobs.chain([("RunLoop".to_owned(), 0, start_us, 12_000)]) {
            let event = format!(
                r#",{{"name":"{name}","ph":"X","pid":1,"tid":{thread},"ts":{at_us},"dur":{length_us}}}"#
            );
            written += event.len();
            file.write_all(event.as_bytes())?;
        }
        markers += 1;
    }
    write!(file, "]}}")?;
    file.into_inner()?.sync_all()?;
    Ok(markers - 1)
}
