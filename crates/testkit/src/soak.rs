//! Jobs keep coming while faults strike at random. Afterwards nothing may be lost, doubled or left open.

mod faults;
mod fleet;
mod ledger;
mod neighbours;
mod orders;
mod relay;
mod volumes;

use std::collections::BTreeMap;
use std::sync::mpsc;
use std::time::{Duration, Instant};

pub use faults::Fault;
use fleet::Fleet;
pub use ledger::Ledger;
use rand::rngs::StdRng;
use rand::seq::SliceRandom;
use rand::{RngExt, SeedableRng};
use strum::IntoEnumIterator;

const FAULTS_PER_JOB: usize = 2;

pub struct Soaked {
    pub faults: BTreeMap<Fault, usize>,
    pub ledger: Ledger,
}

/// The seed fixes the faults, their victims and their pauses. What each one interrupts is up to the machine.
pub fn soak(seed: u64, rounds: usize) -> Soaked {
    let (mut fleet, mut random) = (Fleet::start(), StdRng::seed_from_u64(seed));
    let kinds = Vec::from_iter(Fault::iter());
    let (mut faults, (order, ordered)) = (BTreeMap::new(), mpsc::channel());
    let desk = fleet.desk();
    let accepted = std::thread::scope(|scope| {
        let ordering = scope.spawn(move || desk.place(ordered));
        let mut deck = kinds.repeat(rounds);
        deck.shuffle(&mut random);
        for (number, fault) in deck.into_iter().enumerate() {
            if number % FAULTS_PER_JOB == 0 {
                order.send(random.random()).unwrap();
            }
            fleet.tend_until(Instant::now() + Duration::from_millis(random.random_range(400..2400)));
            fault.strike(&mut fleet, &mut random);
            *faults.entry(fault).or_default() += 1;
        }
        drop(order);
        while !ordering.is_finished() {
            fleet.tend_until(Instant::now() + Duration::from_millis(200));
        }
        ordering.join().unwrap()
    });
    Soaked { faults, ledger: Ledger::after_recovery(&mut fleet, &accepted) }
}
