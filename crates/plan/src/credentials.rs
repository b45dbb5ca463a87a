//! Credentials inside URLs, which git, builds and users all print.

use std::borrow::Cow;
use std::sync::LazyLock;

use regex::Regex;

/// Matches a login with a password. Over HTTP it also matches a lone name, which is often a token.
static LOGIN: LazyLock<Regex> = LazyLock::new(|| pattern(r"(https?://)[^/\s]+@|(://)[^/\s:]*:[^/\s]*@"));
static PARAMETER: LazyLock<Regex> = LazyLock::new(|| {
    pattern(r#"([?&][\w.-]*(?:token|key|secret|pass|sig|auth|credential)[\w.-]*=)[^&#\s'"`]+"#)
});

fn pattern(text: &str) -> Regex {
    Regex::new(&format!("(?i){text}")).expect("the pattern is a constant")
}

pub fn masked(text: &str) -> Cow<'_, str> {
    if !text.contains("://") {
        return text.into();
    }
    PARAMETER.replace_all(&LOGIN.replace_all(text, "$1$2***@"), "$1***").into_owned().into()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn logins_and_secret_parameters_go_and_the_rest_stays() {
        for (text, expected) in [
            ("clone of 'http://bot:p@ss@git.test/a' failed", "clone of 'http://***@git.test/a' failed"),
            (
                "HTTPS://TOKEN@git.test and ftp://me:pw@files.test",
                "HTTPS://***@git.test and ftp://***@files.test",
            ),
            (
                "https://git.test/a?ref=main&access_token=abc&X-Amz-Signature=1",
                "https://git.test/a?ref=main&access_token=***&X-Amz-Signature=***",
            ),
        ] {
            assert_eq!(masked(text), expected);
        }
        for harmless in ["ssh://git@git.test:22/a", "http://git.test:80/@scope/a", "mail me@git.test?key=1"] {
            assert_eq!(masked(harmless), harmless);
        }
    }
}
