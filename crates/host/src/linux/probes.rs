//! The fingerprint. Nothing that wobbles, such as a clock speed, may enter it.

mod display;
mod glxinfo;
mod gpu;
mod inventory;
mod power;
#[cfg(test)]
mod tests;

use pacegate_hardware::fingerprint::{Fingerprint, facts};

use crate::Machine;

type Facts = Vec<(&'static str, Result<String, String>)>;

impl Machine {
    pub fn fingerprint(&self) -> Fingerprint {
        let probes =
            [inventory::probe, power::probe, gpu::probe, glxinfo::probe, display::modes, display::compositor];
        let mut fingerprint = Fingerprint::default();
        fingerprint.set(facts::DISPLAY_SERVER, self.session.server.clone());
        // Side by side, so that a frozen display costs one time-out.
        std::thread::scope(|scope| {
            let running = probes.map(|probe| scope.spawn(move || probe(self)));
            for (name, fact) in running.into_iter().flat_map(|probe| probe.join()).flatten() {
                fingerprint.set(name, fact.map(|value| pacegate_frames::text::excerpt(&value, 300)));
            }
        });
        let gpu_source = match (fingerprint.get(facts::RENDERER), fingerprint.get(facts::RENDERING)) {
            (Ok(renderer), Ok("hardware")) => crate::linux::watch::gpu_source(self, renderer),
            _ => Err("no GPU is known to render".to_owned()),
        };
        fingerprint.set(facts::GPU_WATCH, gpu_source);
        fingerprint
    }

    /// Only the processor, the memory and the system, for a machine that draws nothing.
    pub fn inventory(&self) -> Fingerprint {
        let mut fingerprint = Fingerprint::default();
        inventory::probe(self).into_iter().for_each(|(name, fact)| fingerprint.set(name, fact));
        fingerprint
    }

    /// Whether a game can connect to the display now.
    pub fn display_answers(&self) -> bool {
        self.user.act(|| self.session.wayland_listener().is_some() || self.ask_x11(drop).is_ok())
    }
}
