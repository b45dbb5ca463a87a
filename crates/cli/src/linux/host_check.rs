//! `pacegate host check`.

use anyhow::Result;
use pacegate_hardware::calibration::Calibration;
use pacegate_hardware::profile::{Qualification, Rules};
use pacegate_host::disk_failure;
use pacegate_runner::{Cancel, Display, MachineLock};
use serde::Serialize;

use crate::commands::operations::host::describe;
use crate::output::{Output, progress};

#[derive(Serialize)]
struct Checked {
    #[serde(flatten)]
    host: Qualification,
    /// Null if the machine breaks a rule, since it is then not calibrated.
    calibration: Option<Calibration>,
}

pub(crate) fn check_host(rules: &Rules, out: Output) -> Result<u8> {
    let _lock = MachineLock::acquire(&Cancel::default(), || {
        progress("Waiting for a measurement on this machine to end")
    })?;
    let display = Display::open(rules.base);
    let mut host = rules.qualify(display.machine.fingerprint());
    host.fail(disk_failure(rules, &std::env::current_dir()?));
    host.fail(display.machine.live_failures(rules, false));
    let mut calibration = None;
    if host.qualified {
        progress("Calibrating");
        let calibrated = display.machine.calibrate(rules);
        host.fail(calibrated.failures);
        calibration = calibrated.calibration;
    }

    let checked = Checked { host, calibration };
    let Checked { host, calibration } = &checked;
    out.show(&checked, || {
        format!(
            "{}\n{}{} under profile `{}`{}",
            describe::facts(&host.fingerprint),
            calibration.as_ref().map_or(String::new(), |figures| describe::calibration(figures) + "\n"),
            if host.qualified { "Qualified" } else { "NOT qualified" },
            rules.name,
            describe::bullets(&host.failures),
        )
    })?;
    Ok(u8::from(!host.qualified))
}
