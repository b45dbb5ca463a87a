//! The renderer and its driver, from `glxinfo -B`.

use pacegate_hardware::fingerprint::facts;
use pacegate_hardware::profile::is_software_renderer;

use super::Facts;
use crate::Machine;
use crate::text::field;

pub(super) fn probe(machine: &Machine) -> Facts {
    let output = machine.output("glxinfo -B");
    let read = |label: &str| {
        field(output.as_ref().map_err(Clone::clone)?, label).ok_or(format!("glxinfo printed no `{label}`"))
    };
    let renderer = read("OpenGL renderer string");
    let rendering = renderer.clone().map(|renderer| {
        // The renderer's name can be overridden, which leaves the device's as it was.
        let names = format!("{renderer} {}", read("Device").unwrap_or_default());
        if is_software_renderer(&names) || read("Accelerated") == Ok("no") { "software" } else { "hardware" }
    });
    let driver = read("OpenGL version string").and_then(driver);
    let facts = [(facts::RENDERER, renderer), (facts::RENDERING, rendering), (facts::DRIVER, driver)];
    facts.map(|(name, fact)| (name, fact.map(String::from))).into()
}

/// "Mesa 22.3.6" from "4.6 (Compatibility Profile) Mesa 22.3.6".
fn driver(version: &str) -> Result<&str, String> {
    let (_, rest) = version.split_once(' ').ok_or("glxinfo printed no driver after the OpenGL version")?;
    Ok(rest.strip_prefix("(Compatibility Profile) ").unwrap_or(rest))
}
