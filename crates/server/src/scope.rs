//! Reading and changing for someone who may see only some projects. What they may not see does not exist.

use axum::extract::FromRequestParts;
use axum::http::StatusCode;
use axum::http::request::Parts;
use pacegate_api::{
    Artifact, Bisection, Job, JobFilter, Project, Regression, RegressionFilter, Role, Run, UploadedRun,
};
use pacegate_store::tokens::Bearer;
use pacegate_store::{artifacts, bisections, jobs, projects, regressions, runs, uploads};

use crate::error::{AppError, Result};
use crate::studies::StoredRun;
use crate::{App, auth, outlook};

/// A handler that takes this must read projects, jobs and runs through it.
pub(crate) struct ProjectReader {
    pub bearer: Option<Bearer>,
    only: Option<Vec<String>>,
    app: App,
}

/// A handler that takes this must find what it changes through `own`.
pub(crate) struct Submitter {
    pub name: String,
    pub own: ProjectReader,
}

impl FromRequestParts<App> for ProjectReader {
    type Rejection = AppError;

    async fn from_request_parts(parts: &mut Parts, app: &App) -> Result<Self> {
        let bearer = auth::any_reader(parts, app).await?;
        let only = bearer.as_ref().and_then(|bearer| bearer.projects.clone()).filter(|_| !app.public_read);
        Ok(Self { bearer, only, app: app.clone() })
    }
}

impl FromRequestParts<App> for Submitter {
    type Rejection = AppError;

    async fn from_request_parts(parts: &mut Parts, app: &App) -> Result<Self> {
        Ok(Self::of(auth::require(Role::Submitter, auth::usable_credential(parts), app).await?, app))
    }
}

impl Submitter {
    /// Public reading widens no scope here.
    pub(crate) fn of(bearer: Bearer, app: &App) -> Self {
        let (name, only) = (bearer.name.clone(), bearer.projects.clone());
        Self { name, own: ProjectReader { bearer: Some(bearer), only, app: app.clone() } }
    }
}

impl ProjectReader {
    /// Nothing for someone who may see them all.
    pub(crate) fn only(&self) -> Option<&[String]> {
        self.only.as_deref()
    }

    pub(crate) fn sees(&self, project: &str) -> bool {
        self.only().is_none_or(|projects| projects.iter().any(|own| own == project))
    }

    /// What belongs to no project belongs to the whole lab.
    fn sees_what_is_of(&self, project: Option<&str>) -> bool {
        project.map_or(self.only().is_none(), |project| self.sees(project))
    }

    pub(crate) async fn projects(&self) -> Result<Vec<Project>> {
        Ok(projects::list(&self.app.db)
            .await?
            .into_iter()
            .filter(|project| self.sees(&project.name))
            .collect())
    }

    pub(crate) async fn project(&self, name: &str) -> Result<Project> {
        Ok(projects::find(&self.projects().await?, name)?)
    }

    /// With their outlooks.
    pub(crate) async fn jobs(&self, filter: &JobFilter) -> Result<Vec<Job>> {
        outlook::added_to(&self.app, jobs::list(&self.app.db, filter, self.only()).await?).await
    }

    /// Without its outlook, which takes reading every host and the whole queue.
    pub(crate) async fn job(&self, id: i64) -> Result<Job> {
        let job = jobs::load(&self.app.db, &[id]).await?.pop().filter(|job| self.sees(&job.project));
        job.ok_or_else(|| missing("job", id))
    }

    pub(crate) async fn run(&self, id: i64) -> Result<Run> {
        Some(runs::get(&self.app.db, id).await?)
            .filter(|run| self.sees(&run.project))
            .ok_or_else(|| missing("run", id))
    }

    pub(crate) async fn regressions(&self, filter: &RegressionFilter) -> Result<Vec<Regression>> {
        if let Some(name) = &filter.project {
            self.project(name).await?;
        }
        Ok(regressions::list(&self.app.db, filter, self.only()).await?)
    }

    pub(crate) async fn regression(&self, id: i64) -> Result<Regression> {
        Some(regressions::get(&self.app.db, id).await?)
            .filter(|it| self.sees(&it.project))
            .ok_or_else(|| missing("regression", id))
    }

    pub(crate) async fn bisection(&self, id: i64) -> Result<Bisection> {
        Some(bisections::get(&self.app.db, id).await?)
            .filter(|it| self.sees(&it.project))
            .ok_or_else(|| missing("bisection", id))
    }

    pub(crate) async fn upload(&self, id: i64) -> Result<UploadedRun> {
        let found = uploads::get(&self.app.db, id).await?;
        found
            .filter(|run| self.sees_what_is_of(run.upload.project.as_deref()))
            .ok_or_else(|| missing("upload", id))
    }

    /// Measured and uploaded runs share one sequence of ids.
    pub(crate) async fn any_run(&self, id: i64) -> Result<StoredRun> {
        match self.upload(id).await {
            Err(error) if error.status == StatusCode::NOT_FOUND => Ok(StoredRun::from(&self.run(id).await?)),
            found => Ok(StoredRun::from(&found?)),
        }
    }

    pub(crate) async fn artifact(&self, id: i64) -> Result<Artifact> {
        let found = artifacts::get(&self.app.db, id)
            .await?
            .filter(|(_, project)| self.sees_what_is_of(project.as_deref()));
        Ok(found.ok_or_else(|| missing("artifact", id))?.0)
    }
}

fn missing(kind: &str, id: i64) -> AppError {
    AppError::new(StatusCode::NOT_FOUND, format!("there is no {kind} {id}"))
}
