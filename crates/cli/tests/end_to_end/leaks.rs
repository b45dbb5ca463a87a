//! Secrets and personal details are planted everywhere, and then looked for in all that each reader can get.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::process::Command;

use insta::assert_snapshot;
use serde_json::json;

use crate::routes::every_route;
use pacegate_testkit::*;

/// Each planted text begins with who may see it.
const AUDIENCES: [&str; 4] = ["project", "lab", "admin", "nobody"];

const GAME: &str = r#"
echo "project-output /home/project-user/.config"
echo '{"format":"pacegate-trace/1","details":{"user":"project-detail"}}' > "$PACEGATE_CAPTURE"
for _ in $(seq 14); do echo '{"interval_ms":16}'; done >> "$PACEGATE_CAPTURE"
sleep 0.25"#;

const BUILD: &str = r#"
[build]
steps = [["sh", "build.sh"]]
artifacts = ["out/*"]
"#;

/// The database as a backup has it, in SQL.
pub(crate) fn backup_text(lab: &Lab) -> String {
    let file = lab.path("searched.dump");
    fs::remove_file(&file).ok();
    lab.json("backup searched.dump --data data");
    let text = Ran::of(Command::new("pg_restore").arg("--file=-").arg(file)).stdout;
    assert_has(&text, "COPY public.verdicts");
    text
}

fn planted_lab() -> Lab {
    let mut lab = Lab::stopped();
    let settings =
        "[project.game]\nvariables.OPERATOR = 'project-variable'\nsecrets.KEY = 'nobody-build-secret'\n";
    fs::write(lab.path("projects.toml"), settings).unwrap();
    lab.up(
        "--public-read --projects-file projects.toml --notify-url http://127.0.0.1:9/nobody-operator-hook",
    );
    let repo = Repo::create(&lab.path("project-folder"));
    let build = "mkdir -p out; echo $KEY | tee out/settings.ini; touch out/$KEY; echo http://bot:nobody-password@git.test/a";
    repo.write("pacegate.toml", &format!("{BUILD}{CONFIG}")).write("build.sh", build);
    let first = repo.game(GAME).commit("Walk");
    repo.commit("Walk on");
    repo.branch("broken").write("build.sh", "echo project-compiler-error; exit 1").commit("Break the build");
    repo.branch("unstarted")
        .write("pacegate.toml", &CONFIG.replace("\"sh\"", "\"/opt/project-program\""))
        .commit("Move");
    repo.git("checkout main");

    fs::write(lab.path("admin"), lab.cli("token create lab-admin-name --role admin").stdout).unwrap();
    let try_as_admin = |line: &str| lab.cli(&format!("{line} --token-file admin"));
    let admin = |line: &str| try_as_admin(&format!("{line} --json")).json();
    admin(
        "project add game --repo project-folder --github studio/game --notify-url http://127.0.0.1:9/nobody-hook",
    );
    admin("project add other --repo project-folder");
    assert_snapshot!(try_as_admin("project add third --repo https://git.invalid/a?access_token=nobody-query").refusal(), @"error: the repository URL has a query, which may hold a token and which pages would show; give the token to a git credential helper instead");
    assert_eq!(try_as_admin("backfill game main --last 2 --wait").code, 0);
    admin("compare game --ref main --max-repeats 4 --wait");
    admin("submit game --ref broken --wait");
    admin("submit game --ref unstarted --wait");
    let unreal = format!(
        "EVENTS,FrameTime,GameThreadTime\n{}EVENTS,FrameTime,GameThreadTime\n[HasHeaderRowAtEnd],1,[loginid],project-login\n",
        ",16,9\n".repeat(20)
    );
    fs::write(lab.path("project-file-name.csv"), unreal).unwrap();
    admin("upload project-file-name.csv --project game --label project-label");
    admin("storage pin 1");
    admin("regression mute game --scenario walk");
    let until = chrono::Utc::now().date_naive() + chrono::Days::new(7);
    admin(&format!("waiver add game interval_p99_ms --until {until} --reason project-reason"));
    admin("host drain rig --reason lab-drain-reason");
    admin("backfill other main --last 2");
    // Its own readers may see where it lies.
    lab.sql("UPDATE projects SET repo = 'https://git.invalid/other' WHERE name = 'other'");
    admin("submit game --ref main");
    admin(&format!("bisect game --good {first} --bad main"));
    admin("bisection cancel 1");
    // This one ends because its job is cancelled, and quotes that job.
    admin(&format!("bisect game --good {first} --bad main"));
    let step = eventually("its first job", || lab.api("bisections/2")["steps"][0]["job_id"].as_i64());
    admin(&format!("job cancel {step}"));
    eventually("its end", || (lab.api("bisections/2")["outcome"] == "cancelled").then_some(()));
    let mut stray = Lab::payload(json!({}));
    stray["repository"]["full_name"] = "studio/admin-repository".into();
    lab.dispatch("stray", &stray);
    plant_disturbance(&lab);
    lab.sql(&format!(
        "INSERT INTO regressions (project_id, note, changed_by) VALUES (1, 'project-note', 'lab-admin-name');
         INSERT INTO moved_series SELECT 1, min(id), 1, 2, 0, '{first}', '{first}', '{first}', '{first}', false, NULL, false FROM series"
    ));
    lab
}

