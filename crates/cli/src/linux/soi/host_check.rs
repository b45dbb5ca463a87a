//! The game's own test of a reference host.

use std::collections::BTreeSet;

use pacegate_hardware::profile::Rules;
use pacegate_host::{Machine, Session, load_average};
use pacegate_plan::standard_of_iron::HITCH_MS;
use pacegate_runner::missing_programs;
use pacegate_soi::Competitor;
use serde::Serialize;

use super::contention::Contention;

const TOOLS: [&str; 5] = ["cmake", "ninja", "python3", "glxinfo", "xrandr"];
const SOFTWARE_RENDERERS: [&str; 4] = ["llvmpipe", "softpipe", "swrast", "software rasterizer"];
const ABOUT_60_HZ: std::ops::RangeInclusive<f64> = 59.0..=61.0;

#[derive(Serialize)]
pub(super) struct HostRecord {
    pub reference_host: bool,
    pub failures: Vec<String>,
    competitors: BTreeSet<Competitor>,
    pub graphics: Graphics,
    cpu: String,
    /// Our own addition. They decide nothing.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub warnings: Vec<String>,
}

#[derive(Serialize)]
pub(super) struct Graphics {
    display: Option<String>,
    wayland_display: Option<String>,
    pub renderer: String,
    glxinfo_ok: bool,
    xrandr_ok: bool,
    active_refresh_hz: Vec<f64>,
    load_average: Option<[f64; 3]>,
    kernel: String,
}

impl HostRecord {
    /// `rules` says what counts as contention.
    pub(super) fn of_this_machine(max_load: f64, rules: &Rules) -> Self {
        let machine = Machine::new(Session::inherited());
        let graphics = Graphics::probe(&machine);
        let mut contention = Contention::default();
        contention.add_by_name(&machine, rules);
        contention.add_by_use(&machine, rules);

        let missing = missing_programs(TOOLS.map(String::from).to_vec());
        let names: BTreeSet<&str> = contention.competitors.iter().map(|it| it.executable.as_str()).collect();
        let names = if names.is_empty() { "unnamed".to_owned() } else { Vec::from_iter(names).join(", ") };
        let load = graphics.load_average.map(|[one, ..]| one).filter(|&load| load > max_load);
        let failures = [
            (!missing.is_empty()).then(|| format!("missing required tools: {}", missing.join(", "))),
            machine
                .session
                .server
                .is_err()
                .then(|| "no graphical session: neither DISPLAY nor WAYLAND_DISPLAY set".to_owned()),
            graphics.renderer_failure(),
            graphics.refresh_failure(),
            contention
                .is_contended()
                .then(|| format!("competing game or build processes are running: {names}")),
            load.map(|load| format!("one-minute load average {load:.2} exceeds {max_load:.2}")),
        ];
        let failures: Vec<String> = failures.into_iter().flatten().collect();
        Self {
            reference_host: failures.is_empty(),
            failures,
            warnings: graphics.warnings(),
            competitors: contention.competitors,
            graphics,
            cpu: machine.output("lscpu").unwrap_or_else(|problem| problem),
        }
    }
}

impl Graphics {
    fn probe(machine: &Machine) -> Self {
        let (glxinfo, xrandr) = (machine.output("glxinfo -B"), machine.output("xrandr --current"));
        let renderer =
            glxinfo.iter().flat_map(|text| text.lines()).find(|line| line.contains("OpenGL renderer string"));
        let active_rate =
            |word: &str| word.split_once('*').filter(|(rate, _)| rate.contains('.'))?.0.parse().ok();
        Self {
            display: std::env::var("DISPLAY").ok(),
            wayland_display: std::env::var("WAYLAND_DISPLAY").ok(),
            renderer: renderer
                .and_then(|line| line.split_once(':'))
                .map_or("", |(_, name)| name.trim())
                .to_owned(),
            glxinfo_ok: glxinfo.is_ok(),
            xrandr_ok: xrandr.is_ok(),
            active_refresh_hz: xrandr
                .iter()
                .flat_map(|text| text.split_whitespace())
                .filter_map(active_rate)
                .collect(),
            load_average: load_average(),
            kernel: machine.output("uname -a").unwrap_or_else(|problem| problem).trim().to_owned(),
        }
    }

    fn renderer_failure(&self) -> Option<String> {
        if self.renderer.is_empty() {
            return Some("the OpenGL renderer could not be identified".to_owned());
        }
        let is_software = SOFTWARE_RENDERERS.iter().any(|name| self.renderer.to_lowercase().contains(name));
        is_software.then(|| format!("software rendering cannot certify GPU budgets: {}", self.renderer))
    }

    fn refresh_failure(&self) -> Option<String> {
        match &self.active_refresh_hz[..] {
            _ if !self.xrandr_ok => Some("the active display mode could not be read".to_owned()),
            [] => Some("no active refresh rate was reported".to_owned()),
            rates if rates.iter().any(|rate| ABOUT_60_HZ.contains(rate)) => None,
            rates => {
                let rates: Vec<String> = rates.iter().map(f64::to_string).collect();
                Some(format!("the lane's budgets are stated at 60 Hz; active modes: {}", rates.join(", ")))
            }
        }
    }

    /// Where the rule on 60 Hz is looser than the gate.
    fn warnings(&self) -> Vec<String> {
        let warning = |rate: &f64| match 2000.0 / rate {
            _ if !ABOUT_60_HZ.contains(rate) => {
                Some(format!("a display runs at {rate} Hz; keep the game off it"))
            }
            missed_ms if missed_ms > HITCH_MS => {
                Some(format!("at {rate} Hz one missed refresh lasts {missed_ms:.3} ms, which is a hitch"))
            }
            _ => None,
        };
        self.active_refresh_hz
            .iter()
            .filter(|_| self.refresh_failure().is_none())
            .filter_map(warning)
            .collect()
    }
}
