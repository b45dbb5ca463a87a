//! The server's bare copies of the projects' repositories, for resolving refs and reading configuration.

pub(crate) mod files;
mod remote;

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::process::{Output, Stdio};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use axum::http::StatusCode;
use pacegate_api::{Commit, Project};
use pacegate_frames::text::excerpt;
use pacegate_host::Chore;
use pacegate_lab::trigger::Trigger;
use pacegate_plan::config::{CONFIG_FILE, MAX_CONFIG_BYTES};
use pacegate_plan::git::{GitAccess, RepoUrl, Revision, Sha, UNATTENDED};
use pacegate_store::projects;
use tempfile::TempDir;
use tokio::process::Command;
use tokio::sync::OwnedMutexGuard;
use tokio_util::sync::CancellationToken;

use crate::error::{AppError, Result};
use crate::{App, chores, github};

const STALE_LOCK_AGE: Duration = Duration::from_secs(120);
const JUST_NOW: Duration = Duration::from_secs(5);
const GIT_PATIENCE: Duration = Duration::from_secs(1800);

/// Leaves a token of an hour enough time for the longest fetch.
const TOKEN_REUSE: Duration = Duration::from_secs(1500);

/// Each lies under its project's id, which no rename changes and no later project gets.
pub(crate) struct Mirrors {
    root: PathBuf,
    in_use: Mutex<HashMap<i64, Shared>>,
}

#[derive(Default, Clone)]
struct Shared {
    memory: Arc<tokio::sync::Mutex<Memory>>,
    removed: CancellationToken,
}

/// What one use of a mirror leaves for the next.
#[derive(Default)]
struct Memory {
    lent: Option<Lent>,
    /// When the last fetch ended, and the default branch's tip then.
    fetched: Option<(Instant, Sha)>,
    /// When the remote was last given up on, and why.
    given_up: Option<(Instant, AppError)>,
}

/// The App's token for a project's last fetch.
struct Lent {
    access: GitAccess,
    at: Instant,
}

/// One use of a project's mirror.
pub(crate) struct Mirror {
    folder: PathBuf,
    repo: RepoUrl,
    default_branch: Revision,
    memory: OwnedMutexGuard<Memory>,
    removed: CancellationToken,
    /// When its user began to wait for it.
    asked_at: Instant,
    quarantine: Option<TempDir>,
    chore: Option<Chore>,
}

pub(crate) enum Changes<'a> {
    Between(&'a Sha, &'a Sha),
    /// What the second commit changes since it left the first one's history.
    SinceBranching(&'a Sha, &'a Sha),
}

impl Mirrors {
    pub(crate) fn new(root: PathBuf) -> Self {
        Self { root, in_use: Mutex::default() }
    }

    /// For reading what was last fetched, which git allows beside a fetch. So it waits for nobody.
    pub(crate) async fn open(&self, project: &Project) -> Mirror {
        self.mirror(project, Shared::default()).await
    }

    /// For fetching, and for reading refs that no other fetch moves meanwhile.
    pub(crate) async fn lock(&self, project: &Project) -> Mirror {
        self.mirror(project, self.shared(project)).await.in_turn().await
    }

    pub(crate) fn is_locked(&self, project: &Project) -> bool {
        self.shared(project).memory.try_lock().is_err()
    }

    /// Removes those of deleted projects. It ends a fetch that is under way.
    pub(crate) async fn remove_unused(&self, db: &pacegate_store::PgPool) -> Result<()> {
        // Before the projects, so that one which is being added is not taken for deleted.
        let folders = std::fs::read_dir(&self.root).into_iter().flatten().flatten();
        let ids: Vec<i64> = folders.filter_map(|folder| folder.file_name().to_str()?.parse().ok()).collect();
        let projects = projects::list(db).await?;
        for id in ids.into_iter().filter(|&id| projects.iter().all(|project| project.id != id)) {
            let shared =
                self.in_use.lock().unwrap_or_else(PoisonError::into_inner).remove(&id).unwrap_or_default();
            shared.removed.cancel();
            let _unused = shared.memory.lock().await;
            remove_folder(&self.root.join(id.to_string())).await?;
        }
        Ok(())
    }

