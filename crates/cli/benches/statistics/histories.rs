//! How often a simulated project's thirty series open a regression, as its commits are measured one by one.

use itertools::Itertools;
use pacegate_analysis::Traits;
use pacegate_analysis::changes::{self, Change, Reading};

use crate::changes::MAX_NOTIFICATIONS;
use crate::metrics::{DEFINITIONS, METRICS, SECONDS};
use crate::runs::{self, Fault, Host, Scene, target};

const COMMITS: usize = 60;
const REPEATS: usize = 3;
/// A change that has moved by so many commits is still the same.
const WANDER: usize = 2;

pub(crate) fn run() -> bool {
    let scenes = runs::scenes();
    println!(
        "Histories: {} of {COMMITS} harmless commits, {REPEATS} runs each, {METRICS} metrics",
        scenes.len()
    );
    let rates = [("calm hosts", 0.0), ("5% of runs spike", 0.05)].map(|(name, spike_chance)| {
        let opened: usize =
            scenes.iter().zip(0..).map(|(scene, seed)| regressions(scene, seed, spike_chance)).sum();
        let rate = 1000.0 * opened as f64 / (scenes.len() * COMMITS) as f64;
        println!("  {name:<20}{rate:.2} false regressions per 1,000 commits ({opened} seen)");
        rate
    });
    let shifts =
        scenes.iter().zip(0..).filter_map(|(scene, seed)| strength_of_shift(scene, seed)).collect_vec();
    let told = shifts.iter().filter(|&&it| it >= Change::least_strength(METRICS)).count();
    println!(
        "  One metric 3 deviations worse from the middle on: {} found, of which {told} open a regression",
        shifts.len()
    );
    target(&format!("at most {MAX_NOTIFICATIONS}"), rates.iter().all(|&it| it <= MAX_NOTIFICATIONS))
}

/// Series that get worse in the same commits make one regression.
fn regressions(scene: &Scene, seed: u64, spike_chance: f64) -> usize {
    let mut host = Host::new(scene, seed, spike_chance);
    let (mut series, mut told) = (vec![Vec::new(); METRICS], Vec::<Change>::new());
    for _ in 0..COMMITS {
        host.start_job();
        let runs: [_; REPEATS] = std::array::from_fn(|_| host.run(Fault::None));
        for (metric, (readings, definition)) in series.iter_mut().zip(DEFINITIONS.iter()).enumerate() {
            readings.push(reading(&runs, metric));
            for change in changes::of_metric(readings, definition, SECONDS).changes {
                let traits = Traits::of(definition, change.before.typical, SECONDS);
                let worsening = traits.better.sign() * (change.after.typical - change.before.typical);
                let overlaps = |it: &Change| {
                    change.earliest <= it.latest + WANDER && it.earliest <= change.latest + WANDER
                };
                let is_sure =
                    worsening >= traits.least_change && change.strength >= Change::least_strength(METRICS);
                if is_sure && !told.iter().any(overlaps) {
                    told.push(change);
                }
            }
        }
    }
    told.len()
}

/// The strength of the change that is found where one metric got worse, however small that is.
fn strength_of_shift(scene: &Scene, seed: u64) -> Option<f64> {
    let (mut host, metric) = (Host::new(scene, seed, 0.0), seed as usize % METRICS);
    let measure = |commit: usize| {
        let fault = if commit < COMMITS / 2 { Fault::None } else { Fault::Metric(metric) };
        host.start_job();
        reading(&std::array::from_fn(|_| host.run(fault)), metric)
    };
    let changes =
        changes::of_metric(&(0..COMMITS).map(measure).collect_vec(), &DEFINITIONS[metric], SECONDS).changes;
    changes.iter().find(|it| it.index.abs_diff(COMMITS / 2) <= WANDER).map(|it| it.strength)
}

fn reading(runs: &[[f64; METRICS]; REPEATS], metric: usize) -> Reading {
    let values = runs.iter().map(|run| run[metric]).sorted_by(f64::total_cmp).collect_vec();
    Reading { median: values[REPEATS / 2], low: values[0], high: values[REPEATS - 1], runs: REPEATS }
}
