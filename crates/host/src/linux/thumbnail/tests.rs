//! Windows on a real X server of the test's own.

use std::io::{BufRead, BufReader};
use std::process::{Child, Command, Stdio};

use x11rb::protocol::xproto::{CreateGCAux, CreateWindowAux, Rectangle, Window, WindowClass};
use x11rb::rust_connection::RustConnection;

use super::*;
use crate::Session;

const BLUE: [u8; 3] = [0, 0, 255];
const GREEN: [u8; 3] = [0, 255, 0];
/// The colour of all that is not the game's.
const RED: [u8; 3] = [255, 0, 0];

struct Desktop {
    server: Child,
    machine: Machine,
    x: RustConnection,
}

impl Desktop {
    fn start() -> Self {
        let mut command = Command::new("Xvfb");
        command.args("-displayfd 1 -screen 0 1280x720x24 -nolisten tcp -noreset".split(' '));
        let mut server = command.stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
        let number = BufReader::new(server.stdout.as_mut().unwrap()).lines().next().unwrap().unwrap();
        let mut session = Session { server: Err(String::new()), env: Default::default() };
        session.use_virtual_display(number.parse().unwrap());
        let (x, _) = RustConnection::connect(Some(&format!(":{number}"))).unwrap();
        Self { server, machine: Machine::new(session), x }
    }

    /// It has no background, as is usual for a game's.
    fn window(&self, x: i16, y: i16, width: u16, height: u16) -> Window {
        let (id, root) = (self.x.generate_id().unwrap(), self.x.setup().roots[0].root);
        let (class, plain) = (WindowClass::INPUT_OUTPUT, CreateWindowAux::new());
        self.x.create_window(0, id, root, x, y, width, height, 0, class, 0, &plain).unwrap();
        self.x.map_window(id).unwrap().check().unwrap();
        id
    }

    /// The whole width of the window, from `top` down.
    fn paint(&self, window: Window, top: i16, [red, green, blue]: [u8; 3]) {
        let (brush, colour) = (self.x.generate_id().unwrap(), u32::from_be_bytes([0, red, green, blue]));
        self.x.create_gc(brush, window, &CreateGCAux::new().foreground(colour)).unwrap();
        let all = [Rectangle { x: 0, y: top, width: 4000, height: 4000 }];
        self.x.poly_fill_rectangle(window, brush, &all).unwrap().check().unwrap();
    }

    fn thumbnail(&self, root: u32, deadline_ns: u64, draw: impl Fn()) -> Result<Thumbnail> {
        std::thread::scope(|scope| {
            let taking = scope.spawn(|| self.machine.thumbnail(root, deadline_ns));
            while !taking.is_finished() {
                draw();
                std::thread::sleep(Duration::from_millis(5));
            }
            taking.join().unwrap()
        })
    }

    /// The game is this process.
    fn own_thumbnail(&self, draw: impl Fn()) -> Result<Thumbnail> {
        self.thumbnail(std::process::id(), u64::MAX, draw)
    }
}

impl Drop for Desktop {
    fn drop(&mut self) {
        let pid = rustix::process::Pid::from_child(&self.server);
        rustix::process::kill_process(pid, rustix::process::Signal::TERM).ok();
        self.server.wait().ok();
    }
}

fn percent_of(thumbnail: &Thumbnail, colour: Option<[u8; 3]>) -> usize {
    let count = thumbnail.pixels.iter().filter(|&&pixel| pixel == colour).count();
    (100.0 * count as f64 / thumbnail.pixels.len() as f64).round() as usize
}

#[track_caller]
fn assert_has_no_red(thumbnail: &Thumbnail) {
    assert_eq!(thumbnail.pixels.iter().flatten().find(|[red, ..]| *red > 0), None);
}

#[test]
fn nothing_shows_of_a_window_that_covers_the_games_or_lies_around_it() {
    let desktop = Desktop::start();
    let [left, right] = [0, 640].map(|x| desktop.window(x, 0, 640, 720));
    let game = desktop.window(33, 17, 1200, 675);
    let cover = desktop.window(334, 150, 601, 338);
    let thumbnail = desktop.own_thumbnail(|| {
        [left, right, cover].into_iter().for_each(|window| desktop.paint(window, 0, RED));
        desktop.paint(game, 0, BLUE);
    });
    let thumbnail = thumbnail.unwrap();
    assert_has_no_red(&thumbnail);
    assert_eq!((thumbnail.width, thumbnail.pixels.len() / 320), (320, 180));
    assert_eq!([Some(BLUE), None].map(|colour| percent_of(&thumbnail, colour)), [75, 25]);
    assert!(thumbnail.jpeg().starts_with(&[0xff, 0xd8, 0xff]));
}

#[test]
fn nothing_shows_of_what_lay_on_the_screen_before_the_game_drew() {
    let desktop = Desktop::start();
    desktop.paint(desktop.window(0, 0, 400, 390), 0, RED);
    let game = desktop.window(0, 0, 400, 400);
    assert_eq!(desktop.own_thumbnail(|| {}).unwrap_err(), NoThumbnail::NotDrawn);
    let thumbnail = desktop.own_thumbnail(|| desktop.paint(game, 200, GREEN)).unwrap();
    assert_has_no_red(&thumbnail);
    assert_eq!([Some(GREEN), None].map(|colour| percent_of(&thumbnail, colour)), [50, 50]);
}

#[test]
fn a_window_that_is_larger_than_the_screen_gives_the_part_that_is_on_it() {
    let desktop = Desktop::start();
    let game = desktop.window(-100, -200, 1920, 1080);
    desktop.paint(game, 0, GREEN);
    let thumbnail = desktop.own_thumbnail(|| desktop.paint(game, 560, BLUE)).unwrap();
    assert_eq!([Some(BLUE), None].map(|colour| percent_of(&thumbnail, colour)), [50, 50]);
    assert_eq!((thumbnail.pixels[0], thumbnail.pixels.last()), (None, Some(&Some(BLUE))));
}

#[test]
fn another_programs_window_is_never_taken_and_nor_is_one_too_late() {
    let desktop = Desktop::start();
    let window = desktop.window(0, 0, 400, 400);
    let draw = || desktop.paint(window, 0, RED);
    // The server is a process with no window of its own.
    assert_eq!(desktop.thumbnail(desktop.server.id(), u64::MAX, draw).unwrap_err(), NoThumbnail::NoWindow);
    assert_eq!(desktop.thumbnail(std::process::id(), monotonic_ns(), draw).unwrap_err(), NoThumbnail::Late);
}
