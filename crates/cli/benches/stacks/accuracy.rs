//! Plays each fault, and marks the top finding. Every run counts.

use std::sync::mpsc;
use std::time::{Duration, Instant};

use pacegate_analysis::{Explanation, Finding};
use pacegate_testkit::figures::{figure, verdict};
use pacegate_testkit::*;
use rustix::thread::{CpuSet, sched_getaffinity, sched_setaffinity};

use crate::answers::{GAMES, Kind, OUTSIDER, lies_in, which_of};
use crate::desk::{Desk, INJECTED, scenario};

const MAX_MISSED_PERCENT: f64 = 5.0;
const MAX_WRONG_PERCENT: f64 = 1.0;
/// For each run with a fault.
const CLEAN_RUNS: u32 = 2;
/// The kernel may share a core between sessions first, so the game's whole session must yield it.
const AS_YIELDING_SESSION: [&str; 5] =
    ["setsid", "--wait", "sh", "-c", "echo 19 >/proc/self/autogroup; exec \"$0\" \"$@\""];

/// Where no function is to blame, it is right to name none.
#[derive(Clone, Copy, PartialEq)]
enum Named {
    Right,
    Wrong,
    Nobody,
}

/// A part is null where the fault has no such answer.
struct Marks {
    has_fault: bool,
    named: Named,
    has_cause: Option<bool>,
    has_place: Option<bool>,
    has_waiter: Option<bool>,
    worst_ms: f64,
}

pub(crate) fn run(kinds: &[&Kind], tries: u32, seed: u32) -> Vec<bool> {
    println!(
        "{:<18}{:>6}{:>7}{:>7}{:>8}{:>9}{:>9}{:>9}  Worst frame",
        "Fault", "Runs", "Right", "Wrong", "Nobody", "Cause", "Line", "Waiter"
    );
    let mut all = Vec::new();
    for kind in kinds {
        let tries = if kind.cause.is_some() { tries } else { tries * CLEAN_RUNS };
        // A seed's remainder of 4 chooses between one hitch, a rhythm and irregular ones.
        let first_seed = (seed * 10_000 + kind.name.bytes().map(u32::from).sum::<u32>()) * 100;
        let turns = (0..tries).flat_map(|turn| [(0, turn), (1, turn)]);
        let marks: Vec<Marks> = turns.map(|(game, turn)| examine(kind, game, first_seed + turn)).collect();
        print_row(kind.name, &marks);
        all.extend(marks);
    }
    let (faulty, clean): (Vec<Marks>, Vec<Marks>) = all.into_iter().partition(|it| it.has_fault);
    let mut met = Vec::new();
    if !faulty.is_empty() {
        print_row("All faults", &faulty);
        let percent = |named| count(&faulty, named) as f64 * 100.0 / faulty.len() as f64;
        figure("The top finding names the right function", percent(Named::Right), "%");
        met.push(verdict("It does not", 100.0 - percent(Named::Right), "%", MAX_MISSED_PERCENT));
        met.push(verdict("It names a wrong one", percent(Named::Wrong), "%", MAX_WRONG_PERCENT));
    }
    if !clean.is_empty() {
        met.push(verdict(
            "With no fault, a function is named",
            count(&clean, Named::Wrong) as f64,
            "runs",
            0.0,
        ));
    }
    met
}

fn count(marks: &[Marks], named: Named) -> usize {
    marks.iter().filter(|it| it.named == named).count()
}

fn print_row(name: &str, marks: &[Marks]) {
    let part = |pick: fn(&Marks) -> Option<bool>| match marks.iter().filter_map(pick).count() {
        0 => "-".to_owned(),
        asked => format!("{}/{asked}", marks.iter().filter(|it| pick(it) == Some(true)).count()),
    };
    let worst = || marks.iter().map(|it| it.worst_ms);
    println!(
        "{name:<18}{:>6}{:>7}{:>7}{:>8}{:>9}{:>9}{:>9}  {:.0} to {:.0} ms",
        marks.len(),
        count(marks, Named::Right),
        count(marks, Named::Wrong),
        count(marks, Named::Nobody),
        part(|it| it.has_cause),
        part(|it| it.has_place),
        part(|it| it.has_waiter),
        worst().fold(f64::INFINITY, f64::min),
        worst().fold(0.0, f64::max),
    );
}

