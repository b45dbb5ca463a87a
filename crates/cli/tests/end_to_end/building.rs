//! Builds that one host makes and others measure.

use insta::assert_snapshot;
use serde_json::{Value, json};

use pacegate_testkit::*;

/// Each step notes the commit's `name` and its host's folder in the lab's diary, and then does `step`.
fn configure(lab: &Lab, repo: &Repo, step: &str, rest: &str) {
    let diary = lab.path("diary");
    let note =
        format!(r#"echo "$(cat name) $(pwd | grep -o "[a-z]*/work" | cut -d/ -f1)" >> {}"#, diary.display());
    let build = format!("steps = [['sh', '-c', '{note}; mkdir -p out; {step}']]\noutputs = ['out']");
    repo.write("pacegate.toml", &format!("[build]\n{build}\n{rest}\n{CONFIG}"));
}

fn built(lab: &Lab) -> Vec<String> {
    read(lab.path("diary")).lines().map(String::from).collect()
}

fn start(lab: &Lab, name: &str, flags: &str) -> Process {
    lab.tool("glxinfo", "exit 1");
    let agent = lab.start_agent(name, flags);
    lab.wait_until(name, "qualified");
    agent
}

fn attempts(job: &Value) -> String {
    let attempts = job["attempts"].as_array().unwrap().iter();
    Vec::from_iter(attempts.map(|it| format!("{} {}", it["host"], it["ending"]))).join(", ").replace('"', "")
}

#[test]
fn two_targets_a_comparison_and_a_bisection_build_each_commit_once_on_the_builder() {
    let lab = Lab::without_hosts();
    let repo = lab.repo();
    let targets = "[target.deck]\nlabels = ['deck']\n[target.tower]\nlabels = ['tower']";
    configure(&lab, &repo, "cp stall out/; ln -s stall out/link", targets);
    repo.game("test ! -e name -a -L out/link && stall $(cat out/link)");
    let commits = [("a", "16"), ("b", "16"), ("c", "70")]
        .map(|(name, stall)| repo.write("name", name).write("stall", stall).commit(name));
    lab.json("project add game --repo game --bisect-minutes 0");
    let _agents = [("forge", "--builder"), ("deck", "--label deck"), ("tower", "--label tower")]
        .map(|(name, flags)| start(&lab, name, flags));

    let jobs = lab.json("submit game --ref main --wait");
    assert_eq!(each(&jobs, "outcome"), json!(["fail", "fail"]));
    assert_eq!([attempts(&jobs[0]), attempts(&jobs[1])], ["forge built, deck completed", "tower completed"]);
    assert_eq!(jobs[0]["build"], jobs[1]["build"]);
    let told = scrubbed(&lab.cli("job show 2").stdout);
    assert_snapshot!(told.lines().find(|line| line.starts_with("Build")).unwrap().split(',').next().unwrap(), @"Build: made on forge in job 1 (3 files");
    assert_has(&lab.page("/jobs/2"), r#"<a href="/jobs/1">See that job</a>"#);
    assert_has(&lab.page("/hosts/forge"), "never measures");

    assert_eq!(
        lab.cli(&format!("compare game --ref main --base {} --target deck --wait", commits[0])).code,
        1
    );
    let bisected = lab.cli(&format!("bisect game --good {} --bad main --target tower --wait", commits[0]));
    assert_has(&bisected.stdout, &format!("70 ms at {}, against its parent", &commits[2][..8]));
    assert_eq!(built(&lab), ["c forge", "a forge", "b forge"]);
    assert!(!lab.path("deck/work/game/mirror").exists());
}

#[test]
fn a_build_is_made_again_for_another_tool_or_variable_and_when_the_store_has_lost_it() {
    let lab = Lab::in_process();
    let repo = lab.repo();
    configure(&lab, &repo, "echo $MODE > out/mode", "tools = ['compiler']");
    repo.write("name", "a").game(SMOOTH).commit("Walk");
    lab.add_project();
    let builds_after_a_job = || {
        let (code, job) = lab.measure("--ref main");
        assert_eq!(code, 0, "{job:#}");
        built(&lab).len()
    };
    lab.tool("compiler", "echo 12.0");
    assert_eq!([builds_after_a_job(), builds_after_a_job()], [1, 1]);
    lab.tool("compiler", "echo 13.0");
    assert_eq!(builds_after_a_job(), 2);
    std::fs::write(lab.path("data/projects.toml"), "[project.game.variables]\nMODE = 'fast'").unwrap();
    assert_eq!(builds_after_a_job(), 3);
    assert_eq!(lab.api("runs/4")["record"]["tools"]["compiler"]["value"], "13.0");
    for folder in ["data/builds", "data/agent/work/game/fetched"] {
        std::fs::remove_dir_all(lab.path(folder)).unwrap();
    }
    assert_eq!(builds_after_a_job(), 4);
}

#[test]
fn a_build_that_cannot_travel_or_start_is_an_error_and_no_crash() {
    let lab = Lab::in_process();
    let repo = lab.repo();
    repo.write("name", "a").write("engine.c", "int tick(void) { return 0; }");
    repo.write("game.c", "int tick(void); int main(void) { return tick(); }").game(SMOOTH).commit("Walk");
    lab.add_project();
    std::fs::write(lab.path("data/projects.toml"), "[project.game.secrets]\nKEY = 'a-signing-key'").unwrap();
    let linked = "cc -shared engine.c -o libengine.so; cc game.c -L. -lengine -Wl,-rpath,$PWD -o out/game; rm libengine.so";
    let cases =
        [("rmdir out", ""), ("echo $KEY > out/settings", ""), ("true", "out/game"), (linked, "out/game")];
    let told = cases.map(|(step, program)| {
        configure(&lab, &repo, step, "");
        let config = read(repo.path.join("pacegate.toml"));
        let program = if program.is_empty() { "sh" } else { program };
        repo.write("pacegate.toml", &config.replace(r#"["sh","#, &format!("['{program}',"))).commit("Try");
        let job = lab.measure("--ref main").1;
        format!("{}: {}", job["outcome"].as_str().unwrap(), job["message"].as_str().unwrap())
    });
    assert_snapshot!(lines(told), @r"
    error: `outputs` names `out`, which the build did not leave in its tree
    error: `out/settings` holds a secret, so the build may not leave this host; keep the secret out of `outputs`, or make it a variable
    error: the build has no program `out/game` for scenario `walk`; add it to `outputs` in [build]
    error: `out/game` cannot start on this host (libengine.so => not found); put its libraries in the build and find them by $ORIGIN, or install them here, and build on a system that is no newer than this one
    ");
}

#[test]
fn a_job_waits_for_its_builder_until_that_is_drained() {
    let lab = Lab::in_process();
    let repo = lab.repo();
    configure(&lab, &repo, "true", "");
    repo.write("name", "a").game(SMOOTH).commit("Walk");
    lab.add_project();
    lab.wait_until("rig", "qualified");
    drop(start(&lab, "forge", "--builder"));
    eventually("the builder's absence", || {
        lab.sql("UPDATE hosts SET offline = true WHERE is_builder");
        (lab.api("hosts/forge")["health"] == "offline").then_some(())
    });
    let job = &lab.json("submit game --ref main")[0]["id"];
    assert_snapshot!(lab.api(&format!("jobs/{job}"))["outlook"]["blocked"].as_str().unwrap(), @"no host is ready to build it: forge is offline (its agent has stopped answering; start `pacegate agent` on it)");
    lab.json("host drain forge");
    assert_eq!(attempts(&lab.wait_for(job)), "rig built, rig completed");
}

#[test]
fn killing_the_builder_the_server_and_the_rig_in_mid_transfer_loses_nothing() {
    const MIB: i64 = 1 << 20;
    let mut lab = Lab::without_hosts();
    let serve = |lab: &mut Lab| {
        let mut server = lab.command("server");
        server.env("DATABASE_URL", lab.database_url());
        lab.launch(server);
    };
    lab.stop();
    serve(&mut lab);
    let repo = lab.repo();
    configure(&lab, &repo, "head -c 48M /dev/urandom > out/pack; cksum out/pack > out/sum", "");
    repo.write("name", "a").game(&format!("cksum out/pack | cmp - out/sum && {SMOOTH}")).commit("Walk");
    lab.add_project();
    let [builder, rig] = [("forge", "--builder"), ("rig", "")].map(|(name, flags)| {
        let (valve, token) =
            (Valve::to(&lab.url), lab.cli(&format!("token create {name} --role agent")).stdout);
        let url = valve.url.clone();
        let start = move |lab: &Lab| {
            let mut agent =
                lab.command(&format!("agent --profile software --data {name} --name {name} {flags}"));
            agent.env("PACEGATE_URL", &url).env("PACEGATE_TOKEN", &token);
            lab.spawn(agent)
        };
        let process = start(&lab);
        lab.wait_until(name, "qualified");
        valve.shut_after(20 * MIB);
        (valve, start, process)
    });
    let job = &lab.json("submit game --ref main")[0]["id"];

    builder.0.wait_until_shut();
    drop(builder.2);
    builder.0.shut_after(10 * MIB);
    let _builder = builder.1(&lab);
    builder.0.wait_until_shut();
    drop(lab.daemon.take());
    builder.0.open();
    serve(&mut lab);

    rig.0.wait_until_shut();
    drop(rig.2);
    rig.0.open();
    let _rig = rig.1(&lab);
    let job = lab.wait_for(job);
    assert_eq!(attempts(&job), "forge interrupted, forge built, rig interrupted, rig completed");
    assert_eq!((&job["outcome"], built(&lab)), (&json!("pass"), vec!["a forge".to_owned()]));
}
