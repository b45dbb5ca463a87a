//! What our library costs a game, beside the bare game and MangoHud, and what confinement does.

use std::path::Path;
use std::process::ExitCode;

use pacegate_testkit::figures::{figure, verdict};
use pacegate_testkit::*;
use serde::Deserialize;

const MAX_FRAME_US: f64 = 10.0;
const MAX_DRAW_NS: f64 = 20.0;
/// The driver and the allocator move a few pages by themselves.
const MAX_GROWTH_MIB: f64 = 0.5;
const TURNS: usize = 7;
const FRAMES: usize = 10_000;
const HOUR_OF_FRAMES: usize = 60 * 3600;
const CAPTURES: [&str; 3] = ["file", "inject", "mangohud"];

/// What `empty.c` prints.
#[derive(Deserialize)]
struct Figures {
    frame_us: f64,
    draw_ns: f64,
    cpu_us: f64,
    mib: f64,
    growth_mib: f64,
    runner_growth_mib: f64,
}

fn main() -> ExitCode {
    let sources = Path::new(env!("CARGO_MANIFEST_DIR")).join("benches/inject");
    let mut met = Vec::new();
    for (api, flags) in [("OpenGL", "-DGLX_PROC -ldl -lX11"), ("Vulkan", "-DVULKAN -lvulkan -lX11")] {
        let game = games::compile(&sources, &format!("empty.c {flags} -lm"), api);
        met.push(confinement(api, &game));
        met.extend(costs(api, &game));
        met.extend(growth(&game));
    }
    if met.contains(&false) { ExitCode::FAILURE } else { ExitCode::SUCCESS }
}

fn costs(api: &str, game: &Path) -> [bool; 4] {
    let turns: Vec<[Figures; 3]> = (0..TURNS).map(|_| CAPTURES.map(|it| play(game, it, FRAMES))).collect();
    let compare = |what: &str, unit: &str, pick: fn(&Figures) -> f64, target: Option<f64>| {
        let best = |tool: usize| turns.iter().map(|turn| pick(&turn[tool])).fold(f64::INFINITY, f64::min);
        let (bare, ours, peer) = (best(0), best(1) - best(0), best(2) - best(0));
        println!("{api}, {what}:");
        figure("The bare game", bare, unit);
        figure("Peer: MangoHud adds", peer, unit);
        verdict("pacegate adds", ours, unit, target.unwrap_or(peer.floor()))
    };
    [
        compare("a frame on the game's thread", "µs", |it| it.frame_us, Some(MAX_FRAME_US)),
        compare("a draw", "ns", |it| it.draw_ns, Some(MAX_DRAW_NS)),
        compare("a frame on all threads of the game and the runner", "µs", |it| it.cpu_us, None),
        compare("the game's resident memory", "MiB", |it| it.mib, None),
    ]
}

/// The same job in two labs, in turn.
fn confinement(api: &str, game: &Path) -> bool {
    let labs = ["off", "auto"].map(|how| {
        let lab = Lab::as_installed(&format!("--confinement {how} --job-read {}", game.display()));
        let script = format!("exec {} {FRAMES} $$ >{}", game.display(), lab.path("figures").display());
        lab.repo().write("pacegate.toml", &config(&script, "inject")).commit("Draw");
        lab.add_project();
        lab.wait_until("rig", "qualified");
        lab
    });
    let frame_us = |lab: &Lab| {
        std::fs::remove_file(lab.path("figures")).ok();
        lab.measure("--ref main");
        serde_json::from_str::<Figures>(&read(lab.path("figures"))).unwrap().frame_us
    };
    let turns: Vec<[f64; 2]> = (0..TURNS).map(|_| labs.each_ref().map(frame_us)).collect();
    let best = |lab: usize| turns.iter().map(|turn| turn[lab]).fold(f64::INFINITY, f64::min);
    println!("{api}, a recorded frame in a lab's job:");
    figure("Peer: unconfined", best(0), "µs");
    verdict("Confinement adds", best(1) - best(0), "µs", MAX_FRAME_US)
}

fn growth(game: &Path) -> [bool; 2] {
    let [bare, ours, peer] = CAPTURES.map(|capture| play(game, capture, HOUR_OF_FRAMES));
    println!("Growth in {HOUR_OF_FRAMES} frames, an hour at 60 fps:");
    figure("The bare game", bare.growth_mib, "MiB");
    figure("Peer: with MangoHud", peer.growth_mib, "MiB");
    [
        verdict(
            "With pacegate, beyond the bare game's",
            ours.growth_mib - bare.growth_mib,
            "MiB",
            MAX_GROWTH_MIB,
        ),
        verdict("The runner's", ours.runner_growth_mib, "MiB", MAX_GROWTH_MIB),
    ]
}

fn config(script: &str, capture: &str) -> String {
    format!(
        "[budget.any]\nfps = 1\nmin_seconds = 0\n[scenario.s]\ncommand = ['sh', '-c', '{script}']\n\
         capture = '{capture}'\nend = 'exit'\npresets = ['any']\nrepeats = 1\ncache = 'cold'"
    )
}

/// With `capture = "file"` nothing is put into the game.
fn play(game: &Path, capture: &str, frames: usize) -> Figures {
    let folder = tempfile::tempdir().unwrap();
    let script = format!("exec {} {frames} $(cat runner) >figures", game.display());
    std::fs::write(folder.path().join("pacegate.toml"), config(&script, capture)).unwrap();
    let launch = "echo $$ >runner; exec $0 run --output out --json";
    let summary = Ran::of(pacegate("sh", folder.path()).args(["-c", launch, binary()])).json();
    let measured = summary["runs"][0]["summary"]["frames"].as_u64().unwrap();
    assert!(capture != "inject" || measured > frames as u64, "{summary:#}");
    serde_json::from_str(&read(folder.path().join("figures"))).unwrap()
}
