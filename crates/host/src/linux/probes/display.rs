//! The display that a game opens on, and what composes it.

use pacegate_hardware::fingerprint::facts;

use super::Facts;
use crate::Machine;
use crate::text::{field, number};

/// A monitor that is on.
#[derive(Debug, Default)]
struct Output {
    is_primary: bool,
    resolution: String,
    /// 0 where the display server does not know it.
    hz: f64,
}

pub(super) fn modes(machine: &Machine) -> Facts {
    // On Wayland, xrandr shows only Xwayland's approximation of a mode.
    let (tool, parse): (_, fn(&str) -> Vec<Output>) = match machine.session.is_wayland() {
        true => ("wayland-info", wayland_info_outputs),
        false => ("xrandr --current", xrandr_outputs),
    };
    let outputs =
        machine.output(tool).map(|text| parse(&text)).and_then(|outputs| match outputs.is_empty() {
            true => Err(format!("`{tool}` lists no active mode")),
            false => Ok(outputs),
        });
    let fact = |read: fn(&[Output]) -> Result<String, String>| read(outputs.as_ref().map_err(Clone::clone)?);
    vec![
        (facts::RESOLUTION, fact(resolution)),
        (facts::REFRESH_HZ, fact(refresh_hz)),
        ("displays", fact(all_modes)),
    ]
}

/// Without a primary output a game could open on any, so they have to agree.
fn of_games_output<T>(
    outputs: &[Output],
    read: fn(&Output) -> T,
    agree: fn(&T, &T) -> bool,
) -> Result<T, String> {
    if let Some(primary) = outputs.iter().find(|output| output.is_primary) {
        return Ok(read(primary));
    }
    let first = read(&outputs[0]);
    let is_clear = outputs.iter().all(|output| agree(&first, &read(output)));
    is_clear.then_some(first).ok_or_else(|| "the displays differ, and none is primary".to_owned())
}

fn resolution(outputs: &[Output]) -> Result<String, String> {
    of_games_output(outputs, |output| output.resolution.clone(), String::eq)
}

fn refresh_hz(outputs: &[Output]) -> Result<String, String> {
    let hz = of_games_output(outputs, |output| output.hz, |a, b| (a - b).abs() < 0.5)?;
    (hz > 0.0).then(|| hz.to_string()).ok_or_else(|| "the display reports no refresh rate".to_owned())
}

fn all_modes(outputs: &[Output]) -> Result<String, String> {
    let mode = |Output { resolution, hz, .. }: &Output| match *hz > 0.0 {
        true => format!("{resolution} at {hz} Hz"),
        false => resolution.clone(),
    };
    let mut modes: Vec<String> = outputs.iter().map(mode).collect();
    modes.sort();
    Ok(modes.join(", "))
}

/// A window manager that also composes is named once, so that it may pause composing for a game.
pub(super) fn compositor(machine: &Machine) -> Facts {
    let pids = match machine.session.is_wayland() {
        true => (machine.wayland_compositor().map(|pid| [Some(pid), None]))
            .ok_or_else(|| "nothing answers on WAYLAND_DISPLAY".to_owned()),
        false => machine.ask_x11(|x11| [x11.window_manager(), x11.compositor()]),
    };
    let processes = machine.processes();
    let names = pids.and_then(|pids| {
        let name = |pid| processes.get(pid).map(|process| process.name).ok_or("its process cannot be seen");
        let mut names: Vec<String> = pids.into_iter().flatten().map(name).collect::<Result<_, _>>()?;
        names.dedup();
        Ok(if names.is_empty() { "none".to_owned() } else { names.join(" with ") })
    });
    vec![("compositor", names)]
}

/// Reads `xrandr --current`.
fn xrandr_outputs(text: &str) -> Vec<Output> {
    let mut is_primary = false;
    let active_mode = |line: &str| {
        if !line.starts_with(' ') {
            is_primary = line.contains(" connected primary");
            return None;
        }
        let mut words = line.split_whitespace();
        // A mode's name starts with its size, and may go on as in `1280x720_60`.
        let resolution = words.next()?.split('_').next()?.to_owned();
        Some(Output { is_primary, resolution, hz: words.find_map(|word| number(word.split_once('*')?.0))? })
    };
    text.lines().filter_map(active_mode).collect()
}

/// Reads `wayland-info`. Wayland has no primary output.
fn wayland_info_outputs(text: &str) -> Vec<Output> {
    let interfaces =
        text.split("interface:").filter(|interface| interface.trim_start().starts_with("'wl_output'"));
    let modes = interfaces.flat_map(|output| output.split("mode:").skip(1));
    let current = modes.filter(|mode| field(mode, "flags").is_some_and(|flags| flags.contains("current")));
    let read = |mode: &str| {
        let mode = mode.replace(',', "\n");
        let value = |name| field(&mode, name).and_then(number);
        let resolution = format!("{}x{}", value("width")?, value("height")?);
        Some(Output { is_primary: false, resolution, hz: value("refresh")? })
    };
    current.filter_map(read).collect()
}
