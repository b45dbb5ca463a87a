//! Brings a mirror up to date from its remote.

use std::time::{Duration, Instant};

use pacegate_api::Project;
use pacegate_plan::git::Sha;
use tempfile::TempDir;

use super::{Lent, Mirror, remote};
use crate::error::{AppError, ErrorKind, Result};
use crate::github::GitHub;

const STALE_LOCK_AGE: Duration = Duration::from_secs(120);
const JUST_NOW: Duration = Duration::from_secs(5);
/// Leaves a token of an hour enough time for the longest fetch.
const TOKEN_REUSE: Duration = Duration::from_secs(1500);

impl Mirror {
    /// Returns the default branch's tip.
    pub(crate) async fn fetch(&mut self, github: &GitHub, project: &Project) -> Result<Sha> {
        self.check_is_worth_asking()?;
        tokio::task::block_in_place(|| self.remove_stale_locks());
        let branch = format!("refs/heads/{}", project.default_branch);
        // Each process that is spared here is time that an idle host does not wait.
        let head = tokio::fs::read_to_string(self.folder.join("HEAD")).await.unwrap_or_default();
        if self.memory.fetched.is_none() || head.trim_end() != format!("ref: {branch}") {
            tokio::fs::create_dir_all(&self.folder).await?;
            self.git(&["init", "--quiet", "--bare"]).await?;
            self.git(&["symbolic-ref", "HEAD", &branch]).await?;
        }
        let everything = [
            "--prune",
            "--",
            project.repo.as_str(),
            "+refs/heads/*:refs/heads/*",
            "+refs/tags/*:refs/tags/*",
        ];
        let has_token = self.memory.lent.as_ref().is_some_and(|lent| lent.at.elapsed() < TOKEN_REUSE);
        // GitHub can end a token early.
        if !has_token || self.download(&everything).await.is_err() {
            self.check_is_worth_asking()?;
            let access = github.lend_access(&project.repo, project.github.as_deref(), &[]);
            let access = self.measurement_lock.wait_for(access, &mut self.permit).await?;
            self.memory.lent = access.map(|access| Lent { access, at: Instant::now() });
            self.download(&everything).await?;
        }
        let tip = self.try_resolve(&branch).await?.ok_or_else(|| {
            let (name, branch) = (&project.name, &project.default_branch);
            AppError::invalid(format!(
                "the default branch `{branch}` is gone; change it with `pacegate project set {name}`"
            ))
        })?;
        self.memory.fetched = Some((Instant::now(), tip.clone()));
        Ok(tip)
    }

    /// The default branch's tip, if a fetch has only just brought `sha` too.
    pub(crate) async fn tip_fetched_with(&self, sha: &Sha) -> Result<Option<Sha>> {
        let Some((_, tip)) = self.memory.fetched.as_ref().filter(|(at, _)| at.elapsed() < JUST_NOW) else {
            return Ok(None);
        };
        Ok(self.has(sha).await?.then(|| tip.clone()))
    }

    pub(crate) async fn has(&self, sha: &Sha) -> Result<bool> {
        let is_tip = self.memory.fetched.as_ref().is_some_and(|(_, tip)| tip == sha);
        Ok(is_tip || self.try_resolve(sha.as_str()).await?.is_some())
    }

    /// For a commit that GitHub named, which its branch may have left since.
    pub(crate) async fn obtain(&mut self, sha: &Sha) -> Result<()> {
        if self.has(sha).await? {
            return Ok(());
        }
        let repo = self.repo.clone();
        self.download(&["--no-tags", "--no-auto-gc", "--", repo.as_str(), sha.as_str()]).await
    }

    /// What is fetched from now on is gone after this use, so that no later request can name a fork's
    /// commit as if it were the repository's.
    pub(crate) fn quarantine(&mut self) -> Result<()> {
        if self.quarantine.is_none() {
            self.quarantine = Some(TempDir::with_prefix("pacegate-fork-")?);
        }
        Ok(())
    }

    /// Those who waited behind a fetch that was given up share its end, or each would wait as long again.
    fn check_is_worth_asking(&self) -> Result<()> {
        match &self.memory.given_up {
            _ if self.removed.is_cancelled() => Err(removed()),
            Some((at, error)) if *at > self.asked_at => Err(error.clone()),
            _ => Ok(()),
        }
    }

    async fn download(&mut self, arguments: &[&str]) -> Result<()> {
        self.check_is_worth_asking()?;
        let mut git = self.command();
        git.args(["fetch", "--quiet"]).args(arguments);
        let fetching = remote::run(git, &self.repo, &self.measurement_lock, &mut self.permit);
        let fetched = self.removed.run_until_cancelled(fetching).await;
        let fetched = fetched
            .ok_or_else(removed)?
            .inspect_err(|error| self.memory.given_up = Some((Instant::now(), error.clone())))?;
        // Git leaves such a ref as it was, with only a warning.
        if String::from_utf8_lossy(&fetched.stderr).contains("shallow roots are not allowed") {
            return Err(AppError::invalid(format!(
                "{} is a shallow clone, and trends and bisection need its history; run `git fetch --unshallow` there, \
                 or use the URL that it was cloned from",
                self.repo
            )));
        }
        remote::stdout_of(&self.repo, fetched).map(drop)
    }

    /// A power cut during a fetch leaves lock files that would fail every later one.
    fn remove_stale_locks(&self) {
        let entries = walkdir::WalkDir::new(&self.folder)
            .into_iter()
            .filter_entry(|entry| entry.file_name() != "objects");
        for lock in
            entries.flatten().filter(|entry| entry.path().extension().is_some_and(|end| end == "lock"))
        {
            let age = lock.metadata().ok().and_then(|metadata| metadata.modified().ok()?.elapsed().ok());
            if age.is_some_and(|age| age > STALE_LOCK_AGE) {
                std::fs::remove_file(lock.path()).ok();
            }
        }
    }
}

fn removed() -> AppError {
    AppError::new(ErrorKind::NotFound, "the project has been deleted")
}
