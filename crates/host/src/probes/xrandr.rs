//! `xrandr --current`.

use super::display::Output;
use crate::machine::number;

pub(super) fn outputs(text: &str) -> Vec<Output> {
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
