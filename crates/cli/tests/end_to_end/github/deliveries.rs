//! Deliveries that are missed, odd or replayed.

use insta::assert_snapshot;
use serde_json::{Value, json};

use pacegate_testkit::github::{Fault, SECRET};
use pacegate_testkit::studio::Studio;
use pacegate_testkit::*;

#[test]
fn deliveries_missed_while_down_are_recovered_and_polling_alone_serves() {
    let mut studio = Studio::new(Lab::start("--github-poll 1s"));
    assert!(studio.lab.stop());
    let Studio { github, root, .. } = &studio;
    github.world().reaches_lab = false;
    let (_, missed) = github.dispatch(root, json!(null));
    // Enough to push it off the first page.
    (0..4).for_each(|_| drop(github.send("check_run", &json!({ "action": "created" }))));
    github.world().faults.push(("GET /app/hook/deliveries/", Fault::Status(500)));

    studio.lab.up("--github-poll 1s");
    let Studio { lab, github, repo, .. } = &studio;
    assert_eq!(studio.expect(&missed, "accepted", "1 job")["recovered"], true);
    let newer = repo.game(STUTTERING).commit("Add trees");
    github.dispatch(&newer, json!(null));
    studio.check(&newer, "pacegate / default (software)", "failure");

    assert_eq!(github.deliver(&missed), 200);
    assert_eq!(each(&lab.json("job list"), "outcome"), json!(["fail", "pass"]));
    assert_eq!(lab.json("delivery list").as_array().unwrap().len(), 4);
    assert_has(&lab.page("/deliveries"), "recovered");
}

#[test]
fn odd_deliveries_get_a_deliberate_answer() {
    let studio = Studio::new(Lab::scripted());
    let Studio { lab, github, root, .. } = &studio;
    lab.json("host drain rig");
    let form = serde_urlencoded::to_string([("payload", Lab::payload(json!({ "repeats": 2 })).to_string())])
        .unwrap();
    let cases = [
        ("workflow_dispatch", &*form),
        ("sponsorship", "{}"),
        ("push", "null"),
        ("workflow_run", &"[".repeat(100_000)),
        ("check_suite", r#"{"action":"rerequested","check_suite":{"head_sha":"-x"}}"#),
        ("pull_request", r#"{"action":"assigned\u0000"}"#),
    ];
    let answers = cases.map(|(event, body)| {
        assert_eq!(github.post(event, event, body.into(), SECRET), 202);
        studio.answer(event)
    });
    assert_snapshot!(lines(answers), @r"
    accepted: 1 job for game
    ignored: this event asks for nothing
    rejected: the payload is not a push event: invalid type: null, expected struct Metadata at line 1 column 4
    rejected: the payload is not a workflow_run event: invalid type: sequence, expected a string at line 1 column 1
    rejected: the payload is not a check_suite event: `-x` is not a full commit id at line 1 column 55
    ignored: this event asks for nothing
    ");
    assert_snapshot!(studio.answer(&github.dispatch(root, json!({ "repeats": true })).1), @"rejected: input `repeats` is `true`, not a whole number");
    assert_eq!(github.post("large", "push", vec![b' '; (25 << 20) + 1], SECRET), 413);
    assert_eq!(github.post("forged", "push", "{}".into(), "a guess"), 401);
    assert_snapshot!(lab.cli("delivery replay forged").refusal(), @"error: there is no signed delivery `forged` whose body is kept");

    // One that came before its project did can be replayed.
    let sequel = github.create_repository("sequel").game(SMOOTH).commit("Walk");
    studio.settled(&github.send("installation_repositories", &json!({ "action": "added" })));
    let mut run = github.start_run(&sequel, Value::Null);
    run.dispatch["repository"] =
        json!({ "id": github.world().repositories[1].id, "full_name": "studio/sequel" });
    let early = github.send("workflow_dispatch", &run.dispatch);
    assert_snapshot!(studio.answer(&early), @"rejected: unknown repository `studio/sequel`; add a project with --github studio/sequel");
    let viewer = lab.cli("token create viewer --role viewer").stdout;
    let listed =
        lab.request("GET", "/api/v1/deliveries").bearer_auth(viewer.trim()).send().unwrap().text().unwrap();
    assert!(listed.contains("studio/game") && !listed.contains("studio/sequel"));
    studio.add_project("sequel");
    lab.json(&format!("delivery replay {early}"));
    assert_eq!(studio.job_of(&early)["sha"], sequel);

    github.world().repositories[0].name = "studio/renamed".to_owned();
    studio.settled(&github.send("push", &json!({ "ref": "refs/tags/v1", "before": root, "after": root })));
    assert_eq!(lab.api("projects/game")["repo"], format!("{}/studio/renamed.git", github.url));
}

#[test]
#[ignore = "needs PACEGATE_TEST_DATA"]
fn all_of_githubs_sample_payloads_are_accepted() {
    let studio = Studio::new(Lab::scripted());
    let files: Vec<_> =
        std::fs::read_dir(test_data("github/payloads")).unwrap().map(|entry| entry.unwrap().path()).collect();
    assert_eq!(files.len(), 31);
    for file in files {
        let name = file.file_name().unwrap().to_str().unwrap();
        assert_eq!(
            studio.github.post(name, name.split('.').next().unwrap(), std::fs::read(&file).unwrap(), SECRET),
            202
        );
        // They are about other people's repositories, and only a dispatch of those is worth a complaint.
        if name.starts_with("workflow_dispatch") {
            studio.expect(name, "rejected", "unknown repository");
        } else {
            assert_ne!(studio.settled(name)["state"], "rejected", "{name}");
        }
    }
}
