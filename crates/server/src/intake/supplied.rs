//! Decides whether a job measures a supplied build, and which.

pub(crate) mod paths;

use pacegate_api::{BuildId, BuildOrigin, Project, Purpose, RequestSource, Side};
use pacegate_lab::merge::Gate;
use pacegate_plan::git::Sha;
use pacegate_store::PgPool;
use pacegate_store::builds::supplied;
use pacegate_store::jobs::requests::{BrokenConfig, Errand, NewRequest};

use super::{Ask, Intake};
use crate::error::{AppError, ErrorKind, Result};

#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum WantedBuild {
    /// Ours, or the commit's newest supplied one if the project's builds come from outside.
    Usual,
    /// That of an earlier job, which is measured again.
    Supplied(BuildId),
    /// The request brings its own, which gets its id when the request is stored.
    Enclosed,
}

/// One project's supplied builds.
pub(super) struct SuppliedBuilds {
    pub db: PgPool,
    pub project: Project,
}

impl SuppliedBuilds {
    /// The build that the plan of `sha` names. Every job's plan passes through here.
    pub(super) async fn choose(&self, ask: &Ask, sha: &Sha) -> Result<Option<BuildId>> {
        match ask.build {
            WantedBuild::Usual if self.project.builds == BuildOrigin::Outside => {
                self.newest(ask, sha).await.map(Some)
            }
            WantedBuild::Usual | WantedBuild::Enclosed => Ok(None),
            WantedBuild::Supplied(id) if self.stored(sha).await?.contains(&id) => Ok(Some(id)),
            WantedBuild::Supplied(_) => Err(AppError::invalid(format!(
                "the build that was supplied for commit {} is no longer stored; supply it again",
                sha.short()
            ))),
        }
    }

    /// A push or a pull request is heard of before its pipeline has built it, so its delivery waits for the build.
    async fn newest(&self, ask: &Ask, sha: &Sha) -> Result<BuildId> {
        let mut stored = self.stored(sha).await?;
        // A comparison that gates a merge must follow its check to each newer build.
        let is_merging =
            ask.request.pull_request.is_some() || ask.request.source == RequestSource::MergeGroup;
        let waits = stored.is_empty() || is_merging;
        if let Some(delivery_id) = ask.delivery_id.filter(|_| waits) {
            supplied::await_next(&self.db, self.project.id, sha, delivery_id).await?;
            // One that has come in between has found nobody waiting.
            stored = self.stored(sha).await?;
        }
        let (name, sha) = (&self.project.name, sha.short());
        let problem = match ask.delivery_id {
            Some(_) => format!("it waits for a build of commit {sha} to be supplied"),
            None => format!(
                "the builds of `{name}` come from outside, and none of commit {sha} is stored; \
                 `pacegate submit {name} --ref {sha} --build PATH` supplies one"
            ),
        };
        stored.first().copied().ok_or_else(|| AppError::new(ErrorKind::NoBuild, problem))
    }

    async fn stored(&self, sha: &Sha) -> Result<Vec<BuildId>> {
        Ok(supplied::of_commit(&self.db, self.project.id, sha).await?)
    }
}

impl Intake {
    /// Whether the default branch or a tracked one has the commit.
    pub(crate) async fn has_landed_anywhere(&self, sha: &Sha) -> Result<bool> {
        let tracked = self.tracked.iter().map(|(branch, _)| branch.name.as_str());
        let names = Vec::from_iter(tracked.chain([self.default_branch.as_str()]));
        Ok(self.mirror.first_branch_with(sha, &names).await?.is_some())
    }

    /// For a comparison that could not be planned. Where it gates a merge and only lacks its baseline's build, it gets a
    /// job that ends at once, or the check would pass on its budgets alone. The build's arrival replaces that job.
    pub(super) async fn unanswered(
        &self,
        ask: &Ask,
        sha: &Sha,
        base: &Sha,
        error: AppError,
    ) -> Result<NewRequest> {
        if error.kind != ErrorKind::NoBuild || self.supplied.project.gate == Gate::Budgets {
            return Err(error);
        }
        let (request, baseline) = (self.plan(ask, sha).await?, Some(self.mirror.commit(base).await?));
        Ok(NewRequest {
            work: Err(BrokenConfig { side: Side::Baseline, message: error.message, text: None }),
            errand: Errand { purpose: Purpose::Compare, baseline, ..Errand::default() },
            ..request
        })
    }
}
