//! Values that are handed to git. Their types guarantee that none can be read as an option.

use pacegate_frames::ensure;
use pacegate_frames::text::excerpt;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::checked::checked_string;
use crate::credentials;

/// Variables that keep git from waiting on a prompt, its own or ssh's, or on a transfer that has stalled.
pub const UNATTENDED: [(&str, &str); 6] = [
    // Whatever the default for a new repository, ours must be able to fetch a `Sha`.
    ("GIT_DEFAULT_HASH", "sha1"),
    ("GIT_TERMINAL_PROMPT", "0"),
    ("SSH_ASKPASS", "false"),
    ("SSH_ASKPASS_REQUIRE", "force"),
    ("GIT_HTTP_LOW_SPEED_LIMIT", "1"),
    ("GIT_HTTP_LOW_SPEED_TIME", "120"),
];

checked_string!(
    /// A full commit id.
    Sha,
    check_sha
);
checked_string!(
    /// A branch, tag or commit id, optionally followed by `~N` or `^`.
    Revision,
    check_revision
);
checked_string!(
    /// A git URL, or an absolute path.
    RepoUrl,
    check_url
);

impl Sha {
    pub fn short(&self) -> &str {
        &self.0[..8]
    }
}

impl Revision {
    /// Whether it is spelt like a commit id. A branch's name can be spelt so too.
    pub fn is_commit_id(&self) -> bool {
        (7..=40).contains(&self.0.len()) && self.0.chars().all(|c| c.is_ascii_hexdigit())
    }
}

impl From<&Sha> for Revision {
    fn from(sha: &Sha) -> Self {
        Self(sha.0.clone())
    }
}

/// A password for the repositories of one web host. It has no `Debug`, so that it cannot be logged.
#[derive(Clone, Serialize, Deserialize, ToSchema)]
pub struct GitAccess {
    /// Scheme, host and port.
    pub origin: String,
    pub token: String,
    /// The `owner/name` of each submodule that the token also reads.
    pub submodules: Vec<String>,
}

impl GitAccess {
    /// Git's environment. The token is in no file and no argument: a helper made of shell built-ins hands
    /// it over, and the operator's own helpers, which might store it, are set aside for this host.
    pub fn environment(&self) -> Vec<(String, String)> {
        let origin = &self.origin;
        let helper = r#"!f() { echo username=x-access-token; echo "password=$GIT_ACCESS_TOKEN"; }; f"#;
        let mut settings: Vec<(String, String)> =
            ["", helper].map(|value| (format!("credential.{origin}.helper"), value.to_owned())).into();
        let host = origin.split([':', '/']).nth(3).unwrap_or_default();
        for name in &self.submodules {
            let over_ssh = [format!("git@{host}:{name}"), format!("ssh://git@{host}/{name}")];
            settings.extend(over_ssh.map(|url| (format!("url.{origin}/{name}.insteadOf"), url)));
        }
        let mut environment = vec![
            ("GIT_ACCESS_TOKEN".to_owned(), self.token.clone()),
            ("GIT_CONFIG_COUNT".to_owned(), settings.len().to_string()),
        ];
        for (index, (key, value)) in settings.into_iter().enumerate() {
            environment.extend([
                (format!("GIT_CONFIG_KEY_{index}"), key),
                (format!("GIT_CONFIG_VALUE_{index}"), value),
            ]);
        }
        environment
    }
}

impl RepoUrl {
    pub fn is_local(&self) -> bool {
        self.0.starts_with('/') || self.0.starts_with("file://")
    }
}

fn check_sha(text: &str) -> Result<String, String> {
    let text = text.trim();
    let is_full = text.len() == 40 && text.chars().all(|c| c.is_ascii_hexdigit());
    ensure!(is_full, "`{}` is not a full commit id", excerpt(text, 80));
    Ok(text.to_ascii_lowercase())
}

fn check_revision(text: &str) -> Result<String, String> {
    let text = text.trim();
    let forbidden = |c: char| c.is_control() || c.is_whitespace() || ":?*[\\{".contains(c);
    let is_malformed = text.starts_with(['-', '^']) || text.contains("..") || text.contains(forbidden);
    let is_usable = (1..=255).contains(&text.len()) && !is_malformed;
    ensure!(is_usable, "`{}` is not a branch, tag or commit id", excerpt(text, 80));
    Ok(text.to_owned())
}

fn check_url(text: &str) -> Result<String, String> {
    let text = text.trim();
    let refusal = |why: &str| {
        Err(format!("`{}` is not a repository URL: {why}", excerpt(&credentials::masked(text), 200)))
    };
    if text.len() > 2048 || text.contains(char::is_control) {
        return refusal("it is too long or holds a control character");
    }
    if text.starts_with('/') {
        return Ok(text.to_owned());
    }
    let authority = match text.split_once("://") {
        Some(("file", _)) => return Ok(text.to_owned()),
        Some(("https" | "http" | "ssh" | "git", rest)) => rest.split('/').next().unwrap_or_default(),
        Some(_) => return refusal("use https, http, ssh, git or file"),
        // `helper::address` would run a program.
        None => match text.split_once(':') {
            Some((host, path)) if !path.starts_with(':') && !host.contains('/') => host,
            _ => return refusal("give a URL, `host:path` or an absolute path"),
        },
    };
    let (user, host) = authority.rsplit_once('@').unwrap_or(("", authority));
    // Over HTTP a token is often given as the user's name.
    if user.contains(':') || (text.starts_with("http") && text.contains("://") && !user.is_empty()) {
        return Err("the repository URL holds a login, which pages would show; \
                    give it to a git credential helper instead"
            .to_owned());
    }
    if host.is_empty() || host.starts_with('-') || user.starts_with('-') {
        return refusal("its host is missing or starts with `-`");
    }
    Ok(text.to_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn revisions_cannot_be_options() {
        for good in ["main", "refs/heads/feature/x", "v1.2", "main~3", "0a1b2c3"] {
            assert_eq!(good.parse::<Revision>().unwrap().as_str(), good);
        }
        for bad in ["", "--upload-pack=touch x", " -h", "a b", "a:b", "a..b", "^main", "main@{1}", "a\nb"] {
            assert!(bad.parse::<Revision>().is_err(), "{bad}");
        }
    }

    #[test]
    fn urls_cannot_be_options_or_programs() {
        for good in ["https://example.com/a/b.git", "git@example.com:a/b", "/srv/my game", "file:///srv/g"] {
            assert_eq!(good.parse::<RepoUrl>().unwrap().as_str(), good);
        }
        for bad in [
            "--upload-pack=x",
            "--upload-pack=x:y",
            "ext::sh -c x",
            "ext::sh://x",
            "ssh://-oProxyCommand=x/y",
            "git@-oProxyCommand=x:y",
            "relative/path",
        ] {
            assert!(bad.parse::<RepoUrl>().is_err(), "{bad}");
        }
    }

    #[test]
    fn a_password_is_refused_without_being_repeated() {
        for url in ["https://me:hunter2@example.com/a", "https://hunter2@example.com/a"] {
            let error = url.parse::<RepoUrl>().unwrap_err().to_string();
            assert!(error.contains("credential helper") && !error.contains("hunter2"), "{error}");
        }
    }
}
