//! `pacegate project`.

use std::path::Path;

use anyhow::Result;
use clap::builder::BoolishValueParser;
use pacegate_api::{BranchStanding, BuildOrigin, Client, NewName, NewProject, Project};
use pacegate_lab::merge::Gate;
use pacegate_lab::tracking::MAX_BRANCHES;
use pacegate_plan::git::{RepoUrl, Revision};

use crate::commands::confirmation::Confirm;
use crate::commands::name_of;
use crate::output::{Output, table};

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    /// Add a game's repository
    Add {
        #[arg(value_parser = name_of("project"))]
        name: String,
        /// Any git URL, or a path that the server and the agents can read
        #[arg(long, value_name = "URL", value_parser = repo_url)]
        repo: RepoUrl,
        #[command(flatten)]
        settings: Settings,
    },
    /// Change the settings that are given, and keep the rest
    Set {
        #[arg(value_parser = name_of("project"))]
        name: String,
        /// The repository's new place
        #[arg(long, value_name = "URL", value_parser = repo_url)]
        repo: Option<RepoUrl>,
        #[command(flatten)]
        settings: Settings,
    },
    /// Give a project another name; its history and its tokens follow
    Rename {
        #[arg(value_parser = name_of("project"))]
        name: String,
        #[arg(value_parser = name_of("project"))]
        new_name: String,
        #[command(flatten)]
        confirm: Confirm,
    },
    /// Delete a project with all of its jobs, runs and files
    #[command(alias = "remove")]
    Delete {
        #[arg(value_parser = name_of("project"))]
        name: String,
        #[command(flatten)]
        confirm: Confirm,
    },
    /// List the projects
    List,
    /// Show where the default branch and each tracked one stand
    Branches {
        #[arg(value_parser = name_of("project"))]
        name: String,
    },
}

#[derive(clap::Args)]
pub(crate) struct Settings {
    /// The GitHub repository whose webhooks make jobs
    #[arg(long, value_name = "OWNER/REPO")]
    github: Option<String>,
    /// A workflow file whose dispatches make jobs; repeatable [default: frame-pacing.yml]
    #[arg(long = "workflow", value_name = "FILE")]
    workflows: Vec<String>,
    /// The branch that sets the budgets and the order of trends [default: the repository's]
    #[arg(long, value_name = "BRANCH")]
    default_branch: Option<Revision>,
    /// Branches that get a gate, trends and regressions of their own, such as 'release/*'; repeatable, and with no value tracks none
    #[arg(long, value_name = "PATTERN", num_args = 0..=1, value_delimiter = ',')]
    track: Option<Vec<String>>,
    /// Let no check run block a merge for being over budget
    #[arg(long, value_name = "BOOL", num_args = 0..=1, default_missing_value = "true", value_parser = BoolishValueParser::new())]
    report_only: Option<bool>,
    /// A private submodule that checkouts may read through the GitHub App; repeatable, and with no value clears the list
    #[arg(long = "submodule", value_name = "OWNER/REPO", num_args = 0..=1, value_delimiter = ',')]
    submodules: Option<Vec<String>>,
    /// What fails a check run: `budgets`, `regressions` against a pull request's merge base, or `both` [default: budgets]
    #[arg(long, value_name = "WHAT")]
    gate: Option<Gate>,
    /// Where jobs get their builds: `own`, or `outside` for the newest that `submit --build` supplied [default: own]
    #[arg(long, value_name = "FROM")]
    builds: Option<BuildOrigin>,
    /// Compare each pull request with its merge base, even where that gates nothing [default: true]
    #[arg(long, value_name = "BOOL", num_args = 0..=1, default_missing_value = "true", value_parser = BoolishValueParser::new())]
    compare_pull_requests: Option<bool>,
    /// The host time that a new regression's bisection may take; with 0, none starts by itself [default: 60]
    #[arg(long, value_name = "N")]
    bisect_minutes: Option<u32>,
    /// How many open jobs the project may have [default: 5000]
    #[arg(long, value_name = "N")]
    max_jobs: Option<u32>,
    /// A webhook, such as Slack's, that hears of each regression once; with no value, removes it
    #[arg(long, value_name = "URL", num_args = 0..=1, default_missing_value = "")]
    notify_url: Option<String>,
    /// Send that webhook a readiness report now, and then each Monday at 08:00 UTC
    #[arg(long, value_name = "BOOL", num_args = 0..=1, default_missing_value = "true", value_parser = BoolishValueParser::new())]
    weekly_report: Option<bool>,
}

