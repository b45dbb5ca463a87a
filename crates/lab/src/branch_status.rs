//! Which jobs say where a default branch stands.

use std::collections::BTreeMap;

/// What matters of a job that judged a commit of the branch.
#[derive(Clone, Copy)]
pub struct Check<'a> {
    pub target: &'a str,
    /// Its commit's configuration was in error.
    pub is_unconfigured: bool,
    pub is_partial_pass: bool,
}

/// Takes the newest check of each target and part, newest first, and returns the place of one for each target, by
/// name. A partial pass clears only an earlier failure of the same part, so it gives way to any other and to the newest
/// full check. A configuration error on top covers all targets.
pub fn choose(checks: &[Check]) -> Vec<usize> {
    if checks.first().is_some_and(|newest| newest.is_unconfigured) {
        return vec![0];
    }
    let mut chosen = BTreeMap::new();
    for (place, check) in checks.iter().enumerate().filter(|(_, check)| !check.is_unconfigured) {
        let held = chosen.entry(check.target).or_insert(place);
        if checks[*held].is_partial_pass && !check.is_partial_pass {
            *held = place;
        }
    }
    chosen.into_values().collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A word is a target, with `~` for a partial pass. `!` is a configuration error.
    #[test]
    fn each_target_shows_its_newest_check_that_is_not_only_a_partial_pass() {
        let cases: [(&str, &[usize]); 7] = [
            ("", &[]),
            ("pc deck pc", &[1, 0]),
            ("pc~ pc~ pc pc", &[2]),
            ("pc~ pc~", &[0]),
            ("pc~ deck", &[1, 0]),
            ("! pc deck", &[0]),
            ("pc ! deck", &[2, 0]),
        ];
        for (words, expected) in cases {
            let checks = words.split_whitespace().map(|word| Check {
                target: word.trim_end_matches('~'),
                is_unconfigured: word == "!",
                is_partial_pass: word.ends_with('~'),
            });
            assert_eq!(choose(&Vec::from_iter(checks)), expected, "{words}");
        }
    }
}
