//! The display that games draw on: the session's own, or a virtual one under the software profile.

use std::time::Duration;

use anyhow::{Result, bail};
use pacegate_frames::text::excerpt;
use pacegate_hardware::fingerprint::facts;
use pacegate_hardware::profile::{Profile, Qualification, Rules};
use pacegate_host::{JobUser, Machine, Session};

use super::supervisor::Supervised;
use crate::order::Order;

/// Someone is waiting, and can stop what is in the way.
const DESK_SETTLE_SECONDS: f64 = 5.0;

/// A virtual display ends when this is dropped, or when this process dies.
#[derive(Debug)]
pub struct Display {
    pub machine: Machine,
    _server: Option<Supervised>,
}

impl Display {
    /// Never fails: without a display the session says why, and the host does not qualify.
    pub fn open(profile: Profile) -> Self {
        Self::open_for(JobUser::default(), profile)
    }

    /// For a host that draws nothing. Its builds do not reach a session that it may have.
    pub fn none(user: JobUser) -> Self {
        let mut machine =
            Machine::new(Session { server: Err("it only builds".to_owned()), env: Default::default() });
        machine.user = user;
        Self { machine, _server: None }
    }

    /// As that user finds it.
    pub fn open_for(user: JobUser, profile: Profile) -> Self {
        let mut machine = Machine::new(Session::inherited());
        machine.user = user;
        // A DISPLAY left over from another login would have every game fail to start.
        if profile != Profile::Software || machine.session.is_wayland() || machine.display_answers() {
            return Self { machine, _server: None };
        }
        match start_xvfb() {
            Ok((server, number)) => {
                machine.session.use_virtual_display(number);
                Self { machine, _server: Some(server) }
            }
            Err(error) => {
                machine.session.server = Err(format!("{error:#}"));
                Self { machine, _server: None }
            }
        }
    }

    /// For a developer's own machine. With a GPU it counts as a reference host that may be unqualified.
    pub fn at_desk(allows_disturbance: bool) -> (Self, Qualification) {
        let (mut display, mut host) = Self::qualified_by(Profile::Reference.into());
        if host.fingerprint.get(facts::RENDERING) != Ok("hardware") {
            (display, host) =
                Self::qualified_by(Rules { enforce: !allows_disturbance, ..Profile::Software.into() });
        }
        // Most desks cannot watch their GPU, and the qualification has said so.
        host.rules.require_gpu_watch = false;
        (host.rules.enforce, host.rules.settle_seconds) = (!allows_disturbance, DESK_SETTLE_SECONDS);
        (display, host)
    }

    pub fn qualified_by(rules: Rules) -> (Self, Qualification) {
        let display = Self::open(rules.base);
        let host = rules.qualify(display.machine.fingerprint());
        (display, host)
    }

    /// Replaces a display that has died, where the profile allows a virtual one.
    pub fn revive(&mut self, profile: Profile) {
        if profile == Profile::Software && !self.machine.display_answers() {
            *self = Self::open_for(self.machine.user.clone(), profile);
        }
    }

    /// A display that only we can reach would have every game crash, and its commit blamed.
    pub fn access_failure(&self) -> Option<String> {
        let name = self.machine.user.name().filter(|_| self.machine.session.server.is_ok())?;
        (!self.machine.display_answers()).then(|| {
            format!(
                "the job user `{name}` cannot reach the display; run pacegate-share-session in its session"
            )
        })
    }
}

fn start_xvfb() -> Result<(Supervised, u32)> {
    let log = tempfile::NamedTempFile::new()?;
    // With `-displayfd` it picks a free number, and prints it once it is ready. `-s 0` keeps it from blanking.
    let command = "Xvfb -displayfd 1 -screen 0 1280x720x24 -nolisten tcp -noreset -s 0".split(' ');
    let order = Order::for_tool(command, log.path());
    let mut server = Supervised::start(order, None)?;
    for _ in 0..1500 {
        let report = server.wait(Duration::from_millis(20))?;
        let output = std::fs::read_to_string(log.path())?;
        if let Some(report) = report {
            bail!("Xvfb {} {}", report.ending.problem().unwrap_or_default(), excerpt(&output, 200));
        }
        if let Some(number) = output.lines().find_map(|line| line.parse().ok()) {
            return Ok((server, number));
        }
    }
    bail!("Xvfb was not ready after 30 s")
}
