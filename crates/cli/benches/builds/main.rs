//! Sending a build of which 1% changed, and fetching it on a rig that has the one before, beside rsync on loopback.
//! `PACEGATE_BENCH_SCALE=0.05` tries it at that share of its size.

mod game;
mod rsync;
mod transfer;

use std::path::Path;
use std::process::{Command, ExitCode};
use std::time::Instant;

use pacegate_testkit::build_store::Attempt;
use pacegate_testkit::figures::{figure, verdict};
use pacegate_testkit::{Lab, Ran, SMOOTH};

use self::game::Game;
use self::rsync::Rsync;

const MAX_SENT_PERCENT: f64 = 3.0;
const MAX_READY_PERCENT: f64 = 10.0;
const MAX_PEAK_MIB: f64 = 256.0;

fn main() -> ExitCode {
    if let Some(code) = transfer::serve_as_child() {
        return code;
    }
    let scale: f64 = std::env::var("PACEGATE_BENCH_SCALE").map_or(1.0, |scale| scale.parse().unwrap());
    let games = [Game::packed(2e9 * scale), Game::packed(2e8 * scale), Game::loose(1e5 * scale)];
    ExitCode::from(u8::from(games.map(|game| run(&game)).contains(&false)))
}

fn run(game: &Game) -> bool {
    let lab = Lab::as_installed("");
    lab.repo().game(SMOOTH).commit("One");
    lab.add_project();
    lab.wait_until("rig", "qualified");
    let (attempt, rsync, out) = (Attempt::open(&lab, "game"), Rsync::start(&lab), lab.path("out"));
    let bytes = game.build(&out) as f64;
    println!("{}, {:.0} MB", game.name, bytes / 1e6);

    let (copy_seconds, _) = timed(|| rsync.send(&out));
    let (first_seconds, first) = timed(|| transfer::send(&lab, &attempt));
    attempt.take(&lab, &first.listing);
    let (cold_seconds, cold) = timed(|| transfer::fetch(&lab, &attempt, &first.listing));
    assert_same(&out, &lab.path("rig"));
    figure("A full copy by rsync", copy_seconds, "s");
    figure("The first build: sending", first_seconds, "s");
    figure("The first build: fetching", cold_seconds, "s");
    figure("The first build: on the wire", 100.0 * first.bytes / bytes, "%");

    figure("The next build: changed", 100.0 * game.build_again(&out) as f64 / bytes, "%");
    let (rsync_seconds, rsync_bytes) = timed(|| rsync.send(&out));
    let (send_seconds, sent) = timed(|| transfer::send(&lab, &attempt));
    attempt.take(&lab, &sent.listing);
    let (fetch_seconds, fetched) = timed(|| transfer::fetch(&lab, &attempt, &sent.listing));
    assert_same(&out, &lab.path("rig"));
    assert_same(&out, &lab.path("mirror"));
    figure("rsync: on the wire", 100.0 * rsync_bytes / bytes, "%");
    figure("rsync: time", rsync_seconds, "s");
    figure("Sending: time", send_seconds, "s");
    figure("Fetching: time", fetch_seconds, "s");
    let server = transfer::peak_mebibytes(&lab.daemon.as_ref().unwrap().0.id().to_string());
    let ready_percent = 100.0 * fetch_seconds / copy_seconds.min(cold_seconds);
    let verdicts = [
        verdict("Sending: on the wire", 100.0 * sent.bytes / bytes, "%", MAX_SENT_PERCENT),
        verdict("Fetching: on the wire", 100.0 * fetched.bytes / bytes, "%", MAX_SENT_PERCENT),
        verdict("Sending, of rsync's time", 100.0 * send_seconds / rsync_seconds, "%", 100.0),
        verdict("Fetching, of the quicker full copy's time", ready_percent, "%", MAX_READY_PERCENT),
        verdict("The server's peak", server, "MiB", MAX_PEAK_MIB),
        verdict("The sender's peak", first.peak_mebibytes.max(sent.peak_mebibytes), "MiB", MAX_PEAK_MIB),
        verdict("The fetcher's peak", cold.peak_mebibytes.max(fetched.peak_mebibytes), "MiB", MAX_PEAK_MIB),
    ];
    !verdicts.contains(&false)
}

/// What the last step wrote reaches the disk first, so that this one does not pay for it. It stays in the page cache.
fn timed<T>(work: impl FnOnce() -> T) -> (f64, T) {
    rustix::fs::sync();
    let (started, result) = (Instant::now(), work());
    (started.elapsed().as_secs_f64(), result)
}

fn assert_same(one: &Path, other: &Path) {
    Ran::succeeded(Command::new("diff").args(["--recursive", "--brief"]).args([one, other]));
}
