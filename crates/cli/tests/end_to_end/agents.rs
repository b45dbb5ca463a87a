//! `pacegate mcp`, driven by the protocol's own client library.

use std::process::Stdio;

use base64::prelude::{BASE64_STANDARD, Engine};
use rmcp::model::CallToolRequestParams;
use rmcp::service::RunningService;
use rmcp::{RoleClient, ServiceExt};
use serde_json::{Value, json};

use crate::desk::diffs::{record_baseline, write_game};
use crate::explaining::lab_with_a_stutter;
use pacegate_testkit::*;

struct Agent {
    client: RunningService<RoleClient, ()>,
    _server: tokio::process::Child,
    runtime: tokio::runtime::Runtime,
}

impl Agent {
    fn start(lab: &Lab) -> Self {
        let runtime = tokio::runtime::Runtime::new().unwrap();
        let (client, server) = runtime.block_on(async {
            let mut command = tokio::process::Command::from(lab.command("mcp --config game"));
            let mut server =
                command.stdin(Stdio::piped()).stdout(Stdio::piped()).kill_on_drop(true).spawn().unwrap();
            (().serve((server.stdout.take().unwrap(), server.stdin.take().unwrap())).await.unwrap(), server)
        });
        Self { client, _server: server, runtime }
    }

    /// The answer's text, or its picture in Base64. A refusal begins with "error: ".
    fn call(&self, tool: &'static str, arguments: Value) -> String {
        let request = CallToolRequestParams::new(tool).with_arguments(arguments.as_object().unwrap().clone());
        let answer = match self.runtime.block_on(self.client.call_tool(request)) {
            Ok(answer) => json!(answer),
            Err(error) => return format!("error: {error}"),
        };
        let content = &answer["content"][0];
        assert!(content["text"].to_string().len() < 4000, "{content}");
        let text = content["text"].as_str().or(content["data"].as_str()).unwrap();
        format!("{}{text}", if answer["isError"] == true { "error: " } else { "" })
    }
}

