//! What an agent keeps between jobs stays under its limit, and leaves room on its disk.

use std::fs;
use std::process::Command;

use insta::assert_snapshot;
use serde_json::json;

use pacegate_testkit::*;

/// Each project's build leaves 4 MiB, and a folder that it has made read-only.
fn add_projects(lab: &Lab, names: &[&str]) {
    let build = "head -c 4M /dev/urandom > bulk; mkdir -p out closed/in; echo built >> out/history; cp out/history .; chmod 500 closed";
    let config = format!(
        "[build]\nsteps = [['sh', '-c', '{build}']]\nartifacts = ['history']\nkeep = ['out']\n{CONFIG}"
    );
    lab.repo().write("pacegate.toml", &config).game(SMOOTH).commit("Walk");
    for name in names {
        lab.json(&format!("project add {name} --repo game"));
    }
}

/// How many builds the project's tree has seen, this one included.
fn build(lab: &Lab, project: &str) -> usize {
    Repo { path: lab.path("game") }.commit("Again");
    let job = &lab.json(&format!("submit {project} --ref main --wait"))[0];
    assert_eq!(job["outcome"], "pass", "{job}");
    read(lab.download(job).join("build/history")).lines().count()
}

fn assert_least_recently_used_goes(lab: &Lab, trees: &str) {
    add_projects(lab, &["one", "two", "three"]);
    assert_eq!(["one", "two", "one", "three"].map(|project| build(lab, project)), [1, 1, 2, 1]);
    eventually("the eviction", || (!lab.path(trees).join("two").exists()).then_some(()));
    assert_eq!(["one", "two"].map(|project| build(lab, project)), [3, 1]);
}

#[test]
fn the_tree_that_was_used_least_recently_goes_first() {
    assert_least_recently_used_goes(&Lab::start("--max-cache 11MiB"), "data/agent/work");
}

#[test]
#[ignore = "needs root"]
fn a_job_users_trees_count_and_go_too() {
    let mut lab = Lab::stopped();
    fs::set_permissions(lab.path(""), std::os::unix::fs::PermissionsExt::from_mode(0o755)).unwrap();
    lab.up("--max-cache 11MiB --job-user nobody");
    assert_least_recently_used_goes(&lab, "data-work/kept");
    eventually("the deletion", || {
        (fs::read_dir(lab.path("data-work/discarded")).ok()?.count() == 0).then_some(())
    });
}

#[test]
fn results_that_wait_for_the_server_outlast_any_limit() {
    let mut lab = Lab::without_hosts();
    let _agent = lab.start_agent("far", "--max-cache 0");
    let (started, go) = (lab.path("started"), lab.path("go"));
    let hold = format!("touch {}; until [ -e {} ]; do sleep 0.1; done", started.display(), go.display());
    lab.repo().game(&format!("{hold}; {SMOOTH}")).commit("Walk");
    lab.add_project();
    lab.json("submit game --ref main");
    eventually("the game", || started.exists().then_some(()));

    assert!(lab.stop());
    fs::write(go, "").unwrap();
    eventually("the eviction", || (!lab.path("far/work/game").exists()).then_some(()));
    assert!(lab.path("far/spool/1/finish.json").exists());
    lab.serve();
    assert_eq!(lab.wait_for(&json!(1))["outcome"], "pass");
}

/// Host `small`, the only one in service, has a disk of 100 MiB, of which it wants 32 free.
fn lab_with_a_small_disk() -> (Lab, Process) {
    let lab = Lab::without_hosts();
    let (agent, mut unshare) = (lab.agent_command("small", ""), Command::new("unshare"));
    let script = r#"mkdir small && mount -t tmpfs -o size=100m none small && exec "$0" "$@""#;
    unshare.args(["--map-root-user", "--mount", "sh", "-c", script, binary()]).args(agent.get_args());
    unshare.env_clear().envs(agent.get_envs().map(|(name, value)| (name, value.unwrap())));
    unshare.current_dir(lab.path(""));
    let agent = lab.spawn(unshare);
    (lab, agent)
}

fn measure_build(lab: &Lab, project: &str, build: &str) -> serde_json::Value {
    let config = format!("[build]\nsteps = [['sh', '-c', '{build}']]\n{CONFIG}");
    Repo::create(&lab.path(project)).write("pacegate.toml", &config).game(SMOOTH).commit("Build");
    lab.json(&format!("project add {project} --repo {project}"));
    lab.json(&format!("submit {project} --ref main --wait"))[0].clone()
}

#[test]
#[ignore = "needs user namespaces"]
fn a_build_that_fills_the_disk_ends_with_that_cause_and_the_host_goes_on() {
    let (lab, _agent) = lab_with_a_small_disk();
    assert_eq!(measure_build(&lab, "healthy", "true")["outcome"], "pass");
    for (project, build) in
        [("tree", "cat /dev/zero > bulk"), ("stubborn", "cat /dev/zero > /tmp/bulk; sleep 999")]
    {
        let job = measure_build(&lab, project, build);
        assert_eq!(each(&job["attempts"], "ending"), json!(["error"]), "{job}");
        assert_has(job["message"].as_str().unwrap(), "the job filled the host's disk: its files took");
    }
    assert_eq!(lab.cli("submit healthy --ref main --wait").code, 0);
    assert!(!lab.page("/hosts/small").contains("the disk is full"));
}

#[test]
#[ignore = "needs user namespaces"]
fn a_build_that_lacked_room_for_other_projects_caches_gets_it() {
    let (lab, _agent) = lab_with_a_small_disk();
    let build = "head -c 45M /dev/zero > bulk";
    assert_eq!(measure_build(&lab, "one", build)["outcome"], "pass");
    let job = measure_build(&lab, "two", build);
    assert_eq!(
        (&job["outcome"], each(&job["attempts"], "ending")),
        (&json!("pass"), json!(["interrupted", "completed"]))
    );
}

#[test]
fn a_limit_that_is_no_size_is_refused() {
    assert_snapshot!(Lab::stopped().cli("agent --data far --max-cache plenty").refusal(), @r#"
    error: invalid value 'plenty' for '--max-cache <SIZE>': couldn't parse "plenty" into a ByteSize, cannot parse float from empty string

    For more information, try '--help'.
    "#);
}
