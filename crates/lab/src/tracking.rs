//! Which of a repository's branches have a gate of their own.

use crate::trigger::Filter;

/// Each costs a search for regressions, and a job whenever a host changes.
pub const MAX_BRANCHES: usize = 20;
const MAX_PATTERNS: usize = 100;

pub fn check(patterns: &[String]) -> Result<(), String> {
    if patterns.len() > MAX_PATTERNS {
        return Err(format!("a project tracks branches by at most {MAX_PATTERNS} patterns"));
    }
    Filter::of_branches(patterns).map(drop)
}

/// The patterns are a trigger's, except that none match nothing. `HEAD` always means the default branch.
pub fn matching<'a>(
    patterns: &[String],
    default_branch: &str,
    names: impl IntoIterator<Item = &'a str>,
) -> Vec<&'a str> {
    let Some(filter) = Filter::of_branches(patterns).ok().filter(|_| !patterns.is_empty()) else {
        return Vec::new();
    };
    names
        .into_iter()
        .filter(|&name| name != default_branch && name != "HEAD" && filter.admits([name]))
        .collect()
}

/// Cuts `matching` down to the limit, and returns how many it left out. One that is tracked keeps its place, or whoever
/// pushed enough branches could take a release's gate away. The others get what is left, in the order given.
pub fn limit(matching: &mut Vec<&str>, is_tracked: impl Fn(&str) -> bool) -> usize {
    matching.sort_by_key(|name| !is_tracked(name));
    matching.drain(matching.len().min(MAX_BRANCHES)..).count()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn patterns_choose_branches_other_than_the_default_one() {
        let names = ["main", "HEAD", "next", "release/1", "release/old", "release/1/fix"];
        let chosen = |patterns: &str| {
            let patterns = Vec::from_iter(patterns.split_whitespace().map(String::from));
            matching(&patterns, "main", names).join(" ")
        };
        assert_eq!(chosen(""), "");
        assert_eq!(chosen("*"), "next");
        assert_eq!(chosen("release/* !release/old"), "release/1");
        assert_eq!(chosen("refs/heads/next release/**"), "next release/1 release/old release/1/fix");
        assert!(check(&["a**b".to_owned()]).unwrap_err().starts_with("`a**b` is not a pattern"));
    }

    #[test]
    fn new_branches_cannot_push_a_tracked_one_over_the_limit() {
        let names = Vec::from_iter((0..MAX_BRANCHES + 5).map(|number| number.to_string()));
        let mut matching = Vec::from_iter(names.iter().map(String::as_str));
        assert_eq!(limit(&mut matching, |name| name == "23"), 5);
        assert_eq!((matching.len(), &matching[..3]), (MAX_BRANCHES, &["23", "0", "1"][..]));
    }
}
