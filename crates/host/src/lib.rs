//! Probes and fingerprints this machine. A probe that fails gives an unknown fact, never a guess.

mod command;
mod glxinfo;
mod inventory;
mod xrandr;

use std::collections::BTreeMap;

use pacegate_core::fingerprint::{Fingerprint, facts};
use pacegate_core::profile::{Profile, Qualification};
use sysinfo::System;

/// The graphical session that games will use: its variables, or why there is none.
#[derive(Debug, Clone)]
pub struct Session {
    pub server: Result<String, String>,
    pub env: BTreeMap<String, String>,
}

impl Session {
    /// The session that this process was started in.
    pub fn inherited() -> Self {
        let variable = |name: &str| std::env::var(name).ok().filter(|value| !value.is_empty());
        let mut env: BTreeMap<String, String> =
            ["DISPLAY", "WAYLAND_DISPLAY", "XAUTHORITY", "XDG_RUNTIME_DIR"]
                .into_iter()
                .filter_map(|name| Some((name.to_owned(), variable(name)?)))
                .collect();
        // X clients look in the home folder by default, and games get another one.
        if let Some(home) = variable("HOME").filter(|_| env.contains_key("DISPLAY")) {
            env.entry("XAUTHORITY".to_owned()).or_insert(format!("{home}/.Xauthority"));
        }
        let server = match (env.contains_key("WAYLAND_DISPLAY"), env.contains_key("DISPLAY")) {
            (true, _) => Ok("Wayland".to_owned()),
            (false, true) => Ok("X11".to_owned()),
            (false, false) => Err("neither DISPLAY nor WAYLAND_DISPLAY is set".to_owned()),
        };
        Self { server, env }
    }

    /// Whether an X client can connect to it now.
    pub fn answers(&self) -> bool {
        let connects = |(program, argument)| command::output(program, argument, self).is_ok();
        self.server.is_ok() && [("xrandr", "--current"), ("glxinfo", "-B")].into_iter().any(connects)
    }
}

/// Fingerprints this machine and holds it against a profile.
pub fn qualify(session: &Session, profile: Profile, strict: bool) -> Qualification {
    let load = System::load_average().ok().map(|load| load.one);
    let mut fingerprint = Fingerprint::default();
    fingerprint.set("profile", Ok(profile.to_string()));
    fingerprint.set(facts::DISPLAY_SERVER, session.server.clone());
    inventory::add_to(&mut fingerprint);
    glxinfo::add_to(&mut fingerprint, command::output("glxinfo", "-B", session));
    xrandr::add_to(&mut fingerprint, command::output("xrandr", "--current", session));
    profile.qualify(fingerprint, load, strict)
}

pub fn host_name() -> Option<String> {
    System::host_name().ok()
}
