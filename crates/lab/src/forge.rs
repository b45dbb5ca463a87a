//! What happens in a repository, in the same terms whichever forge or poll told of it.

use std::collections::BTreeMap;

use chrono::{DateTime, Utc};
use pacegate_plan::git::Sha;
use serde::{Deserialize, Serialize};

/// What git puts for the commit of a branch that does not exist.
pub const NO_COMMIT: &str = "0000000000000000000000000000000000000000";

/// Each branch's commit, by its name without `refs/heads/`.
pub type Tips = BTreeMap<String, Sha>;

/// GitHub and GitLab give these fields the same names.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Push {
    #[serde(rename = "ref")]
    pub git_ref: String,
    pub before: Sha,
    pub after: Sha,
}

/// GitLab calls it a merge request.
#[derive(Debug, Clone, PartialEq)]
pub struct PullRequest {
    pub number: i32,
    pub head: Sha,
    /// The forge's own ref for its head.
    pub git_ref: String,
    /// The branch that it goes into, and that branch's commit if the forge says.
    pub into: String,
    pub base: Option<Sha>,
    pub updated_at: DateTime<Utc>,
    pub is_open: bool,
    pub is_draft: bool,
    pub is_from_fork: bool,
}

/// What is kept of one. Only GitLab's have their branches, and a fork's has no source.
#[derive(Debug, Clone)]
pub struct KnownPullRequest {
    pub number: i32,
    pub source_branch: Option<String>,
    pub target_branch: String,
}

/// A commit that a merge queue has made of pull requests, and lands once its checks have passed.
#[derive(Debug, Clone, PartialEq)]
pub struct MergeGroup {
    pub head: Sha,
    /// The queue's own branch.
    pub git_ref: String,
    pub into: String,
    /// It has landed, or has been taken out of the queue.
    pub is_gone: bool,
}

impl Push {
    /// Nothing for a tag.
    pub fn branch(&self) -> Option<&str> {
        self.git_ref.strip_prefix("refs/heads/")
    }

    pub fn is_deletion(&self) -> bool {
        self.after.as_str() == NO_COMMIT
    }

    /// A merge queue makes and deletes a branch for each group, so its pushes say all that its own events do.
    pub fn merge_group(&self) -> Option<MergeGroup> {
        let (into, is_gone) = (queued_for(&self.git_ref)?.to_owned(), self.is_deletion());
        let head = if is_gone { &self.before } else { &self.after };
        Some(MergeGroup { head: head.clone(), git_ref: self.git_ref.clone(), into, is_gone })
    }
}

/// The branch that a merge queue's own is about to be merged into.
pub fn queued_for(git_ref: &str) -> Option<&str> {
    Some(git_ref.trim_start_matches("refs/heads/").strip_prefix("gh-readonly-queue/")?.rsplit_once("/pr-")?.0)
}

/// One for each branch that is new or has moved, whether forwards or by force.
pub fn pushes_between(old: &Tips, new: &Tips) -> Vec<Push> {
    let moved = new.iter().filter(|(branch, tip)| old.get(*branch) != Some(*tip));
    let push = |(branch, tip): (&String, &Sha)| Push {
        git_ref: format!("refs/heads/{branch}"),
        before: old.get(branch).cloned().unwrap_or_else(|| NO_COMMIT.parse().expect("it is a commit id")),
        after: tip.clone(),
    };
    moved.map(push).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each branch is `NAME=DIGIT`.
    fn tips(text: &str) -> Tips {
        let pairs = text.split_whitespace().filter_map(|pair| pair.split_once('='));
        pairs.map(|(name, digit)| (name.to_owned(), digit.repeat(40).parse().unwrap())).collect()
    }

    #[test]
    fn only_branches_that_are_new_or_have_moved_were_pushed_to() {
        let pushes = pushes_between(&tips("main=1 still=2 gone=3"), &tips("main=4 still=2 a/new=1"));
        let told = |push: &Push| format!("{} {} {}", push.git_ref, push.before.short(), push.after.short());
        assert_eq!(
            Vec::from_iter(pushes.iter().map(told)),
            ["refs/heads/a/new 00000000 11111111", "refs/heads/main 11111111 44444444"]
        );
    }

    #[test]
    fn a_queues_branch_names_the_branch_that_it_is_for() {
        assert_eq!(queued_for("refs/heads/gh-readonly-queue/release/pr-1/pr-7-ab12"), Some("release/pr-1"));
        assert_eq!(queued_for("refs/heads/main/pr-7-ab12"), None);
        assert_eq!(queued_for("refs/tags/gh-readonly-queue/main/pr-7-ab12"), None);
    }
}
