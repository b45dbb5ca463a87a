//! What someone meets while setting pacegate up.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use insta::assert_snapshot;
use serde_json::Value;

use pacegate_testkit::*;

#[test]
fn a_flag_outranks_a_variable_and_that_the_file() {
    let mut lab = Lab::stopped();
    let settings =
        "profile = 'software'\nname = 'file'\nlabel = ['file']\npublic_read = true\ndata = 'elsewhere'\n";
    fs::write(lab.path("service.toml"), settings).unwrap();
    let mut up = lab.command("up --config service.toml --name flag");
    up.env("PACEGATE_SERVICE_NAME", "variable").env("PACEGATE_SERVICE_LABEL", "one,two");
    lab.launch(up);
    assert_eq!(lab.wait_until("flag", "qualified")["labels"], serde_json::json!(["one", "two"]));
    assert_eq!(lab.request("GET", "/api/v1/jobs").send().unwrap().status(), 200);
    assert!(!lab.path("elsewhere").exists());

    fs::write(lab.path("bad.toml"), "data = 'agent'\nlables = ['a']\n").unwrap();
    assert_snapshot!(lab.cli("agent --config bad.toml").refusal(), @"error: bad.toml, line 2: there is no setting `lables`; did you mean `label`?");
    fs::write(lab.path("secret.toml"), "database_url = 'postgres://me:hunter2@127.0.0.1:1/lab'\n").unwrap();
    for line in [
        "server --config secret.toml",
        "server --config secret.toml --help",
        "doctor server --config secret.toml",
    ] {
        let ran = lab.cli(line);
        let said = ran.stdout + &ran.stderr;
        assert!(said.contains("Postgres") && !said.contains("hunter2"), "{said}");
    }
    assert_snapshot!(lab.cli("server --config secret.toml --database-url-file url").refusal(), @r"
    error: the database's URL is given both in place and as the file url; keep one
    ");
}

#[test]
fn the_doctor_names_what_is_wrong_and_how_to_mend_it() {
    let mut lab = Lab::stopped();
    let doctor = |lab: &Lab, flags: &str| {
        let ran = lab.cli(&format!("doctor {flags} --json"));
        let of = |status: &str| -> String {
            let findings = ran.json().as_array().unwrap().clone().into_iter();
            findings
                .filter(|it: &Value| it["status"] == status)
                .map(|it| format!("{}\n", it["message"].as_str().unwrap()))
                .collect()
        };
        (ran.code, of("problem"), of("warning"))
    };
    let (code, problems, warnings) = doctor(&lab, "--data data --profile software --listen 127.0.0.1:1");
    assert_eq!((code, problems.as_str()), (0, ""));
    assert_has(&warnings, "nothing answers at http://127.0.0.1:1");
    assert!(!lab.path("data").exists());
    assert_has(&doctor(&lab, "server --data data --listen 127.0.0.1:1").1, "a server needs DATABASE_URL");

    lab.up("");
    lab.wait_until("rig", "qualified");
    lab.json("token create ci --role submitter --expires-in 3d");
    for (path, mode) in [("", 0o755), ("data", 0o755), ("data/admin.token", 0o644)] {
        fs::set_permissions(lab.path(path), PermissionsExt::from_mode(mode)).unwrap();
    }
    let (code, problems, warnings) =
        doctor(&lab, &format!("--data data --profile software --listen {}", &lab.url[7..]));
    assert_eq!(code, 1);
    assert_has(&problems, "any user can read data/admin.token; run `chmod o-rwx data/admin.token`");
    assert_has(&warnings, "`ci` ends on ");

    fs::write(lab.path("viewer"), lab.cli("token create v --role viewer").stdout).unwrap();
    assert_has(
        &doctor(&lab, "agent --data new --profile software --token-file viewer").1,
        "`v` has the viewer role",
    );
    assert_eq!(doctor(&lab, "client --token-file viewer"), (0, String::new(), String::new()));
}

#[test]
fn completions_and_man_pages_cover_the_commands() {
    let lab = Lab::stopped();
    fs::write(lab.path("completions"), lab.cli("completions bash").stdout).unwrap();
    let complete = "source ./completions; COMP_WORDS=(pacegate up --keep); COMP_CWORD=2; _pacegate pacegate --keep up; echo $COMPREPLY";
    let ran = Ran::of(std::process::Command::new("bash").args(["-c", complete]).current_dir(lab.path("")));
    assert_eq!(ran.stdout, "--keep-artifacts\n");
    assert_eq!(lab.cli("man pages").code, 0);
    assert_has(&read(lab.path("pages/pacegate-token-create.1")), r"expires\-in");
}

#[test]
fn a_starter_whose_game_is_not_built_yet_says_which_program_is_missing() {
    let lab = Lab::stopped();
    let scenario = CONFIG.replace(r#"["sh", "game.sh", "{preset}"]"#, "['build/game']\ncapture = 'mangohud'");
    let repo = lab.repo();
    repo.write("pacegate.toml", &scenario).commit("Start");
    let ran = Ran::of(lab.command("run").current_dir(&repo.path));
    assert_snapshot!(scrubbed(&ran.stdout), @r"
    RUN                      OUTCOME  WHY
    walk / quick / repeat 1  invalid  the game could not start: `build/game`: No such file or directory (os error 2)

    INCONCLUSIVE on a software host
    Captures, verdicts and the game's logs: [folder]/game/pacegate-artifacts/[date]/
    ");
}