    async fn mirror(&self, project: &Project, Shared { memory, removed }: Shared) -> Mirror {
        let asked_at = Instant::now();
        Mirror {
            folder: self.folder(project),
            repo: project.repo.clone(),
            default_branch: project.default_branch.clone(),
            memory: memory.lock_owned().await,
            removed,
            asked_at,
            quarantine: None,
            chore: None,
        }
    }

    fn shared(&self, project: &Project) -> Shared {
        self.in_use.lock().unwrap_or_else(PoisonError::into_inner).entry(project.id).or_default().clone()
    }

    fn folder(&self, project: &Project) -> PathBuf {
        self.root.join(project.id.to_string())
    }
}

/// Takes over the mirrors that lie under their projects' names, as earlier releases left them.
pub(crate) async fn adopt_named_folders(app: &App) -> Result<()> {
    for project in projects::list(&app.db).await? {
        let named = app.mirrors.root.join(format!("{}.git", project.name));
        if tokio::fs::rename(&named, app.mirrors.folder(&project)).await.is_err() {
            remove_folder(&named).await?;
        }
    }
    Ok(())
}

async fn remove_folder(folder: &Path) -> Result<()> {
    match tokio::fs::remove_dir_all(folder).await {
        Err(error) if error.kind() != std::io::ErrorKind::NotFound => Err(error.into()),
        _ => Ok(()),
    }
}

impl Mirror {
    /// No measurement starts on this machine during its use, unless a remote keeps it waiting.
    pub(crate) async fn in_turn(self) -> Self {
        Self { chore: chores::turn().await, ..self }
    }

    /// Returns the default branch's tip.
    pub(crate) async fn fetch(&mut self, app: &App, project: &Project) -> Result<Sha> {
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
            let access = github::lend_access(app, &project.repo, project.github.as_deref(), &[]);
            let access = chores::wait_for(access, &mut self.chore).await?;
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
        let fetched = self.removed.run_until_cancelled(remote::run(git, &self.repo, &mut self.chore)).await;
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
        from_remote(&self.repo, fetched).map(drop)
    }

    /// Whether one of the trigger's paths has changed. Where git cannot tell, as for a new branch or inside a
    /// submodule, one has.
    pub(crate) async fn touches(&self, trigger: &Trigger, changes: Changes<'_>) -> Result<bool> {
        if trigger.paths.is_empty() {
            return Ok(true);
        }
        let range = match changes {
            Changes::Between(old, new) => format!("{old}..{new}"),
            Changes::SinceBranching(base, head) => format!("{base}...{head}"),
        };
        let diff = self
            .run(&["diff", "--raw", "--no-renames", "--ignore-submodules=none", "-z", &range, "--"])
            .await?;
        let listing = String::from_utf8_lossy(&diff.stdout);
        // Each change is `:MODE MODE …` and then its path.
        let fields = || listing.split_terminator('\0');
        let moves_submodule =
            fields().step_by(2).any(|change| change.starts_with(":160000") || change.contains(" 160000 "));
        let files: Vec<String> = fields().skip(1).step_by(2).map(String::from).collect();
        Ok(!diff.status.success() || moves_submodule || trigger.covers_any_of(&files))
    }

