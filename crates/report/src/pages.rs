//! The data of each page.

mod github;
mod growth;
mod hosts;
mod metrics;
mod operations;
mod regressions;
mod uploads;
mod viewer;

use askama::Template;
pub use github::{AppReview, DeliveryList, GitHubPage};
pub use growth::Growth;
pub use hosts::{Fleet, HostPage};
pub use metrics::MetricMenu;
pub use operations::{AuditPage, StoragePage};
use pacegate_api::{
    Artifact, Branch, BranchStanding, Delivery, DeliveryState, Health, Host, Job, JobFilter, JobLog,
    JobState, Keeping, Project, Regression, Run, ShaOrigin, StoredMute, StoredTrigger, StoredWaiver, Trend,
};
use pacegate_frames::outcome::JobOutcome;
pub use regressions::{BisectionPage, ComparePage, RegressionList, RegressionPage, Section};
pub use uploads::{UploadList, UploadPage};
pub use viewer::{LiveGame, ViewerPage, ViewerProblem};

use pacegate_frames::text;
use pacegate_hardware::timeline::Clock;

use crate::charts::{FrameChart, TimelineChart, TrendChart};
use crate::gallery::Gallery;
use crate::profiler::Profiler;
use crate::words;

const FILTERS: [&str; 4] = ["scenario", "preset", "host", "branch"];

/// What the visitor can reach.
#[derive(Default)]
pub struct Nav {
    pub signed_in: bool,
    /// Hosts and deliveries, besides their projects.
    pub sees_lab: bool,
    /// The page leaves out logs, files and paths.
    pub is_public: bool,
    /// Only an admin has one. Each form that changes something carries it.
    pub form_token: Option<String>,
    /// The same, for a submitter, who may upload captures and triage regressions.
    pub submitter_token: Option<String>,
}

#[derive(Template)]
#[template(path = "overview.html")]
pub struct Overview {
    pub nav: Nav,
    pub projects: Vec<BranchStatus>,
    /// The new ones, as on a project's page.
    pub regressions: Vec<Regression>,
    pub running: usize,
    pub queued: usize,
    pub open_jobs: Vec<Job>,
    pub finished_jobs: Vec<Job>,
    pub hosts: Vec<Host>,
    pub deliveries: Vec<Delivery>,
}

pub struct BranchStatus {
    pub project: Project,
    /// Where the default branch stands, for each target.
    pub jobs: Vec<Job>,
    pub tracked: Vec<BranchStanding>,
    /// The most urgent one, if it has any.
    pub trends: Vec<Trend>,
}

#[derive(Template)]
#[template(path = "project.html")]
pub struct ProjectPage {
    pub nav: Nav,
    pub project: Project,
    /// The one that is shown, if it is or was tracked.
    pub branch: Option<Branch>,
    pub tracked: Vec<Branch>,
    pub status: Vec<Job>,
    pub menu: MetricMenu,
    pub trends: Vec<Trend>,
    pub commits_per_page: u32,
    pub before: Option<i32>,
    /// Scenario, preset, host and branch. An empty one filters nothing.
    pub filters: [String; 4],
    /// For the first three.
    pub choices: [Vec<String>; 3],
    pub mutes: Vec<StoredMute>,
    pub regressions: Vec<Regression>,
    pub triggers: Vec<StoredTrigger>,
    pub waivers: Vec<StoredWaiver>,
    pub today: chrono::NaiveDate,
    pub jobs: Vec<Job>,
    pub has_uploads: bool,
}

#[derive(Template)]
#[template(path = "jobs.html")]
pub struct JobList {
    pub nav: Nav,
    pub filter: JobFilter,
    pub jobs: Vec<Job>,
    pub older_query: Option<String>,
}

#[derive(Template)]
#[template(path = "job.html")]
pub struct JobPage {
    pub nav: Nav,
    pub job: Job,
    pub log: JobLog,
    pub artifacts: Vec<Artifact>,
}

#[derive(Template)]
#[template(path = "run.html")]
pub struct RunPage {
    pub nav: Nav,
    pub run: Run,
    pub keeping: Keeping,
    pub gallery: Gallery,
    /// It is `None` if the run left no capture that can be read.
    pub profiler: Option<Profiler>,
    pub artifacts: Vec<Artifact>,
    /// From the job's traced run, if this one failed for asset work.
    pub creation_sites: Option<String>,
}

#[derive(Template)]
#[template(path = "login_link.html")]
pub struct LoginLink<'a> {
    pub nav: Nav,
    pub code: &'a str,
    pub role: pacegate_api::Role,
    pub next: &'a str,
}

