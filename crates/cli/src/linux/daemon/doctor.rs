//! `pacegate doctor`: looks at a set-up as a daemon with these settings would find it, and changes nothing.

mod lab;
mod machine;

use anyhow::Result;
use serde::Serialize;

use super::agent::HostArgs;
use super::server::Server;
use crate::commands::Connection;
use crate::output::Output;

#[derive(clap::Args)]
pub(crate) struct Doctor {
    /// What this machine is to run. Give it that daemon's settings, and its rights
    #[arg(value_enum, default_value = "up")]
    part: Part,
    #[command(flatten)]
    server: Server,
    #[command(flatten)]
    host: HostArgs,
    #[command(flatten)]
    connection: Connection,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Part {
    Up,
    Server,
    Agent,
    /// Only the commands that talk to a server
    Client,
}

#[derive(Serialize)]
struct Finding {
    check: &'static str,
    status: Status,
    /// For a warning or a problem, also how to mend it.
    message: String,
}

#[derive(Clone, Copy, PartialEq, Serialize, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
enum Status {
    Ok,
    Warning,
    Problem,
}

#[derive(Default)]
struct Findings(Vec<Finding>);

impl Findings {
    fn ok(&mut self, check: &'static str, message: impl Into<String>) {
        self.0.push(Finding { check, status: Status::Ok, message: message.into() });
    }

    fn warn(&mut self, check: &'static str, message: impl Into<String>) {
        self.0.push(Finding { check, status: Status::Warning, message: message.into() });
    }

    fn problem(&mut self, check: &'static str, message: impl Into<String>) {
        self.0.push(Finding { check, status: Status::Problem, message: message.into() });
    }

    fn require(&mut self, check: &'static str, result: Result<String>) {
        match result {
            Ok(message) => self.ok(check, message),
            Err(error) => self.problem(check, format!("{error:#}")),
        }
    }
}

impl Doctor {
    pub(crate) fn run(self, out: Output) -> Result<u8> {
        let mut found = Findings::default();
        if self.part != Part::Client {
            machine::check(&self, &mut found);
        }
        lab::check(&self, &mut found);
        let Findings(findings) = found;
        let problems = findings.iter().filter(|finding| finding.status == Status::Problem).count();
        out.show(&findings, || {
            let line = |it: &Finding| format!("{:8} {:13} {}\n", it.status, it.check, it.message);
            let lines: String = findings.iter().map(line).collect();
            format!("{lines}\n{}", pacegate_frames::text::counted(problems, "problem"))
        })?;
        Ok(u8::from(problems > 0))
    }

    fn serves(&self) -> bool {
        matches!(self.part, Part::Up | Part::Server)
    }

    fn measures(&self) -> bool {
        matches!(self.part, Part::Up | Part::Agent)
    }
}
