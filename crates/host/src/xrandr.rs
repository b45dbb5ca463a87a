//! The display's mode, from `xrandr --current`.

use pacegate_core::fingerprint::{Fingerprint, facts};

pub(crate) fn add_to(fingerprint: &mut Fingerprint, output: Result<String, String>) {
    let mode =
        output.and_then(|text| active_mode(&text).ok_or_else(|| "xrandr lists no active mode".to_owned()));
    fingerprint.set("resolution", mode.clone().map(|(resolution, _)| resolution));
    let known_rate = |(_, hz): (String, f64)| {
        (hz > 0.0).then(|| hz.to_string()).ok_or_else(|| "the display reports no refresh rate".to_owned())
    };
    fingerprint.set(facts::REFRESH_HZ, mode.and_then(known_rate));
}

/// The mode of the primary output, where a game opens, or else of the first that is on.
fn active_mode(text: &str) -> Option<(String, f64)> {
    let mut on_primary = false;
    let mut first = None;
    for line in text.lines() {
        if !line.starts_with(' ') {
            on_primary = line.contains(" connected primary");
            continue;
        }
        let mut words = line.split_whitespace();
        let mode = words.next().zip(words.find_map(|word| word.split_once('*')?.0.parse().ok()));
        let mode = mode.map(|(name, hz)| (name.split('_').next().unwrap_or(name).to_owned(), hz));
        if on_primary && mode.is_some() {
            return mode;
        }
        first = first.or(mode);
    }
    first
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_primary_output_decides() {
        let side = "A connected 800x600+0+0\n   800x600  60.00*+\n";
        let primary = "B connected primary 1920x1080+0+0\n   1920x1080  60.00 + 143.98*\n";
        assert_eq!(active_mode(&format!("{side}{primary}")), Some(("1920x1080".to_owned(), 143.98)));
        assert_eq!(
            active_mode(&format!("C disconnected primary\n{side}")),
            Some(("800x600".to_owned(), 60.0))
        );
        assert_eq!(active_mode("Can't open display"), None);
    }
}
