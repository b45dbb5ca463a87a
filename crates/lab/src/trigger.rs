//! What starts jobs by itself. Triggers are stored, so new fields need a default.

use chrono::{DateTime, Utc};
use croner::Cron;
use glob::{MatchOptions, Pattern};
use pacegate_frames::text::{check_name, excerpt};
use pacegate_plan::config::CONFIG_FILE;
use pacegate_plan::git::Revision;
use pacegate_plan::plan::Selection;
use serde::{Deserialize, Serialize};
use strum::{Display, EnumString};
use utoipa::ToSchema;

const MAX_LIST_LENGTH: usize = 100;
const MAX_PATTERN_BYTES: usize = 255;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema, Display, EnumString)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case", ascii_case_insensitive)]
pub enum Occasion {
    Push,
    /// Also a merge request on GitLab, and the commit that a merge queue makes of pull requests.
    #[strum(
        to_string = "pull_request",
        serialize = "pull-request",
        serialize = "merge-request",
        serialize = "merge_request",
        serialize = "merge-group",
        serialize = "merge_group"
    )]
    PullRequest,
    Schedule,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Trigger {
    pub on: Occasion,
    /// Patterns for the branch that is pushed to or that a pull request goes into, or a schedule's one
    /// branch. Empty means the default branch, and except for a schedule the tracked ones too.
    #[serde(default)]
    pub branches: Vec<String>,
    /// Patterns for the files of which one must have changed. Empty means any.
    #[serde(default)]
    pub paths: Vec<String>,
    /// A schedule's five cron fields, in UTC.
    pub cron: Option<String>,
    #[serde(default)]
    pub selection: Selection,
}

/// As in a workflow: `*` stops at a slash, `**` does not, `!` excludes, and the last match decides.
pub(crate) struct Filter(Vec<(bool, Pattern)>);

impl Trigger {
    pub fn check(&self) -> Result<(), String> {
        let Selection { targets, scenarios, presets, .. } = &self.selection;
        if [&self.branches, &self.paths, targets, scenarios, presets]
            .iter()
            .any(|list| list.len() > MAX_LIST_LENGTH)
        {
            return Err(format!("each of a trigger's lists holds at most {MAX_LIST_LENGTH} entries"));
        }
        let mut names = targets.iter().chain(scenarios).chain(presets);
        names.try_for_each(|name| check_name("target, scenario or preset", name))?;
        Filter::of_branches(&self.branches).and(Filter::of_paths(&self.paths))?;
        match (self.on, &self.cron, &self.branches[..]) {
            (Occasion::Schedule, None, _) => {
                Err(r#"a schedule needs a cron expression, such as "0 3 * * *""#.to_owned())
            }
            (Occasion::Schedule, _, [_, _, ..]) => {
                Err("a schedule measures one branch; add one for each".to_owned())
            }
            (Occasion::Schedule, _, [branch]) => {
                branch.parse::<Revision>().map(drop).map_err(|error| error.to_string())
            }
            (Occasion::Schedule, ..) | (_, None, _) => Ok(()),
            (_, Some(_), _) => Err("only a schedule takes a cron expression".to_owned()),
        }
    }

    /// Nothing unless it is a schedule.
    pub fn next_time(&self, after: DateTime<Utc>) -> Result<Option<DateTime<Utc>>, String> {
        let Some(text) = &self.cron else { return Ok(None) };
        let has_seconds = text.split_whitespace().count() > 5;
        let cron = text.parse::<Cron>().ok().filter(|_| !has_seconds);
        let next = cron.and_then(|cron| cron.find_next_occurrence(&after, false).ok());
        next.map(Some).ok_or_else(|| {
            format!(
                r#"`{}` names no time; give minute, hour, day, month and weekday, as in "0 3 * * 1-5""#,
                excerpt(text, 80)
            )
        })
    }

    pub fn covers_branch(&self, branch: &str, default_branch: &Revision) -> bool {
        if self.branches.is_empty() {
            return branch == default_branch.as_str();
        }
        Filter::of_branches(&self.branches).is_ok_and(|filter| filter.admits([branch]))
    }

    /// The configuration always counts, since it says what the game is.
    pub fn covers_any_of(&self, changed_files: &[String]) -> bool {
        let Ok(filter) = Filter::of_paths(&self.paths) else { return true };
        changed_files.iter().any(|file| {
            let folders = file.match_indices('/').map(|(end, _)| &file[..end]);
            file == CONFIG_FILE || filter.admits(folders.chain([file.as_str()]))
        })
    }
}

impl Filter {
    pub(crate) fn of_branches(patterns: &[String]) -> Result<Self, String> {
        Self::parse(patterns, |pattern| pattern.trim_start_matches("refs/heads/").to_owned())
    }

