//! The gate that a branch sets: its tip's configuration.

use pacegate_api::Branch;
use pacegate_plan::config::Config;
use pacegate_plan::git::Sha;
use pacegate_plan::plan::{Selection, resolve, targets_of};

use crate::error::{AppError, Result};
use crate::mirror::Mirror;

pub(crate) struct Policy {
    /// Nothing for the default branch.
    pub branch: Option<Branch>,
    pub sha: Sha,
    pub(super) file: Result<Option<String>, String>,
    pub(super) config: Result<Option<Config>, String>,
}

impl Policy {
    /// A broken file is no error yet, since it stops only what this gate judges.
    pub(super) async fn read(mirror: &Mirror, branch: Option<Branch>, sha: Sha) -> Result<Self> {
        let file = mirror.config(&sha).await?;
        let config = parse(&file).map_err(|problem| {
            let whose =
                branch.as_ref().map_or("the default branch".to_owned(), |it| format!("`{}`", it.name));
            format!("{whose}, which sets the gate, is broken at {}: {problem}", sha.short())
        });
        Ok(Self { branch, sha, file, config })
    }

    pub(crate) fn branch_name(&self) -> Option<String> {
        self.branch.as_ref().map(|branch| branch.name.to_string())
    }

    /// The configuration, if there is one. A broken one is an error.
    pub(crate) fn text(&self) -> Result<Option<String>> {
        self.config.as_ref().map_err(AppError::invalid)?;
        self.file.clone().map_err(AppError::invalid)
    }

    /// The targets and the part of the matrix that the branch itself would have for `selection`.
    pub(crate) fn usual_checks(&self, selection: &Selection) -> Vec<(String, Option<String>)> {
        let config = self.config.as_ref().ok().and_then(Option::as_ref);
        match config.and_then(|config| resolve(Some(config), config, selection).ok()) {
            Some(usual) => usual.targets.into_iter().map(|target| (target.name, usual.plan.part())).collect(),
            None => {
                let part = selection.narrows_matrix().then(String::new);
                targets_of(&Config::default()).into_iter().map(|target| (target.name, part.clone())).collect()
            }
        }
    }
}

pub(super) fn parse(file: &Result<Option<String>, String>) -> Result<Option<Config>, String> {
    file.as_ref()?.as_deref().map(Config::parse).transpose()
}

pub(super) fn target_names(config: &Config) -> Vec<String> {
    targets_of(config).into_iter().map(|target| target.name).collect()
}
