//! Where a project's sources can be read on the web.

use pacegate_api::Project;
use pacegate_plan::git::Sha;
use pacegate_report::source::SourceLinks;

use crate::app::App;
use crate::error::Result;
use crate::visibility::Sight;

const ON_GITHUB: [&str; 3] = ["https://github.com/", "git@github.com:", "ssh://git@github.com/"];

/// Only a repository on a GitHub has links. A public reader gets none, since they hold its address.
pub(crate) async fn at(app: &App, project: &Project, sha: &Sha, sight: &Sight) -> Result<SourceLinks> {
    let connected = app.github.link().await?.zip(project.github.as_ref());
    let address = connected.map(|(link, name)| format!("{}/{name}", link.api.site.web())).or_else(|| {
        let name = ON_GITHUB.iter().find_map(|start| project.repo.as_str().strip_prefix(start))?;
        let name = name.trim_end_matches('/').trim_end_matches(".git");
        crate::github::check_repository_name(name).ok().map(|()| format!("https://github.com/{name}"))
    });
    Ok(SourceLinks::new(address.as_deref().filter(|_| !sight.is_public()), sha.as_str()))
}
