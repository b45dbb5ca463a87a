//! Runs a probing tool, which may be missing, may hang or may print without end.

use std::io::{self, BufRead, BufReader, PipeReader, Read};
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::{self, Receiver};
use std::thread;
use std::time::Duration;

use pacegate_frames::text::{excerpt, printable};
use rustix::process::{Pid, Signal, kill_process_group};
use wait_timeout::ChildExt;

use crate::{JobUser, Machine};

const MAX_OUTPUT_BYTES: u64 = 1 << 20;
const MAX_WAITING_LINES: usize = 1000;
/// A tool that is stuck in a wedged driver cannot even be killed.
const KILL_PATIENCE: Duration = Duration::from_secs(1);

/// A tool that prints a line now and then. It ends when this is dropped.
pub(crate) struct Stream {
    tool: Tool,
    lines: Receiver<String>,
}

struct Tool(Child, JobUser);

impl Machine {
    /// Output and errors together. `line` is split at spaces.
    pub fn output(&self, line: &str) -> Result<String, String> {
        self.output_of(&line.split(' ').collect::<Vec<_>>())
    }

    /// `words` is not empty.
    pub fn output_of(&self, words: &[&str]) -> Result<String, String> {
        let program = words[0];
        self.run(words).map_err(|error| match error.kind() {
            io::ErrorKind::NotFound => format!("`{program}` is not installed"),
            io::ErrorKind::TimedOut => format!("`{program}` did not answer in {:?}", self.patience),
            _ => format!("`{program}` failed: {error}"),
        })
    }

    pub(crate) fn stream(&self, line: &str) -> Option<Stream> {
        // It watches a game, which must not be able to stop it.
        let (tool, output) = self.spawn(&line.split(' ').collect::<Vec<_>>(), &JobUser::default()).ok()?;
        let (sender, lines) = mpsc::sync_channel(MAX_WAITING_LINES);
        thread::spawn(move || {
            BufReader::new(output).lines().map_while(Result::ok).try_for_each(|line| sender.send(line))
        });
        Some(Stream { tool, lines })
    }

    fn run(&self, words: &[&str]) -> io::Result<String> {
        let (mut tool, output) = self.spawn(words, &self.user)?;
        let read = move || {
            let mut bytes = Vec::new();
            output.take(MAX_OUTPUT_BYTES).read_to_end(&mut bytes).map(|_| bytes)
        };
        let bytes = within(self.patience, read).ok_or(io::ErrorKind::TimedOut)??;
        let status = tool.0.wait_timeout(self.patience)?.ok_or(io::ErrorKind::TimedOut)?;
        let text = printable(&String::from_utf8_lossy(&bytes));
        match text.trim() {
            _ if status.success() => Ok(text),
            "" => Err(io::Error::other(status.to_string())),
            said => Err(io::Error::other(excerpt(said, 200))),
        }
    }

    fn spawn(&self, words: &[&str], user: &JobUser) -> io::Result<(Tool, PipeReader)> {
        let (reader, writer) = user.pipe()?;
        let mut command = Command::new(words[0]);
        if user.is_another() {
            // Ours may hold a token.
            command.env_clear().envs(std::env::var_os("PATH").map(|path| ("PATH", path))).current_dir("/");
        }
        command
            .args(&words[1..])
            .envs(&self.session.env)
            .env("LC_ALL", "C")
            .stdin(Stdio::null())
            .stdout(writer.try_clone()?)
            .stderr(writer)
            .process_group(0);
        Ok((Tool(user.spawn(&mut command)?, user.clone()), reader))
    }
}

impl Stream {
    pub(crate) fn pid(&self) -> i32 {
        self.tool.0.id() as i32
    }

    pub(crate) fn has_ended(&mut self) -> bool {
        !matches!(self.tool.0.try_wait(), Ok(None))
    }

    /// What it has printed since the last call.
    pub(crate) fn new_lines(&self) -> impl Iterator<Item = String> {
        self.lines.try_iter().take(MAX_WAITING_LINES)
    }
}

impl Drop for Tool {
    fn drop(&mut self) {
        if matches!(self.0.try_wait(), Ok(None)) {
            self.1.act(|| kill_process_group(Pid::from_child(&self.0), Signal::KILL)).ok();
            self.0.wait_timeout(KILL_PATIENCE).ok();
        }
    }
}

/// Gives up on work that blocks, and leaves its thread to end when it can.
pub(crate) fn within<T: Send + 'static>(
    patience: Duration,
    work: impl FnOnce() -> T + Send + 'static,
) -> Option<T> {
    let (sender, receiver) = mpsc::channel();
    thread::spawn(move || sender.send(work()).ok());
    receiver.recv_timeout(patience).ok()
}
