//! Finds a game's window by the process that the X server says it belongs to. A title could be anyone's.

use x11rb::connection::Connection;
use x11rb::errors::ReplyError;
use x11rb::protocol::res::{ClientIdMask, ClientIdSpec, ClientIdValue, ConnectionExt as _};
use x11rb::protocol::xproto::{ConnectionExt as _, MapState, Rectangle, Visualid, Window, WindowClass};

use crate::linux::x11::X11;

/// A window manager puts a window inside a few of its own.
const MAX_DEPTH: usize = 4;

pub(super) struct GameWindow {
    pub id: Window,
    pub visual: Visualid,
    /// The part of it that lies on the screen, from its own corner. It is never empty.
    pub on_screen: Rectangle,
}

pub(super) enum NoGameWindow {
    NoneShown,
    /// The X server numbers processes in another way, so one of its numbers could be taken for the game's.
    Elsewhere,
    Failed(ReplyError),
}

pub(super) fn largest_window(x11: &X11, is_games: impl Fn(u32) -> bool) -> Result<GameWindow, NoGameWindow> {
    let (x, setup) = (&x11.connection, x11.connection.setup());
    let client_of = |id: u32| id & !setup.resource_id_mask;
    let owners = owners(x11).map_err(NoGameWindow::Failed)?;
    if !owners.contains(&(setup.resource_id_base, std::process::id())) {
        return Err(NoGameWindow::Elsewhere);
    }
    let games: Vec<u32> = owners.into_iter().filter(|it| is_games(it.1)).map(|it| it.0).collect();
    let (mut found, mut parents) = (Vec::new(), vec![x11.root]);
    for _ in (0..MAX_DEPTH).filter(|_| !games.is_empty()) {
        // Any window may close meanwhile, and is then passed over.
        let asked: Vec<_> = parents.iter().flat_map(|&parent| x.query_tree(parent)).collect();
        let children = asked.into_iter().flat_map(|tree| tree.reply()).flat_map(|tree| tree.children);
        let own: Vec<Window>;
        (own, parents) = children.partition(|&child| games.contains(&client_of(child)));
        found.extend(own.into_iter().filter_map(|id| GameWindow::of(x11, id).ok()?));
    }
    let area = |window: &GameWindow| u32::from(window.on_screen.width) * u32::from(window.on_screen.height);
    found.into_iter().max_by_key(area).ok_or(NoGameWindow::NoneShown)
}

/// Each client, with its process.
fn owners(x11: &X11) -> Result<Vec<(u32, u32)>, ReplyError> {
    let everyone = [ClientIdSpec { client: x11rb::NONE, mask: ClientIdMask::LOCAL_CLIENT_PID }];
    let ids = x11.connection.res_query_client_ids(&everyone)?.reply()?.ids;
    Ok(ids.iter().filter_map(|ClientIdValue { spec, value }| Some((spec.client, *value.first()?))).collect())
}

impl GameWindow {
    /// Nothing, unless some of it is on the screen.
    fn of(x11: &X11, id: Window) -> Result<Option<Self>, ReplyError> {
        let x = &x11.connection;
        let attributes = x.get_window_attributes(id)?.reply()?;
        if attributes.map_state != MapState::VIEWABLE || attributes.class != WindowClass::INPUT_OUTPUT {
            return Ok(None);
        }
        let (size, screen) = (x.get_geometry(id)?.reply()?, x.get_geometry(x11.root)?.reply()?);
        let corner = x.translate_coordinates(id, x11.root, 0, 0)?.reply()?;
        let part = |at: i16, length: u16, room: u16| {
            let (from, to) =
                ((-i32::from(at)).max(0), i32::from(length).min(i32::from(room) - i32::from(at)));
            i16::try_from(from).ok().zip(u16::try_from(to - from).ok().filter(|&length| length > 0))
        };
        let parts =
            part(corner.dst_x, size.width, screen.width).zip(part(corner.dst_y, size.height, screen.height));
        Ok(parts.map(|((x, width), (y, height))| Self {
            id,
            visual: attributes.visual,
            on_screen: Rectangle { x, y, width, height },
        }))
    }

    pub(super) fn is_shown(&self, x11: &X11) -> bool {
        Self::of(x11, self.id).is_ok_and(|now| now.is_some())
    }
}
