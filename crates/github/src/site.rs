//! Where a GitHub's services are, given the address of its web pages.

use pacegate_frames::text::{excerpt, is_name_character};
use pacegate_plan::git::RepoUrl;
use url::{Host, Url};

/// A web address with no login, query or trailing slash. Without a scheme it is `https`.
#[derive(Debug, Clone, PartialEq)]
pub struct Address(Url);

/// github.com, a data-residency subdomain of ghe.com, or an Enterprise Server.
#[derive(Debug, Clone, PartialEq)]
pub struct Site {
    origin: String,
    host: String,
}

impl Address {
    pub fn parse(text: &str) -> Result<Self, String> {
        let text = text.trim();
        let url = Url::parse(&if text.contains("://") { text.to_owned() } else { format!("https://{text}") });
        let is_plain = |url: &Url| {
            let has_extras = url.query().or(url.fragment()).or(url.password()).is_some();
            ["http", "https"].contains(&url.scheme()) && url.username().is_empty() && !has_extras
        };
        url.ok().filter(is_plain).map(Self).ok_or_else(|| {
            format!("`{}` is not a web address such as https://example.com", excerpt(text, 200))
        })
    }

    /// Scheme, host and port.
    pub fn origin(&self) -> String {
        self.0.origin().ascii_serialization()
    }

    pub fn is_loopback(&self) -> bool {
        match self.0.host() {
            Some(Host::Ipv4(address)) => address.is_loopback(),
            Some(Host::Ipv6(address)) => address.is_loopback(),
            _ => self.0.host_str() == Some("localhost"),
        }
    }
}

impl Site {
    /// Takes any address on the site, its API's included.
    pub fn parse(text: &str) -> Result<Self, String> {
        let mut url = Address::parse(text)?.0;
        let given = url.host_str().unwrap_or_default().to_owned();
        let hosted = ["api.", "www."].iter().find_map(|prefix| given.strip_prefix(prefix));
        let host =
            hosted.filter(|&host| host == "github.com" || host.ends_with(".ghe.com")).unwrap_or(&given);
        url.set_host(Some(host)).map_err(|error| error.to_string())?;
        if host == "github.com" {
            url.set_scheme("https").ok();
        }
        Ok(Self { origin: url.origin().ascii_serialization(), host: host.to_owned() })
    }

    pub fn web(&self) -> &str {
        &self.origin
    }

    pub(crate) fn api(&self) -> String {
        if self.is_server() {
            format!("{}/api/v3", self.origin)
        } else {
            format!("https://api.{}", self.host)
        }
    }

    pub(crate) fn oidc_issuer(&self) -> String {
        match self.host.as_str() {
            _ if self.is_server() => format!("{}/_services/token", self.origin),
            "github.com" => "https://token.actions.githubusercontent.com".to_owned(),
            host => format!("https://token.actions.{host}"),
        }
    }

    /// An enterprise can have its slug added to the issuer.
    pub(crate) fn is_oidc_issuer(&self, issuer: &str) -> bool {
        let is_slug = |slug: &str| !slug.is_empty() && slug.chars().all(is_name_character);
        issuer
            .strip_prefix(&self.oidc_issuer())
            .is_some_and(|rest| rest.is_empty() || rest.strip_prefix('/').is_some_and(is_slug))
    }

    /// The page on which an App is installed. `own_page` is what GitHub gives as the App's `html_url`, which on
    /// some sites holds its owner too.
    pub fn install_page(&self, slug: &str, own_page: Option<&str>) -> String {
        let apps = if self.is_server() { "github-apps" } else { "apps" };
        match own_page.filter(|page| page.starts_with(&format!("{}/", self.origin))) {
            Some(page) => format!("{}/installations/new", page.trim_end_matches('/')),
            None => format!("{}/{apps}/{slug}/installations/new", self.origin),
        }
    }

    /// Whether git would fetch this URL from `owner/name` on this site, over HTTP.
    pub fn serves(&self, url: &RepoUrl, repository: &str) -> bool {
        let url = url.as_str().trim_end_matches('/').trim_end_matches(".git");
        url.eq_ignore_ascii_case(&format!("{}/{repository}", self.origin))
    }

    pub fn clone_url(&self, repository: &str) -> String {
        format!("{}/{repository}.git", self.origin)
    }

    fn is_server(&self) -> bool {
        self.host != "github.com" && !self.host.ends_with(".ghe.com")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_kind_of_github_has_its_own_addresses() {
        let dotcom = "https://github.com https://api.github.com https://token.actions.githubusercontent.com";
        let resident = "https://acme.ghe.com https://api.acme.ghe.com https://token.actions.acme.ghe.com";
        let server =
            "https://git.test:8443 https://git.test:8443/api/v3 https://git.test:8443/_services/token";
        for (typed, expected) in [
            (" GitHub.com ", dotcom),
            ("https://api.github.com/", dotcom),
            ("http://www.github.com/studio/game", dotcom),
            ("https://api.acme.ghe.com", resident),
            ("https://git.test:8443/api/v3/", server),
        ] {
            let site = Site::parse(typed).unwrap();
            assert_eq!(format!("{} {} {}", site.web(), site.api(), site.oidc_issuer()), expected);
        }
        for bad in ["", "ftp://git.test", "https://me:secret@git.test", "git test"] {
            assert!(Site::parse(bad).is_err(), "{bad}");
        }
    }

    #[test]
    fn only_the_repositorys_own_url_is_served() {
        let site = Site::parse("github.com").unwrap();
        let serves = |url: &str| site.serves(&url.parse().unwrap(), "studio/game");
        assert!(serves("https://github.com/Studio/Game.git/") && serves("https://github.com/studio/game"));
        assert!(!serves("https://github.com.test/studio/game") && !serves("git@github.com:studio/game"));
    }
}
