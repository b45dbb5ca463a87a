//! Each transfer runs in a process of its own, which is this program again, so that its peak of memory is its own.

use std::path::Path;
use std::process::{Command, ExitCode};
use std::sync::atomic::{AtomicU64, Ordering};

use pacegate_api::Client;
use pacegate_builds::{Progress, Remote};
use pacegate_testkit::build_store::Attempt;
use pacegate_testkit::{Lab, Ran, read};

pub(crate) struct Transferred {
    pub listing: String,
    /// The bodies of its requests and their answers.
    pub bytes: f64,
    pub peak_mebibytes: f64,
}

pub(crate) fn send(lab: &Lab, attempt: &Attempt) -> Transferred {
    in_child(lab, attempt, "")
}

pub(crate) fn fetch(lab: &Lab, attempt: &Attempt, listing: &str) -> Transferred {
    in_child(lab, attempt, listing)
}

fn in_child(lab: &Lab, attempt: &Attempt, listing: &str) -> Transferred {
    let mut child = Command::new(std::env::current_exe().unwrap());
    child.args(["transfer", &lab.url, &attempt.token, &attempt.scope, listing]).current_dir(lab.path(""));
    let (listing, bytes, peak_mebibytes) = serde_json::from_str(&Ran::succeeded(&mut child)).unwrap();
    Transferred { listing, bytes, peak_mebibytes }
}

/// Without a listing to fetch, it sends.
pub(crate) fn serve_as_child() -> Option<ExitCode> {
    let [_, _, url, token, scope, mut listing] = Vec::from_iter(std::env::args()).try_into().ok()?;
    let (client, bytes) = (Client::new(&url, Some(token)).unwrap(), AtomicU64::new(0));
    let count = |progress: Progress| {
        bytes.fetch_max(progress.transferred_bytes, Ordering::Relaxed);
        Ok(())
    };
    let remote = Remote { client: &client, scope };
    match listing.is_empty() {
        true => listing = remote.send(Path::new("out"), &[], &count).unwrap().listing,
        false => remote.fetch(&listing, Path::new("rig"), Path::new("state"), &count).unwrap(),
    }
    println!("{}", serde_json::json!([listing, bytes.into_inner(), peak_mebibytes("self")]));
    Some(ExitCode::SUCCESS)
}

pub(crate) fn peak_mebibytes(pid: &str) -> f64 {
    let status = read(format!("/proc/{pid}/status"));
    let kibibytes = status.lines().find_map(|line| line.strip_prefix("VmHWM:")?.trim().strip_suffix(" kB"));
    kibibytes.unwrap().parse::<f64>().unwrap() / 1024.0
}
