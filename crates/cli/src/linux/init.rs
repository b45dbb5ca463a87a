//! `pacegate init`.

use std::fs;
use std::io::{ErrorKind, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use pacegate_analysis::suggest::FirstBudget;
use pacegate_github::Address;
use pacegate_plan::config::{CONFIG_FILE, Seconds};
use serde_json::json;

use super::record;
use crate::output::{Output, progress};

const CONFIG: &str = include_str!("../../../../examples/starter/pacegate.toml");
const EXAMPLE_COMMAND: &str = r#"["build/game", "--benchmark"]"#;
const EXAMPLE_BUDGET: &str = "fps = 60\n";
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
    /// How long to play the game, for its first budget
    #[arg(long, value_name = "N", default_value = "15", value_parser = record::length)]
    seconds: Seconds,
    /// Do not play the game, and start from a plain budget of 60 fps
    #[arg(long)]
    no_measure: bool,
    /// The command that plays the game's benchmark
    #[arg(last = true)]
    command: Vec<String>,
}

impl Args {
    pub(crate) fn run(self, out: Output) -> Result<u8> {
        let dir = self.dir.canonicalize().with_context(|| format!("cannot open {}", self.dir.display()))?;
        let root = dir.ancestors().find(|folder| folder.join(".git").exists());
        let root = root.with_context(|| format!("{} is not in a git repository", dir.display()))?;
        let budget = self.measure(root);
        let mut config = match &self.command[..] {
            [] => CONFIG.to_owned(),
            words => CONFIG.replace(EXAMPLE_COMMAND, &toml::Value::from(words.to_vec()).to_string()),
        };
        if let Some(budget) = &budget {
            let heading = "# From one short run at a desk, with room to spare. `pacegate budget suggest` fits them to a lab's runs.";
            config = config.replace(EXAMPLE_BUDGET, &format!("{heading}\n{budget}"));
            config = config.replace("sixty", if budget.fps == 60.0 { "sixty" } else { "measured" });
        }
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
        out.show(&json!({ "root": root, "written": written, "kept": kept, "suggested_budget": budget }), || {
            let written = written.iter().map(|name| format!("Wrote {name}\n"));
            let files: String = written.chain(kept.iter().map(|name| format!("Kept your {name}\n"))).collect();
            let limits = budget.as_ref().map_or(String::new(), |it| format!("\nIts budget comes from that run:\n{it}"));
            format!(
                "{files}{limits}\nIn {}:\n  1. Put your build and your game's command in {CONFIG_FILE}; `pacegate run` tries them here.\n  \
                 2. Commit these files to the default branch, and push.\n  3. Run \"Frame pacing\" from the repository's Actions tab.",
                root.display()
            )
        })
    }

    /// The files are written whether or not the game can be played yet.
    fn measure(&self, root: &Path) -> Option<FirstBudget> {
        if self.no_measure || self.command.is_empty() || root.join(CONFIG_FILE).exists() {
            return None;
        }
        // A job starts the game there too.
        let measured = std::env::set_current_dir(root)
            .map_err(anyhow::Error::from)
            .and_then(|()| record::first_budget(self.command.clone(), self.seconds));
        let tell = |error: &anyhow::Error| {
            progress(&format!(
                "warning: the budget is a plain 60 fps, since {error:#}\n`pacegate record` suggests one once the game plays."
            ))
        };
        measured.inspect_err(tell).ok()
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
