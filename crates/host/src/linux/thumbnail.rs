//! A small copy of what a game draws in its X11 window, and of nothing else.
//!
//! A window's pixels are not always its owner's. Where another window covers it, they are that window's, and until
//! its owner has drawn there, they are whatever was on the screen before. Redirecting the window does not help, since
//! its new pixmap starts as a copy of the screen. So the X server is asked where the window is drawn in, and a pixel is
//! kept only if it was drawn both just before and just after it was read.

mod drawn;
mod grid;
mod owner;
#[cfg(test)]
mod tests;

use std::error::Error;
use std::time::Duration;

use jpeg_encoder::{ColorType, Encoder};
use pacegate_frames::text::excerpt;
use x11rb::connection::Connection;
use x11rb::protocol::render::{ConnectionExt as _, CreatePictureAux, PictOp, Pictforminfo, Transform};
use x11rb::protocol::xproto::{ConnectionExt as _, ImageFormat, ImageOrder, SubwindowMode};

use self::drawn::Drawing;
use self::grid::Grid;
use self::owner::{GameWindow, NoGameWindow};
use super::x11::X11;
use crate::{Machine, monotonic_ns};

const LONGEST_SIDE: usize = 320;
/// In place of what the game did not draw.
const GREY: [u8; 3] = [128; 3];
const JPEG_QUALITY: u8 = 70;
/// How long the game has for each of the two frames that we wait for.
const FRAME_PATIENCE: Duration = Duration::from_secs(1);
const ELSEWHERE: &str = "the X server runs on another machine or outside this container, and cannot say which window is the game's";

#[derive(Debug)]
pub struct Thumbnail {
    /// When it was read, in nanoseconds of `CLOCK_MONOTONIC`.
    pub at_ns: u64,
    pub width: usize,
    /// Row by row. It is nothing where the game did not draw.
    pub pixels: Vec<Option<[u8; 3]>>,
}

#[derive(Debug, Clone, PartialEq)]
pub enum NoThumbnail {
    NoWindow,
    /// Nothing was drawn in the window, or none of it could be seen.
    NotDrawn,
    /// The time in which it could be read had passed.
    Late,
    /// The display cannot give one.
    Display(String),
}

impl<E: Error> From<E> for NoThumbnail {
    fn from(error: E) -> Self {
        Self::Display(excerpt(&error.to_string(), 200))
    }
}

type Result<T> = std::result::Result<T, NoThumbnail>;

impl Machine {
    /// Of the largest window of the processes below `root`. No pixel is read after `deadline_ns`.
    pub fn thumbnail(&self, root: u32, deadline_ns: u64) -> Result<Thumbnail> {
        let processes = self.processes();
        let is_games = move |pid: u32| {
            let parent = |&pid: &i32| processes.get(pid).map(|process| process.parent).filter(|&it| it > 0);
            // Bounded, since reused numbers could make a circle.
            std::iter::successors(Some(pid as i32), parent).take(1000).any(|it| it == root as i32)
        };
        self.ask_x11(move |x11| take(&x11, is_games, deadline_ns)).map_err(NoThumbnail::Display)?
    }
}

impl Thumbnail {
    pub fn jpeg(&self) -> Vec<u8> {
        let bytes: Vec<u8> = self.pixels.iter().flat_map(|pixel| pixel.unwrap_or(GREY)).collect();
        let (mut jpeg, height) = (Vec::new(), self.pixels.len() / self.width);
        Encoder::new(&mut jpeg, JPEG_QUALITY)
            .encode(&bytes, self.width as u16, height as u16, ColorType::Rgb)
            .expect("a thumbnail is never empty, and memory takes any write");
        jpeg
    }
}

fn take(x11: &X11, is_games: impl Fn(u32) -> bool, deadline_ns: u64) -> Result<Thumbnail> {
    let window = owner::largest_window(x11, is_games).map_err(|why| match why {
        NoGameWindow::NoneShown => NoThumbnail::NoWindow,
        NoGameWindow::Elsewhere => NoThumbnail::Display(ELSEWHERE.to_owned()),
        NoGameWindow::Failed(error) => error.into(),
    })?;
    match copy(x11, &window, deadline_ns) {
        // The game may close its window at any moment.
        Err(_) if !window.is_shown(x11) => Err(NoThumbnail::NoWindow),
        copied => copied,
    }
}

