//! A game's repository.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use crate::Ran;

pub const CONFIG: &str = r#"
[budget.quick]
fps = 60
min_seconds = 0.1
min_frames = 5

[scenario.walk]
command = ["sh", "game.sh", "{preset}"]
presets = ["quick"]
seconds = 0.2
repeats = 1
cache = "cold"
"#;

pub const SMOOTH: &str = "play 16 14";
pub const STUTTERING: &str = "play 24 10";

/// `play INTERVAL COUNT` writes a trace, and lives for longer than its frames took. `stall MS` ends one
/// with a frame that `pathfinding` makes that long.
const STAND_IN: &str = r#"
preset=$1
play() {
    echo "{\"format\":\"pacegate-trace/1\",\"preset\":\"$preset\"}" > "$PACEGATE_CAPTURE"
    for _ in $(seq "$2"); do echo "{\"interval_ms\":$1}"; done >> "$PACEGATE_CAPTURE"
    [ "$INSTANT_FRAMES" ] || sleep 0.25
}
stall() {
    play 16 13
    echo "{\"interval_ms\":$1,\"phases\":{\"pathfinding\":$(($1 - 15))}}" >> "$PACEGATE_CAPTURE"
}
"#;

pub struct Repo {
    pub path: PathBuf,
}

impl Repo {
    /// Has the usual configuration, not yet committed.
    pub fn create(path: &Path) -> Self {
        fs::create_dir_all(path).unwrap();
        let repo = Self { path: path.to_owned() };
        repo.git("init --initial-branch=main");
        repo.write("pacegate.toml", CONFIG);
        repo
    }

    pub fn write(&self, name: &str, content: &str) -> &Self {
        fs::write(self.path.join(name), content).unwrap();
        self
    }

    pub fn game(&self, script: &str) -> &Self {
        self.write("game.sh", &format!("{STAND_IN}{script}\n"))
    }

    pub fn commit(&self, subject: &str) -> String {
        self.git("add --all");
        self.run(["commit", "--allow-empty", "--message", subject]);
        self.git("rev-parse HEAD")
    }

    /// Starts a branch from `main`.
    pub fn branch(&self, name: &str) -> &Self {
        self.git(&format!("checkout -b {name} main"));
        self
    }

    pub fn git(&self, line: &str) -> String {
        self.run(line.split(' '))
    }

    fn run<'a>(&self, arguments: impl IntoIterator<Item = &'a str>) -> String {
        let settings = "-c user.name=test -c user.email=test@example.com -c protocol.file.allow=always";
        let mut git = Command::new("git");
        git.current_dir(&self.path)
            .env("GIT_CONFIG_GLOBAL", "/dev/null")
            .args(settings.split(' '))
            .args(arguments);
        Ran::succeeded(&mut git).trim().to_owned()
    }
}
