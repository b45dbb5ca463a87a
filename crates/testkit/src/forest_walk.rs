//! The example game.

use std::net::TcpListener;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

use crate::{Lab, Process, Ran, Repo, binary, eventually};

pub static GAME: LazyLock<PathBuf> = LazyLock::new(|| {
    let game = Path::new(binary()).with_file_name("forest-walk");
    // `cargo test --workspace` has built it. A build of it alone has other features, and so starts afresh.
    if !(cfg!(debug_assertions) && game.exists()) {
        let mut cargo = Command::new(env!("CARGO"));
        cargo
            .args("build --locked --package forest-walk".split(' '))
            .args((!cfg!(debug_assertions)).then_some("--release"));
        Ran::succeeded(&mut cargo);
    }
    game
});

/// Returns it once it has frames, with the source that names it.
pub fn start_live(lab: &Lab, fault: &str) -> (Process, String) {
    let mut game = Command::new(&*GAME);
    let port = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
    game.args(["--headless", "--fault", fault]).env("PACEGATE_LISTEN", port.to_string());
    let (game, source) = (Process(game.current_dir(lab.path("")).spawn().unwrap()), format!("live:{port}"));
    eventually("the game's frames", || {
        (lab.cli(&format!("blame {source} --from 50")).code == 0).then_some(())
    });
    (game, source)
}

pub const SHORT_WALK: &str = r#"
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
pub fn ship(repo: &Repo, flags: &str) {
    repo.write("forest-walk", &format!("#!/bin/sh\nexec {} --headless {flags}\n", GAME.display()));
    repo.write(".gitignore", "*.save\n");
    std::fs::set_permissions(repo.path.join("forest-walk"), PermissionsExt::from_mode(0o755)).unwrap();
}

/// The name of each fault's recording, how it is played, and the findings that must rank first.
/// Unpaced, a sustained cost sets the pace however fast the machine is.
pub const FAULTS: [(&str, &str, &[&str]); 8] = [
    (
        "path-search",
        "--fault path-search --headless --ticks 330",
        &["spike-owner path search", "rhythm path search every 40"],
    ),
    (
        "expensive-creature",
        "--fault expensive-creature --headless --unpaced --ticks 120",
        &["script-hot owl"],
    ),
    ("many-scripts", "--fault many-scripts --headless --unpaced --ticks 120", &["script-many firefly"]),
    (
        "heavy-physics",
        "--fault heavy-physics --headless --unpaced --ticks 120",
        &["physics-heavy collisions"],
    ),
    ("many-draws", "--fault many-draws --unpaced --ticks 120", &["draw-bound submit draws"]),
    ("lazy-texture", "--fault lazy-texture --headless --ticks 200", &["asset-work paint ground"]),
    ("slow-autosave", "--fault slow-autosave --headless --ticks 330", &["vsync -"]),
    ("no-fault", "--headless --ticks 330", &["vsync -"]),
];

/// A capture of the real game, made with `PACEGATE_CAPTURE` set and packed by `zstd`. The two largest
/// are cut to a few frames.
pub fn recording(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("recordings/{name}.jsonl.zst"))
}

/// Each finding's id and subject, in rank.
pub fn findings(lab: &Lab, capture: &Path) -> Vec<String> {
    let brief = |it: &serde_json::Value| {
        let period =
            it["period_frames"].as_u64().map(|period| format!(" every {period}")).unwrap_or_default();
        format!("{} {}{period}", it["id"].as_str().unwrap(), it["subject"].as_str().unwrap_or("-"))
    };
    let explained = Ran::of(lab.command("explain --json").arg(capture)).json();
    explained["findings"].as_array().unwrap().iter().map(brief).collect()
}
