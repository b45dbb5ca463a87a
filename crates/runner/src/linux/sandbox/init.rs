//! The first process in a sandbox. It gives up its rights, starts the command, and reaps what that leaves.
//!
//! Its standard input is a socket to the supervisor, from which it reads a `Brief` and which it answers with
//! `Reply` messages. The command's environment comes that way too, so that none of it bears on this process.

use std::collections::BTreeMap;
use std::io::{self, BufRead, BufReader, Write};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use pacegate_host::{JobUser, capabilities, monotonic_ns};
use pacegate_plan::run::Ending;
use rustix::process::{DumpableBehavior, getpid, set_child_subreaper, set_dumpable_behavior};
use serde::{Deserialize, Serialize};

use super::view::View;
use super::{Access, Method, Sandbox, landlock, namespaces};
use crate::linux::tree::{self, Tree, own_program};

/// The hidden subcommand under which the `pacegate` binary calls [`init`].
pub const INIT_COMMAND: &str = "sandbox-init";
/// The hidden subcommand under which the `pacegate` binary calls [`unshare`].
pub const UNSHARE_COMMAND: &str = "sandbox-unshare";

#[derive(Serialize, Deserialize)]
struct Brief {
    sandbox: Sandbox,
    command: Vec<String>,
    cwd: PathBuf,
    env: BTreeMap<String, String>,
}

#[derive(Serialize, Deserialize)]
enum Reply {
    /// `init` is our pid as the supervisor sees it. All other pids are as the job sees them.
    Started {
        init: u32,
        command: u32,
        at_ns: u64,
    },
    Failed(String),
    Reaped(u32, Ending),
}

impl Sandbox {
    /// The supervisor's side: starts a command in the sandbox.
    pub(crate) fn start(
        &self,
        words: &[String],
        cwd: &Path,
        env: &BTreeMap<String, String>,
        output: OwnedFd,
        user: &JobUser,
    ) -> Result<Tree> {
        let (mut ours, theirs) = UnixStream::pair()?;
        let unshares = self.method == Method::Namespaces;
        let mut command = own_program(if unshares { UNSHARE_COMMAND } else { INIT_COMMAND });
        command.current_dir("/").stdin(OwnedFd::from(theirs)).stdout(output.try_clone()?).stderr(output);
        let mut first = user.spawn(&mut command).context("cannot start the sandbox")?;
        drop(command);
        let brief = Brief { sandbox: self.clone(), command: words.into(), cwd: cwd.into(), env: env.clone() };
        // If it has failed already, its reply says why.
        ours.write_all((serde_json::to_string(&brief)? + "\n").as_bytes()).ok();
        if unshares {
            first.wait()?;
        }

        let lines = BufReader::new(ours).lines().map_while(Result::ok);
        let mut replies = lines.map_while(|line| serde_json::from_str(&line).ok());
        let (root, command, started_ns) = match replies.next() {
            Some(Reply::Started { init, command, at_ns }) => (init, command, at_ns),
            Some(Reply::Failed(reason)) => bail!(reason),
            _ => bail!("the sandbox ended before its command began"),
        };
        let endings = replies.filter_map(|reply| match reply {
            Reply::Reaped(pid, ending) => Some((pid, ending)),
            _ => None,
        });
        Ok(Tree { root, command, started_ns, endings: Box::new(endings) })
    }
}

/// The whole life of the process that makes the namespaces. Only its child can be in the one for pids.
pub fn unshare() -> Result<()> {
    report_failure(namespaces::make().and_then(|()| {
        capabilities::pass_on_all(|| own_program(INIT_COMMAND).spawn())
            .map(drop)
            .context("cannot start its init")
    }))
}

/// The whole life of the first process.
pub fn init() -> Result<()> {
    report_failure(enter().map(|started| {
        tell(&started);
        tree::reaped().for_each(|(pid, ending)| tell(&Reply::Reaped(pid, ending)));
    }))
}

fn enter() -> Result<Reply> {
    let mut line = String::new();
    io::stdin().read_line(&mut line)?;
    let Brief { sandbox, command, cwd, mut env } = serde_json::from_str(&line)?;
    // This is still the host's /proc.
    let init = std::fs::read_link("/proc/self")?.to_string_lossy().parse()?;
    std::fs::write("/proc/self/comm", "pace-init").ok();
    set_child_subreaper(Some(getpid()))?;

    let mut view = View::of(&sandbox);
    match sandbox.method {
        Method::Namespaces => namespaces::enter(&view)?,
        Method::Landlock { is_strict } => {
            // Landlock cannot put one folder in another's place, so the job is told where its own is.
            if let Some(Access::Replaced(Some(own))) = view.access_to("/tmp".as_ref()).cloned() {
                env.entry("TMPDIR".to_owned()).or_insert(own.display().to_string());
                view.rules.insert(own.canonicalize()?, Access::Write);
            }
            landlock::enter(&view, is_strict)?;
        }
    }
    capabilities::renounce()?;
    // Or the job could reach our program's file through /proc.
    set_dumpable_behavior(DumpableBehavior::NotDumpable)?;

    let output = io::stdout().as_fd().try_clone_to_owned()?;
    let at_ns = monotonic_ns();
    let command = tree::spawn(&command, &cwd, &env, output, &Default::default())?;
    Ok(Reply::Started { init, command, at_ns })
}

fn report_failure(result: Result<()>) -> Result<()> {
    result.or_else(|error| {
        tell(&Reply::Failed(format!("{error:#}")));
        Ok(())
    })
}

fn tell(reply: &Reply) {
    if let (Ok(socket), Ok(line)) = (io::stdin().as_fd().try_clone_to_owned(), serde_json::to_string(reply)) {
        // The supervisor may have been killed, and its successor ends the job.
        UnixStream::from(socket).write_all((line + "\n").as_bytes()).ok();
    }
}
