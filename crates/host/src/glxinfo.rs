//! The renderer and its driver, from `glxinfo -B`.

use pacegate_core::fingerprint::{Fingerprint, facts};

/// These also show inside the names of layered drivers, which call themselves accelerated.
const SOFTWARE_RENDERERS: [&str; 7] = [
    "llvmpipe",
    "lavapipe",
    "softpipe",
    "swrast",
    "swiftshader",
    "software rasterizer",
    "basic render driver",
];

pub(crate) fn add_to(fingerprint: &mut Fingerprint, output: Result<String, String>) {
    let field = |label: &str| {
        let mut lines = output.as_ref().map_err(Clone::clone)?.lines();
        let value = lines.find_map(|line| line.trim().strip_prefix(label)?.strip_prefix(':')).map(str::trim);
        value
            .filter(|value| !value.is_empty())
            .map(String::from)
            .ok_or(format!("glxinfo printed no `{label}`"))
    };
    let renderer = field("OpenGL renderer string");
    let rendering = renderer.clone().map(|renderer| {
        let name = renderer.to_lowercase();
        let is_software = SOFTWARE_RENDERERS.iter().any(|software| name.contains(software))
            || field("Accelerated").is_ok_and(|accelerated| accelerated == "no");
        if is_software { "software" } else { "hardware" }.to_owned()
    });
    fingerprint.set(facts::RENDERER, renderer);
    fingerprint.set(facts::RENDERING, rendering);
    fingerprint.set("driver", field("OpenGL version string"));
}

#[cfg(test)]
mod tests {
    use super::*;

    fn rendering(output: &str) -> Result<String, String> {
        let mut fingerprint = Fingerprint::default();
        add_to(&mut fingerprint, Ok(output.to_owned()));
        fingerprint.get(facts::RENDERING).map(String::from).map_err(String::from)
    }

    #[test]
    fn a_software_renderer_is_seen_through_its_disguise() {
        assert_eq!(rendering("OpenGL renderer string: Big GPU").unwrap(), "hardware");
        assert_eq!(rendering("  Accelerated: no\nOpenGL renderer string: Big GPU").unwrap(), "software");
        assert_eq!(
            rendering("Accelerated: yes\nOpenGL renderer string: virgl (LLVMPIPE)").unwrap(),
            "software"
        );
        assert_eq!(rendering("garbled").unwrap_err(), "glxinfo printed no `OpenGL renderer string`");
    }

    #[test]
    fn recorded_outputs_are_told_apart() {
        let Ok(data) = std::env::var("PACEGATE_TEST_DATA") else {
            return eprintln!("skipped: PACEGATE_TEST_DATA is not set");
        };
        let hardware = "amd-rx6900xt d3d12-wsl-rtx3050ti intel-xe-tgl nvidia-rtx3060 virgl-utm";
        let software = "constructed-d3d12-warp constructed-virgl-llvmpipe llvmpipe llvmpipe-renamed softpipe zink-lavapipe";
        for (names, expected) in [(hardware, "hardware"), (software, "software")] {
            for name in names.split(' ') {
                let output = std::fs::read_to_string(format!("{data}/hosts/glxinfo/{name}.txt")).unwrap();
                assert_eq!(rendering(&output).unwrap(), expected, "{name}");
            }
        }
    }
}
