//! A server and its agents in a temporary folder, and the ways that users talk to it.

mod postgres;
mod scripted;
mod server;

use std::fs::{DirBuilder, File};
use std::os::unix::fs::DirBuilderExt;
use std::path::PathBuf;
use std::process::Command;
use std::sync::{Arc, LazyLock};

use pacegate_github::WebhookSecret;
pub use postgres::Database;
use reqwest::blocking::{Client, RequestBuilder};
use reqwest::redirect::Policy;
use rustix::process::Signal;
use scripted::ScriptedAgent;
use serde_json::{Value, json};
use server::Server;
pub use server::WEBHOOK_SECRET;
use tempfile::TempDir;

use crate::checks::{eventually, read};
use crate::process::{Process, Ran, binary, kill, pacegate, target_folder};
use crate::repo::Repo;

/// The real one loads a whole software renderer, before each job and after each run.
const GLXINFO: &str =
    "echo 'OpenGL renderer string: llvmpipe'; echo 'OpenGL version string: 4.5 Mesa 22.3.6'";

/// A story takes the first of these that has what it is about. Each has a host `rig`.
///
/// | | Server | Agent |
/// |---|---|---|
/// | [`Lab::scripted`] | In this process | Scripted, in this process |
/// | [`Lab::in_process`] | In this process | The binary |
/// | [`Lab::start`] | `pacegate up`, with any flags and a private Postgres | The binary |
pub struct Lab {
    /// `pacegate up` or `pacegate server`.
    pub daemon: Option<Process>,
    pub url: String,
    pub login_url: String,
    /// The real agent of an in-process server.
    agent: Option<Process>,
    server: Option<Server>,
    database: Option<Database>,
    lifeline: Arc<()>,
    folder: TempDir,
}

impl Lab {
    pub fn scripted() -> Self {
        let lab = Self::without_hosts();
        lab.start_scripted_agent("rig", read(lab.path("data/agent.token")));
        lab
    }

    pub fn in_process() -> Self {
        let mut lab = Self::without_hosts();
        lab.tool("glxinfo", GLXINFO);
        let mut agent = lab.command(
            "agent --profile software --name rig --data data/agent --token-file data/agent.token \
             --projects-file data/projects.toml --private data",
        );
        agent.env_remove("PACEGATE_TOKEN");
        lab.agent = Some(lab.spawn(agent));
        lab
    }

    /// Only an in-process server, for a story that starts its own agents or needs none.
    pub fn without_hosts() -> Self {
        let mut lab = Self::stopped();
        lab.create_data_folder();
        lab.database = Some(Database::create());
        lab.serve();
        lab
    }

    pub fn start(flags: &str) -> Self {
        let mut lab = Self::stopped();
        lab.up(flags);
        lab
    }

    /// As [`Lab::start`], but with durable commits and real probes, which a benchmark must pay for.
    pub fn as_installed(flags: &str) -> Self {
        let mut lab = Self::stopped();
        lab.launch(lab.command(&format!("up --profile software --name rig {flags}")));
        lab
    }

    /// Only a folder.
    pub fn stopped() -> Self {
        Self {
            daemon: None,
            url: "http://127.0.0.1:0".into(),
            login_url: String::new(),
            agent: None,
            server: None,
            database: None,
            lifeline: Arc::default(),
            folder: TempDir::new().unwrap(),
        }
    }

    /// Starts the in-process server, on the address of its last start.
    pub fn serve(&mut self) {
        let (database, listen) = (self.database_url(), self.url.trim_start_matches("http://"));
        let server = Server::start(self.folder.path(), &database, listen, self.log_file());
        self.login_url.clone_from(&server.login_url);
        self.url = self.login_url.split("/login").next().unwrap().to_owned();
        self.server = Some(server);
    }

    pub fn up(&mut self, flags: &str) {
        self.prepare_first_start();
        self.launch(self.command(&format!("up --profile software --name rig {flags}")));
    }

    /// Saves a first `up` the seconds that a new cluster and a real `glxinfo` cost.
    pub fn prepare_first_start(&self) {
        if !self.path("data/postgres").exists() {
            self.create_data_folder();
            postgres::copy_template_to(&self.path("data/postgres"));
        }
        if !self.path("bin/glxinfo").exists() {
            self.tool("glxinfo", GLXINFO);
        }
    }

    fn create_data_folder(&self) {
        DirBuilder::new().recursive(true).mode(0o700).create(self.path("data")).unwrap();
    }

