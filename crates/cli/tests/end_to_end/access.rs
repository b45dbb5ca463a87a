//! Who may see and do what.

use std::io::{Read, Write};
use std::net::TcpStream;

use insta::assert_snapshot;
use serde_json::json;

use pacegate_testkit::*;

fn status(request: reqwest::blocking::RequestBuilder) -> u16 {
    request.send().unwrap().status().as_u16()
}

#[test]
fn a_login_link_works_once_and_its_session_only_reads() {
    let lab = Lab::without_hosts();
    let link = lab.login_url.strip_prefix(&lab.url).unwrap();
    for method in ["HEAD", "GET", "GET"] {
        let preview = lab.request(method, link).send().unwrap();
        assert_eq!((preview.status().as_u16(), preview.headers().get("set-cookie")), (200, None));
    }
    let fields = [("code", link.split_once("code=").unwrap().1), ("next", "//elsewhere.example")];
    let confirm = || lab.request("POST", "/login").form(&fields);
    assert_eq!(status(confirm().header("origin", "https://elsewhere.example")), 403);
    let response = confirm().send().unwrap();
    assert_eq!(response.headers()["location"], "/");
    let cookie = response.headers()["set-cookie"].to_str().unwrap().split(';').next().unwrap();
    assert_eq!([status(lab.request("GET", link)), status(confirm())], [401, 401]);

    let signed_in = |method, path| status(lab.request(method, path).header("cookie", cookie));
    assert_eq!([signed_in("GET", "/"), signed_in("POST", "/api/v1/jobs/1/cancel")], [200, 401]);
    assert_eq!([signed_in("POST", "/logout"), signed_in("GET", "/")], [303, 303]);

    let with_token = |token: &str| status(lab.request("POST", "/login").form(&[("token", token)]));
    assert_eq!([with_token(&lab.token()), with_token("guess")], [303, 401]);
}

#[test]
fn public_reading_opens_no_writing() {
    let lab = Lab::start("--public-read");
    let routes = [
        ("GET", "/"),
        ("GET", "/api/v1/jobs"),
        ("GET", "/api/v1/tokens"),
        ("POST", "/api/v1/projects"),
        ("POST", "/api/v1/login-links"),
    ];
    assert_eq!(routes.map(|(method, path)| status(lab.request(method, path))), [200, 200, 401, 401, 401]);
}

#[test]
fn public_reading_widens_no_submitters_scope() {
    let lab = Lab::start("--public-read");
    lab.repo().game(SMOOTH).commit("Walk");
    lab.add_project();
    lab.json("project add other --repo game");
    std::fs::write(lab.path("ci"), lab.cli("token create ci --role submitter --project other").stdout)
        .unwrap();
    assert_snapshot!(lab.cli("submit game --ref main --token-file ci").refusal(), @"error: unknown project `game`; the projects are `other`");
    assert_eq!(lab.cli("submit other --ref main --token-file ci").code, 0);
    assert_snapshot!(lab.cli("upload game/game.sh --token-file ci").refusal(), @"error: this token uploads only to its own projects; name one");
    assert_snapshot!(lab.cli("token create x --role admin --project game").refusal(), @"error: an admin token is for the whole lab, and takes no project");
    assert_snapshot!(lab.cli("token create x --role viewer --project gaem").refusal(), @"error: unknown project `gaem`; the projects are `game`, `other`");
}

