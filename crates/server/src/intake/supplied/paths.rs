//! The paths that a plan's scenarios expect to find in a build.

use std::path::Path;

use itertools::Itertools;
use pacegate_api::{NeededPath, PathRole};
use pacegate_plan::config::RelativePath;
use pacegate_plan::plan::workload::{is_interpreter, pieces, within_repository};
use pacegate_plan::plan::{Plan, PlannedScenario};

pub(crate) fn needed_by(plan: &Plan) -> Vec<NeededPath> {
    let mut needed = Vec::new();
    for scenario in &plan.scenarios {
        let paths = scenario.budgets.iter().flat_map(|budget| named_by(scenario, &budget.game_preset));
        let paths = paths.unique_by(|(path, _)| path.clone());
        needed.extend(paths.map(|(path, role)| NeededPath { scenario: scenario.name.clone(), path, role }));
    }
    needed
}

/// What is surely needed comes first.
fn named_by(scenario: &PlannedScenario, preset: &str) -> Vec<(String, PathRole)> {
    let cwd = Path::new(scenario.cwd.as_ref().map_or("", RelativePath::as_str));
    let words = scenario.command.words().iter().map(|word| word.replace("{preset}", preset)).collect_vec();
    // The host looks for a bare name on its `PATH`.
    let program = words.first().filter(|word| word.contains('/'));
    // Others, as in `deno run`, are the interpreter's own commands.
    let script = words.get(1).filter(|word| is_interpreter(&words[0]) && word.contains(['.', '/']));
    let in_command = (program.map(|word| (word.as_str(), PathRole::Program)).into_iter())
        .chain(script.map(|word| (word.as_str(), PathRole::File)))
        .chain(words.iter().flat_map(|word| pieces(word)).map(|piece| (piece, PathRole::Argument)))
        .filter(|(word, _)| !word.starts_with('-') && !word.contains(['{', ':']))
        .map(|(word, role)| (cwd.join(word), role));
    let inputs = scenario.inputs.values().map(|input| (input.as_str().into(), PathRole::File));
    let all = [(cwd.to_owned(), PathRole::Folder)].into_iter().chain(inputs).chain(in_command);
    all.filter_map(|(path, role)| Some((within_repository(&path)?, role))).collect()
}

#[cfg(test)]
mod tests {
    use pacegate_plan::config::Config;
    use pacegate_plan::plan::{Selection, resolve};

    use super::*;

    #[track_caller]
    fn check(keys: &str, expected: &str) {
        let text = format!("[budget.quick]\nfps = 60\n[scenario.walk]\npresets = ['quick']\n{keys}");
        let plan = resolve(None, &Config::parse(&text).unwrap(), &Selection::default()).unwrap().plan;
        assert_eq!(
            needed_by(&plan).iter().map(|it| format!("{:?} {}", it.role, it.path)).join(", "),
            expected
        );
    }

    #[test]
    fn only_what_a_scenario_cannot_do_without_is_demanded() {
        check(
            "command = ['./bin/game', '--seconds', '{seconds}', 'fast']",
            "Program bin/game, Argument fast",
        );
        check("command = ['../{preset}/game']\ncwd = 'data'", "Folder data, Program quick/game");
        check("command = ['/opt/engine', '{input.map}']\ninputs.map = 'maps/a.json'", "File maps/a.json");
        check("command = ['python3', 'game.py']", "File game.py, Argument python3");
        check("command = ['love', '.']", "Argument love");
        check("command = ['sh', '-c', 'exec ./game']", "Argument sh, Argument exec, Argument game");
    }
}
