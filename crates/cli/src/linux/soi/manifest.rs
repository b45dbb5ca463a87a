//! The `manifest.json` of `soi run`.

use std::collections::BTreeMap;
use std::path::Path;
use std::time::Duration;

use anyhow::Result;
use pacegate_host::{Machine, load_average};
use pacegate_runner::sha256_of;
use serde::Serialize;

use super::flags::Flags;
use super::inputs::{Inputs, Missions};

const PROBE_PATIENCE: Duration = Duration::from_secs(10);
const GRAPHICS_VARIABLES: [&str; 9] = [
    "DISPLAY",
    "WAYLAND_DISPLAY",
    "SOI_SWAP_INTERVAL",
    "QSG_RENDER_LOOP",
    "QT_XCB_GL_INTEGRATION",
    "__GL_SYNC_TO_VBLANK",
    "__GL_MaxFramesAllowed",
    "vblank_mode",
    "SOI_PROFILE_SIMULATION",
];

#[derive(Serialize)]
pub(super) struct Manifest<'a> {
    utc: &'a str,
    binary: &'a Path,
    binary_sha256: String,
    load_average: Option<[f64; 3]>,
    platform: String,
    graphics_environment: BTreeMap<&'static str, Option<&'a String>>,
    cpu: String,
    gpu: String,
    display: String,
    revision: String,
    working_tree: String,
    presets: &'a [String],
    #[serde(flatten)]
    inputs: &'a Inputs,
    seconds: u32,
    repeats: u32,
    coverage: Coverage,
}

#[derive(Serialize)]
struct Coverage {
    campaign: bool,
    camera_cycle: bool,
    ui_actions: bool,
}

impl<'a> Manifest<'a> {
    pub(super) fn of(
        flags: &'a Flags,
        inputs: &'a Inputs,
        env: &'a BTreeMap<String, String>,
        machine: &Machine,
        utc: &'a str,
    ) -> Result<Self> {
        let mut machine = machine.clone();
        machine.patience = PROBE_PATIENCE;
        let probe = |line: &str| machine.output(line).unwrap_or_else(|problem| problem).trim().to_owned();
        Ok(Self {
            utc,
            binary: &flags.binary,
            binary_sha256: sha256_of(&flags.binary)?,
            load_average: load_average(),
            platform: probe("uname -srm").replace(' ', "-"),
            graphics_environment: GRAPHICS_VARIABLES.map(|name| (name, env.get(name))).into(),
            cpu: probe("lscpu"),
            gpu: probe("glxinfo -B"),
            display: probe("xrandr --current"),
            revision: probe("git rev-parse HEAD"),
            working_tree: probe("git status --short"),
            presets: &flags.presets,
            inputs,
            seconds: flags.seconds,
            repeats: flags.repeats,
            coverage: Coverage {
                campaign: matches!(flags.missions(), Missions::Campaign(_)),
                camera_cycle: flags.camera_cycle,
                ui_actions: inputs.action_fixture.is_some(),
            },
        })
    }
}