/// As if another user's program had disturbed run 1.
fn plant_disturbance(lab: &Lab) {
    let program = "/home/project-colleague/backup";
    let culprit =
        json!({ "pid": 7, "executable": program, "uid": 1000, "busy_seconds": 1, "through_children": false });
    let disturbances = json!([{ "cause": "foreign_cpu", "detail": "busy", "from_seconds": 0, "to_seconds": 1, "culprits": [culprit] }]);
    let finding = json!([{
        "id": "host-contention", "subject": program, "summary": "Disturbed", "evidence": program, "frames": [], "saving": "",
        "confirm": "", "is_estimate": false,
    }]);
    lab.sql(&format!(
        "UPDATE runs SET record = jsonb_set(record, '{{timeline,disturbances}}', '{disturbances}') WHERE id = 1;
         UPDATE digests SET explanation = jsonb_set(explanation, '{{findings}}', '{finding}') WHERE run_id = 1;
         INSERT INTO disturbances VALUES (1, 'foreign_cpu', '{program}');
         ALTER TABLE verdicts DISABLE TRIGGER verdicts_are_append_only;
         UPDATE verdicts SET outcome = 'spoiled', headline = '{program}',
             verdict = verdict || '{{\"outcome\": \"spoiled\", \"failures\": [\"{program}\"], \"notes\": [\"{program}\"]}}' WHERE run_id = 1"
    ));
}

/// The planted texts in `text`. The lab's own folder counts as one of a project's.
fn planted_in(lab: &Lab, text: &str) -> Vec<String> {
    let folder = lab.path("").display().to_string();
    let text = text.replace(&folder, " project-local-path ");
    let words = text.split(|c: char| !c.is_ascii_lowercase() && c != '-');
    let is_planted = |word: &&str| word.split_once('-').is_some_and(|(first, _)| AUDIENCES.contains(&first));
    words.filter(is_planted).map(String::from).collect()
}

/// Every route that reads, with every id that there is.
fn readable_paths(lab: &Lab) -> BTreeSet<String> {
    let mut paths = BTreeSet::new();
    for (_, route) in every_route(lab) {
        let Some(route) = route.strip_prefix("GET ").filter(|route| !route.ends_with("openapi.json")) else {
            continue;
        };
        let table =
            ["artifacts", "runs", "jobs"].into_iter().find(|table| route.contains(table)).unwrap_or("runs");
        let last: u32 = lab.sql(&format!("SELECT max(id) FROM {table}")).parse().unwrap();
        let route = route.replace("{name}", if route.contains("/hosts/") { "rig" } else { "game" });
        let route = route.replace(
            "/diff",
            &format!("/diff?before={}&after={}", lab.api("jobs/1")["sha"], lab.api("jobs/2")["sha"])
                .replace('"', ""),
        );
        paths.extend((1..=last).map(|id| route.replace("{id}", &id.to_string())));
    }
    paths.retain(|path| !path.ends_with("/view") || path.contains("/1/"));
    // A selected frame is drawn afresh, with what disturbed it.
    paths.insert("/runs/1?frame=1".to_owned());
    paths
}

/// Each planted text that this reader finds, with one place where.
fn found_by(lab: &Lab, paths: &BTreeSet<String>, token: Option<&str>) -> BTreeMap<String, String> {
    let mut found = BTreeMap::new();
    for path in paths {
        let request =
            token.into_iter().fold(lab.request("GET", path), |request, token| request.bearer_auth(token));
        let response = request.send().unwrap();
        assert!(!response.status().is_server_error(), "{path}");
        let text = format!("{:?}", response.headers()) + &response.text().unwrap();
        found.extend(planted_in(lab, &text).into_iter().map(|planted| (planted, path.clone())));
    }
    found
}

#[test]
fn each_reader_finds_what_is_theirs_and_nothing_else() {
    let mut lab = planted_lab();
    let paths = readable_paths(&lab);
    let token = |flags: &str| {
        lab.json(&format!("token create t --role {flags}"))["token"].as_str().unwrap().to_owned()
    };
    let [agent, foreign, member, viewer] =
        ["agent", "viewer --project other", "submitter --project game", "viewer"].map(token);
    let beyond = |found: &BTreeMap<String, String>, audiences: usize| {
        let is_theirs =
            |planted: &str| AUDIENCES[..audiences].iter().any(|audience| planted.starts_with(audience));
        Vec::from_iter(found.iter().filter(|(planted, _)| !is_theirs(planted)).map(|it| format!("{it:?}")))
    };
    let none: [String; 0] = [];

    assert_eq!(beyond(&found_by(&lab, &paths, None), 0), none);
    assert_eq!(beyond(&found_by(&lab, &paths, Some(&agent)), 0), none);
    assert_eq!(beyond(&found_by(&lab, &paths, Some(&foreign)), 0), none);
    let of_member = found_by(&lab, &paths, Some(&member));
    assert_eq!(beyond(&of_member, 1), none);
    let of_viewer = found_by(&lab, &paths, Some(&viewer));
    assert_eq!(beyond(&of_viewer, 2), none);
    let of_admin = found_by(&lab, &paths, Some(&lab.token()));
    assert_eq!(beyond(&of_admin, 3), none);

    // So the search can find what was planted.
    let names = |found: &BTreeMap<String, String>| found.keys().cloned().collect::<Vec<_>>().join(" ");
    let own = "project-colleague project-compiler-error project-detail project-file-name project-folder project-label \
               project-local-path project-login project-note project-output project-program project-reason project-user project-variable";
    assert_eq!(names(&of_member), own);
    assert_eq!(names(&of_viewer), format!("lab-admin-name lab-drain-reason {own}"));
    assert_eq!(names(&of_admin), format!("admin-repository {}", names(&of_viewer)));

    lab.stop();
    lab.up("--projects-file projects.toml");
    assert_eq!(beyond(&found_by(&lab, &paths, Some(&member)), 1), none);
    for text in [read(lab.path("daemon.log")), backup_text(&lab)] {
        assert_eq!(
            Vec::from_iter(planted_in(&lab, &text).into_iter().filter(|it| it.starts_with("nobody"))),
            none
        );
    }
}