#[test]
fn an_agent_finds_a_stutter_in_the_lab_and_has_it_measured_again() {
    let lab = lab_with_a_stutter("path search");
    let agent = Agent::start(&lab);
    let tools = json!(agent.runtime.block_on(agent.client.list_all_tools()).unwrap());
    assert_eq!(
        each(&tools, "name"),
        json!(["blame", "capture", "diff", "explain", "hosts", "job", "submit", "trends", "view"])
    );

    assert_has(&agent.call("hosts", json!({})), "rig: qualified");
    assert_has(&agent.call("trends", json!({})), "`game`");
    assert_has(
        &agent.call("trends", json!({"project": "game", "metric": "interval_max_ms"})),
        "fail, run:1 `Add wolves`",
    );
    for source in ["run:1", "game/run.jsonl"] {
        let printed = lab.cli(&format!("explain {source} --config game")).stdout;
        assert_eq!(agent.call("explain", json!({"source": source})), printed.trim_end());
        assert_has(&printed, "1. spike-owner: `path search`");
        assert_has(
            &agent.call("blame", json!({"source": source, "by": "entity", "from": 20, "to": 20})),
            "wolf (in path search)",
        );
        for chart in ["strip", "timeline", "flame", "heat"] {
            let picture = |max_bytes: usize| {
                BASE64_STANDARD
                    .decode(
                        agent.call("view", json!({"source": source, "chart": chart, "max_bytes": max_bytes})),
                    )
                    .unwrap()
            };
            let whole = picture(100_000);
            assert!(whole.starts_with(b"\x89PNG") && picture(whole.len() - 1).len() < whole.len(), "{chart}");
        }
    }
    let export = json!({"action": "export", "source": "run:1", "output": "out.json", "redact": true});
    assert_has(&agent.call("capture", export.clone()), "Wrote out.json");
    assert_has(&read(lab.path("out.json")), r#""redacted":true"#);

    assert_has(&agent.call("submit", json!({"project": "game"})), "Job 2 of game");
    let ended = || {
        Some(agent.call("job", json!({"id": 2, "wait": true}))).filter(|told| told.contains("default: fail"))
    };
    assert_has(&eventually("the job's end", ended), "run:2 walk / quick / 1: fail");

    for (tool, arguments, cause) in [
        ("capture", export, "cannot create out.json"),
        ("view", json!({"source": "run:1", "max_bytes": 10}), "10 were allowed"),
        ("explain", json!({"source": "-"}), "name a file"),
        ("explain", json!({"source": "game/run.jsonl", "read": {"pdi": 1}}), "unknown field `pdi`"),
        ("blame", json!({"source": "run:1", "form": 1}), "unknown field `form`"),
        ("trends", json!({"project": "../tokens"}), "cannot name a project"),
    ] {
        let answer = agent.call(tool, arguments);
        assert!(answer.starts_with("error: ") && answer.contains(cause), "{answer}");
    }
}

#[test]
fn an_agent_studies_a_live_game_without_a_server() {
    let lab = Lab::stopped();
    lab.repo();
    let (game, source) = forest_walk::start_live(&lab, "expensive-creature");
    let agent = Agent::start(&lab);
    let first = agent.call("blame", json!({"source": source, "by": "span"}));
    assert!(first.contains("owl (on main)") && first.ends_with("`snapshot:1`."), "{first}");
    let saved = agent.call("capture", json!({"action": "save", "source": source}));
    let file = saved.strip_prefix("Saved ").unwrap();
    assert_has(&agent.call("capture", json!({"action": "list", "source": source})), file);
    assert_has(&agent.call("explain", json!({"source": file})), "Bound by");

    drop(game);
    assert_has(&first, &agent.call("blame", json!({"source": "snapshot:1", "by": "span"})));
    assert_has(&agent.call("explain", json!({"source": source})), "error: no game answers");
}

#[test]
fn an_agent_has_its_fix_confirmed() {
    let lab = Lab::stopped();
    write_game(&record_baseline(&lab), 1, 1);
    let answer = Agent::start(&lab).call("diff", json!({"before": "before.jsonl", "tree": "game"}));
    assert_has(&answer, "1. confirmed: `path` owns 4 of 4 slow frames");
}

#[test]
fn a_revoked_agent_loses_its_job_at_once_and_stops_and_a_drained_host_is_seen_to_be_gone() {
    let lab = Lab::without_hosts();
    let mut agent = lab.start_agent("deck", "");
    lab.repo().game("exec sleep 999").commit("Hang");
    lab.add_project();
    lab.json("submit game --ref main");
    eventually("the game", || lab.page("/jobs/1").contains("] Measuring walk").then_some(()));

    let tokens = lab.json("token list");
    let token = tokens.as_array().unwrap().iter().find(|token| token["name"] == "deck").unwrap();
    lab.cli(&format!("token revoke {}", token["id"]));
    let host = lab.json("host show deck");
    assert_eq!(
        json!([host["health"], host["activity"], lab.api("jobs/1")["state"]]),
        json!(["offline", "idle", "queued"])
    );
    assert_eq!(eventually("the agent's end", || agent.0.try_wait().unwrap()).code(), Some(78));
    lab.json("host drain deck");
    assert_has(
        &lab.page("/hosts/deck"),
        "Its token was revoked; <code>pacegate host enrol deck</code> makes another",
    );
    assert_has(&lab.page("/hosts"), "Offline; last seen");
}

#[test]
fn up_goes_on_without_an_agent_that_was_revoked_until_its_next_start() {
    let mut lab = Lab::start("");
    lab.wait_until("rig", "qualified");
    let tokens = lab.json("token list");
    let token = tokens.as_array().unwrap().iter().find(|token| token["name"] == "local-agent").unwrap();
    lab.cli(&format!("token revoke {}", token["id"]));
    // The agent hears of it at its next call.
    lab.cli("host qualify rig");
    eventually("the notice", || read(lab.path("daemon.log")).contains("takes no more jobs").then_some(()));
    assert_eq!(lab.cli("job list").code, 0);
    assert!(lab.stop());
    assert!(!read(lab.path("daemon.log")).contains("starting it again"));
    lab.up("");
    lab.wait_until("rig", "qualified");
}