#[test]
fn an_expired_or_revoked_token_takes_its_sessions_along() {
    let lab = Lab::without_hosts();
    let sessions = ["expires --expires-in 1d", "revoked"].map(|flags| {
        let issued = lab.json(&format!("token create {flags} --role viewer"));
        let token = issued["token"].as_str().unwrap().to_owned();
        let response = lab.request("POST", "/login").form(&[("token", &token)]).send().unwrap();
        let cookie = response.headers()["set-cookie"].to_str().unwrap().split(';').next().unwrap().to_owned();
        (issued["id"].clone(), token, cookie)
    });
    let statuses = || {
        let jobs = || lab.request("GET", "/api/v1/jobs");
        sessions.each_ref().map(|(_, token, cookie)| {
            [status(jobs().bearer_auth(token)), status(jobs().header("cookie", cookie))]
        })
    };
    assert_eq!(statuses(), [[200; 2]; 2]);
    lab.sql("UPDATE tokens SET expires_at = expires_at - interval '25 hours' WHERE kind = 'api'");
    assert_eq!(statuses(), [[401; 2], [200; 2]]);
    lab.json(&format!("token revoke {}", sessions[1].0));
    assert_eq!(statuses(), [[401; 2]; 2]);
    lab.json("login");
    assert_snapshot!(scrubbed(&lab.cli("token list").stdout), @r"
    ID  NAME         ROLE    PROJECTS  EXPIRES (UTC)
    1   admin        admin   all       never
    2   local-agent  agent   all       never
    4   expires      viewer  all       [date] (expired)
    ");
}

#[test]
fn the_audit_log_has_changes_refusals_and_sign_ins_and_no_secret() {
    let lab = Lab::start("--behind-proxy");
    let viewer = lab.json("token create wall --role viewer")["token"].as_str().unwrap().to_owned();
    let drain =
        lab.request("POST", "/api/v1/hosts/rig/drain").header("x-forwarded-for", "192.0.2.1, 192.0.2.7");
    assert_eq!(status(drain.bearer_auth(&viewer)), 403);
    let code = lab.login_url.split_once("code=").unwrap().1;
    assert_eq!(status(lab.request("POST", "/login").form(&[("code", code)])), 303);
    lab.wait_until("rig", "qualified");

    let log = lab.json("audit");
    assert_eq!(
        json!(["actor", "action", "status", "address", "detail"].map(|field| each(&log, field))),
        json!([
            ["admin", "wall", "admin"],
            ["POST /login", "POST /api/v1/hosts/rig/drain", "POST /api/v1/tokens"],
            [303, 403, 201],
            ["127.0.0.1", "192.0.2.7", "127.0.0.1"],
            ["signed in", null, "token 4 `wall`: viewer of the whole lab"],
        ])
    );
    assert_eq!(each(&lab.json("audit --actor wall"), "status"), json!([403]));
    let written = lab.page("/audit") + &read(lab.path("daemon.log"));
    assert!(written.contains("192.0.2.7") && !written.contains("pg_"), "{written}");
}

#[test]
fn the_audit_log_says_what_changed_and_no_log_has_a_urls_credentials() {
    let lab = Lab::in_process();
    let repo = lab.repo();
    let module = format!(
        "[submodule \"engine\"]\npath = engine\nurl = {}/engine\n",
        lab.url.replace("//", "//bot:hunter2@")
    );
    let first = repo.game(SMOOTH).write(".gitmodules", &module).commit("Walk");
    repo.git(&format!("update-index --add --cacheinfo 160000,{first},engine"));
    repo.git("commit --message Engine");
    lab.add_project();
    let (code, job) = lab.measure("--ref main");
    let log = read(lab.download(&job).join("job.log"));
    assert!(code == 2 && log.contains("http://***@") && !log.contains("hunter2"), "{log}");

    let refused = lab.cli(&format!("project add other --repo {}/a?access_token=hunter2", lab.url));
    assert_snapshot!(refused.refusal(), @"error: the repository URL has a query, which may hold a token and which pages would show; give the token to a git credential helper instead");
    lab.json("project set game --report-only");
    lab.json("host drain rig --reason Fan");
    let id = lab.json("token create wall --role viewer")["id"].clone();
    lab.cli(&format!("token revoke {id}"));
    let details = each(&lab.json("audit"), "detail");
    assert_eq!(
        json!([details[0], details[2], details[3], details[4]]),
        json!([
            format!("token {id} `wall`"),
            "reason: Fan",
            "report_only: false → true",
            format!("project `other` at {}/a?access_token=***", lab.url)
        ])
    );
}

#[test]
fn another_site_cannot_sign_a_browser_in_or_out() {
    let lab = Lab::without_hosts();
    for path in ["/login", "/logout"] {
        let from = |name, value: &str| {
            status(lab.request("POST", path).header(name, value).form(&[("token", lab.token())]))
        };
        assert_eq!(
            [
                from("sec-fetch-site", "same-site"),
                from("origin", "http://elsewhere.example"),
                from("origin", &lab.url)
            ],
            [403, 403, 303]
        );
    }
}

#[test]
fn a_caller_past_a_limit_is_refused_and_the_others_are_not() {
    let lab = Lab::start("--rate-limit 5 --max-connections 8");
    let token = lab.json("token create busy --role viewer")["token"].as_str().unwrap().to_owned();
    for (token, usual) in [("guess", 401), (&token, 200)] {
        // A header that only a proxy of our own may set.
        let ask = |n| {
            lab.request("GET", "/api/v1/jobs")
                .bearer_auth(token)
                .header("x-forwarded-for", format!("192.0.2.{n}"))
        };
        assert_eq!([0, 1, 2, 3, 4].map(|n| status(ask(n))), [usual; 5]);
        let refused =
            (5..20).map(|n| ask(n).send().unwrap()).find(|response| response.status() == 429).unwrap();
        assert!(refused.headers().contains_key("retry-after"));
    }
    assert_eq!(lab.api("jobs"), json!([]));

    let connect = || TcpStream::connect(&lab.url[7..]).unwrap();
    // A connection that is still closing can cost one of ours its place, and then leave that place free.
    let mut idle: Vec<TcpStream> = (0..7).map(|_| connect()).collect();
    let answers = (0..8).map(|_| {
        idle.push(connect());
        lab.request("GET", "/livez").send().unwrap().text().unwrap()
    });
    assert_has(&answers.last().unwrap(), "raise --max-connections");
    drop(idle);
    eventually("room", || (status(lab.request("GET", "/livez")) == 200).then_some(()));

    let (mut stream, mut answer) = (connect(), [0; 12]);
    let head = format!(
        "POST /api/v1/tokens HTTP/1.1\r\nauthorization: Bearer {}\r\ncontent-type: application/json\r\n",
        lab.token()
    );
    // The server may hang up before the body is out.
    write!(stream, "{head}content-length: 9999999999\r\n\r\n{}", " ".repeat((2 << 20) + 1)).ok();
    stream.read_exact(&mut answer).unwrap();
    assert_eq!(&answer, b"HTTP/1.1 413");
}

#[test]
fn the_audit_log_names_a_rule_that_was_removed() {
    let lab = Lab::scripted();
    lab.repo().game(SMOOTH).commit("Walk");
    lab.add_project();
    lab.measure("--ref main");
    let until = chrono::Utc::now().date_naive() + chrono::Days::new(7);
    let waiver = format!("waiver add game interval_p99_ms --reason Known --until {until}");
    let rules = [
        ("triggers", "trigger add game push", "push"),
        ("waivers", &waiver, "Known"),
        ("mutes", "regression mute game --scenario walk", "walk"),
    ];
    for (kind, command, named) in rules {
        lab.json(command);
        let removal = lab.request("DELETE", &format!("/api/v1/projects/game/{kind}/1"));
        assert_eq!(status(removal.bearer_auth(lab.token())), 204);
        let details = each(&lab.json("audit"), "detail");
        assert_eq!(details[0], details[1]);
        assert_has(details[0].as_str().unwrap(), named);
    }
}
