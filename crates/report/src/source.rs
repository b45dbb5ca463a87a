//! Links to a game's source lines, as they were at one commit.

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

/// What is left can end neither an attribute nor a link in Markdown.
const ENCODED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'/').remove(b'.').remove(b'-').remove(b'_');
const MAX_PATH_BYTES: usize = 400;

/// The default links nothing.
#[derive(Debug, Clone, Default)]
pub struct SourceLinks {
    /// The address of the commit's tree.
    tree: Option<String>,
}

impl SourceLinks {
    /// The address is that of a repository on GitHub, such as `https://github.com/studio/game`.
    pub fn new(repository_web_url: Option<&str>, sha: &str) -> Self {
        let web = repository_web_url.filter(|url| url.starts_with("https://") || url.starts_with("http://"));
        let sha = utf8_percent_encode(sha, NON_ALPHANUMERIC);
        Self { tree: web.map(|url| format!("{}/blob/{sha}", url.trim_end_matches('/'))) }
    }

    /// Only a relative path that stays inside the repository has a link.
    pub fn to(&self, file: &str, line: Option<u32>) -> Option<String> {
        let parts: Vec<&str> = file.split('/').filter(|&part| part != ".").collect();
        let is_plain = |part: &&str| !matches!(*part, "" | "..") && !part.contains(['\\', ':']);
        if parts.is_empty() || !parts.iter().all(is_plain) || file.len() > MAX_PATH_BYTES {
            return None;
        }
        let anchor = line.filter(|&line| line > 0).map(|line| format!("#L{line}")).unwrap_or_default();
        Some(format!("{}/{}{anchor}", self.tree.as_ref()?, utf8_percent_encode(&parts.join("/"), ENCODED)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_file_of_the_repository_is_linked() {
        let links = SourceLinks::new(Some("https://github.com/studio/game/"), "ab12");
        let tree = "https://github.com/studio/game/blob/ab12";
        assert_eq!(links.to("./src/map.c", Some(40)), Some(format!("{tree}/src/map.c#L40")));
        assert_eq!(links.to("a (b)/#é.c", None), Some(format!("{tree}/a%20%28b%29/%23%C3%A9.c")));
        for file in ["/usr/include/vector", "../sdk/a.c", "src/../../a.c", "C:\\a.c", "", "."] {
            assert_eq!(links.to(file, Some(1)), None, "{file}");
        }
        for repository in [None, Some("javascript:x")] {
            assert_eq!(SourceLinks::new(repository, "ab12").to("a.c", None), None);
        }
    }
}
