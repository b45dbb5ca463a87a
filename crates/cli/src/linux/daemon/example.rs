//! `up --example`: small repositories whose commits are dispatched through the webhook, as GitHub would.

mod histories;

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use pacegate_api::{Client, NewProject, Project};
use pacegate_github::{DELIVERY_HEADER, DISPATCH_EVENT, EVENT_HEADER, SIGNATURE_HEADER, WebhookSecret};
use serde_json::json;

use self::histories::{FOREST_WALK, GEARS, History, NEVERBALL};

/// The one whose results come first.
pub(super) const PROJECT: &str = GEARS.project;

pub(super) struct Setup {
    pub data: PathBuf,
    pub url: String,
    pub admin_token: String,
    pub secret: WebhookSecret,
}

impl Setup {
    /// Safe to repeat: a commit's delivery has the same id each time, so it is measured once.
    pub(super) fn dispatch(self) -> Result<()> {
        for history in [GEARS, NEVERBALL, FOREST_WALK] {
            match pacegate_runner::missing_programs(history.needs.map(String::from)).first() {
                Some(program) => {
                    tracing::warn!("the example `{}` is left out, since it needs {program}", history.project)
                }
                None => self.dispatch_commits(&history)?,
            }
        }
        Ok(())
    }

    fn dispatch_commits(&self, history: &History) -> Result<()> {
        let repo = &self.data.join(history.project);
        if !repo.exists() {
            create_repository(repo, history)?;
        }
        let client = Client::new(&self.url, Some(self.admin_token.clone()))?;
        if !client.get::<Vec<Project>>("projects")?.iter().any(|project| project.name == history.project) {
            let repo = repo.to_string_lossy().parse()?;
            let new = NewProject::new(history.project.to_owned(), repo, Some(history.github.to_owned()));
            client.post::<Project>("projects", &new)?;
        }
        let http = reqwest::blocking::Client::builder().no_proxy().build()?;
        for sha in git(repo, &["rev-list", "--reverse", "--first-parent", "main"])?.lines() {
            let payload = json!({
                "ref": "refs/heads/main",
                "workflow": ".github/workflows/frame-pacing.yml",
                "repository": { "full_name": history.github },
                "sender": { "login": "pacegate-example" },
                "inputs": { "sha": sha },
            });
            let body = payload.to_string();
            http.post(format!("{}/github/webhook", self.url))
                .header(EVENT_HEADER, DISPATCH_EVENT)
                .header(DELIVERY_HEADER, format!("example-{sha}"))
                .header(SIGNATURE_HEADER, self.secret.sign(body.as_bytes()))
                .header("content-type", "application/json")
                .body(body)
                .send()?
                .error_for_status()?;
        }
        Ok(())
    }
}

fn create_repository(repo: &Path, history: &History) -> Result<()> {
    let draft = tempfile::tempdir_in(repo.parent().context("the example has no folder")?)?;
    git(draft.path(), &["init", "--quiet", "--initial-branch=main"])?;
    for (name, content) in (history.files)() {
        let file = draft.path().join(name);
        fs::create_dir_all(file.parent().unwrap_or(&file)).and_then(|()| fs::write(&file, content))?;
    }
    for &(subject, file, before, after) in history.commits {
        let file = draft.path().join(file);
        // An edit that finds nothing leaves nothing to commit, which git refuses.
        fs::write(&file, fs::read_to_string(&file)?.replacen(before, after, 1))?;
        git(draft.path(), &["add", "--all"])?;
        git(draft.path(), &["commit", "--quiet", "--message", subject])?;
    }
    Ok(fs::rename(draft.keep(), repo)?)
}

/// Without the user's own settings, whose hooks or signing could get in the way.
fn git(repo: &Path, arguments: &[&str]) -> Result<String> {
    let output = Command::new("git")
        .current_dir(repo)
        .env("GIT_CONFIG_GLOBAL", "/dev/null")
        .args(["-c", "user.name=pacegate example", "-c", "user.email="])
        .args(arguments)
        .output()
        .context("cannot run git")?;
    ensure!(output.status.success(), "git failed: {}", String::from_utf8_lossy(&output.stderr));
    Ok(String::from_utf8(output.stdout)?)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_commit_of_each_history_still_finds_what_it_edits() {
        let folder = tempfile::tempdir().unwrap();
        for (history, commits) in [(GEARS, "7"), (NEVERBALL, "4"), (FOREST_WALK, "6")] {
            let repo = folder.path().join(history.project);
            create_repository(&repo, &history).unwrap();
            assert_eq!(git(&repo, &["rev-list", "--count", "main"]).unwrap().trim(), commits);
        }
        assert!(folder.path().join("forest-walk/recorder/src/collector/spikes.rs").is_file());
    }
}
