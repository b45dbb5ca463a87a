//! Where a traced run created GL objects after loading.

use std::collections::{BTreeSet, HashMap};
use std::fmt;
use std::path::Path;

use serde::{Deserialize, Serialize};
use serde_json::Value;

#[derive(Debug, Serialize)]
pub struct Sites(pub Vec<Site>);

#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Site {
    pub kind: String,
    pub count: u32,
    /// Innermost first.
    pub stack: Vec<String>,
}

impl Sites {
    /// Keeps the first `frames` of each stack.
    pub fn of(report: &Value, frames: usize) -> Result<Self, String> {
        let listed = Option::<Vec<Site>>::deserialize(&report["playable_gl_creation_sites"]);
        let mut sites =
            listed.map_err(|error| format!("`playable_gl_creation_sites`: {error}"))?.unwrap_or_default();
        sites.iter_mut().for_each(|site| site.stack.truncate(frames));
        Ok(Self(sites))
    }

    /// The files that the frames point into, innermost first.
    pub fn objects(&self) -> impl Iterator<Item = &str> {
        self.frames().filter_map(|frame| Some(place(frame)?.0))
    }

    pub fn offsets_in(&self, binary: &Path) -> BTreeSet<String> {
        self.frames().filter_map(|frame| offset_in(frame, binary)).map(String::from).collect()
    }

    /// `symbols` maps offsets into `binary` to what lies there.
    pub fn resolve(&mut self, binary: &Path, symbols: &HashMap<&str, &str>) {
        for frame in self.0.iter_mut().flat_map(|site| &mut site.stack) {
            if let Some(&symbol) = offset_in(frame, binary).and_then(|offset| symbols.get(offset)) {
                *frame = symbol.to_owned();
            }
        }
    }

    fn frames(&self) -> impl Iterator<Item = &String> {
        self.0.iter().flat_map(|site| &site.stack)
    }
}

/// The object and the offset of `path/to/object(+0x8c41d2) [0x55d0c52c41d2]`.
fn place(frame: &str) -> Option<(&str, &str)> {
    let (object, rest) = frame.rsplit_once("(+")?;
    let offset = rest.split_once(')')?.0;
    u64::from_str_radix(offset.strip_prefix("0x")?, 16).ok().map(|_| (object, offset))
}

fn offset_in<'a>(frame: &'a str, binary: &Path) -> Option<&'a str> {
    place(frame)
        .filter(|(object, _)| Path::new(object).file_name() == binary.file_name())
        .map(|(_, offset)| offset)
}

impl fmt::Display for Sites {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for site in &self.0 {
            writeln!(f, "\n{} x{}", site.kind, site.count)?;
            site.stack.iter().try_for_each(|frame| writeln!(f, "    {frame}"))?;
        }
        let total: u64 = self.0.iter().map(|site| u64::from(site.count)).sum();
        writeln!(f, "\n{} sites, {total} recorded creations", self.0.len())
    }
}
