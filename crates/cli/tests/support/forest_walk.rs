//! The example game.

use std::net::TcpListener;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

use super::{BINARY, Lab, Process, Ran, Repo, eventually};

pub(crate) static GAME: LazyLock<PathBuf> = LazyLock::new(|| {
    // Cargo builds another package's program for these tests only if that package is being tested too.
    let mut cargo = Command::new(env!("CARGO"));
    cargo
        .args("build --locked --package forest-walk".split(' '))
        .args((!cfg!(debug_assertions)).then_some("--release"));
    let built = Ran::of(&mut cargo);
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

pub(crate) const SHORT_WALK: &str = r#"
[budget.quick]
fps = 60
min_seconds = 1
min_frames = 30

[scenario.walk]
command = ["./forest-walk"]
presets = ["quick"]
seconds = 2
repeats = 1
cache = "cold"
"#;

/// Stands in for a build of the game with these faults, which would take minutes.
pub(crate) fn ship(repo: &Repo, flags: &str) {
    repo.write("forest-walk", &format!("#!/bin/sh\nexec {} --headless {flags}\n", GAME.display()));
    repo.write(".gitignore", "*.save\n");
    std::fs::set_permissions(repo.path.join("forest-walk"), PermissionsExt::from_mode(0o755)).unwrap();
}
