//! `up --example`: a small repository whose commits are dispatched through the webhook, as GitHub would.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use pacegate_api::{Client, NewProject, Project};
use pacegate_github::{DELIVERY_HEADER, DISPATCH_EVENT, EVENT_HEADER, SIGNATURE_HEADER, WebhookSecret};
use serde_json::json;

pub(super) const PROJECT: &str = "example";
const GITHUB_REPOSITORY: &str = "pacegate-example/gears";
const CONFIG: &str = include_str!("../../../../examples/gears/pacegate.toml");
const LAUNCH_SCRIPT: &str = include_str!("../../../../examples/gears/launch.sh");

/// Each commit's subject, and the edit that it makes to the launch script.
const HISTORY: [(&str, &str, &str); 7] = [
    ("Launch the gears at 640x360", "", ""),
    ("Raise the resolution to 960x540", "size=640x360", "size=960x540"),
    ("Turn on 4x multisampling", "samples=0", "samples=4"),
    ("Autosave on the main thread", "autosave=off", "autosave=blocking"),
    ("Turn multisampling off again", "samples=4", "samples=0"),
    ("Stop autosaving during play", "autosave=blocking", "autosave=off"),
    ("Raise the resolution to 1280x720", "size=960x540", "size=1280x720"),
];

pub(super) struct Setup {
    pub repo: PathBuf,
    pub url: String,
    pub admin_token: String,
    pub secret: WebhookSecret,
}

impl Setup {
    /// Safe to repeat: a commit's delivery has the same id each time, so it is measured once.
    pub(super) fn dispatch(self) -> Result<()> {
        if !self.repo.exists() {
            create_repository(&self.repo)?;
        }
        let client = Client::new(&self.url, Some(self.admin_token))?;
        if !client.get::<Vec<Project>>("projects")?.iter().any(|project| project.name == PROJECT) {
            let repo = self.repo.to_string_lossy().parse()?;
            let new = NewProject::new(PROJECT.to_owned(), repo, Some(GITHUB_REPOSITORY.to_owned()));
            client.post::<Project>("projects", &new)?;
        }
        let http = reqwest::blocking::Client::builder().no_proxy().build()?;
        for sha in git(&self.repo, &["rev-list", "--reverse", "--first-parent", "main"])?.lines() {
            let payload = json!({
                "ref": "refs/heads/main",
                "workflow": ".github/workflows/frame-pacing.yml",
                "repository": { "full_name": GITHUB_REPOSITORY },
                "sender": { "login": "pacegate-example" },
                "inputs": { "sha": sha },
            });
            let request =
                http.post(format!("{}/github/webhook", self.url)).header(EVENT_HEADER, DISPATCH_EVENT);
            let request = request
                .header(DELIVERY_HEADER, format!("example-{sha}"))
                .header("content-type", "application/json");
            let body = payload.to_string();
            request
                .header(SIGNATURE_HEADER, self.secret.sign(body.as_bytes()))
                .body(body)
                .send()?
                .error_for_status()?;
        }
        Ok(())
    }
}

fn create_repository(repo: &Path) -> Result<()> {
    let draft = tempfile::tempdir_in(repo.parent().context("the example has no folder")?)?;
    git(draft.path(), &["init", "--quiet", "--initial-branch=main"])?;
    fs::write(draft.path().join("pacegate.toml"), CONFIG)?;
    let mut script = LAUNCH_SCRIPT.to_owned();
    for (subject, before, after) in HISTORY {
        script = script.replacen(before, after, 1);
        fs::write(draft.path().join("launch.sh"), &script)?;
        git(draft.path(), &["add", "--all"])?;
        git(
            draft.path(),
            &[
                "-c",
                "user.name=pacegate example",
                "-c",
                "user.email=",
                "commit",
                "--quiet",
                "--message",
                subject,
            ],
        )?;
    }
    Ok(fs::rename(draft.keep(), repo)?)
}

/// Without the user's own settings, whose hooks or signing could get in the way.
fn git(repo: &Path, arguments: &[&str]) -> Result<String> {
    let output = Command::new("git")
        .current_dir(repo)
        .env("GIT_CONFIG_GLOBAL", "/dev/null")
        .args(arguments)
        .output()
        .context("cannot run git")?;
    ensure!(output.status.success(), "git failed: {}", String::from_utf8_lossy(&output.stderr));
    Ok(String::from_utf8(output.stdout)?)
}
