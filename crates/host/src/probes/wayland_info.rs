//! `wayland-info`. Wayland has no primary output.

use super::display::Output;
use crate::machine::{field, number};

pub(super) fn outputs(text: &str) -> Vec<Output> {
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
