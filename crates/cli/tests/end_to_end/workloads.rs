//! A branch that changes what is played.

use std::os::unix::fs::symlink;

use insta::assert_snapshot;
use serde_json::json;

use pacegate_testkit::*;

const COMMAND: &str = r#""{preset}"]"#;

fn config() -> String {
    CONFIG.replace(COMMAND, r#""{preset}", "--route=./route.txt"]"#) + "inputs = { replay = 'latest.rec' }\n"
}

fn start() -> (Lab, Repo) {
    let lab = Lab::scripted();
    let repo = lab.repo();
    symlink("siege.rec", repo.path.join("latest.rec")).unwrap();
    repo.write("pacegate.toml", &config()).write("siege.rec", "siege").write("route.txt", "long");
    repo.game(SMOOTH).commit("Walk");
    lab.add_project();
    (lab, repo)
}

#[test]
fn a_branch_that_plays_something_else_does_not_pass_on_its_own_say() {
    let (lab, repo) = start();
    let cases = [
        ("pacegate.toml", config() + "env = { EMPTY_MAP = '1' }", "env"),
        ("pacegate.toml", config().replace("--route=./route.txt", "--route=./route.txt --empty"), "command"),
        ("siege.rec", "menu".to_owned(), "./latest.rec"),
        ("route.txt", "short".to_owned(), "./route.txt"),
    ];
    for (number, (file, content, difference)) in cases.iter().enumerate() {
        repo.branch(&format!("light{number}")).write(file, content).commit("Lighter");
        let (code, job) = lab.measure(&format!("--ref light{number}"));
        assert_eq!(json!([code, job["workload_changes"][0]["differences"]]), json!([3, [difference]]));
        let expected = format!(
            "1 run within budget, but scenario `walk` differs from the default branch's in `{difference}`. If that is \
             meant, an admin can accept it with `pacegate job accept {}`",
            job["id"]
        );
        assert_eq!(job["message"], expected);
    }
    repo.branch("borrower").commit("Nothing");
    assert_eq!(lab.measure("--ref borrower --config-ref light0").0, 3);
    repo.branch("slow").write("route.txt", "short").game(STUTTERING).commit("Slow all the same");
    assert_eq!(lab.measure("--ref slow").0, 1);
}

#[test]
fn an_honest_change_is_accepted_once_and_a_branch_that_is_behind_needs_nothing() {
    let (lab, repo) = start();
    repo.branch("code").game("play 15 15").commit("Faster");
    repo.branch("rename").git("mv game.sh siege.sh");
    repo.write("pacegate.toml", &config().replace("game.sh", "siege.sh")).commit("Rename");
    let (code, job) = lab.measure("--ref rename");
    assert_eq!(code, 3);
    assert_has(&lab.page("/jobs/1"), "To accept it");

    let mut as_ci = lab.command("job accept 1");
    as_ci.env("PACEGATE_TOKEN", lab.cli("token create ci --role submitter").stdout);
    assert_snapshot!(Ran::of(&mut as_ci).refusal(), @"error: this needs the admin role, and `ci` has submitter");
    let accepted = lab.json(&format!("job accept {}", job["id"]));
    assert_eq!(
        json!([accepted["outcome"], accepted["workload_changes"][0]["accepted_by"]]),
        json!(["pass", "admin"])
    );
    repo.commit("Review");
    assert_eq!(lab.measure("--ref rename").0, 0);
    repo.write("siege.rec", "menu").commit("And lighter");
    assert_eq!(lab.measure("--ref rename").0, 3);

    repo.git("checkout main");
    repo.write("siege.rec", "a longer siege").commit("Heavier");
    assert_eq!(["main", "code"].map(|name| lab.measure(&format!("--ref {name}")).0), [0, 0]);
    assert_snapshot!(lab.cli("job accept 5").refusal(), @"error: job 5 changes no workload, so there is nothing to accept");
}