    fn of_paths(patterns: &[String]) -> Result<Self, String> {
        Self::parse(patterns, |pattern| {
            pattern.replace('\\', "/").trim_start_matches("./").trim_matches('/').replace("**.", "**/*.")
        })
    }

    fn parse(patterns: &[String], tidied: impl Fn(&str) -> String) -> Result<Self, String> {
        let parse = |given: &String| {
            let (includes, text) =
                given.trim().strip_prefix('!').map_or((true, given.trim()), |rest| (false, rest));
            let wrong = |why: &str| format!("`{}` is not a pattern: {why}", excerpt(given, 80));
            let text = tidied(text);
            if !(1..=MAX_PATTERN_BYTES).contains(&text.len()) {
                return Err(wrong(&format!("it must have 1 to {MAX_PATTERN_BYTES} characters")));
            }
            Pattern::new(&text).map(|pattern| (includes, pattern)).map_err(|error| wrong(error.msg))
        };
        patterns.iter().map(parse).collect::<Result<_, _>>().map(Self)
    }

    /// `names` all stand for one thing. A list that starts by excluding admits all the rest.
    pub(crate) fn admits<'a>(&self, names: impl IntoIterator<Item = &'a str> + Clone) -> bool {
        let options = MatchOptions { require_literal_separator: true, ..MatchOptions::new() };
        let matches =
            |pattern: &Pattern| names.clone().into_iter().any(|name| pattern.matches_with(name, options));
        let last = self.0.iter().rev().find(|(_, pattern)| matches(pattern));
        last.map_or(self.0.first().is_none_or(|(includes, _)| !includes), |(includes, _)| *includes)
    }
}

impl std::fmt::Display for Trigger {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let branches =
            if self.branches.is_empty() { "the default branch".to_owned() } else { self.branches.join(", ") };
        match self.on {
            Occasion::Push => write!(f, "Pushes to {branches}")?,
            Occasion::PullRequest => write!(f, "Pull requests into {branches}")?,
            Occasion::Schedule => {
                write!(f, "At {} UTC, {branches}", self.cron.as_deref().unwrap_or_default())?
            }
        }
        let Selection { targets, scenarios, presets, repeats } = &self.selection;
        let lists =
            [("paths", &self.paths), ("targets", targets), ("scenarios", scenarios), ("presets", presets)];
        for (name, list) in lists.iter().filter(|(_, list)| !list.is_empty()) {
            write!(f, "; {name} {}", list.join(", "))?;
        }
        repeats.map_or(Ok(()), |repeats| write!(f, "; repeats {repeats}"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn trigger(patterns: &str) -> Trigger {
        let patterns: Vec<String> = patterns.split_whitespace().map(String::from).collect();
        Trigger {
            on: Occasion::Push,
            branches: patterns.clone(),
            paths: patterns,
            cron: None,
            selection: Selection::default(),
        }
    }

    #[test]
    fn paths_are_matched_however_they_are_typed() {
        let covers = |patterns, file: &str| trigger(patterns).covers_any_of(&[file.to_owned()]);
        for patterns in
            ["src/**", "src", "./src/", r"src\render", "**.cpp", "**/*.cpp", "!docs", "!src src/render"]
        {
            assert!(covers(patterns, "src/render/gl.cpp"), "{patterns}");
        }
        for patterns in ["*.cpp", "sr", "src !src/render/**", "!**.cpp"] {
            assert!(!covers(patterns, "src/render/gl.cpp") && covers(patterns, CONFIG_FILE), "{patterns}");
        }
    }

    #[test]
    fn branches_default_to_the_default_branch() {
        let covers = |patterns, branch| trigger(patterns).covers_branch(branch, &"main".parse().unwrap());
        assert!(covers("", "main") && covers("refs/heads/release/*", "release/1") && covers("**", "a/b"));
        assert!(
            !covers("", "side") && !covers("release/*", "release/1/fix") && !covers("release", "release/1")
        );
    }

    #[test]
    fn a_schedule_follows_cron_in_utc() {
        let next = |cron: &str| {
            let schedule = Trigger { on: Occasion::Schedule, cron: Some(cron.to_owned()), ..trigger("") };
            schedule.next_time("2030-01-04T03:00:00Z".parse().unwrap()).map(|time| time.unwrap().to_string())
        };
        assert_eq!(next("0 3 * * mon-fri").unwrap(), "2030-01-07 03:00:00 UTC");
        assert_eq!(next("@daily").unwrap(), "2030-01-05 00:00:00 UTC");
        assert!(next("nightly").is_err() && next("* * * * * *").is_err());
    }
}
