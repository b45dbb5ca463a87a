//! The example game.

use std::net::TcpListener;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

use super::{BINARY, Lab, Process, Ran, eventually};

pub(crate) static GAME: LazyLock<PathBuf> = LazyLock::new(|| {
    // Cargo builds another package's program for these tests only if that package is being tested too.
    let built = Ran::of(Command::new(env!("CARGO")).args("build --locked --package forest-walk".split(' ')));
    assert_eq!(built.code, 0, "{}", built.stderr);
    Path::new(BINARY).with_file_name("forest-walk")
});

/// Returns it once it has frames, with the source that names it.
pub(crate) fn start_live(lab: &Lab, fault: &str) -> (Process, String) {
    let mut game = Command::new(&*GAME);
    let port = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
    game.args(["--headless", "--fault", fault]).env("PACEGATE_LISTEN", port.to_string());
    let (game, source) = (Process(game.current_dir(lab.path("")).spawn().unwrap()), format!("live:{port}"));
    eventually("the game's frames", || {
        (lab.cli(&format!("blame {source} --from 50")).code == 0).then_some(())
    });
    (game, source)
}
