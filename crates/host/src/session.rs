//! The graphical session that games will use.

use std::collections::BTreeMap;
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::path::Path;

use nix::sys::socket::{getsockopt, sockopt::PeerCredentials};

use crate::Machine;
use crate::processes::{Process, Processes};

const VIRTUAL_SERVER: &str = "Xvfb";

#[derive(Debug, Clone)]
pub struct Session {
    /// The kind of display server, or why there is none.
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

    pub fn use_virtual_display(&mut self, number: u32) {
        self.server = Ok(VIRTUAL_SERVER.to_owned());
        self.env.insert("DISPLAY".to_owned(), format!(":{number}"));
    }

    pub(crate) fn is_virtual(&self) -> bool {
        self.server.as_deref() == Ok(VIRTUAL_SERVER)
    }

    pub fn is_wayland(&self) -> bool {
        self.env.contains_key("WAYLAND_DISPLAY")
    }

    pub(crate) fn wayland_listener(&self) -> Option<i32> {
        let folder = self.env.get("XDG_RUNTIME_DIR").map_or("", String::as_str);
        peer_of(&UnixStream::connect(Path::new(folder).join(self.env.get("WAYLAND_DISPLAY")?)).ok()?)
    }
}

impl Machine {
    /// KWin's wrapper listens, and hands the socket to a child whose name its own begins with.
    pub(crate) fn wayland_compositor(&self) -> Option<i32> {
        let (listener, processes) = (self.session.wayland_listener()?, Processes::of(self));
        let wrapped = processes.get(listener).and_then(|wrapper| {
            let is_wrapped = |it: &Process| {
                it.parent == listener && it.name != wrapper.name && wrapper.name.starts_with(&it.name)
            };
            processes.all().into_iter().find(is_wrapped)
        });
        Some(wrapped.map_or(listener, |child| child.pid))
    }
}

/// The process behind a socket. Unlike a name, this cannot be borrowed by another program.
pub(crate) fn peer_of(socket: &impl AsFd) -> Option<i32> {
    getsockopt(socket, PeerCredentials).ok().map(|peer| peer.pid()).filter(|&pid| pid > 0)
}
