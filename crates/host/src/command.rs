//! Runs a probing tool, which may be missing or may hang.

use std::io::{self, Read, Seek};
use std::process::{Command, Stdio};
use std::time::Duration;

use pacegate_core::text::{excerpt, printable};
use wait_timeout::ChildExt;

use crate::Session;

const PATIENCE: Duration = Duration::from_secs(15);
const MAX_OUTPUT_BYTES: u64 = 1 << 20;

pub(crate) fn output(program: &str, argument: &str, session: &Session) -> Result<String, String> {
    run(program, argument, session).map_err(|error| format!("`{program} {argument}` failed: {error}"))
}

fn run(program: &str, argument: &str, session: &Session) -> io::Result<String> {
    // A file rather than a pipe, so that waiting cannot block on a full buffer.
    let mut file = tempfile::tempfile()?;
    let mut child = Command::new(program)
        .arg(argument)
        .envs(&session.env)
        .env("LC_ALL", "C")
        .stdin(Stdio::null())
        .stdout(file.try_clone()?)
        .stderr(file.try_clone()?)
        .spawn()?;
    let Some(status) = child.wait_timeout(PATIENCE)? else {
        child.kill()?;
        child.wait()?;
        return Err(io::ErrorKind::TimedOut.into());
    };
    let mut bytes = Vec::new();
    file.rewind()?;
    file.take(MAX_OUTPUT_BYTES).read_to_end(&mut bytes)?;
    let text = printable(&String::from_utf8_lossy(&bytes));
    if status.success() { Ok(text) } else { Err(io::Error::other(excerpt(text.trim(), 200))) }
}
