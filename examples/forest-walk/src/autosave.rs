//! Saves the game on a thread of its own.

use std::fs::File;
use std::io::Write;
use std::sync::mpsc::{self, SyncSender};

use pacegate_recorder::{event, name, span};

use crate::faults::Fault;
use crate::world::World;

const SAVE_TICKS: u64 = 90;
const SLOW_ROUNDS: u32 = 2_000_000;

pub struct Autosave(SyncSender<Vec<u32>>);

impl Autosave {
    pub fn start(world: &World) -> Self {
        let rounds = if world.faults.has(Fault::SlowAutosave) { SLOW_ROUNDS } else { 1 };
        let (sender, saves) = mpsc::sync_channel::<Vec<u32>>(1);
        let saving = move || {
            for positions in saves {
                let _span = span!("autosave");
                // The fault is a seal against cheating that is far stronger than it need be.
                let stir = |seal: u32, word: &u32| (seal ^ word).wrapping_mul(0x0100_0193).rotate_left(5);
                let seal = (0..rounds).fold(0, |seal, _| positions.iter().take(100).fold(seal, stir));
                let bytes: Vec<u8> =
                    positions.iter().chain([&seal]).flat_map(|word| word.to_le_bytes()).collect();
                if File::create("forest-walk.save").and_then(|mut file| file.write_all(&bytes)).is_ok() {
                    event(name!("saved"));
                }
            }
        };
        std::thread::Builder::new().name("autosave".to_owned()).spawn(saving).ok();
        Self(sender)
    }

    /// It never waits: while one save is under way and another is due, a third is skipped.
    pub fn offer(&self, world: &World) {
        if world.tick.is_multiple_of(SAVE_TICKS) {
            self.0.try_send(world.positions().collect()).ok();
        }
    }
}
