//! From a dispatch to the right commit.

use insta::assert_snapshot;
use serde_json::json;

use pacegate_testkit::github::WRITER;
use pacegate_testkit::studio::{CHECK, Studio};
use pacegate_testkit::*;

#[test]
fn a_push_between_dispatch_and_pickup_does_not_change_the_commit() {
    let studio = Studio::with_reference_host(Lab::scripted());
    let Studio { lab, github, repo, root } = &studio;
    let dispatched = repo.game("play 15 15").commit("Dispatched");
    let run = github.start_run(&dispatched, json!(null));
    repo.git(&format!("reset --hard {root}"));
    repo.game(STUTTERING).commit("Forced over it");

    let guid = github.send("workflow_dispatch", &run.dispatch);
    assert_eq!([github.deliver(&guid), github.deliver(&guid)], [200, 200]);
    github.send_run("requested", &run, json!({}));
    let job = studio.job_of(&guid);
    assert_eq!((&job["sha"], &job["request"]["sha_origin"]), (&json!(dispatched), &json!("workflow_run")));

    let check = studio.check(&dispatched, CHECK, "success");
    assert_eq!(check["details_url"], format!("{}/jobs/1", lab.url));
    assert_snapshot!(scrubbed(Studio::summary(&check)), @r"
    **Within budget**

    ` 1 run within budget `

    Commit ` [commit] `, target ` default `, host [` rig `](http://[address]/hosts/rig).

    [` walk / quick `](http://[address]/runs/1): Intervals only, so the bound is unknown, frame 15.0 ms, p95 15.0 ms.

    #### ` walk ` at ` quick `

    | Check | Measured | Budget | Result |
    |---|--:|--:|---|
    | Interval p95 | 15 ms | 18 ms | ✅ within |
    | Interval p99 | 15 ms | 25 ms | ✅ within |
    | Longest interval | 15 ms | 50 ms | ✅ within |
    | Hitches per minute | 0 | 2 | ✅ within |
    | Hitches in a row | 0 | 1 | ✅ within |
    | Untimed frames | 0 | 0 | ✅ within |

    **Worst frame**, in ` walk / quick `: ` Interval: 15 ms `, ` When: frame 0 at 0 s `. [See its run.](http://[address]/runs/1)

    [Job 1, with its logs and captures](http://[address]/jobs/1) · [Trend](http://[address]/projects/game)
    ");

    lab.json(&format!("delivery replay {guid}"));
    studio.job_of(&guid);
    assert_eq!(each(&lab.json("job list"), "id"), json!([1]));
    assert_eq!(studio.checks(&dispatched, "name"), json!([CHECK]));
}

#[test]
fn dispatches_find_their_own_runs_in_any_order() {
    let studio = Studio::new(Lab::scripted());
    let Studio { lab, github, repo, root } = &studio;
    lab.json("host drain rig");
    let [second, third] = ["Second", "Third"].map(|subject| repo.commit(subject));
    let runs = [
        (&second, json!({ "repeats": 2 })),
        (&third, json!({ "repeats": "3" })),
        (&third, json!({ "sha": root[..8] })),
    ];
    let [twice, thrice, pinned] = runs.map(|(sha, inputs)| github.start_run(sha, inputs));

    github.send_run("completed", &twice, json!({ "conclusion": "success" }));
    let early = github.send("workflow_dispatch", &thrice.dispatch);
    github.send_run("requested", &thrice, json!({}));
    let late = github.send("workflow_dispatch", &twice.dispatch);
    // This run's events are lost, so it has to be looked up.
    let alone = github.send("workflow_dispatch", &pinned.dispatch);
    let gist = |guid: &str| {
        let job = studio.job_of(guid);
        json!([job["sha"], job["planned_runs"], job["request"]["workflow_run"]["id"]])
    };
    assert_eq!(
        [gist(&early), gist(&late), gist(&alone)],
        [json!([third, 3, thrice.id]), json!([second, 2, twice.id]), json!([root, 1, pinned.id])]
    );

    // The branch holds this commit by now, and did not when the run began.
    let (_, guid) = github.dispatch(&second, json!({ "sha": third }));
    assert_snapshot!(studio.answer(&guid), @"rejected: commit [commit] is neither the tip of refs/heads/main nor an ancestor of it; the tip was [commit]");
    let refusal = studio.check(&second, "pacegate (refused request)", "action_required");
    assert_snapshot!(scrubbed(Studio::summary(&refusal)), @"Nothing was measured: ` commit [commit] is neither the tip of refs/heads/main nor an ancestor of it; the tip was [commit] `");

    let mut other = github.start_run(&third, json!(null));
    other.dispatch["workflow"] = json!(".github/workflows/docs.yml");
    assert_snapshot!(studio.answer(&github.send("workflow_dispatch", &other.dispatch)), @"ignored: workflow `docs.yml` makes no jobs for game; only `frame-pacing.yml`");
    other.dispatch["repository"] = json!({ "id": 1, "full_name": "studio/game" });
    assert_snapshot!(studio.answer(&github.send("workflow_dispatch", &other.dispatch)), @"rejected: studio/game is not the repository that once had this name; `pacegate project set game` accepts it");

    let plain = lab.dispatch("plain", &Lab::payload(json!({ "repeats": 4 })));
    assert_eq!(lab.api(&format!("jobs/{}", plain["job_ids"][0]))["request"]["sha_origin"], "tip_at_receipt");
}

#[test]
fn cancelling_and_rerunning_on_github_do_the_same_here() {
    let studio = Studio::with_reference_host(Lab::scripted());
    let Studio { lab, github, root, .. } = &studio;
    lab.json("host drain rig");
    let cancel = |run| github.send_run("completed", run, json!({ "conclusion": "cancelled" }));
    let [(first, guid), (second, other_guid)] = [(); 2].map(|()| github.dispatch(root, json!({})));
    assert_eq!([&guid, &other_guid].map(|guid| studio.job_of(guid)["id"].clone()), [1, 1]);
    studio.check(root, CHECK, "queued");

    assert_snapshot!(studio.answer(&cancel(&first)), @"noted: workflow run [id], attempt 1 was cancelled, and no longer wants 1 job");
    assert_eq!(lab.api("jobs/1")["state"], "queued");
    cancel(&second);
    studio.check(root, CHECK, "cancelled");

    let overtaken = github.start_run(root, json!({}));
    studio.settled(&cancel(&overtaken));
    assert_snapshot!(studio.answer(&github.send("workflow_dispatch", &overtaken.dispatch)), @"ignored: workflow run [id], attempt 1 was cancelled");

    let again = || github.send_run("in_progress", &first, json!({ "run_attempt": 2 }));
    assert_eq!(studio.job_of(&again())["request"]["workflow_run"]["attempt"], 2);
    assert_snapshot!(studio.answer(&again()), @"noted: workflow run [id], attempt 2 is on commit [commit]");
    studio.settled(&cancel(&first));
    studio.check(root, CHECK, "queued");
    lab.json("host resume rig");
    let check = studio.check(root, CHECK, "success");

    assert_eq!(studio.job_of(&github.press(&check, None, WRITER))["request"]["source"], "check_run");
    lab.wait_for(&json!(3));
    let suite = json!({ "action": "rerequested", "check_suite": { "head_sha": root } });
    assert_eq!(lab.wait_for(&studio.job_of(&github.send("check_suite", &suite))["id"])["outcome"], "pass");
    assert_eq!(
        studio.checks(root, "details_url").as_array().unwrap().last().unwrap(),
        &format!("{}/jobs/4", lab.url)
    );
}

#[test]
fn a_host_reads_private_repositories_with_a_token_that_is_gone_before_the_build() {
    let studio = Studio::new(Lab::start(""));
    let Studio { lab, github, repo, .. } = &studio;
    let submodule = |name: &str, url: &str| {
        let other = github.create_repository(name);
        other.game(SMOOTH).commit("Engine");
        repo.git(&format!("submodule add {} {name}", other.path.display()));
        repo.git(&format!("config -f .gitmodules submodule.{name}.url {url}"));
    };
    submodule("engine", "git@127.0.0.1:studio/engine.git");
    // An operator's helper that keeps every password, and a git that keeps every command line.
    std::fs::write(lab.path(".gitconfig"), "[credential]\nhelper = store\n").unwrap();
    let real_git = Ran::of(std::process::Command::new("sh").args(["-c", "command -v git"])).stdout;
    lab.tool(
        "git",
        &format!("echo \"$@\" >> {}; exec {} \"$@\"", lab.path("arguments").display(), real_git.trim()),
    );
    let (started, go) = (lab.path("started"), lab.path("go"));
    let build = format!(
        "env > {}; while [ ! -e {} ]; do sleep 0.1; done; cp engine/game.sh .",
        started.display(),
        go.display()
    );
    repo.write("pacegate.toml", &format!("[build]\nsteps = [['sh', '-c', '{build}']]\n{CONFIG}"))
        .game("false")
        .commit("Use the engine");
    assert_snapshot!(lab.cli("project set game --submodule studio/missing").refusal(), @"error: GitHub answered 422: There is at least one repository that does not exist or is not accessible to the parent installation.");
    assert_snapshot!(lab.cli("project set game --submodule else/engine").refusal(), @"error: one token reads up to 100 submodules, all with the same owner as the project's GitHub repository");
    lab.json("project set game --submodule studio/engine");
    github.world().tokens.clear();

    lab.json("submit game --ref main");
    eventually("the build", || started.exists().then_some(()));
    let lent: Vec<_> = github.world().tokens.values().filter(|token| !token.is_live).cloned().collect();
    assert_eq!(
        json!(lent.iter().map(|token| json!([token.repositories, token.permissions])).collect::<Vec<_>>()),
        json!([[["studio/game", "studio/engine"], { "contents": "read" }]])
    );
    let agent_token = read(lab.path("data/agent.token"));
    let from_the_build =
        lab.request("POST", "/api/v1/agent/leases/1/git-access").bearer_auth(agent_token.trim());
    assert_eq!(from_the_build.send().unwrap().status(), 409);
    std::fs::write(go, "").unwrap();
    assert_eq!(lab.wait_for(&json!(1))["outcome"], "pass");

    lab.tool("post-checkout", &format!("env > {}", lab.path("hook-ran").display()));
    std::fs::copy(lab.path("bin/post-checkout"), lab.path("data/agent/work/game/git/hooks/post-checkout"))
        .unwrap();
    submodule("secret", "../secret.git");
    repo.commit("Reach further");
    let (code, job) = lab.measure("--ref main");
    assert_eq!(code, 2);
    assert_has(&read(lab.download(&job).join("job.log")), "studio/secret.git/' not found");
    assert_has(&read(lab.path("arguments")), "submodule update");
    let found = Ran::of(std::process::Command::new("grep").args(["-rlF", "ghs_7_"]).arg(lab.path("")));
    assert_eq!(found.stdout, "");
}
