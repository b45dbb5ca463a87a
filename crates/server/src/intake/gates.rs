//! Whose gate judges a request: the default branch's, or a tracked branch's.

use std::sync::Arc;

use pacegate_lab::forge::queued_for;
use pacegate_plan::git::Sha;

use super::policy::Policy;
use super::{Ask, Intake};
use crate::error::Result;

impl Intake {
    /// A branch that is not tracked has the default branch's. A merge queue's has that of the one that it goes into.
    pub(crate) async fn policy_of(&self, branch: &str) -> Result<Arc<Policy>> {
        let name = queued_for(branch).unwrap_or(branch);
        let Some((branch, policy)) = self.tracked.iter().find(|(it, _)| it.name.as_str() == name) else {
            return Ok(self.default_policy.clone());
        };
        let read = || async {
            Policy::read(&self.mirror, Some(branch.clone()), branch.tip.clone()).await.map(Arc::new)
        };
        policy.get_or_try_init(read).await.cloned()
    }

    /// Of the branch that `git_ref` names. For a tag or a commit's id, of the tracked branch that has the commit, unless
    /// the default branch has it too. Of several, the one that was tracked first.
    pub(crate) async fn policy_at(&self, git_ref: &str, sha: &Sha) -> Result<Arc<Policy>> {
        if self.tracked.is_empty() {
            return Ok(self.default_policy.clone());
        }
        let name = git_ref.split(['~', '^']).next().unwrap_or(git_ref);
        if let Some(branch) = name.strip_prefix("refs/heads/") {
            return self.policy_of(branch).await;
        }
        if !name.starts_with("refs/") && name.parse::<Sha>().is_err() && self.mirror.has_branch(name).await? {
            return self.policy_of(name).await;
        }
        let tracked = self.tracked.iter().map(|(branch, _)| branch.name.as_str());
        let names = Vec::from_iter([self.default_branch.as_str()].into_iter().chain(tracked));
        let holder = self.mirror.first_branch_with(sha, &names).await?;
        self.policy_of(holder.unwrap_or(self.default_branch.as_str())).await
    }

    pub(super) async fn policy_for(&self, ask: &Ask, sha: &Sha) -> Result<Arc<Policy>> {
        match &ask.branch {
            Some(branch) => self.policy_of(branch).await,
            // Where its commit lies is up to its author, who must not choose the gate.
            None if ask.request.pull_request.is_some() => Ok(self.default_policy.clone()),
            None => self.policy_at(&ask.request.git_ref, sha).await,
        }
    }
}
