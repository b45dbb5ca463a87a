//! Whether a game drew on the device that its host was qualified with.

use pacegate_hardware::fingerprint::facts;
use pacegate_hardware::profile::{Qualification, is_software_renderer};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct HostGpu {
    /// As OpenGL names it.
    pub renderer: String,
    /// The host was qualified, and has other devices that a game could take.
    pub is_exact: bool,
}

impl HostGpu {
    pub fn of(host: &Qualification) -> Option<Self> {
        let renderer = host.fingerprint.get(facts::RENDERER).ok()?.to_owned();
        let has_others = is_software_renderer(&renderer)
            || host.fingerprint.get(facts::GPU).is_ok_and(|cards| cards.contains(", "));
        Some(Self { renderer, is_exact: host.qualified && has_others })
    }

    /// Returns the reason why a run on the device `drawn_on` does not count, if there is one.
    pub(super) fn objection(&self, drawn_on: &str) -> Option<String> {
        let ours = &self.renderer;
        let is_same = match (is_software_renderer(ours), is_software_renderer(drawn_on)) {
            (false, true) => {
                return Some(format!("the game fell back to software (`{drawn_on}`) from `{ours}`"));
            }
            (true, true) => true,
            _ => !self.is_exact || model(ours) == model(drawn_on),
        };
        (!is_same).then(|| format!("the game drew on `{drawn_on}`, but this host is qualified with `{ours}`"))
    }
}

/// OpenGL and Vulkan name one card alike, but for the driver's own words around it.
fn model(renderer: &str) -> String {
    let name = renderer.to_lowercase().replace("(r)", "").replace("(tm)", "");
    let name = name.strip_prefix("zink").and_then(|rest| rest.split_once('(')).map_or(&*name, |it| it.1);
    let name = name.split(['(', ')', '/']).next().unwrap_or(name);
    name.split_whitespace().filter(|word| !["mesa", "dri"].contains(word)).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    const RADEON: &str = "AMD Radeon RX 6800 XT (radeonsi, navi21, LLVM 15.0.6, DRM 3.49, 6.1.0)";
    const INTEL: &str = "Mesa Intel(R) UHD Graphics 630 (CFL GT2)";
    const LLVMPIPE: &str = "llvmpipe (LLVM 15.0.6, 256 bits)";

    fn objection(renderer: &str, is_exact: bool, drawn_on: &str) -> Option<String> {
        HostGpu { renderer: renderer.to_owned(), is_exact }.objection(drawn_on)
    }

    #[test]
    fn one_card_is_the_same_under_both_apis() {
        for (opengl, other) in [
            (RADEON, "AMD Radeon RX 6800 XT (RADV NAVI21)"),
            (INTEL, "Intel(R) UHD Graphics 630 (CFL GT2)"),
            ("NVIDIA GeForce RTX 3080/PCIe/SSE2", "NVIDIA GeForce RTX 3080"),
            ("zink Vulkan 1.3(NVIDIA GeForce RTX 3080 (NVK))", "NVIDIA GeForce RTX 3080 (NVK GA102)"),
            (LLVMPIPE, "SwiftShader Device (Subzero)"),
        ] {
            assert_eq!(objection(opengl, true, other), None, "{opengl}");
        }
    }

    #[test]
    fn another_card_or_software_is_refused() {
        assert_eq!(
            objection("NVIDIA GeForce RTX 3080/PCIe/SSE2", true, "NVIDIA GeForce RTX 3080 Ti").unwrap(),
            "the game drew on `NVIDIA GeForce RTX 3080 Ti`, but this host is qualified with \
             `NVIDIA GeForce RTX 3080/PCIe/SSE2`"
        );
        assert!(objection(LLVMPIPE, true, RADEON).is_some());
        assert_eq!(objection(RADEON, false, "AMD RADV NAVI21"), None, "a host's only card, by another name");
        assert_eq!(
            objection(INTEL, false, LLVMPIPE).unwrap(),
            format!("the game fell back to software (`{LLVMPIPE}`) from `{INTEL}`")
        );
    }
}