fn copy(x11: &X11, window: &GameWindow, deadline_ns: u64) -> Result<Thumbnail> {
    let grid = Grid::over(window.on_screen);
    let drawing = Drawing::follow(x11, window.id, &grid)?;
    let before = drawing.next(FRAME_PATIENCE)?;
    if !before.contains(&true) {
        return Err(NoThumbnail::NotDrawn);
    }
    let (at_ns, samples) = read(x11, window, &grid, deadline_ns)?;
    let after = drawing.next(FRAME_PATIENCE)?;
    let drawn = before.into_iter().zip(after).map(|(before, after)| before && after);
    let samples: Vec<_> = drawn.zip(samples).map(|(is_drawn, sample)| is_drawn.then_some(sample)).collect();
    let (width, pixels) = grid.shrink(&samples, LONGEST_SIDE);
    if pixels.iter().all(Option::is_none) {
        return Err(NoThumbnail::NotDrawn);
    }
    Ok(Thumbnail { at_ns, width, pixels })
}

/// The server picks out the grid's pixels in one request, so a large window costs no more than a small one.
/// It frees all that is made here when the connection closes.
fn read(x11: &X11, window: &GameWindow, grid: &Grid, deadline_ns: u64) -> Result<(u64, Vec<[u8; 3]>)> {
    let x = &x11.connection;
    x.render_query_version(0, 11)?.reply()?;
    let formats = x.render_query_pict_formats()?.reply()?;
    let mut visuals = formats.screens.iter().flat_map(|it| &it.depths).flat_map(|it| &it.visuals);
    let is_argb = |it: &&Pictforminfo| {
        (it.depth, it.direct.red_shift, it.direct.green_shift, it.direct.blue_shift) == (32, 16, 8, 0)
    };
    let (own, argb) = visuals
        .find(|it| it.visual == window.visual)
        .zip(formats.formats.iter().find(is_argb))
        .ok_or_else(|| NoThumbnail::Display("the X server cannot convert the window's colours".to_owned()))?;

    let (source, pixmap, target) = (x.generate_id()?, x.generate_id()?, x.generate_id()?);
    let (columns, rows) = (grid.columns as u16, grid.rows as u16);
    let with_children = CreatePictureAux::new().subwindowmode(SubwindowMode::INCLUDE_INFERIORS);
    x.render_create_picture(source, window.id, own.format, &with_children)?;
    x.render_set_picture_transform(source, transform_of(grid))?;
    x.create_pixmap(32, pixmap, x11.root, columns, rows)?;
    x.render_create_picture(target, pixmap, argb.id, &CreatePictureAux::new())?.check()?;
    let at_ns = monotonic_ns();
    if at_ns > deadline_ns {
        return Err(NoThumbnail::Late);
    }
    // Checked, since a pixmap that nothing was copied to holds whatever its memory did.
    x.render_composite(PictOp::SRC, source, x11rb::NONE, target, 0, 0, 0, 0, 0, 0, columns, rows)?.check()?;
    let image = x.get_image(ImageFormat::Z_PIXMAP, pixmap, 0, 0, columns, rows, u32::MAX)?.reply()?;
    if image.data.len() != 4 * grid.len() {
        return Err(NoThumbnail::Display("the X server sent an image of another size".to_owned()));
    }
    let places = if x.setup().image_byte_order == ImageOrder::LSB_FIRST { [2, 1, 0] } else { [1, 2, 3] };
    Ok((at_ns, image.data.chunks_exact(4).map(|bytes| places.map(|place| bytes[place])).collect()))
}

/// Takes the middle of each sample to the middle of its pixel, so that no driver can round it to a neighbour.
fn transform_of(grid: &Grid) -> Transform {
    let (one, step) = (1 << 16, grid.step as i32);
    let offset = |edge: usize| edge as i32 * one + (1 - step) * (one / 2);
    Transform {
        matrix11: step * one,
        matrix13: offset(grid.left),
        matrix22: step * one,
        matrix23: offset(grid.top),
        matrix33: one,
        ..Transform::default()
    }
}
