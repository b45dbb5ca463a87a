//! What a stored build is made from, and what it holds.

use std::collections::BTreeSet;
use std::path::Path;

use serde_json::json;
use sha2::{Digest, Sha256};

use super::Plan;
use super::workload::{named_paths, pieces, within_repository};
use crate::config::{Config, RelativePath, Scenario};
use crate::git::Sha;

impl Plan {
    /// A hash of all that a job brings to its build. The host brings the rest: its tools, variables and platform.
    ///
    /// `fork` is the commit of a fork's job. It has had its hands on the baseline's build too.
    pub fn recipe(&self, sha: &Sha, config_sha: Option<&Sha>, fork: Option<&Sha>) -> String {
        let build = &self.build;
        let is_clean = !build.keep.is_empty() && self.pairing.as_ref().is_some_and(|it| it.is_clean);
        // Only the inputs of the scenarios that are played come from the other commit.
        let inputs = self.scenarios.iter().flat_map(|it| it.inputs.values()).map(RelativePath::as_str);
        let inputs: BTreeSet<&str> = inputs.collect();
        let borrowed = config_sha.filter(|it| *it != sha && !inputs.is_empty()).map(|it| (it, inputs));
        let made = json!([sha, build.steps, build.env, build.cwd, build.tools, is_clean, borrowed, fork]);
        let held = json!([build.outputs, build.symbols, self.scenario_files]);
        hex::encode(Sha256::digest(json!([made, held]).to_string()))
    }
}

/// Of every scenario, so that jobs that play different ones share a build.
pub(super) fn scenario_files(config: &Config) -> Vec<RelativePath> {
    let paths: BTreeSet<String> = config.scenarios.values().flat_map(|it| named_by(config, it)).collect();
    paths.iter().filter_map(|path| path.parse().ok()).collect()
}

fn named_by(config: &Config, scenario: &Scenario) -> Vec<String> {
    let cwd = Path::new(scenario.cwd.as_ref().map_or("", RelativePath::as_str));
    let budgets = Vec::from_iter(scenario.presets.iter().filter_map(|name| config.budget(name.as_str())));
    let presets = Vec::from_iter(budgets.iter().map(|budget| budget.game_preset.as_str()));
    let words = scenario.command.words().iter().flat_map(|word| pieces(word).chain([word.as_str()]));
    let words =
        words.flat_map(|word| presets.iter().map(|preset| cwd.join(word.replace("{preset}", preset))));
    let inputs = scenario.inputs.values().map(|input| input.as_str().into());
    words
        .chain(inputs)
        .filter_map(|path| within_repository(&path))
        .chain(named_paths(scenario, &presets))
        .collect()
}

#[cfg(test)]
mod tests {
    use crate::config::Config;
    use crate::git::Sha;
    use crate::plan::{Plan, Selection, resolve};

    const CONFIG: &str = "
        [build]
        steps = [['make']]
        outputs = ['bin']
        [scenario.walk]
        command = ['sh', '../walk.sh', '--cfg={preset}.ini', '/etc/passwd', '../../up']
        cwd = 'bin'
        presets = ['low']
        [scenario.fight]
        command = ['bin/game', '{input.map}']
        inputs = { map = './maps/fort' }
        presets = ['low']";

    fn plan(config: &str, scenario: &str) -> Plan {
        let selection = Selection { scenarios: vec![scenario.to_owned()], ..Selection::default() };
        resolve(None, &Config::parse(config).unwrap(), &selection).unwrap().plan
    }

    #[test]
    fn what_any_scenario_names_in_the_tree_travels() {
        let files = plan(CONFIG, "walk").scenario_files;
        let files = Vec::from_iter(files.iter().map(|it| it.as_str()).filter(|it| !it.contains(['-', '{'])));
        assert_eq!(files, ["bin/game", "bin/low.ini", "bin/sh", "maps/fort", "walk.sh"]);
    }

    #[test]
    fn a_recipe_differs_by_what_makes_the_build_and_a_forks_is_its_own() {
        let [a, b]: [Sha; 2] = ["a", "b"].map(|digit| digit.repeat(40).parse().unwrap());
        let usual = plan(CONFIG, "fight");
        assert_eq!(usual.recipe(&a, None, None), plan(CONFIG, "walk").recipe(&a, Some(&a), None));
        let changed = |from, to| plan(&CONFIG.replace(from, to), "fight").recipe(&a, None, None);
        let recipes = [
            usual.recipe(&a, None, None),
            usual.recipe(&b, None, None),
            usual.recipe(&a, Some(&b), None),
            usual.recipe(&a, None, Some(&a)),
            usual.recipe(&a, None, Some(&b)),
            changed("'make'", "'ninja'"),
            changed("['bin']", "['bin', 'art']"),
            changed("[build]", "[build]\nenv = { CC = 'clang' }"),
        ];
        assert_eq!(std::collections::BTreeSet::from_iter(&recipes).len(), recipes.len());
    }
}