    /// Starts `up` or `server`, on the address of the last start, and waits for its welcome.
    pub fn launch(&mut self, mut command: Command) {
        let listen = self.url.trim_start_matches("http://");
        command
            .args(["--data", "data", "--listen", listen])
            .env("PACEGATE_GITHUB_WEBHOOK_SECRET", WEBHOOK_SECRET);
        command.stdout(File::create(self.path("welcome")).unwrap()).stderr(self.log_file());
        let mut daemon = Process(command.spawn().unwrap());
        self.login_url = eventually("the daemon's welcome", || {
            assert!(daemon.0.try_wait().unwrap().is_none(), "the daemon exited");
            read(self.path("welcome"))
                .split_whitespace()
                .find(|word| word.contains("/login?"))
                .map(String::from)
        });
        self.url = self.login_url.split("/login").next().unwrap().to_owned();
        self.daemon = Some(daemon);
    }

    /// Stops the server without waiting for a run, and returns whether it did so cleanly.
    pub fn stop(&mut self) -> bool {
        let Some(mut daemon) = self.daemon.take() else {
            return self.server.take().is_some_and(Server::stop);
        };
        // Two of a kind could arrive as one.
        for signal in [Signal::TERM, Signal::INT] {
            kill(&daemon.0.id().to_string(), signal);
        }
        daemon.0.wait().unwrap().success()
    }

    pub fn add_scripted_host(&self, name: &str) {
        self.start_scripted_agent(name, self.cli(&format!("token create {name} --role agent")).stdout);
    }

    fn start_scripted_agent(&self, name: &str, token: String) {
        let agent = ScriptedAgent {
            name: name.to_owned(),
            client: pacegate_api::Client::new(&self.url, Some(token)).unwrap(),
            folder: self.folder.path().to_owned(),
            lab: Arc::downgrade(&self.lifeline),
        };
        std::thread::spawn(|| agent.work());
        self.wait_until(name, "qualified");
    }

    pub fn start_agent(&self, name: &str, flags: &str) -> Process {
        self.spawn(self.agent_command(name, flags))
    }

    pub fn agent_command(&self, name: &str, flags: &str) -> Command {
        let token = self.cli(&format!("token create {name} --role agent")).stdout;
        let mut agent =
            self.command(&format!("agent --profile software --data {name} --name {name} {flags}"));
        agent.env("PACEGATE_TOKEN", token);
        agent
    }

    /// Starts `pacegate view`, and returns its address too.
    pub fn view(&self, arguments: &str) -> (Process, String) {
        let mut command = self.command(&format!("view {arguments} --no-open"));
        command.stdout(File::create(self.path("address")).unwrap());
        let viewer = self.spawn(command);
        (
            viewer,
            eventually("the address", || read(self.path("address")).strip_suffix('\n').map(String::from)),
        )
    }

    pub fn spawn(&self, mut command: Command) -> Process {
        Process(command.stderr(self.log_file()).spawn().unwrap())
    }

    /// Puts a shell script first on the `PATH` of everything that the lab starts.
    pub fn tool(&self, name: &str, script: &str) {
        // A child writes it: a file that one of our threads had open while another forked cannot be run.
        let write = r#"mkdir -p "${0%/*}" && printf '#!/bin/sh\n%s\n' "$1" > "$0.new" && chmod +x "$0.new" && mv "$0.new" "$0""#;
        Ran::succeeded(Command::new("sh").args(["-c", write]).arg(self.path("bin").join(name)).arg(script));
    }

    /// Returns the host once it has this health.
    #[track_caller]
    pub fn wait_until(&self, host: &str, health: &str) -> Value {
        let is_so = |listed: &&Value| listed["name"] == host && listed["health"] == health;
        eventually(health, || self.api("hosts").as_array()?.iter().find(is_so).cloned())
    }

    /// For what no user can bring about, such as the passing of a day.
    #[track_caller]
    pub fn sql(&self, statements: &str) -> String {
        postgres::psql(&self.database_url(), statements)
    }

    pub fn database_url(&self) -> String {
        let private = || {
            format!(
                "postgres:///postgres?host={}&port=5432&user=pacegate",
                self.path("data/postgres").display()
            )
        };
        self.database.as_ref().map_or_else(private, Database::url)
    }

    /// Our number for the running process of a job that knows itself as `own_pid`, such as a script's `$$`.
    #[track_caller]
    pub fn host_pid(&self, own_pid: &str) -> String {
        let home = format!("HOME={}", self.folder.path().display());
        let is_it = |pid: &String| {
            let status = read(format!("/proc/{pid}/status"));
            status.lines().any(|line| line.starts_with("NSpid:") && line.ends_with(&format!("\t{own_pid}")))
                && read(format!("/proc/{pid}/environ")).contains(&home)
        };
        let pids =
            || std::fs::read_dir("/proc").unwrap().flatten().flat_map(|it| it.file_name().into_string());
        // A process has no environment while it becomes another program.
        eventually("the job's process", || pids().find(is_it))
    }

