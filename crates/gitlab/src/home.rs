//! Where on which GitLab a project lies.

use pacegate_frames::text::{excerpt, is_name_character};
use url::Url;

const MAX_PATH_BYTES: usize = 1000;

#[derive(Debug, Clone, PartialEq)]
pub struct Home {
    /// Such as `https://gitlab.com`. A GitLab can also lie below a folder of its host.
    pub site: String,
    /// Such as `studio/games/forest`.
    pub path: String,
}

impl Home {
    /// What is not given is taken from the git URL `repo`.
    pub fn find(repo: &str, site: Option<&str>, path: Option<&str>) -> Result<Self, String> {
        let implied = implied_by(repo);
        let site = match site {
            Some(site) => checked_site(site)?,
            None => implied.as_ref().ok_or("the repository's URL names no host; give --site")?.0.clone(),
        };
        let below_site = || {
            let (origin, path) = implied.as_ref()?;
            let whole = format!("{origin}/{path}");
            Some(whole.strip_prefix(&format!("{site}/")).unwrap_or(path.as_str()).to_owned())
        };
        let path = path.map(String::from).or_else(below_site);
        let path = path.ok_or("the repository's URL names no project on GitLab; give --path")?;
        Ok(Self { path: checked_path(&path)?, site })
    }

    /// The project's own page.
    pub fn web(&self) -> String {
        format!("{}/{}", self.site, self.path)
    }
}

/// The web origin and the path. A host that is reached by ssh is taken to serve HTTPS on the usual port.
fn implied_by(repo: &str) -> Option<(String, String)> {
    let url = match repo.contains("://") {
        true => Url::parse(repo).ok()?,
        false if repo.starts_with('/') => return None,
        false => Url::parse(&format!("ssh://{}", repo.replacen(':', "/", 1))).ok()?,
    };
    let origin = match url.scheme() {
        "http" | "https" => url.origin().ascii_serialization(),
        _ => format!("https://{}", url.host_str().filter(|host| !host.is_empty())?),
    };
    Some((origin, url.path().trim_matches('/').to_owned()))
}

fn checked_site(text: &str) -> Result<String, String> {
    let text = text.trim();
    let url = Url::parse(&if text.contains("://") { text.to_owned() } else { format!("https://{text}") });
    let is_plain = |url: &Url| {
        let has_extras = url.query().or(url.fragment()).or(url.password()).is_some();
        ["http", "https"].contains(&url.scheme()) && url.username().is_empty() && !has_extras
    };
    let url = url.ok().filter(is_plain).ok_or("the site must be a web address such as https://gitlab.com")?;
    Ok(url.as_str().trim_end_matches('/').trim_end_matches("/api/v4").to_owned())
}

/// It becomes part of URLs.
fn checked_path(text: &str) -> Result<String, String> {
    let path = text.trim().trim_matches('/').trim_end_matches(".git");
    let is_word =
        |part: &str| part.chars().all(is_name_character) && !part.trim_matches(['.', '-']).is_empty();
    if path.len() <= MAX_PATH_BYTES && path.contains('/') && path.split('/').all(is_word) {
        return Ok(path.to_owned());
    }
    Err(format!("`{}` is not a project on GitLab as GROUP/NAME", excerpt(text, 140)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_git_url_says_where_the_project_is() {
        for (repo, site, expected) in [
            ("https://gitlab.com/studio/games/forest.git", None, "https://gitlab.com studio/games/forest"),
            ("git@gitlab.com:studio/forest.git", None, "https://gitlab.com studio/forest"),
            ("ssh://git@git.test:2222/studio/forest", None, "https://git.test studio/forest"),
            ("http://me@git.test:8080/studio/forest/", None, "http://git.test:8080 studio/forest"),
            ("https://a.test/git/studio/forest.git", Some("a.test/git/"), "https://a.test/git studio/forest"),
            ("git@ssh.test:studio/forest.git", Some("http://a.test/api/v4"), "http://a.test studio/forest"),
            ("/srv/forest", None, "the repository's URL names no host; give --site"),
            ("/srv/forest", Some("a.test"), "the repository's URL names no project on GitLab; give --path"),
            ("https://a.test/forest.git", None, "`forest.git` is not a project on GitLab as GROUP/NAME"),
            (
                "/srv/forest",
                Some("ftp://a.test"),
                "the site must be a web address such as https://gitlab.com",
            ),
        ] {
            let found = Home::find(repo, site, None).map(|home| format!("{} {}", home.site, home.path));
            assert_eq!(found.unwrap_or_else(|problem| problem), expected);
        }
        assert!(Home::find("/srv/forest", Some("a.test"), Some("studio/../users")).is_err());
    }
}
