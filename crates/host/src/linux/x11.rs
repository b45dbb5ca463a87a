//! What only the X server itself can say: who draws the screen, and what happens to it.

use std::error::Error;
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixStream};
use std::time::{Duration, Instant};

use pacegate_frames::text::excerpt;
use x11rb::connection::Connection;
use x11rb::protocol::Event;
use x11rb::protocol::present::{self, ConnectionExt as _};
use x11rb::protocol::randr::{ConnectionExt as _, NotifyMask};
use x11rb::protocol::res::{ClientIdMask, ClientIdSpec, ConnectionExt as _};
use x11rb::protocol::screensaver::{self, ConnectionExt as _, State};
use x11rb::protocol::xproto::{AtomEnum, ConnectionExt as _, Window};
use x11rb::reexports::x11rb_protocol::parse_display::parse_display;
use x11rb::reexports::x11rb_protocol::xauth::get_auth;
use x11rb::rust_connection::{DefaultStream, RustConnection};

use crate::Machine;
use crate::linux::command::within;
use crate::linux::session::peer_of;

type Result<T> = std::result::Result<T, Box<dyn Error>>;

pub(crate) struct X11 {
    pub connection: RustConnection,
    screen: usize,
    pub root: Window,
}

pub(crate) enum Happening {
    ModeChanged,
    ScreenSaver { is_on: bool },
}

impl Machine {
    /// Empty on Wayland, since Xwayland invents the refreshes of a window that is not shown.
    pub(crate) fn refresh_intervals(&self, length: Duration) -> Vec<f64> {
        let ask = || self.ask_x11(move |x11| x11.refresh_intervals(length).unwrap_or_default()).ok();
        (!self.session.is_wayland()).then(ask).flatten().unwrap_or_default()
    }

    /// Every question goes inside `ask`, since a frozen server would hold it for ever.
    pub(crate) fn ask_x11<T: Send + 'static>(
        &self,
        ask: impl FnOnce(X11) -> T + Send + 'static,
    ) -> std::result::Result<T, String> {
        let display = self.session.env.get("DISPLAY").ok_or("DISPLAY is not set")?.clone();
        let answer = within(self.patience, move || {
            let (connection, screen) = RustConnection::connect(Some(&display))
                .or_else(|error| connect_by_abstract_socket(&display).ok_or(error))
                .map_err(|error| format!("the X server refused: {}", excerpt(&error.to_string(), 200)))?;
            let root = connection.setup().roots[screen].root;
            Ok(ask(X11 { connection, screen, root }))
        });
        answer.unwrap_or_else(|| Err("the X server did not answer".to_owned()))
    }
}

/// As libxcb does, and so every game. The socket's file may be closed to other users, as KWin's is.
fn connect_by_abstract_socket(name: &str) -> Option<(RustConnection, usize)> {
    let display = parse_display(Some(name)).ok().filter(|display| display.host.is_empty())?;
    let address = SocketAddr::from_abstract_name(format!("/tmp/.X11-unix/X{}", display.display)).ok()?;
    let (stream, (family, peer)) =
        DefaultStream::from_unix_stream(UnixStream::connect_addr(&address).ok()?).ok()?;
    let (method, secret) = get_auth(family, &peer, display.display).ok().flatten().unwrap_or_default();
    let screen = display.screen.into();
    Some((RustConnection::connect_to_stream_with_auth_info(stream, screen, method, secret).ok()?, screen))
}

impl X11 {
    pub(crate) fn server(&self) -> Option<i32> {
        peer_of(self.connection.stream())
    }

    pub(crate) fn window_manager(&self) -> Option<i32> {
        self.owner_of(&format!("WM_S{}", self.screen)).ok()?
    }

    pub(crate) fn compositor(&self) -> Option<i32> {
        self.owner_of(&format!("_NET_WM_CM_S{}", self.screen)).ok()?
    }

    fn owner_of(&self, selection: &str) -> Result<Option<i32>> {
        let atom = self.connection.intern_atom(false, selection.as_bytes())?.reply()?.atom;
        let client = self.connection.get_selection_owner(atom)?.reply()?.owner;
        if client == u32::from(AtomEnum::NONE) {
            return Ok(None);
        }
        let wanted = [ClientIdSpec { client, mask: ClientIdMask::LOCAL_CLIENT_PID }];
        let ids = self.connection.res_query_client_ids(&wanted)?.reply()?.ids;
        Ok(ids.first().and_then(|id| id.value.first()).map(|&pid| pid as i32))
    }

    pub(crate) fn listen_for_modes(&self) -> Result<()> {
        self.connection.randr_query_version(1, 2)?.reply()?;
        Ok(self.connection.randr_select_input(self.root, NotifyMask::CRTC_CHANGE)?.check()?)
    }

    /// Returns whether it is on now.
    pub(crate) fn listen_for_screen_saver(&self) -> Result<bool> {
        self.connection.screensaver_select_input(self.root, screensaver::Event::NOTIFY_MASK)?.check()?;
        Ok(self.connection.screensaver_query_info(self.root)?.reply()?.state == u8::from(State::ON))
    }

    /// Never blocks.
    pub(crate) fn happenings(&self) -> impl Iterator<Item = Happening> {
        std::iter::from_fn(|| self.connection.poll_for_event().ok()?).filter_map(|event| match event {
            Event::RandrNotify(_) => Some(Happening::ModeChanged),
            Event::ScreensaverNotify(saver) => {
                Some(Happening::ScreenSaver { is_on: saver.state != State::OFF })
            }
            _ => None,
        })
    }

    /// The times between refreshes as a client hears of them, in milliseconds.
    pub(crate) fn refresh_intervals(&self, length: Duration) -> Result<Vec<f64>> {
        let x = &self.connection;
        x.present_select_input(x.generate_id()?, self.root, present::EventMask::COMPLETE_NOTIFY)?.check()?;
        let (started, mut heard, mut next) = (Instant::now(), Vec::new(), 0);
        while started.elapsed() < length {
            x.present_notify_msc(self.root, 0, next, 0, 0)?;
            x.flush()?;
            let Event::PresentCompleteNotify(refresh) = x.wait_for_event()? else {
                return Err("the X server cannot report refreshes".into());
            };
            heard.push(started.elapsed().as_secs_f64() * 1000.0);
            next = refresh.msc + 1;
        }
        // The first answer comes at once, and not at a refresh.
        Ok(heard.windows(2).skip(1).map(|pair| pair[1] - pair[0]).collect())
    }
}
