//! The screen being locked or blanked, or changing its mode.

use std::path::PathBuf;

use pacegate_hardware::timeline::{Cause, Condition, Observation};
use pacegate_processes::KernelFile;

use crate::Machine;
use crate::linux::machine::value_in;
use crate::linux::x11::{Happening, X11};

const IS_LOCKED: &str = "loginctl show-session auto --property=LockedHint --value";

pub(super) struct Screen<'a> {
    machine: &'a Machine,
    x11: Option<X11>,
    is_saver_on: bool,
    /// The power state of each monitor that was in use at the start.
    monitors: Vec<KernelFile>,
}

impl<'a> Screen<'a> {
    /// Also returns the processes that draw the screen.
    pub(super) fn open(machine: &'a Machine) -> (Self, Vec<i32>) {
        let is_wayland = machine.session.is_wayland();
        let asked = machine.ask_x11(move |x11| {
            x11.listen_for_modes().ok();
            // Xwayland's saver blanks nothing.
            let is_saver_on = !is_wayland && x11.listen_for_screen_saver().unwrap_or(false);
            (is_saver_on, [x11.server(), x11.window_manager(), x11.compositor()], Some(x11))
        });
        let (is_saver_on, drawers, x11) = asked.unwrap_or_default();
        let is_in_use =
            |port: &PathBuf| value_in(port.join("enabled")).is_some_and(|state| state == "enabled");
        // A trial's virtual display is not on those monitors.
        let ports = machine
            .find("sys/class/drm/card*-*")
            .into_iter()
            .filter(|port| !machine.session.is_virtual() && is_in_use(port));
        let screen = Self {
            machine,
            x11,
            is_saver_on,
            monitors: ports.filter_map(|port| KernelFile::open(port.join("dpms"))).collect(),
        };
        (screen, drawers.into_iter().chain([machine.wayland_compositor()]).flatten().collect())
    }

    /// A lock lasts until someone comes, so it is enough to ask before and after a run.
    pub(super) fn observe(&mut self, seen: &mut Observation, may_start_tools: bool) {
        let mut was_saver_on = self.is_saver_on;
        for happening in self.x11.iter().flat_map(X11::happenings) {
            match happening {
                Happening::ModeChanged => {
                    seen.conditions.push(Condition::new(Cause::ModeChange, "the display changed its mode"));
                }
                Happening::ScreenSaver { is_on } => {
                    (self.is_saver_on, was_saver_on) = (is_on, was_saver_on | is_on)
                }
            }
        }
        let is_off = |monitor: &KernelFile| monitor.text().is_some_and(|state| state.trim() != "On");
        if was_saver_on || (!self.monitors.is_empty() && self.monitors.iter().all(is_off)) {
            seen.conditions.push(Condition::new(Cause::Screen, "the screen was blanked"));
        }
        if may_start_tools
            && !self.machine.session.is_virtual()
            && self.machine.output(IS_LOCKED).is_ok_and(|answer| answer.trim() == "yes")
        {
            seen.conditions.push(Condition::new(Cause::Screen, "the screen was locked"));
        }
    }
}
