//! `orchard FAULT SEED [FRAMES]` is a game at 60 fps that knows nothing of pacegate.
//! The seed chooses the frames in which the fault strikes, and for how long. The game prints them.

mod common;
mod farm;
mod painter;
mod system;
mod threads;

use std::collections::BTreeMap;
use std::hint::black_box;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use common::Random;
use farm::{Almanac, Cellar, Market, Soil, Swarm, Trees};
use painter::Painter;
use threads::{Pool, repeat_in_background};

const FRAME: Duration = Duration::from_micros(16_667);
const FIRST_HITCH: u32 = 55;

struct Game {
    trees: Trees,
    swarm: Swarm,
    soil: Arc<Mutex<Soil>>,
    almanac: Almanac,
    cellar: Option<Cellar>,
    market: Market,
    painter: Painter,
    pool: Pool,
    loader: Pool,
}

enum Fault {
    /// The frame's thread does the work, or waits for it at once.
    InFrame(fn(&mut Game, usize)),
    /// The loader does it while the frame goes on. This many milliseconds are over before a frame needs it.
    Background(fn(&Mutex<Soil>, usize), f64),
}

fn main() {
    let words: Vec<String> = std::env::args().collect();
    let seed = words.get(2).and_then(|it| it.parse().ok()).expect("usage: orchard FAULT SEED [FRAMES]");
    let frames = words.get(3).map_or(150, |it| it.parse().expect("FRAMES is a number"));
    let mut game = Game::load();
    game.update(0);
    let fault = game.prepare(&words[1]).map(|fault| (game.ms_per_unit(&fault), fault));
    let hitches = if fault.is_some() { plan_hitches(seed, frames) } else { BTreeMap::new() };
    hitches.iter().for_each(|(frame, ms)| println!("frame {frame}: {ms} ms"));

    let mut due = Instant::now();
    for frame in 0..frames {
        game.update(frame);
        if let (Some((unit_ms, fault)), Some(&ms)) = (&fault, hitches.get(&frame)) {
            game.strike(fault, |hidden_ms| {
                ((f64::from(ms) + hidden_ms) / *unit_ms).round().max(1.0) as usize
            });
        }
        game.painter.present();
        due = limit_frame_rate(due);
    }
}

/// One hitch, a rhythm, or a few at any time. Each adds this many milliseconds to its frame.
fn plan_hitches(seed: u32, frames: u32) -> BTreeMap<u32, u32> {
    let mut random = Random::new(seed);
    let period = random.between(18, 28);
    let mut frame = FIRST_HITCH + random.between(0, if seed.is_multiple_of(4) { 70 } else { 10 });
    let mut hitches = BTreeMap::new();
    while frame + 5 < frames {
        hitches.insert(frame, random.between(30, 80));
        frame += [frames, period, random.between(9, 50), random.between(9, 50)][seed as usize % 4];
    }
    hitches
}

/// A late frame is not made up for.
fn limit_frame_rate(due: Instant) -> Instant {
    let due = Instant::now().max(due + FRAME);
    std::thread::sleep(due.saturating_duration_since(Instant::now()));
    due
}

impl Game {
    fn load() -> Self {
        repeat_in_background("birdsong", 10, || drop(black_box(farm::synthesise_song())));
        repeat_in_background("forecast", 370, || drop(black_box(farm::forecast_weather())));
        Self {
            trees: Trees::plant(),
            swarm: Swarm::hatch(),
            soil: Arc::new(Mutex::new(Soil::new())),
            almanac: Almanac::default(),
            cellar: None,
            market: Market::default(),
            painter: Painter::open(),
            pool: Pool::new("pool", 2),
            loader: Pool::new("loader", 1),
        }
    }

    fn update(&mut self, frame: u32) {
        let winds = [0, 1].map(|layer| self.pool.spawn(move || farm::blow_wind(frame, layer)));
        self.trees.drink(&self.soil);
        self.swarm.fly(&self.trees);
        self.almanac.observe(frame, &self.trees);
        for wind in winds {
            self.trees.sway(&wind.join());
        }
        self.painter.paint(self.swarm.places());
        self.painter.paint_blossoms();
    }

    fn prepare(&mut self, name: &str) -> Option<Fault> {
        match name {
            "read" => self.cellar = Some(Cellar::stock()),
            "shader-in-draw" => self.painter.link_blossoms(100),
            // The frame's thread is tied to one core, and yields it to whatever else runs there.
            "preempt-own" | "preempt-outside" => {
                self.loader.spawn(system::pin_to_last_core).join();
                system::pin_to_last_core();
                system::take_lowest_priority();
            }
            _ => {}
        }
        Some(match name {
            "none" | "preempt-outside" => return None,
            "compute" => Fault::InFrame(|game, count| game.trees.rank_harvest(count)),
            "shader" => Fault::InFrame(|game, count| game.painter.reload_styles(count)),
            "shader-in-draw" => Fault::InFrame(|game, count| game.painter.bloom(count)),
            "upload" => Fault::InFrame(|game, count| game.painter.stream_leaves(count)),
            "read" => Fault::InFrame(|game, count| game.cellar.as_mut().unwrap().fetch_crates(count)),
            "sleep" => Fault::InFrame(|game, ms| game.market.poll_prices(ms)),
            "page-faults" => Fault::InFrame(|game, mib| game.swarm.map_scents(mib)),
            "allocate" => Fault::InFrame(|game, count| game.almanac.snapshot_for_undo(count)),
            "gpu" => Fault::InFrame(|game, layers| game.painter.measure_exposure(layers)),
            "lock" => Fault::Background(|soil, steps| soil.lock().unwrap().erode(steps), 15.0),
            "job" => Fault::InFrame(Self::graft),
            "preempt-own" => Fault::Background(|_, count| drop(black_box(farm::pack_save(count))), 20.0),
            _ => panic!("there is no fault {name}"),
        })
    }

    fn graft(&mut self, branches: usize) {
        let crown = self.pool.spawn(move || farm::grow_crown(branches));
        self.trees.sway(&crown.join());
    }

    fn strike(&mut self, fault: &Fault, units: impl Fn(f64) -> usize) {
        match *fault {
            Fault::InFrame(work) => work(self, units(0.0)),
            Fault::Background(work, hidden_ms) => {
                let (soil, units) = (self.soil.clone(), units(hidden_ms));
                self.loader.spawn(move || work(&soil, units));
            }
        }
    }

    /// Tries the work while the game loads, so that a hitch is about as long on any machine.
    fn ms_per_unit(&mut self, fault: &Fault) -> f64 {
        let mut time = |units| {
            let start = Instant::now();
            match fault {
                Fault::InFrame(work) => work(self, units),
                Fault::Background(work, _) => work(&self.soil, units),
            }
            self.painter.paint_blossoms();
            start.elapsed().as_secs_f64() * 1000.0
        };
        time(1);
        let mut units = 1;
        loop {
            let ms = if time(units) < 12.0 { 0.0 } else { time(units).min(time(units)) };
            if ms > 8.0 {
                return ms / units as f64;
            }
            units *= 2;
        }
    }
}
