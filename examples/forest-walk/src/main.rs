//! A walk through a forest, recorded by pacegate. Its faults are real work, and can be switched on.

mod autosave;
mod creatures;
mod faults;
mod forest;
mod game;
mod path;
mod replay;
mod scene;
mod window;
mod world;

use std::path::PathBuf;
use std::process::ExitCode;

use crate::faults::Faults;
use crate::game::Game;

const USAGE: &str = "\
Usage: forest-walk [OPTIONS]

  --seed N          The forest and the route [default: 7]
  --fault NAME      path-search, expensive-creature, many-scripts, heavy-physics, many-draws,
                    lazy-texture or slow-autosave; repeatable
  --ticks N         Stop after this many [default: when a job's time is up, or the window is closed]
  --headless        Open no window
  --unpaced         Do not hold it to 60 frames a second
  --record FILE     Write the keys and the state of each tick
  --replay FILE     Play those keys again, and exit with 12 if the state differs

Keys: arrows steer, F3 shows the overlay, F8 records 30 s, F9 saves the last frames, Escape quits.";

struct Options {
    seed: u64,
    faults: Faults,
    ticks: Option<u64>,
    is_headless: bool,
    is_paced: bool,
    record: Option<PathBuf>,
    replay: Option<PathBuf>,
}

fn main() -> ExitCode {
    let mut arguments = pico_args::Arguments::from_env();
    if arguments.contains(["-h", "--help"]) {
        println!("{USAGE}");
        return ExitCode::SUCCESS;
    }
    let played = parse(arguments).map_err(|problem| format!("{problem}\n\n{USAGE}")).and_then(|options| {
        if options.is_headless {
            Game::load(options, "none").map(play_headless)
        } else {
            window::play(options)
        }
    });
    ExitCode::from(played.unwrap_or_else(|problem| {
        eprintln!("error: {problem}");
        2
    }))
}

fn parse(mut arguments: pico_args::Arguments) -> Result<Options, Box<dyn std::error::Error>> {
    // The recorder reads this one itself.
    arguments.contains("--pacegate-record");
    let options = Options {
        seed: arguments.opt_value_from_str("--seed")?.unwrap_or(7),
        faults: Faults::shipped_and(arguments.values_from_str("--fault")?),
        ticks: arguments.opt_value_from_str("--ticks")?,
        is_headless: arguments.contains("--headless"),
        is_paced: !arguments.contains("--unpaced"),
        record: arguments.opt_value_from_str("--record")?,
        replay: arguments.opt_value_from_str("--replay")?,
    };
    arguments
        .finish()
        .first()
        .map_or(Ok(options), |unknown| Err(format!("unknown argument {unknown:?}").into()))
}

fn play_headless(mut game: Game) -> u8 {
    while game.advance(0).is_some() {}
    game.finish()
}
