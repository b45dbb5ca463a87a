//! Other projects of the lab, each of which misbehaves in its own way.

use std::fs::File;
use std::io::{BufWriter, Write};
use std::net::TcpListener;
use std::process::Stdio;

use itertools::Itertools;
use serde_json::json;

use crate::*;

/// Only the agent with a small disk of its own has it.
pub(super) const SMALL_DISK: &str = "small-disk";
const FLOOD_COMMITS: usize = 30;
const POISON_FRAMES: usize = 1_000_000;

pub(super) struct Neighbours {
    /// It accepts, and never answers.
    silent_remote: TcpListener,
    /// Commands that nobody waits for.
    commands: Vec<Process>,
}

impl Neighbours {
    pub(super) fn move_into(lab: &Lab) -> Self {
        let add = |name: &str, config: &str, game: &str, flags: &str| {
            let repo = Repo::create(&lab.path(name));
            repo.write("pacegate.toml", config).game(game).commit("Walk");
            lab.json(&format!("project add {name} --repo {name} --bisect-minutes 0 {flags}"));
            repo
        };
        let poison = add("poison", CONFIG, r#"cp poison.zst "$PACEGATE_CAPTURE""#, "");
        write_poison(File::create(poison.path.join("poison.zst")).unwrap());
        poison.commit("Poison");
        let filling = format!(
            "[build]\nsteps = [['sh', '-c', 'cat /dev/zero > all']]\n{CONFIG}\n[target.t]\nlabels = ['{SMALL_DISK}']"
        );
        add("hog", &filling, SMOOTH, "");
        let flood = add("flood", CONFIG, SMOOTH, &format!("--max-jobs {FLOOD_COMMITS}"));
        (0..FLOOD_COMMITS).for_each(|number| _ = flood.commit(&format!("Commit {number}")));
        add("hung", CONFIG, SMOOTH, "");
        let neighbours =
            Self { silent_remote: TcpListener::bind("127.0.0.1:0").unwrap(), commands: Vec::new() };
        lab.sql(&format!("UPDATE projects SET repo = '{}' WHERE name = 'hung'", neighbours.silent_url()));
        neighbours
    }

    fn silent_url(&self) -> String {
        format!("http://{}/hung.git", self.silent_remote.local_addr().unwrap())
    }

    pub(super) fn send_poison(&mut self, lab: &Lab) {
        self.start(lab, "submit poison --ref main");
        self.start(lab, "upload poison/poison.zst");
    }

    pub(super) fn hang(&mut self, lab: &Lab) {
        self.start(lab, "submit hung --ref main");
        self.start(lab, &format!("project add another --repo {}", self.silent_url()));
    }

    pub(super) fn fill_disk(&mut self, lab: &Lab) {
        self.start(lab, "submit hog --ref main");
    }

    pub(super) fn flood(&mut self, lab: &Lab) {
        self.start(lab, &format!("backfill flood main --last {FLOOD_COMMITS} --priority 100"));
    }

    /// Any of them may meet another fault, and be lost to it.
    fn start(&mut self, lab: &Lab, line: &str) {
        self.commands.retain_mut(|command| command.0.try_wait().unwrap().is_none());
        self.commands
            .push(Process(lab.command(line).stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap()));
    }

    /// Ends the flood, as an admin would.
    pub(super) fn calm_down(&mut self, lab: &Lab) {
        self.commands.clear();
        lab.json("job cancel --project flood --queued");
    }
}

/// A million frames, with 45 names in each of `phases`, `events` and `counts`.
fn write_poison(file: File) {
    let names = (0..45).map(|number| format!(r#""n{number}":1"#)).join(",");
    let frame = format!(
        "{{\"interval_ms\":16,\"phases\":{{{names}}},\"events\":{{{names}}},\"counts\":{{{names}}}}}\n"
    );
    let [header, thousand] = [format!("{}\n", json!({ "format": "pacegate-trace/1" })), frame.repeat(1000)]
        .map(|text| zstd::bulk::compress(text.as_bytes(), 1).unwrap());
    let mut file = BufWriter::new(file);
    file.write_all(&header).unwrap();
    (0..POISON_FRAMES / 1000).for_each(|_| file.write_all(&thousand).unwrap());
}
