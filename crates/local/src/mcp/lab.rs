//! The tools that ask the lab's server. The comments on their fields are what a model reads.

use anyhow::{Error, Result};
use itertools::Itertools;
use pacegate_api::{Client, Host, Job, JobState, JobWait, MetricSummary, Project, Submission, Trend};
use pacegate_frames::metric::Better;
use pacegate_frames::text::{check_name, excerpt, quoted_list};
use pacegate_report::explained;
use rmcp::model::ContentBlock;
use rmcp::schemars::{self, JsonSchema};
use serde::{Deserialize, Serialize};

use super::text;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Trends {
    project: Option<String>,
    /// Such as `interval_p95_ms` (the default), `cpu_headroom`, `memory_peak_mib`, a project's own, or a section's
    /// `SECTION.METRIC`. Without it, the answer also lists the project's metrics.
    metric: Option<String>,
    /// How many measured commits: 10 by default.
    commits: Option<u32>,
    /// Only this scenario.
    scenario: Option<String>,
    /// Only this preset.
    preset: Option<String>,
}

#[derive(Serialize)]
struct TrendQuery {
    metric: Option<String>,
    commits: u32,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Submit {
    project: String,
    /// A branch, tag or commit that the server can fetch. By default, the tip of the default branch.
    #[serde(rename = "ref")]
    git_ref: Option<String>,
    /// By default, all that the project requires. So too for `presets` and `targets`.
    #[serde(default)]
    scenarios: Vec<String>,
    #[serde(default)]
    presets: Vec<String>,
    #[serde(default)]
    targets: Vec<String>,
    repeats: Option<u32>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct ShowJob {
    id: i64,
    /// Hold the answer until the job's next step, for up to 55 s.
    #[serde(default)]
    wait: bool,
}

impl Trends {
    pub(super) fn answer(self, lab: &Client) -> Result<Vec<ContentBlock>> {
        let Some(project) = self.project else {
            let projects: Vec<Project> = lab.get("projects")?;
            return Ok(text(format!("Projects: {}", quoted_list(projects.iter().map(|it| &it.name)))));
        };
        check_name("project", &project).map_err(Error::msg)?;
        let query = TrendQuery { metric: self.metric, commits: self.commits.unwrap_or(10) };
        let trends: Vec<Trend> = lab.query(&format!("projects/{project}/trends"), &query)?;
        let is = |wanted: &Option<String>, name: &str| {
            wanted.as_ref().is_none_or(|it| it.eq_ignore_ascii_case(name))
        };
        let wanted =
            trends.iter().filter(|it| is(&self.scenario, &it.scenario) && is(&self.preset, &it.preset));
        let mut told = wanted.map(tell_trend).join("\n");
        if told.is_empty() {
            return Ok(text("Nothing like that has been measured on the default branch.".to_owned()));
        }
        if query.metric.is_none() {
            told += &tell_metrics(&lab.get::<Vec<MetricSummary>>(&format!("projects/{project}/metrics"))?);
        }
        Ok(text(told))
    }
}

fn tell_metrics(all: &[MetricSummary]) -> String {
    let whole = all.iter().filter(|it| it.metric.section().is_none() && !it.metric.judges_evidence());
    let latest = whole
        .filter_map(|it| Some(format!("`{}` {}", it.metric, it.definition().format(it.latest?))))
        .join(", ");
    let sections =
        all.iter().filter_map(|it| it.metric.section()).dedup().map(|name| format!("`{name}`")).join(", ");
    let mut told = String::new();
    told.extend(
        (!latest.is_empty()).then(|| format!("Each metric's worst run of the newest commit: {latest}.\n")),
    );
    told.extend((!sections.is_empty()).then(|| format!("Sections: {sections}.\n")));
    told
}

fn tell_trend(trend: &Trend) -> String {
    let metric = trend.definition();
    let (sign, is_floor) = (metric.better.sign(), metric.better == Better::Higher);
    let mut told = format!(
        "{} of {} / {} on {}, oldest first.{} Each commit's worst run:\n",
        metric.title,
        trend.scenario,
        trend.preset,
        trend.host,
        if is_floor { " Higher is better." } else { "" }
    );
    let mut series = None;
    for runs in trend.points.chunk_by(|a, b| (a.position, a.series_id) == (b.position, b.series_id)) {
        let Some(worst) = runs.iter().max_by(|a, b| (sign * a.value).total_cmp(&(sign * b.value))) else {
            continue;
        };
        if series.replace(worst.series_id).is_some_and(|before| before != worst.series_id) {
            told += "  The host or the workload changed here. Values do not compare across this line.\n";
        }
        let stretch =
            trend.stretches.iter().find(|it| (it.series_id, it.first) == (worst.series_id, worst.position));
        if let Some((from, to)) = stretch.and_then(|it| it.changed_from.zip(Some(it.typical))) {
            told += &format!(
                "  The level changes here, from {} to {}.\n",
                metric.format(from),
                metric.format(to)
            );
        }
        let name = if is_floor { "budget at least" } else { "budget" };
        let budget = worst.budget.map(|budget| format!(" ({name} {})", metric.format(budget)));
        told += &format!(
            "  {} {}{}, {}, run:{} `{}`\n",
            worst.sha.short(),
            metric.format(worst.value),
            budget.unwrap_or_default(),
            worst.outcome,
            worst.run_id,
            excerpt(&worst.subject, 50)
        );
    }
    told
}

pub(super) fn hosts(lab: &Client) -> Result<Vec<ContentBlock>> {
    let hosts: Vec<Host> = lab.get("hosts")?;
    let tell = |host: &Host| {
        let job = host.job_id.map(|id| format!(", at work on job {id}")).unwrap_or_default();
        let reasons: String = host.why_not().iter().map(|reason| format!("\n  {reason}")).collect();
        format!(
            "{}: {}, profile {}, labels [{}]{job}{reasons}",
            host.name,
            host.health,
            host.profile_name(),
            host.labels.join(", ")
        )
    };
    Ok(text(if hosts.is_empty() {
        "The lab has no hosts.".to_owned()
    } else {
        hosts.iter().map(tell).join("\n")
    }))
}

impl Submit {
    pub(super) fn answer(self, lab: &Client) -> Result<Vec<ContentBlock>> {
        check_name("project", &self.project).map_err(Error::msg)?;
        let submission = Submission {
            git_ref: self.git_ref.as_deref().unwrap_or("HEAD").parse()?,
            into: None,
            range: None,
            config_ref: None,
            targets: self.targets,
            scenarios: self.scenarios,
            presets: self.presets,
            repeats: self.repeats,
            priority: None,
            workflow_run: None,
        };
        let jobs: Vec<Job> = lab.post(&format!("projects/{}/jobs", self.project), &submission)?;
        Ok(text(jobs.iter().map(tell_job).join("\n")))
    }
}

impl ShowJob {
    pub(super) fn answer(self, lab: &Client) -> Result<Vec<ContentBlock>> {
        let path = format!("jobs/{}", self.id);
        let mut job: Job = lab.get(&path)?;
        if self.wait && job.state != JobState::Finished {
            job = lab.query(&path, &JobWait { after_step: job.outlook.map(|outlook| outlook.step) })?;
        }
        Ok(text(tell_job(&job)))
    }
}

fn tell_job(job: &Job) -> String {
    let caveats: String = job.caveats().iter().map(|caveat| format!(", {caveat}")).collect();
    let mut told = format!(
        "Job {} of {} at {}, target {}: {}{caveats}. {}\n",
        job.id,
        job.project,
        job.sha.short(),
        job.target,
        job.status(),
        excerpt(&job.progress(), 500)
    );
    told.extend(job.lost_headroom.iter().map(|lost| format!("{lost}\n")));
    for run in job.runs.iter().filter(|run| !run.superseded) {
        told += &format!(
            "  run:{} {} / {} / {}: {}. {}\n",
            run.id,
            run.scenario,
            run.preset,
            run.repeat,
            run.outcome,
            excerpt(&run.headline, 150)
        );
    }
    told.extend(job.owners().into_iter().map(|(run, it)| explained::owner(&format!("run:{}", run.id), it)));
    told
}
