//! What became of one commit's findings in another, from whatever runs they have.

use itertools::Itertools;
use pacegate_analysis::diff::{self, Diff, MAX_RUNS_A_SIDE, Method};
use pacegate_api::{Commit, DiffQuery, Project, RunId};
use pacegate_plan::git::{Revision, Sha};
use pacegate_store::projects::commits;
use pacegate_store::runs::{self, Trusted};

use super::captured::CapturedRun;
use super::screenshots;
use crate::app::App;
use crate::captures::Reading;
use crate::captures::tasks::Task;
use crate::error::{AppError, ErrorKind, Result};

const MAX_PARTS: usize = 20;

/// One for each scenario, preset and host that measured both.
pub(crate) async fn of_commits(
    app: &App,
    project: &Project,
    query: &DiffQuery,
) -> Result<([Commit; 2], Vec<Diff>)> {
    let commits = [known(app, project, &query.before).await?, known(app, project, &query.after).await?];
    let shas = commits.each_ref().map(|commit| commit.sha.to_string());
    let is =
        |wanted: &Option<String>, name: &str| wanted.as_deref().is_none_or(|it| it.is_empty() || it == name);
    let mut all = runs::trusted(&app.db, project.id, &shas).await?;
    all.retain(|run| {
        is(&query.scenario, &run.scenario) && is(&query.preset, &run.preset) && is(&query.host, &run.host)
    });
    let groups =
        all.iter().into_group_map_by(|run| format!("{} / {} on {}", run.scenario, run.preset, run.host));
    let chosen = groups
        .into_iter()
        .filter_map(|(title, runs)| Some((title, choose_runs(&runs, &shas)?)))
        .sorted()
        .collect_vec();
    if chosen.is_empty() || chosen.len() > MAX_PARTS {
        let [before, after] = commits.each_ref().map(|commit| commit.sha.short());
        return Err(AppError::invalid(match chosen.len() {
            0 => format!(
                "no host has measured both commits alike; `pacegate compare {} --base {before} --ref {after}` does",
                project.name
            ),
            count => {
                format!("that is {count} diffs, and the most is {MAX_PARTS}; name a scenario, preset or host")
            }
        }));
    }
    let mut diffs = Vec::new();
    for (title, sides) in chosen {
        let diff = of_runs(app, project, commits.each_ref().map(|it| &it.sha), sides, Method::Once).await?;
        diffs.push(Diff { title: Some(title), ..diff });
    }
    Ok((commits, diffs))
}

/// The latest that were measured alike, or failing that each side's latest, for the diff to say what differs.
fn choose_runs(runs: &[&Trusted], shas: &[String; 2]) -> Option<[Vec<RunId>; 2]> {
    let [before, after] =
        shas.each_ref().map(|sha| runs.iter().copied().filter(|run| run.sha == *sha).collect_vec());
    let are_alike = |a: &Trusted, b: &Trusted| (a.epoch, &a.manner) == (b.epoch, &b.manner);
    let shared = after.iter().find(|run| before.iter().any(|other| are_alike(run, other)));
    let alike = |side: &[&Trusted]| {
        let model = shared.or(side.first())?;
        Some(
            side.iter()
                .filter(|run| are_alike(run, model))
                .map(|run| run.id)
                .take(MAX_RUNS_A_SIDE)
                .sorted()
                .collect(),
        )
    };
    Some([alike(&before)?, alike(&after)?])
}

/// `sides` are the runs of `commits`.
pub(super) async fn of_runs(
    app: &App,
    project: &Project,
    commits: [&Sha; 2],
    sides: [Vec<RunId>; 2],
    method: Method,
) -> Result<Diff> {
    let mut diff = screenshots::with_notes(app, of_captures(app, sides, method).await?).await?;
    let files: Vec<String> = diff.files().into_iter().map(String::from).collect();
    if !files.is_empty()
        && let Some(touched) = app.mirrors.open(project).await.changed_among(commits, &files).await?
    {
        diff.mark_touched(touched);
    }
    Ok(diff)
}

/// Runs that are past the server's limits get a diff that says so, since their verdicts stand without one.
async fn of_captures(app: &App, sides: [Vec<RunId>; 2], method: Method) -> Result<Diff> {
    let (ids, before, key) = (sides.concat(), sides[0].len(), (sides, method));
    let parse = |json: &[u8]| serde_json::from_slice(json).map_err(AppError::internal);
    if let Some(json) = app.captures.cache.diff(&key)
        && have_captures(app, &ids).await?
    {
        return parse(&json);
    }
    let mut summaries = tempfile::tempfile()?;
    for &id in &ids {
        let mut summary = match CapturedRun::from(&runs::get(&app.db, id).await?).summary_file(app).await {
            Err(error) if error.kind == ErrorKind::TooLarge => return Ok(diff::unmade(&error.message)),
            summary => summary?,
        };
        tokio::task::block_in_place(|| std::io::copy(&mut summary, &mut summaries))?;
    }
    let mut reading = Reading::of_file(&app.captures, format!("diff of {}", ids.iter().join(" ")), summaries);
    match reading.bytes(&Task::Diff { before, method }).await? {
        Ok(json) => parse(&json).inspect(|_| app.captures.cache.note_diff(key, &json)),
        Err(refusal) => Ok(diff::unmade(&refusal.into_message())),
    }
}

/// A cached diff goes with its captures. Only the database knows of that at once, on every server.
async fn have_captures(app: &App, run_ids: &[RunId]) -> Result<bool> {
    for &id in run_ids {
        if runs::capture(&app.db, id).await?.is_none() {
            return Ok(false);
        }
    }
    Ok(true)
}

/// Nothing is fetched, since a commit that has been measured is known.
async fn known(app: &App, project: &Project, revision: &Revision) -> Result<Commit> {
    if revision.is_commit_id()
        && let Some(commit) = commits::find(&app.db, project.id, revision.as_str()).await?
    {
        return Ok(commit);
    }
    let sha = app.mirrors.open(project).await.resolve(revision).await?;
    let commit = commits::find(&app.db, project.id, sha.as_str()).await?;
    commit.ok_or_else(|| AppError::invalid(format!("commit {} has not been measured", sha.short())))
}
