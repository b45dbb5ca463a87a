//! Copies a process's output to its log, without colours, with secrets masked and the size bounded.

use std::collections::VecDeque;
use std::io::{self, BufRead, Read, Write};

use anstream::adapter::strip_str;
use pacegate_plan::credentials;

const HEAD_BYTES: usize = 8 << 20;
/// A failing build says why at its end, so the end of a long log is kept too.
const TAIL_BYTES: usize = 1 << 20;
const MAX_LINE_BYTES: usize = 64 << 10;

/// `read` gets each line as it is logged.
pub(super) fn copy(
    mut output: impl BufRead,
    mut log: impl Write,
    secrets: &[String],
    mut read: impl FnMut(&str),
) -> io::Result<()> {
    // Output is masked line by line, so a secret of several lines is masked that way too.
    let mut masks: Vec<&str> = secrets.iter().flat_map(|secret| secret.lines()).map(str::trim).collect();
    masks.retain(|mask| !mask.is_empty());
    masks.sort_by_key(|mask| std::cmp::Reverse(mask.len()));

    let mut tail = VecDeque::new();
    let (mut written, mut left_out) = (0, 0);
    while let Some(line) = next_line(&mut output, &masks)? {
        read(&line);
        if written < HEAD_BYTES {
            written += line.len();
            // A full disk must not kill the process by closing its pipe.
            log.write_all(line.as_bytes()).ok();
        } else {
            tail.extend(line.as_bytes());
            left_out += tail.drain(..tail.len().saturating_sub(TAIL_BYTES)).len();
        }
    }
    if left_out > 0 {
        writeln!(log, "[pacegate left out {left_out} bytes here]")?;
    }
    log.write_all(tail.make_contiguous())
}

fn next_line(output: &mut impl BufRead, masks: &[&str]) -> io::Result<Option<String>> {
    let longest_mask = masks.first().map_or(0, |mask| mask.len());
    let limit = MAX_LINE_BYTES + longest_mask;
    let mut bytes = Vec::new();
    if output.by_ref().take(limit as u64).read_until(b'\n', &mut bytes)? == 0 {
        return Ok(None);
    }
    let masked = |line: String| masks.iter().fold(line, |line, mask| line.replace(mask, "***"));
    // A colour can split a secret, and a stray escape can swallow its first letter.
    let mut line = masked(strip_str(&masked(String::from_utf8_lossy(&bytes).into_owned())).to_string());
    line = credentials::masked(&line).into_owned();
    if bytes.len() == limit && !bytes.ends_with(b"\n") {
        output.skip_until(b'\n')?;
        // The cut may have fallen inside a secret.
        line.truncate(line.floor_char_boundary(line.len().saturating_sub(longest_mask)));
        line.push_str(" [pacegate cut this line]\n");
    }
    Ok(Some(line))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn logged(output: &str, secrets: &[&str]) -> String {
        let secrets: Vec<String> = secrets.iter().map(ToString::to_string).collect();
        let mut log = Vec::new();
        copy(output.as_bytes(), &mut log, &secrets, |_| {}).unwrap();
        String::from_utf8(log).unwrap()
    }

    #[test]
    fn secrets_are_masked_whole() {
        assert_eq!(
            logged("a key-long, key\nup\ndown", &["key", "key-long", "up\r\ndown", ""]),
            "a ***, ***\n***\n***"
        );
        assert_eq!(logged("\x1b[1mhun\x1b[0mter2 \x1bhunter2", &["hunter2"]), "*** ");
        assert_eq!(logged("Cloning http://bot:hunter2@git.test/a", &[]), "Cloning http://***@git.test/a");
        let across_the_cut = format!("{}SECRETSECRET\nnext\n", "x".repeat(MAX_LINE_BYTES + 6));
        let log = logged(&across_the_cut, &["SECRETSECRET"]);
        assert!(!log.contains('S') && log.ends_with("x [pacegate cut this line]\nnext\n"));
    }

    #[test]
    fn a_flood_keeps_its_start_and_its_end() {
        let log = logged(&format!("first\n{}last\n", format!("{}\n", "x".repeat(9999)).repeat(1200)), &[]);
        assert!(log.starts_with("first\n") && log.ends_with("last\n") && log.contains("pacegate left out"));
        assert!(log.len() < HEAD_BYTES + TAIL_BYTES + 11_000);
    }
}
