//! What an agent keeps between jobs stays under its limit.

use std::fs;

use crate::support::*;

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
fn a_job_users_trees_count_and_go_too() {
    if !rustix::process::geteuid().is_root() {
        return eprintln!("skipped: only root can run jobs as another user");
    }
    let mut lab = Lab::stopped();
    fs::set_permissions(lab.path(""), std::os::unix::fs::PermissionsExt::from_mode(0o755)).unwrap();
    lab.up("--max-cache 11MiB --job-user nobody");
    assert_least_recently_used_goes(&lab, "data-work/kept");
    eventually("the deletion", || {
        (fs::read_dir(lab.path("data-work/discarded")).ok()?.count() == 0).then_some(())
    });
}

#[test]
fn results_that_wait_for_the_server_outlast_any_limit_and_those_set_aside_do_not() {
    let mut lab = Lab::start("");
    lab.wait_until("rig", "qualified");
    lab.json("host drain rig");
    fs::create_dir_all(lab.path("far/set-aside/7-old")).unwrap();
    fs::write(lab.path("far/set-aside/7-old/job.log"), "never sent").unwrap();
    let _agent = lab.start_agent("far", "--max-cache 0");
    let (started, go) = (lab.path("started"), lab.path("go"));
    let hold = format!("touch {}; until [ -e {} ]; do sleep 0.1; done", started.display(), go.display());
    lab.repo().game(&format!("{hold}; {SMOOTH}")).commit("Walk");
    lab.add_project();
    lab.json("submit game --ref main");
    eventually("the game", || started.exists().then_some(()));
    assert!(!lab.path("far/set-aside/7-old").exists());

    assert!(lab.stop());
    fs::write(go, "").unwrap();
    eventually("the eviction", || (!lab.path("far/work/game").exists()).then_some(()));
    assert!(lab.path("far/spool/1/finish.json").exists());
    lab.up("");
    assert_eq!(lab.wait_for(&serde_json::json!(1))["outcome"], "pass");
}

#[test]
fn a_limit_that_is_no_size_is_refused() {
    Lab::stopped().cli("agent --data far --max-cache plenty").refused_with("--max-cache");
}
