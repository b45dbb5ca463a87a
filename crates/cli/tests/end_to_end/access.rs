//! Who may see and do what.

use serde_json::json;

use crate::support::*;

const SUBMITTED: [&str; 7] =
    ["/jobs", "/uploads", "/comparisons", "/bisections", "/regressions", "/mutes", "/budget-trials"];

fn status(request: reqwest::blocking::RequestBuilder) -> u16 {
    request.send().unwrap().status().as_u16()
}

#[test]
fn every_route_needs_its_role() {
    let lab = Lab::start("");
    lab.repo().game(SMOOTH).commit("Walk");
    lab.add_project();
    lab.measure("--ref main");
    let tokens =
        ["viewer", "submitter", "agent"].map(|role| lab.json(&format!("token create {role} --role {role}")));
    let [viewer, submitter, agent] = tokens.each_ref().map(|issued| issued["token"].as_str().unwrap());

    let description = lab.api("openapi.json");
    let mut operations = 0;
    for (template, methods) in description["paths"].as_object().unwrap() {
        let path = template.replace("{id}", "1").replace("{name}", "game");
        for method in methods.as_object().unwrap().keys() {
            let request = || lab.request(&method.to_uppercase(), &path);
            if path.ends_with("/enrolments/claim") || path.contains("/actions/") {
                assert_eq!(
                    [viewer, agent, "guess"].map(|token| status(request().bearer_auth(token))),
                    [401; 3]
                );
                continue;
            }
            let allowed = match (method.as_str(), path.as_str()) {
                (_, path) if path.contains("/agent/") => vec![agent],
                (_, path) if path.contains("/tokens") || path.ends_with("/github") => vec![],
                ("get", _) | (_, "/api/v1/login-links") => vec![viewer, submitter],
                (_, path) if SUBMITTED.iter().any(|part| path.contains(part)) => vec![submitter],
                _ => vec![],
            };
            assert_eq!(
                [status(request()), status(request().bearer_auth("guess"))],
                [401, 401],
                "{method} {path}"
            );
            for token in [viewer, submitter, agent] {
                assert_eq!(
                    status(request().bearer_auth(token)) != 403,
                    allowed.contains(&token),
                    "{method} {path}"
                );
            }
            operations += 1;
        }
    }
    assert!(operations >= 25, "{operations}");
    for reference in description.to_string().split("#/components/schemas/").skip(1) {
        let name = reference.split('"').next().unwrap();
        assert!(description["components"]["schemas"][name].is_object(), "{name} is not described");
    }
    for page in [
        "/",
        "/projects/game",
        "/jobs",
        "/jobs/1",
        "/runs/1",
        "/hosts",
        "/hosts/rig",
        "/deliveries",
        "/regressions",
        "/uploads",
    ] {
        assert_eq!(
            [status(lab.request("GET", page)), status(lab.request("GET", page).bearer_auth(viewer))],
            [303, 200],
            "{page}"
        );
    }
    assert_eq!(status(lab.request("GET", "/healthz")), 200);

    let another_hosts_lease =
        lab.request("POST", "/api/v1/agent/leases/1/heartbeat").json(&json!({ "phase": "x" }));
    assert_eq!(status(another_hosts_lease.bearer_auth(agent)), 404);
    lab.json(&format!("token revoke {}", tokens[0]["id"]));
    assert_eq!(status(lab.request("GET", "/api/v1/jobs").bearer_auth(viewer)), 401);
}

#[test]
fn a_login_link_works_once_and_its_session_only_reads() {
    let lab = Lab::start("");
    let link = format!("{}&next=//elsewhere.example", lab.login_url.strip_prefix(&lab.url).unwrap());
    let response = lab.request("GET", &link).send().unwrap();
    assert_eq!(response.headers()["location"], "/");
    let cookie = response.headers()["set-cookie"].to_str().unwrap().split(';').next().unwrap();
    assert_eq!(status(lab.request("GET", &link)), 401);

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