/// A run that lacks any part of the right answer gets a line, and keeps its files.
fn examine(kind: &Kind, game: usize, seed: u32) -> Marks {
    let desk = Desk::new(&format!("{}-{}-{seed}", kind.name, GAMES[game]));
    let (program, seed_text) = (games::game(GAMES[game]), seed.to_string());
    let command = [&*program, kind.name, &seed_text];
    let is_recorded = !seed.is_multiple_of(5);
    let explanation = match kind.name {
        OUTSIDER => {
            disturbed(seed, || play(&desk, &[&AS_YIELDING_SESSION[..], &command].concat(), is_recorded))
        }
        _ => play(&desk, &command, is_recorded),
    };
    let marks = mark(kind, game, &explanation);
    let parts = [marks.has_cause, marks.has_place, marks.has_waiter];
    let miss = match (marks.named, parts.iter().position(|it| *it == Some(false))) {
        (Named::Wrong, _) => "WRONG FUNCTION",
        (Named::Nobody, _) => "NOBODY NAMED",
        (Named::Right, Some(part)) => ["other cause", "other line", "other waiter"][part],
        (Named::Right, None) => {
            std::fs::remove_dir_all(&desk.0).unwrap();
            return marks;
        }
    };
    std::fs::write(desk.0.join("explanation.json"), serde_json::to_string_pretty(&explanation).unwrap())
        .unwrap();
    let told = judged_finding(kind, game, &explanation).map_or("no finding", |it| &it.summary);
    println!("    {miss} in {}: {told}", desk.0.display());
    marks
}

/// Through `record`, or else through `run` and `explain`.
fn play(desk: &Desk, command: &[&str], is_recorded: bool) -> Explanation {
    let explanation = if is_recorded {
        Ran::of(desk.pacegate("record --json --output trace.jsonl --").args(command)).json()["explanation"]
            .take()
    } else {
        Ran::of(&mut desk.run(60, &scenario("game", command, INJECTED))).json();
        Ran::of(desk.pacegate("explain --json").arg(desk.run_folder("game"))).json()
    };
    serde_json::from_value(explanation).unwrap()
}

/// The top one. Where no function is to blame, no finding at all may name one.
fn judged_finding<'a>(kind: &Kind, game: usize, explanation: &'a Explanation) -> Option<&'a Finding> {
    let naming = explanation.findings.iter().find(|it| it.function.is_some());
    naming.filter(|_| kind.functions[game].is_empty()).or(explanation.findings.first())
}

fn mark(kind: &Kind, game: usize, explanation: &Explanation) -> Marks {
    let (functions, waiters) = (kind.functions[game], kind.waiters[game]);
    let finding = judged_finding(kind, game, explanation);
    let (place, stacks) = (finding.and_then(Finding::place), finding.and_then(|it| it.stacks.as_ref()));
    let right = place.as_ref().and_then(|it| Some((it, which_of(functions, &it.function)?)));
    let waiter = stacks.and_then(|it| which_of(waiters, &it.waiter.as_ref()?.function));
    Marks {
        has_fault: kind.cause.is_some(),
        named: match (&place, right) {
            (_, Some(_)) => Named::Right,
            (Some(_), None) => Named::Wrong,
            (None, _) if functions.is_empty() => Named::Right,
            (None, _) => Named::Nobody,
        },
        has_cause: kind.cause.map(|cause| stacks.is_some_and(|it| it.cause == cause)),
        has_place: (!functions.is_empty())
            .then(|| right.is_some_and(|(place, name)| lies_in(place, GAMES[game], name))),
        has_waiter: (!waiters.is_empty()).then_some(waiter.is_some()),
        worst_ms: explanation.worst_frames.first().map_or(0.0, |it| it.interval_ms),
    }
}

/// Takes the last core now and then, to which the game has tied its frames.
fn disturbed<T>(seed: u32, play: impl FnOnce() -> T) -> T {
    let (playing, ended) = mpsc::channel::<()>();
    let disturb = move || {
        let (allowed, mut last) = (sched_getaffinity(None).unwrap(), CpuSet::new());
        last.set((0..CpuSet::MAX_CPU).rfind(|core| allowed.is_set(*core)).unwrap());
        sched_setaffinity(None, &last).unwrap();
        for turn in u64::from(seed).. {
            let pause = Duration::from_millis(300 + turn * 173 % 500);
            if ended.recv_timeout(pause) != Err(mpsc::RecvTimeoutError::Timeout) {
                return;
            }
            let end = Instant::now() + Duration::from_millis(50 + turn * 37 % 50);
            while Instant::now() < end {}
        }
    };
    let intruder = std::thread::spawn(disturb);
    let played = play();
    drop(playing);
    intruder.join().unwrap();
    played
}