impl Settings {
    fn of(self, name: String, repo: RepoUrl) -> NewProject {
        NewProject {
            name,
            repo,
            github: self.github,
            workflows: self.workflows,
            default_branch: self.default_branch,
            report_only: self.report_only,
            submodules: self.submodules,
            gate: self.gate,
            builds: self.builds,
            compares_pull_requests: self.compare_pull_requests,
            bisect_minutes: self.bisect_minutes,
            max_jobs: self.max_jobs,
            track: self.track,
            notify_url: self.notify_url,
            weekly_report: self.weekly_report,
        }
    }
}

pub(crate) fn run(command: Command, client: Client, out: Output) -> Result<u8> {
    let project: Project = match command {
        Command::List => {
            let projects: Vec<Project> = client.get("projects")?;
            return out.show(&projects, || describe(&projects));
        }
        Command::Branches { name } => {
            let branches: Vec<BranchStanding> = client.get(&format!("projects/{name}/branches"))?;
            return out.show(&branches, || describe_branches(&branches));
        }
        Command::Delete { name, confirm } => return confirm.delete(&client, "projects", name, out),
        Command::Rename { name, new_name, confirm } => {
            client.get::<Project>(&format!("projects/{name}"))?;
            let question = format!(
                "Links, badges, workflows and each host's projects.toml that say `{name}` will have to say \
                     `{new_name}`. Confirm it with `{new_name}`"
            );
            confirm.ask(&question, &new_name)?;
            client.put(&format!("projects/{name}/name"), &NewName { name: new_name })?
        }
        Command::Add { name, repo, settings } => client.post("projects", &settings.of(name, repo))?,
        Command::Set { name, repo, settings } => {
            let path = format!("projects/{name}");
            let old: Project = client.get(&path)?;
            let given = settings.of(name, repo.unwrap_or(old.repo));
            let new = NewProject {
                github: given.github.or(old.github),
                workflows: if given.workflows.is_empty() { old.workflows } else { given.workflows },
                default_branch: given.default_branch.or(Some(old.default_branch)),
                ..given
            };
            client.put(&path, &new)?
        }
    };
    out.show(&project, || {
        format!("{}\n{}/projects/{}", describe(std::slice::from_ref(&project)), client.url(), project.name)
    })
}

/// A path is made absolute, since the server does not share our working folder.
fn repo_url(text: &str) -> Result<RepoUrl> {
    let path = Path::new(text).canonicalize().ok();
    Ok(path.as_deref().and_then(Path::to_str).unwrap_or(text).parse()?)
}

fn describe(projects: &[Project]) -> String {
    let row = |project: &Project| {
        let github = project
            .github
            .as_ref()
            .map_or("-".to_owned(), |github| format!("{github} ({})", project.workflows.join(", ")));
        let checks = match project.github_id {
            None => "none",
            Some(_) if project.report_only => "report-only",
            Some(_) if project.gate == Gate::Regressions => "gating on regressions",
            Some(_) if project.gate == Gate::Both => "gating on budgets and regressions",
            Some(_) => "gating",
        };
        [
            project.name.clone(),
            [&[project.default_branch.to_string()], &project.track[..]].concat().join(", "),
            project.repo.to_string(),
            github,
            checks.to_owned(),
        ]
    };
    let empty = "No projects yet; add one with `pacegate project add NAME --repo URL`.";
    let mut text =
        table(["PROJECT", "BRANCH", "REPOSITORY", "GITHUB", "CHECK RUNS"], projects.iter().map(row), empty);
    for Project { name, branches_left_out, .. } in projects.iter().filter(|it| it.branches_left_out > 0) {
        text += &format!(
            "{name} tracks its limit of {MAX_BRANCHES} branches, which leaves out {branches_left_out} that match; narrow --track.\n"
        );
    }
    text
}

fn describe_branches(branches: &[BranchStanding]) -> String {
    let rows = branches.iter().flat_map(|branch| {
        let judged = branch.jobs.iter().map(|job| {
            [job.target.clone(), job.status().to_string(), job.sha.short().to_owned(), job.id.to_string()]
        });
        let unjudged = branch.jobs.is_empty().then(|| ["-", "no verdict yet", "-", "-"].map(String::from));
        judged
            .chain(unjudged)
            .map(|[target, status, sha, job]| [branch.name.to_string(), target, status, sha, job])
    });
    table(["BRANCH", "TARGET", "STATUS", "COMMIT", "JOB"], rows, "")
}
