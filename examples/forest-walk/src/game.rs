//! One tick after another, at a steady pace, with the recorder on.

use std::time::{Duration, Instant};

use pacegate_recorder::{self as recorder, Category, Config, Recorder, name, span};

use crate::Options;
use crate::autosave::Autosave;
use crate::replay::Replay;
use crate::scene::Scene;
use crate::world::{Keys, World};

const TICK: Duration = Duration::from_nanos(1_000_000_000 / 60);
const DIVERGED: u8 = 12;

pub struct Game {
    pub recorder: Recorder,
    pub scene: Scene,
    world: World,
    autosave: Autosave,
    options: Options,
    played: Replay,
    replayed: Option<Replay>,
    has_diverged: bool,
    due: Instant,
}

impl Game {
    pub fn load(options: Options, renderer: &str) -> Result<Self, String> {
        let replayed = options.replay.as_deref().map(Replay::read).transpose()?;
        let seed = replayed.as_ref().map_or(options.seed, |replay| replay.seed);
        let keys = options
            .replay
            .as_ref()
            .or(options.record.as_ref())
            .map(|file| format!(" --replay {:?}", file.display()));
        let recipe = format!(
            "forest-walk --seed {seed}{}{}{}{}",
            if options.is_headless { " --headless" } else { "" },
            if options.is_paced { "" } else { " --unpaced" },
            options.faults.as_flags(),
            keys.unwrap_or_default()
        );
        let scene = recorder::Scene::named("forest").seed(seed).replay(recipe);
        let source = if options.is_headless { "headless tick" } else { "after the swap" };
        let recorder = Recorder::start(
            Config::new().scene(scene).renderer(renderer).interval_source(source).chrome_traces(true),
        );
        let world = World::new(seed, options.faults.clone());
        Ok(Self {
            recorder,
            scene: Scene::load(&world),
            autosave: Autosave::start(&world),
            world,
            options,
            played: Replay { seed, ticks: Vec::new() },
            replayed,
            has_diverged: false,
            due: Instant::now(),
        })
    }

    /// Call it after each present. Nothing, once the walk is over.
    pub fn advance(&mut self, keys: Keys) -> Option<()> {
        if self.options.is_paced {
            let _span = span!("wait for the tick", Category::Wait);
            std::thread::sleep(self.due.saturating_duration_since(Instant::now()));
            // A late frame is not made up for by hurrying the next.
            self.due = self.due.max(Instant::now() - TICK / 4) + TICK;
        }
        let tick = self.world.tick;
        if tick == 0 {
            recorder::playable();
        }
        recorder::frame();
        if recorder::run_is_over() || self.options.ticks == Some(tick) || self.has_diverged {
            return None;
        }
        let (keys, expected) = match &self.replayed {
            Some(replay) => replay.ticks.get(tick as usize).map(|&(keys, hash)| (keys, Some(hash)))?,
            None => (keys, None),
        };
        let controls = [name!("left"), name!("right"), name!("up"), name!("down")].into_iter().enumerate();
        controls
            .filter(|(bit, _)| keys & 1 << bit != 0)
            .for_each(|(_, control)| recorder::input(control, 1.0));

        self.world.advance(keys);
        let hash = self.world.hash();
        recorder::state_hash(hash);
        self.has_diverged = expected.is_some_and(|expected| expected != hash);
        self.played.ticks.push((keys, hash));
        self.autosave.offer(&self.world);
        self.scene.update(&self.world);
        Some(())
    }

    /// Returns the exit code.
    pub fn finish(self) -> u8 {
        self.recorder
            .finish()
            .last_saved
            .inspect(|file| println!("The latest capture is {}", file.display()));
        println!("{} ticks, state {:016x}", self.world.tick, self.world.hash());
        if let Some(Err(problem)) = self.options.record.map(|file| self.played.write(&file)) {
            eprintln!("error: {problem}");
            return 2;
        }
        if self.has_diverged {
            eprintln!("error: the replay diverged at tick {}", self.world.tick - 1);
            return DIVERGED;
        }
        0
    }
}
