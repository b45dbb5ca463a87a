//! A machine in a temporary folder.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::PathBuf;
use std::time::Duration;

use tempfile::TempDir;

use crate::{Machine, Session};

pub(crate) struct FakeMachine {
    pub machine: Machine,
    _folder: TempDir,
}

impl FakeMachine {
    /// Has a processor, memory, an X11 session that nothing answers in, and no other files or tools.
    pub(crate) fn new() -> Self {
        let folder = TempDir::new().unwrap();
        let env = [("PATH".to_owned(), folder.path().join("bin").display().to_string())].into();
        let session = Session { server: Ok("X11".into()), env };
        let machine = Machine {
            root: folder.path().to_owned(),
            patience: Duration::from_secs(30),
            ..Machine::new(session)
        };
        let fake = Self { machine, _folder: folder };
        fake.write("proc/cpuinfo", "model name\t: Fake CPU");
        fake.write("proc/meminfo", "MemTotal: 16777216 kB");
        fake
    }

    /// Each line is `path = content`, or `path -> target` for a link.
    pub(crate) fn files(&self, listing: &str) -> &Self {
        for line in listing.lines().map(str::trim) {
            match line.split_once(" -> ") {
                Some((path, target)) => {
                    fs::remove_file(self.place(path)).ok();
                    symlink(target, self.place(path)).unwrap();
                }
                None => line.split_once(" = ").map(|(path, content)| self.write(path, content)).unwrap(),
            }
        }
        self
    }

    pub(crate) fn write(&self, path: &str, content: &str) {
        fs::write(self.place(path), format!("{content}\n")).unwrap();
    }

    pub(crate) fn tool(&self, name: &str, script: &str) -> &Self {
        // A child writes it: a file that one of our threads had open while another forked cannot be run.
        let write = r#"printf '#!/bin/sh\nPATH=/usr/bin:/bin\n%s\n' "$1" > "$0" && chmod +x "$0""#;
        let path = self.place(&format!("bin/{name}"));
        assert!(
            std::process::Command::new("sh")
                .args(["-c", write])
                .arg(path)
                .arg(script)
                .status()
                .unwrap()
                .success()
        );
        self
    }

    pub(crate) fn printing(&self, name: &str, output: &str) -> &Self {
        self.write(&format!("bin/{name}.txt"), output);
        self.tool(name, "cat \"$0.txt\"")
    }

    fn place(&self, path: &str) -> PathBuf {
        let path = self.machine.root.join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        path
    }
}

/// The recorded outputs of one tool, by name.
pub(crate) fn recorded(tool: &str) -> std::collections::BTreeMap<String, String> {
    let data = std::env::var("PACEGATE_TEST_DATA").expect("PACEGATE_TEST_DATA names the outside samples");
    let files = fs::read_dir(format!("{data}/hosts/{tool}")).unwrap().map(|file| file.unwrap().path());
    let name = |file: &PathBuf| file.file_stem().unwrap().to_str().unwrap().to_owned();
    files.map(|file| (name(&file), fs::read_to_string(file).unwrap())).collect()
}
