//! Keeps the stored first-parent line of a project's default branch in step with its repository.

use pacegate_api::{Commit, Project};
use pacegate_plan::git::Sha;
use pacegate_store::PgConnection;
use pacegate_store::projects::{branches, commits};

use super::tracked_branches;
use crate::app::App;
use crate::error::{AppError, ErrorKind, Result};
use crate::mirror::Mirror;

const MAX_FETCHES_IN_A_ROW: usize = 3;

/// Fetches, and brings the stored first-parent line of the default branch up to its tip, which it returns.
/// The tracked branches follow.
pub(super) async fn synchronise(app: App, project: Project, mut mirror: Mirror) -> Result<(Mirror, Sha)> {
    for _ in 0..MAX_FETCHES_IN_A_ROW {
        let before = commits::tip(&app.db, project.id).await?.map(|commit| commit.sha);
        let tracked_before = branches::tracked(&app.db, project.id).await?;
        let tip = mirror.fetch(&app.github, &project).await?;
        let mut tx = app.db.begin().await?;
        let stored = commits::lock_line(&mut tx, project.id).await?;
        let tracked = branches::tracked(&mut *tx, project.id).await?;
        match stored.as_ref().map(|commit| &commit.sha) {
            // Another server has stored its view meanwhile, which may be newer than ours.
            _ if tracked != tracked_before => continue,
            Some(sha) if *sha == tip => {}
            sha if sha != before.as_ref() => continue,
            _ => store_line(&mut tx, &project, &mirror, stored, &tip).await?,
        }
        if !project.track.is_empty() {
            tracked_branches::store(&mut tx, &project, &mirror, &tracked).await?;
        }
        tx.commit().await?;
        return Ok((mirror, tip));
    }
    Err(AppError::new(ErrorKind::Unavailable, "the default branch keeps moving; try again"))
}

async fn store_line(
    db: &mut PgConnection,
    project: &Project,
    mirror: &Mirror,
    stored: Option<Commit>,
    tip: &Sha,
) -> Result<()> {
    let mut extension = None;
    if let Some(stored) = stored
        && mirror.is_ancestor(&stored.sha, tip).await?
    {
        let newer = mirror.line(tip, Some(&stored.sha), None).await?;
        let joins = newer
            .last()
            .and_then(|oldest| oldest.parents.first())
            .is_some_and(|parent| parent == stored.sha.as_str());
        extension = stored.position.filter(|_| joins).map(|position| (position + 1, newer));
    }
    let is_rewritten = extension.is_none();
    let (first_position, mut line) = match extension {
        Some(extension) => extension,
        None => (0, mirror.line(tip, None, None).await?),
    };
    for (commit, position) in line.iter_mut().rev().zip(first_position..) {
        commit.position = Some(position);
    }
    if is_rewritten {
        commits::forget_places(db, project.id, &line).await?;
    }
    Ok(commits::save(db, project.id, &line).await?)
}
