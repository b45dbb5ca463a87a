//! A walk's keys and states, as text: the seed on the first line, and then a line for each tick.

use std::fmt::Write;
use std::path::Path;

use crate::world::Keys;

const FIRST_WORDS: &str = "forest-walk replay, seed ";

pub struct Replay {
    pub seed: u64,
    /// With the state's hash after each tick.
    pub ticks: Vec<(Keys, u64)>,
}

impl Replay {
    pub fn read(file: &Path) -> Result<Self, String> {
        let text = std::fs::read_to_string(file)
            .map_err(|error| format!("cannot read {}: {error}", file.display()))?;
        let mut lines = (1..)
            .zip(text.trim_start_matches('\u{feff}').lines().map(str::trim))
            .filter(|(_, line)| !line.is_empty());
        let seed = lines.next().and_then(|(_, line)| line.strip_prefix(FIRST_WORDS)?.parse().ok());
        let tick = |(number, line): (usize, &str)| {
            let parsed = line
                .split_once(' ')
                .and_then(|(keys, hash)| keys.parse().ok().zip(u64::from_str_radix(hash, 16).ok()));
            parsed.ok_or_else(|| format!("line {number} of {} is not a tick's keys and hash", file.display()))
        };
        let seed = seed.ok_or_else(|| format!("{} is not a replay of this game", file.display()))?;
        Ok(Self { seed, ticks: lines.map(tick).collect::<Result<_, _>>()? })
    }

    pub fn write(&self, file: &Path) -> Result<(), String> {
        let mut text = format!("{FIRST_WORDS}{}\n", self.seed);
        self.ticks.iter().for_each(|(keys, hash)| _ = writeln!(text, "{keys} {hash:016x}"));
        std::fs::write(file, text).map_err(|error| format!("cannot write {}: {error}", file.display()))
    }
}
