//! Where a project's sources can be read on the web.

use pacegate_api::Project;
use pacegate_gitlab::Home;
use pacegate_plan::git::Sha;
use pacegate_report::source::SourceLinks;
use pacegate_store::gitlab;

use crate::app::App;
use crate::error::Result;
use crate::visibility::Sight;

const ON_GITHUB: [&str; 3] = ["https://github.com/", "git@github.com:", "ssh://git@github.com/"];

/// Only a repository on a GitHub or a GitLab has links. A public reader gets none, since they hold its address.
pub(crate) async fn at(app: &App, project: &Project, sha: &Sha, sight: &Sight) -> Result<SourceLinks> {
    let address = on_github(app, project).await?.or(on_gitlab(app, project).await?);
    Ok(SourceLinks::new(address.as_deref().filter(|_| !sight.is_public()), sha.as_str()))
}

async fn on_github(app: &App, project: &Project) -> Result<Option<String>> {
    let connected = app.github.link().await?.zip(project.github.as_ref());
    Ok(connected.map(|(link, name)| format!("{}/{name}", link.api.site.web())).or_else(|| {
        let name = ON_GITHUB.iter().find_map(|start| project.repo.as_str().strip_prefix(start))?;
        let name = name.trim_end_matches('/').trim_end_matches(".git");
        crate::github::check_repository_name(name).ok().map(|()| format!("https://github.com/{name}"))
    }))
}

/// GitLab has a project's files below `/-`.
async fn on_gitlab(app: &App, project: &Project) -> Result<Option<String>> {
    let connected = gitlab::of_project(&app.db, project.id).await?;
    let hosted =
        || Home::find(project.repo.as_str(), None, None).ok().filter(|it| it.site == "https://gitlab.com");
    let home = connected.map(|link| Home { site: link.site, path: link.path }).or_else(hosted);
    Ok(home.map(|home| format!("{}/-", home.web())))
}