    fn log_file(&self) -> File {
        File::options().create(true).append(true).open(self.path("daemon.log")).unwrap()
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub fn token(&self) -> String {
        read(self.path("data/admin.token")).trim().to_owned()
    }

    pub fn command(&self, line: &str) -> Command {
        let mut command = pacegate(binary(), self.folder.path());
        command
            .args(line.split_whitespace())
            .env("PATH", format!("{}:{}", self.path("bin").display(), std::env::var("PATH").unwrap()))
            // Stand-in games talk to their test through files here. The service's own stay closed.
            .env("PACEGATE_SERVICE_JOB_WRITE", self.folder.path())
            // Where the tests build their games.
            .env("PACEGATE_SERVICE_JOB_READ", target_folder())
            .env("PACEGATE_URL", &self.url)
            .env("PACEGATE_TOKEN", self.token());
        command
    }

    pub fn cli(&self, line: &str) -> Ran {
        Ran::of(&mut self.command(line))
    }

    #[track_caller]
    pub fn json(&self, line: &str) -> Value {
        self.cli(&format!("{line} --json")).json()
    }

    /// A repository in the lab's folder, for `add_project`.
    pub fn repo(&self) -> Repo {
        Repo::create(&self.path("game"))
    }

    pub fn add_project(&self) {
        assert_eq!(self.json("project add game --repo game --github Studio/Game")["default_branch"], "main");
    }

    /// Submits and waits. Returns the exit code and the only job.
    #[track_caller]
    pub fn measure(&self, flags: &str) -> (i32, Value) {
        let ran = self.cli(&format!("submit game --wait --json {flags}"));
        (ran.code, ran.json()[0].clone())
    }

    pub fn wait_for(&self, job: &Value) -> Value {
        eventually("the job's end", || {
            Some(self.api(&format!("jobs/{job}"))).filter(|job| !job["outcome"].is_null())
        })
    }

    pub fn download(&self, job: &Value) -> PathBuf {
        let folder = format!("download-{}", job["id"]);
        assert_eq!(self.cli(&format!("job download {} {folder}", job["id"])).code, 0);
        self.path(&folder)
    }

    /// Carries no token, and follows no redirect.
    pub fn request(&self, method: &str, path: &str) -> RequestBuilder {
        // Making one costs enough to disturb a run.
        static CLIENT: LazyLock<Client> = LazyLock::new(|| {
            Client::builder()
                .tls_certs_only([])
                .no_proxy()
                .pool_max_idle_per_host(0)
                .redirect(Policy::none())
                .build()
                .unwrap()
        });
        CLIENT.request(method.parse().unwrap(), format!("{}{path}", self.url))
    }

    #[track_caller]
    pub fn page(&self, path: &str) -> String {
        self.request("GET", path)
            .bearer_auth(self.token())
            .send()
            .unwrap()
            .error_for_status()
            .unwrap()
            .text()
            .unwrap()
    }

    #[track_caller]
    pub fn api(&self, path: &str) -> Value {
        serde_json::from_str(&self.page(&format!("/api/v1/{path}"))).unwrap()
    }

    pub fn payload(inputs: Value) -> Value {
        json!({
            "ref": "refs/heads/main",
            "workflow": ".github/workflows/frame-pacing.yml",
            "repository": { "full_name": "studio/game" },
            "sender": { "login": "ci" },
            "inputs": inputs,
        })
    }

    /// Returns the HTTP status.
    pub fn send_webhook(&self, id: &str, payload: &Value, secret: &str) -> u16 {
        let body = payload.to_string();
        let signature = WebhookSecret::new(secret.to_owned()).unwrap().sign(body.as_bytes());
        let request = self.request("POST", "/github/webhook").header("X-GitHub-Event", "workflow_dispatch");
        let request = request.header("X-GitHub-Delivery", id).header("X-Hub-Signature-256", signature);
        request.body(body).send().unwrap().status().as_u16()
    }

    /// Sends a signed delivery, and returns it once it has been acted on.
    pub fn dispatch(&self, id: &str, payload: &Value) -> Value {
        assert_eq!(self.send_webhook(id, payload, WEBHOOK_SECRET), 202);
        eventually("the delivery", || {
            Some(self.api("deliveries")[0].clone()).filter(|newest| newest["state"] != "pending")
        })
    }
}

impl Drop for Lab {
    fn drop(&mut self) {
        (self.agent, self.lifeline) = (None, Arc::default());
        let has_died = self.server.take().is_some_and(|server| !server.stop());
        self.stop();
        // A daemon that was killed leaves its Postgres running.
        if let Some(pid) = read(self.path("data/postgres/data/postmaster.pid")).lines().next() {
            kill(pid, Signal::QUIT);
        }
        let log = || format!("The lab's log:\n{}", read(self.path("daemon.log")));
        if std::thread::panicking() {
            eprintln!("{}", log());
        } else {
            assert!(!has_died, "the server died. {}", log());
        }
    }
}
