//! Keeps the stored lines of a project's tracked branches in step with its repository.

use pacegate_api::{Branch, Commit, Project};
use pacegate_lab::tracking;
use pacegate_plan::git::Sha;
use pacegate_store::PgConnection;
use pacegate_store::projects::branches::{self, Line};
use pacegate_store::projects::commits;

use super::policy::{parse, target_names};
use crate::error::Result;
use crate::mirror::Mirror;

const FIRST_LOOK_BACK: u32 = 64;

/// The caller holds the project's line, and has brought the default branch's up to date.
pub(super) async fn store(
    db: &mut PgConnection,
    project: &Project,
    mirror: &Mirror,
    tracked: &[Branch],
) -> Result<()> {
    // They may have been changed during the fetch.
    let (patterns, heads) = (branches::patterns(db, project.id).await?, mirror.heads().await?);
    let names = heads.iter().map(|(name, _)| name.as_str());
    let mut chosen = tracking::matching(&patterns, project.default_branch.as_str(), names);
    let left_out = tracking::limit(&mut chosen, |name| tracked.iter().any(|it| it.name.as_str() == name));
    branches::keep_only(db, project.id, &chosen, left_out).await?;
    // Oldest first, so that a commit on several belongs to the one that it was probably made on.
    for (name, tip) in heads.iter().rev().filter(|(name, _)| chosen.contains(&name.as_str())) {
        if tracked.iter().all(|stored| (&stored.name, &stored.tip) != (name, tip)) {
            let (fork, own) = since_fork(db, project, mirror, tip).await?;
            let config = parse(&mirror.config(tip).await?).ok().flatten();
            let defines = config.map(|config| (target_names(&config), config.metrics));
            branches::save(db, project.id, &Line { name, tip, fork, own: &own, defines }).await?;
        }
    }
    Ok(())
}

/// The last position that `tip` shares with the default branch's line, and its commits after that, oldest first. Git
/// cannot say: once a branch has been merged, the default one has its commits, although not on that line.
async fn since_fork(
    db: &mut PgConnection,
    project: &Project,
    mirror: &Mirror,
    tip: &Sha,
) -> Result<(i32, Vec<Commit>)> {
    let mut count = FIRST_LOOK_BACK;
    loop {
        let mut line = mirror.line(tip, None, Some(count)).await?;
        let fork = match commits::newest_placed(db, project.id, &line).await? {
            Some((shared, position)) => {
                line.truncate(line.iter().take_while(|commit| commit.sha != shared).count());
                position
            }
            None if line.len() < count as usize => -1,
            None => {
                count = count.saturating_mul(8);
                continue;
            }
        };
        line.reverse();
        return Ok((fork, line));
    }
}