    pub(crate) async fn is_on_a_branch(&self, sha: &Sha) -> Result<bool> {
        Ok(!self
            .run(&["for-each-ref", "--count=1", "--contains", sha.as_str(), "refs/heads"])
            .await?
            .stdout
            .is_empty())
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

    pub(crate) async fn resolve(&self, revision: &Revision) -> Result<Sha> {
        let unknown = || {
            AppError::invalid(format!(
                "unknown ref `{revision}`: the repository has no such branch, tag or commit"
            ))
        };
        let text = revision.as_str();
        let usual = self.try_resolve(text).await?;
        if text.starts_with("refs/") || text.parse::<Sha>().is_ok() {
            return usual.ok_or_else(unknown);
        }
        // Of a branch and a tag of one name, git would take the tag.
        let name = text.split(['~', '^']).next().unwrap_or(text);
        match self.try_resolve(&format!("refs/heads/{text}")).await? {
            Some(branch) if name == self.default_branch.as_str() || usual.as_ref() == Some(&branch) => {
                Ok(branch)
            }
            Some(_) => Err(AppError::invalid(format!(
                "`{name}` is both a branch and a tag; name `refs/heads/{text}` or `refs/tags/{text}`"
            ))),
            None => usual.ok_or_else(unknown),
        }
    }

    async fn try_resolve(&self, revision: &str) -> Result<Option<Sha>> {
        let commit = format!("{revision}^{{commit}}");
        let output = self.run(&["rev-parse", "--quiet", "--verify", "--end-of-options", &commit]).await?;
        Ok(String::from_utf8_lossy(&output.stdout).parse().ok().filter(|_| output.status.success()))
    }

    /// Also true if they are the same commit.
    pub(crate) async fn is_ancestor(&self, ancestor: &Sha, of: &Sha) -> Result<bool> {
        Ok(self.run(&["merge-base", "--is-ancestor", ancestor.as_str(), of.as_str()]).await?.status.success())
    }

    /// Nothing, if they share no history.
    pub(crate) async fn merge_base(&self, one: &Sha, other: &Sha) -> Result<Option<Sha>> {
        let output = self.run(&["merge-base", one.as_str(), other.as_str()]).await?;
        Ok(String::from_utf8_lossy(&output.stdout).parse().ok())
    }

    /// The first-parent line from `tip` back, newest first, leaving out `after` and its ancestors.
    pub(crate) async fn line(
        &self,
        tip: &Sha,
        after: Option<&Sha>,
        limit: Option<u32>,
    ) -> Result<Vec<Commit>> {
        let count =
            format!("--max-count={}", limit.map_or(-1, |limit| i64::from(limit).min(i32::MAX.into())));
        let range = after.map_or(tip.to_string(), |after| format!("{after}..{tip}"));
        let format = "--format=%H%x00%P%x00%ct%x00%an%x00%s";
        let log =
            self.git(&["log", "--first-parent", "--no-show-signature", &count, format, &range, "--"]).await?;
        log.lines()
            .map(|line| {
                parse_commit(line).ok_or_else(|| AppError::internal(format!("git log printed {line:?}")))
            })
            .collect()
    }

    /// The commit's `pacegate.toml`, if it has one. The inner error is the file's own fault.
    pub(crate) async fn config(&self, sha: &Sha) -> Result<Result<Option<String>, String>> {
        let listing = self.git(&["ls-tree", "--long", sha.as_str(), "--", CONFIG_FILE]).await?;
        let [mode, _, blob, size, ..] = listing.split_whitespace().collect::<Vec<_>>()[..] else {
            return Ok(Ok(None));
        };
        if !mode.starts_with("100") || !size.parse().is_ok_and(|size: usize| size <= MAX_CONFIG_BYTES) {
            return Ok(Err(format!(
                "{CONFIG_FILE} must be a regular file of at most {} KiB",
                MAX_CONFIG_BYTES / 1024
            )));
        }
        Ok(Ok(Some(self.git(&["cat-file", "blob", blob]).await?)))
    }

    async fn run(&self, arguments: &[&str]) -> Result<Output> {
        run(self.command(), arguments).await
    }

    fn command(&self) -> Command {
        let mut git = command(&self.folder, self.memory.lent.as_ref().map(|lent| &lent.access));
        if let Some(quarantine) = &self.quarantine {
            git.env("GIT_OBJECT_DIRECTORY", quarantine.path())
                .env("GIT_ALTERNATE_OBJECT_DIRECTORIES", self.folder.join("objects"));
        }
        git
    }

    async fn git(&self, arguments: &[&str]) -> Result<String> {
        let output = self.run(arguments).await?;
        if !output.status.success() {
            return Err(AppError::internal(format!(
                "git {}: {}",
                arguments[0],
                String::from_utf8_lossy(&output.stderr)
            )));
        }
        Ok(String::from_utf8_lossy(&output.stdout).into_owned())
    }
}

/// Checks that the repository can be read and has the `wanted` branch, or else finds its default one.
pub(crate) async fn default_branch(
    repo: &RepoUrl,
    access: Option<&GitAccess>,
    wanted: Option<&Revision>,
) -> Result<Revision> {
    let mut git = command(Path::new("/nonexistent"), access);
    git.args(["ls-remote", "--symref", "--", repo.as_str(), "HEAD", "refs/heads/*"]);
    let listed = remote::run(git, repo, &mut chores::turn().await).await;
    let listing =
        listed.and_then(|it| from_remote(repo, it)).map_err(|error| AppError::invalid(error.message))?;
    let head = listing.lines().find_map(|line| line.strip_prefix("ref: refs/heads/")?.strip_suffix("\tHEAD"));
    let candidates = match wanted {
        Some(wanted) => vec![Some(wanted.as_str().trim_start_matches("refs/heads/"))],
        // In someone's own clone HEAD is whatever they are working on, which must not get to set the gate.
        None if repo.is_local() => vec![Some("main"), Some("master"), head],
        None => vec![head, Some("main"), Some("master")],
    };
    let exists = |branch: &&str| listing.contains(&format!("\trefs/heads/{branch}\n"));
    candidates.into_iter().flatten().find(exists).and_then(|branch| branch.parse().ok()).ok_or_else(|| {
        AppError::invalid(match wanted {
            Some(wanted) => format!("{repo} has no branch `{wanted}`"),
            None => format!("{repo} has no default branch; push a commit, or name one with --default-branch"),
        })
    })
}

fn removed() -> AppError {
    AppError::new(StatusCode::NOT_FOUND, "the project has been deleted")
}

fn from_remote(repo: &RepoUrl, output: Output) -> Result<String> {
    if output.status.success() {
        return Ok(String::from_utf8_lossy(&output.stdout).into_owned());
    }
    let why = excerpt(String::from_utf8_lossy(&output.stderr).lines().next().unwrap_or_default(), 300);
    Err(AppError::new(StatusCode::BAD_GATEWAY, format!("cannot read the repository {repo}: {why}")))
}

fn parse_commit(line: &str) -> Option<Commit> {
    let [sha, parents, seconds, author, subject] = line.splitn(5, '\0').collect::<Vec<_>>()[..] else {
        return None;
    };
    // A commit's date is whatever its author typed, and need not fit a timestamp.
    let seconds = seconds.parse().unwrap_or(0).clamp(0, i64::from(u32::MAX));
    Some(Commit {
        sha: sha.parse().ok()?,
        parents: parents.split_whitespace().map(String::from).collect(),
        subject: excerpt(subject, 200),
        author: excerpt(author, 100),
        committed_at: chrono::DateTime::from_timestamp(seconds, 0)?,
        position: None,
    })
}

fn command(git_dir: &Path, access: Option<&GitAccess>) -> Command {
    // A trial host on this machine does not hold git back.
    let mut git = Command::new("nice");
    git.args(["-n", "19", "git", "-c", "pack.threads=1"]);
    git.env("GIT_DIR", git_dir)
        .env("LC_ALL", "C")
        .envs(UNATTENDED)
        .envs(access.map(GitAccess::environment).unwrap_or_default());
    git
}

async fn run(mut git: Command, arguments: &[&str]) -> Result<Output> {
    git.args(arguments).stdin(Stdio::null());
    // Not killed when a caller hangs up: git would leave its lock files behind.
    let child = git.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn()?;
    let pid = child.id().and_then(|pid| rustix::process::Pid::from_raw(pid as i32));
    let Ok(output) = tokio::time::timeout(GIT_PATIENCE, child.wait_with_output()).await else {
        pid.map(|pid| rustix::process::kill_process(pid, rustix::process::Signal::TERM));
        return Err(AppError::new(StatusCode::GATEWAY_TIMEOUT, format!("git {} timed out", arguments[0])));
    };
    Ok(output?)
}
