//! The recipes in `examples/ci`. Their own shell lines are run, with the variables that their CI system sets.

use std::path::Path;

use serde_json::{Value, json};

use pacegate_testkit::*;

const FOLDER: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../examples/ci");

/// The items of GitLab's `script`, or the arguments of Jenkins's `sh` steps.
fn shell_lines(file: &str) -> String {
    let recipe = read(format!("{FOLDER}/{file}"));
    let lines: Vec<&str> = match recipe.split_once("  script:\n") {
        Some((_, script)) => script.lines().filter_map(|line| line.trim().strip_prefix("- ")).collect(),
        None => {
            recipe.lines().filter_map(|line| line.trim().strip_prefix("sh '")?.strip_suffix('\'')).collect()
        }
    };
    lines.join("\n")
}

/// Runs each recipe for a smooth commit of `main` and a stuttering one of a merge request. Returns all the jobs.
fn try_recipes(kind: &str) -> Value {
    let lab = Lab::scripted();
    let repo = lab.repo();
    repo.write(".gitignore", "dist").write("build.sh", "mkdir -p dist && cp game.sh dist");
    let smooth = repo.game(SMOOTH).commit("Walk");
    let slow = repo.branch("change").game(STUTTERING).commit("Add trees");
    lab.json("project add game --repo game");
    let token = lab.cli("token create ci --role submitter --project game").stdout;
    let path =
        format!("{}:{}", Path::new(binary()).parent().unwrap().display(), std::env::var("PATH").unwrap());

    let run = |system: &str, checked_out: &str, variables: &str| {
        repo.git(&format!("checkout --detach {checked_out}"));
        let mut shell = pacegate("sh", &lab.path(""));
        shell.args(["-ec", &shell_lines(&format!("{kind}.{system}"))]).current_dir(&repo.path);
        shell.envs([("PATH", path.as_str()), ("PACEGATE_URL", &lab.url), ("PACEGATE_TOKEN", token.trim())]);
        Ran::of(shell.envs(variables.split(' ').filter_map(|pair| pair.split_once('='))))
    };
    let into = "CI_MERGE_REQUEST_TARGET_BRANCH_NAME=main CI_MERGE_REQUEST_PROJECT_ID=1 CI_MERGE_REQUEST_SOURCE_PROJECT_ID";
    let source = "CI_MERGE_REQUEST_SOURCE_BRANCH_SHA";
    for (system, checked_out, variables, sha, code) in [
        ("gitlab-ci.yml", &smooth, format!("CI_COMMIT_SHA={smooth} CI_COMMIT_BRANCH=main"), &smooth, 0),
        ("gitlab-ci.yml", &slow, format!("CI_COMMIT_SHA={slow} {source}= {into}=1"), &slow, 1),
        ("Jenkinsfile", &smooth, format!("GIT_COMMIT={smooth} BRANCH_NAME=main"), &smooth, 0),
        ("Jenkinsfile", &slow, format!("GIT_COMMIT={slow} BRANCH_NAME=PR-5 CHANGE_TARGET=main"), &slow, 1),
        // A merged results pipeline has another commit checked out.
        ("gitlab-ci.yml", &slow, format!("CI_COMMIT_SHA={slow} {source}={smooth} {into}=1"), &smooth, 0),
    ] {
        let ran = run(system, checked_out, &variables);
        assert_eq!(ran.code, code, "{system} with {variables}: {}{}", ran.stdout, ran.stderr);
        assert_eq!(lab.json("job list")[0]["sha"], *sha);
    }
    let of_fork = run("gitlab-ci.yml", &smooth, &format!("CI_COMMIT_SHA={smooth} {into}=2"));
    assert_eq!(
        (of_fork.code, of_fork.stdout.trim()),
        (1, "A fork's commit is measured only by a merge request trigger")
    );
    lab.json("job list")
}

#[test]
fn a_recipe_has_the_lab_build_and_ends_with_the_verdict() {
    assert_eq!(each(&try_recipes("lab-builds"), "outcome"), json!(["pass", "fail", "pass", "fail", "pass"]));
}

#[test]
fn a_recipe_supplies_its_own_build_and_ends_with_the_verdict() {
    let jobs = try_recipes("own-build");
    assert_eq!(each(&each(&jobs, "build"), "supplied_by"), json!(["ci", "ci", "ci", "ci", "ci"]));
}
