//! What a mirror says of refs, history and changes.

use pacegate_api::Commit;
use pacegate_frames::text::{excerpt, is_contained_path};
use pacegate_lab::trigger::Trigger;
use pacegate_plan::git::{Revision, Sha};

use super::Mirror;
use crate::error::{AppError, Result};

/// Keeps a command line short.
const MAX_FILES_ASKED: usize = 300;

pub(crate) enum Changes<'a> {
    Between(&'a Sha, &'a Sha),
    /// What the second commit changes since it left the first one's history.
    SinceBranching(&'a Sha, &'a Sha),
}

impl Mirror {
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

    pub(super) async fn try_resolve(&self, revision: &str) -> Result<Option<Sha>> {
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

    pub(crate) async fn is_on_a_branch(&self, sha: &Sha) -> Result<bool> {
        Ok(!self
            .run(&["for-each-ref", "--count=1", "--contains", sha.as_str(), "refs/heads"])
            .await?
            .stdout
            .is_empty())
    }

    /// Each branch and its tip, the one with the newest commit first.
    pub(crate) async fn heads(&self) -> Result<Vec<(Revision, Sha)>> {
        let format = "--format=%(objectname) %(refname:lstrip=2)";
        let listing = self.git(&["for-each-ref", "--sort=-committerdate", format, "refs/heads"]).await?;
        let head = |line: &str| {
            let (tip, name) = line.split_once(' ')?;
            // Parsing trims a name, which could make it another branch's.
            Some((name.parse::<Revision>().ok().filter(|it| it.as_str() == name)?, tip.parse().ok()?))
        };
        Ok(listing.lines().filter_map(head).collect())
    }

    pub(crate) async fn has_branch(&self, name: &str) -> Result<bool> {
        Ok(self.try_resolve(&format!("refs/heads/{name}")).await?.is_some())
    }

    /// The first of these branches that has the commit.
    pub(crate) async fn first_branch_with<'a>(
        &self,
        sha: &Sha,
        names: &[&'a str],
    ) -> Result<Option<&'a str>> {
        let refs = Vec::from_iter(names.iter().map(|name| format!("refs/heads/{name}")));
        let mut arguments = vec!["for-each-ref", "--format=%(refname:lstrip=2)", "--contains", sha.as_str()];
        arguments.extend(refs.iter().map(String::as_str));
        let listing = self.git(&arguments).await?;
        Ok(names.iter().copied().find(|&name| listing.lines().any(|line| line == name)))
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

    /// Those of `files` that differ between two commits. Nothing, if git cannot tell, as for a fork's commit.
    pub(crate) async fn changed_among(
        &self,
        [old, new]: [&Sha; 2],
        files: &[String],
    ) -> Result<Option<Vec<String>>> {
        let files = files.iter().filter(|file| is_contained_path(file)).take(MAX_FILES_ASKED);
        let patterns: Vec<String> = files.map(|file| format!(":(literal){file}")).collect();
        if patterns.is_empty() {
            return Ok(Some(Vec::new()));
        }
        let mut arguments = vec!["diff-tree", "-r", "--name-only", "-z", old.as_str(), new.as_str(), "--"];
        arguments.extend(patterns.iter().map(String::as_str));
        let diff = self.run(&arguments).await?;
        let listing = String::from_utf8_lossy(&diff.stdout);
        let is_asked = |file: &&str| patterns.contains(&format!(":(literal){file}"));
        Ok(diff.status.success().then(|| listing.split('\0').filter(is_asked).map(String::from).collect()))
    }

    pub(crate) async fn resolve_optional(&self, revision: Option<&Revision>) -> Result<Option<Sha>> {
        match revision {
            Some(revision) => self.resolve(revision).await.map(Some),
            None => Ok(None),
        }
    }

    pub(crate) async fn commit(&self, sha: &Sha) -> Result<Commit> {
        Ok(self.line(sha, None, Some(1)).await?.remove(0))
    }

    /// As [`Self::merge_base`], but commits without one are refused.
    pub(crate) async fn shared_ancestor(&self, one: &Sha, other: &Sha) -> Result<Sha> {
        let unrelated =
            || format!("{} and {} are unrelated: they share no history", one.short(), other.short());
        self.merge_base(one, other).await?.ok_or_else(|| AppError::invalid(unrelated()))
    }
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
