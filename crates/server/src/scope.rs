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
use crate::visibility::{Audience, Shown, Sight};
use crate::{App, auth, outlook};

/// A handler that takes this must read projects, jobs and runs through it, and pass whatever else it shows
/// through `sight`.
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
    pub(crate) fn of(bearer: Bearer, app: &App) -> Self {
        Self { name: bearer.name.clone(), own: ProjectReader::of(bearer, app) }
    }
}

impl ProjectReader {
    /// Public reading widens no scope here.
    pub(crate) fn of(bearer: Bearer, app: &App) -> Self {
        Self { only: bearer.projects.clone(), bearer: Some(bearer), app: app.clone() }
    }

    /// Of one project, or else of what belongs to the whole lab.
    pub(crate) fn sight<'a>(&self, project: impl Into<Option<&'a str>>) -> Sight {
        let project = project.into();
        let audience = match self.bearer.as_ref().map(|bearer| &bearer.projects) {
            Some(None) => Audience::Lab,
            Some(Some(own)) if own.iter().any(|own| Some(own.as_str()) == project) => Audience::Project,
            _ => Audience::Public,
        };
        Sight { audience, admins: self.bearer.as_ref().map_or(Vec::new(), |bearer| bearer.admins.clone()) }
    }

    /// `project` says whose it is.
    pub(crate) fn show<T: Shown>(&self, value: T, project: fn(&T) -> Option<&str>) -> T {
        self.sight(project(&value)).show(value)
    }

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
        self.show_jobs(jobs::list(&self.app.db, filter, self.only()).await?).await
    }

    /// For jobs that the reader is known to see. It adds their outlooks.
    pub(crate) async fn show_jobs(&self, jobs: Vec<Job>) -> Result<Vec<Job>> {
        let jobs = jobs.into_iter().map(|job| self.show(job, |job| Some(&job.project))).collect();
        outlook::added_to(&self.app, jobs, self).await
    }

    /// Without its outlook, which takes reading every host and the whole queue.
    pub(crate) async fn job(&self, id: i64) -> Result<Job> {
        let job = jobs::load(&self.app.db, &[id]).await?.pop().filter(|job| self.sees(&job.project));
        Ok(self.show(job.ok_or_else(|| missing("job", id))?, |job| Some(&job.project)))
    }

    pub(crate) async fn job_with_outlook(&self, id: i64) -> Result<Job> {
        Ok(outlook::added_to(&self.app, vec![self.job(id).await?], self).await?.remove(0))
    }

    pub(crate) async fn run(&self, id: i64) -> Result<Run> {
        Ok(self.show(self.whole_run(id).await?, |run| Some(&run.project)))
    }

    async fn whole_run(&self, id: i64) -> Result<Run> {
        Some(runs::get(&self.app.db, id).await?)
            .filter(|run| self.sees(&run.project))
            .ok_or_else(|| missing("run", id))
    }

    pub(crate) async fn regressions(&self, filter: &RegressionFilter) -> Result<Vec<Regression>> {
        if let Some(name) = &filter.project {
            self.project(name).await?;
        }
        let found = regressions::list(&self.app.db, filter, self.only()).await?;
        Ok(found.into_iter().map(|it| self.show(it, |it| Some(&it.project))).collect())
    }

    pub(crate) async fn regression(&self, id: i64) -> Result<Regression> {
        Some(regressions::get(&self.app.db, id).await?)
            .filter(|it| self.sees(&it.project))
            .map(|it| self.show(it, |it| Some(&it.project)))
            .ok_or_else(|| missing("regression", id))
    }

    pub(crate) async fn bisection(&self, id: i64) -> Result<Bisection> {
        Some(bisections::get(&self.app.db, id).await?)
            .filter(|it| self.sees(&it.project))
            .map(|it| self.show(it, |it| Some(&it.project)))
            .ok_or_else(|| missing("bisection", id))
    }

    pub(crate) async fn bisections(&self) -> Result<Vec<Bisection>> {
        let found = bisections::list(&self.app.db, self.only()).await?;
        Ok(found.into_iter().map(|it| self.show(it, |it| Some(&it.project))).collect())
    }

    pub(crate) async fn upload(&self, id: i64) -> Result<UploadedRun> {
        Ok(self.show(self.whole_upload(id).await?, |run| run.upload.project.as_deref()))
    }

    async fn whole_upload(&self, id: i64) -> Result<UploadedRun> {
        let found = uploads::get(&self.app.db, id).await?;
        found
            .filter(|run| self.sees_what_is_of(run.upload.project.as_deref()))
            .ok_or_else(|| missing("upload", id))
    }

    /// Measured and uploaded runs share one sequence of ids.
    pub(crate) async fn any_run(&self, id: i64) -> Result<StoredRun> {
        Ok(self.studied_run(id).await?.0)
    }

    /// The run is whole, since what is made from it is kept for everyone. The answer must pass through the sight.
    pub(crate) async fn studied_run(&self, id: i64) -> Result<(StoredRun, Sight)> {
        match self.whole_upload(id).await {
            Err(error) if error.status == StatusCode::NOT_FOUND => {
                self.whole_run(id).await.map(|run| ((&run).into(), self.sight(&*run.project)))
            }
            found => found.map(|run| ((&run).into(), self.sight(run.upload.project.as_deref()))),
        }
    }

    /// Of a job that has been found. None for the public, since even a file's name is the game's to choose.
    pub(crate) async fn artifacts(&self, project: &str, job_id: i64) -> Result<Vec<Artifact>> {
        let is_public = self.sight(project).is_public();
        Ok(if is_public { Vec::new() } else { artifacts::of_job(&self.app.db, job_id).await? })
    }

    pub(crate) async fn artifact(&self, id: i64) -> Result<Artifact> {
        let found = artifacts::get(&self.app.db, id)
            .await?
            .filter(|(_, project)| self.sees_what_is_of(project.as_deref()));
        let (artifact, project) = found.ok_or_else(|| missing("artifact", id))?;
        self.sight(project.as_deref()).require_sign_in().map(|()| artifact)
    }
}

fn missing(kind: &str, id: i64) -> AppError {
    AppError::new(StatusCode::NOT_FOUND, format!("there is no {kind} {id}"))
}