#[derive(Template)]
#[template(path = "login.html")]
pub struct Login<'a> {
    pub nav: Nav,
    pub next: &'a str,
    pub problem: Option<&'a str>,
    /// Where signing in with GitHub begins, if the lab offers it.
    pub through_github: Option<String>,
}

#[derive(Template)]
#[template(path = "problem.html")]
pub struct Problem<'a> {
    pub nav: Nav,
    pub title: &'a str,
    pub message: &'a str,
}

impl Overview {
    fn red_count(&self) -> usize {
        self.projects.iter().filter(|project| project.is_red()).count()
    }

    fn red_first(&self) -> Vec<&BranchStatus> {
        let mut projects: Vec<_> = self.projects.iter().collect();
        projects.sort_by_key(|project| !project.is_red());
        projects
    }

    fn measured_count(&self) -> usize {
        self.projects.iter().filter(|project| project.all_jobs().next().is_some()).count()
    }

    fn ready_count(&self) -> usize {
        self.hosts.iter().filter(|host| host.health == Health::Qualified).count()
    }

    /// The newest delivery that went wrong, unless a later one made jobs. Any that is signed right
    /// clears a wrong signature.
    fn troubled_delivery(&self) -> Option<&Delivery> {
        let mut since_success =
            self.deliveries.iter().take_while(|delivery| delivery.state != DeliveryState::Accepted);
        let refused = self.deliveries.first().filter(|newest| newest.state == DeliveryState::Refused);
        refused.or_else(|| since_success.find(|delivery| delivery.state == DeliveryState::Rejected))
    }
}

impl BranchStatus {
    fn all_jobs(&self) -> impl Iterator<Item = &Job> {
        self.jobs.iter().chain(self.tracked.iter().flat_map(|branch| &branch.jobs))
    }

    fn is_red(&self) -> bool {
        self.all_jobs().any(|job| job.outcome != Some(JobOutcome::Pass))
    }

    fn chart(&self) -> Option<TrendChart<'_>> {
        self.trends.first().map(TrendChart::new)
    }
}

impl ProjectPage {
    /// The branch whose gate, status and regressions are shown.
    fn gate(&self) -> &str {
        self.branch.as_ref().map_or(&self.project.default_branch, |branch| &branch.name).as_str()
    }

    /// The branches that have a gate, or none if only the default one has.
    fn gates(&self) -> Vec<&str> {
        let mut names = Vec::from_iter(self.tracked.iter().map(|branch| branch.name.as_str()));
        names.sort_unstable();
        if !names.is_empty() || self.branch.is_some() {
            names.insert(0, self.project.default_branch.as_str());
        }
        names
    }

    fn charts(&self) -> Vec<TrendChart<'_>> {
        self.trends.iter().map(TrendChart::new).collect()
    }

    /// The first position shown, if the page is full and older commits may have been measured.
    fn older_before(&self) -> Option<i32> {
        let positions: std::collections::BTreeSet<i32> =
            self.trends.iter().flat_map(|trend| &trend.points).map(|point| point.position).collect();
        let is_thinned = self.trends.iter().any(|trend| trend.thinned.is_some());
        positions.first().copied().filter(|_| is_thinned || positions.len() >= self.commits_per_page as usize)
    }

    fn selects(&self) -> Vec<(&str, &String, &Vec<String>)> {
        (0..self.choices.len())
            .map(|place| (FILTERS[place], &self.filters[place], &self.choices[place]))
            .collect()
    }

    /// The filters, to add to a link's query.
    fn kept(&self) -> String {
        let given: Vec<_> = FILTERS.iter().zip(&self.filters).filter(|it| !it.1.is_empty()).collect();
        serde_urlencoded::to_string(given)
            .ok()
            .filter(|it| !it.is_empty())
            .map_or(String::new(), |it| format!("&{it}"))
    }

    /// The same with the commits that are shown.
    fn kept_with_commits(&self) -> String {
        let before = self.before.map(|before| format!("&before={before}")).unwrap_or_default();
        format!("{before}&commits={}{}", self.commits_per_page, self.kept())
    }
}

impl RunPage {
    fn chart(&self) -> Option<FrameChart> {
        FrameChart::new(&self.run.envelope, &self.run.verdict, 0.0)
    }

    fn disturbed(&self) -> Vec<(f64, f64)> {
        self.host_chart().map(|chart| chart.bands).unwrap_or_default()
    }

    fn host_chart(&self) -> Option<TimelineChart> {
        let envelope = &self.run.envelope;
        TimelineChart::new(
            self.run.record.timeline.as_ref()?,
            (!envelope.peaks.is_empty()).then_some(envelope.seconds),
        )
    }
}
