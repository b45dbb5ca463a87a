//! `pacegate init`.

use std::fs;
use std::io::{ErrorKind, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use pacegate_github::Address;
use pacegate_plan::config::CONFIG_FILE;
use serde_json::json;

use crate::output::Output;

const CONFIG: &str = include_str!("../../../../examples/starter/pacegate.toml");
const EXAMPLE_COMMAND: &str = r#"["build/game", "--benchmark"]"#;
const WAITING_WORKFLOW: &str = include_str!("../../../../examples/workflows/wait-for-check.yml");
const SUBMITTING_WORKFLOW: &str = include_str!("../../../../examples/workflows/submit-with-oidc.yml");
const EXAMPLE_LAB: &str = "https://pacegate.example.com";
/// Copied in, so that it matches this version and needs no other repository.
const ACTION: [(&str, &str); 2] = [
    (".github/actions/pacegate/action.yml", include_str!("../../../../.github/actions/pacegate/action.yml")),
    (
        ".github/actions/pacegate/pacegate.sh",
        include_str!("../../../../.github/actions/pacegate/pacegate.sh"),
    ),
];

#[derive(clap::Args)]
pub(crate) struct Args {
    /// A folder in the game's repository
    #[arg(default_value = ".")]
    dir: PathBuf,
    /// The dashboard's address, if GitHub's runners can reach it; the workflow then downloads the artifacts
    #[arg(long, value_name = "URL", value_parser = Address::parse)]
    lab: Option<Address>,
    /// The command that plays the game's benchmark
    #[arg(last = true)]
    command: Vec<String>,
}

impl Args {
    pub(crate) fn run(self, out: Output) -> Result<u8> {
        let dir = self.dir.canonicalize().with_context(|| format!("cannot open {}", self.dir.display()))?;
        let root = dir.ancestors().find(|folder| folder.join(".git").exists());
        let root = root.with_context(|| format!("{} is not in a git repository", dir.display()))?;
        let config = match &self.command[..] {
            [] => CONFIG.to_owned(),
            words => CONFIG.replace(EXAMPLE_COMMAND, &toml::Value::from(words.to_vec()).to_string()),
        };
        let workflow = self.lab.map_or(WAITING_WORKFLOW.to_owned(), |lab| {
            SUBMITTING_WORKFLOW.replace(EXAMPLE_LAB, &lab.origin())
        });

        let (mut written, mut kept) = (Vec::new(), Vec::new());
        for (name, content) in [(CONFIG_FILE, &*config), (".github/workflows/frame-pacing.yml", &workflow)]
            .into_iter()
            .chain(ACTION)
        {
            let is_new =
                write_new(&root.join(name), content).with_context(|| format!("cannot write {name}"))?;
            if is_new { &mut written } else { &mut kept }.push(name);
        }
        out.show(&json!({ "root": root, "written": written, "kept": kept }), || {
            let written = written.iter().map(|name| format!("Wrote {name}\n"));
            let files: String = written.chain(kept.iter().map(|name| format!("Kept your {name}\n"))).collect();
            format!(
                "{files}\nIn {}:\n  1. Put your build and your game's command in {CONFIG_FILE}; `pacegate run` tries them here.\n  \
                 2. Commit these files to the default branch, and push.\n  3. Run \"Frame pacing\" from the repository's Actions tab.",
                root.display()
            )
        })
    }
}

/// False if the file exists.
fn write_new(path: &Path, content: &str) -> std::io::Result<bool> {
    fs::create_dir_all(path.parent().unwrap_or(path))?;
    match fs::File::create_new(path) {
        Err(error) if error.kind() == ErrorKind::AlreadyExists => Ok(false),
        file => file?.write_all(content.as_bytes()).map(|()| true),
    }
}
