//! The graphical session that games will use.

use std::collections::BTreeMap;
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::path::PathBuf;

use nix::sys::socket::{getsockopt, sockopt::PeerCredentials};
use x11rb::reexports::x11rb_protocol::parse_display::parse_display;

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

    pub fn runtime_folder(&self) -> Option<PathBuf> {
        self.env.get("XDG_RUNTIME_DIR").map(PathBuf::from)
    }

    /// The files through which a game reaches its display.
    pub fn sockets(&self) -> Vec<PathBuf> {
        let x11 = self.env.get("DISPLAY").and_then(|name| parse_display(Some(name)).ok());
        let x11 = x11.map(|display| format!("/tmp/.X11-unix/X{}", display.display).into());
        x11.into_iter().chain(self.wayland_socket()).collect()
    }

    pub(crate) fn wayland_listener(&self) -> Option<i32> {
        peer_of(&UnixStream::connect(self.wayland_socket()?).ok()?)
    }

    fn wayland_socket(&self) -> Option<PathBuf> {
        Some(self.runtime_folder().unwrap_or_default().join(self.env.get("WAYLAND_DISPLAY")?))
    }
}

/// The process behind a socket. Unlike a name, this cannot be borrowed by another program.
pub(crate) fn peer_of(socket: &impl AsFd) -> Option<i32> {
    getsockopt(socket, PeerCredentials).ok().map(|peer| peer.pid()).filter(|&pid| pid > 0)
}
