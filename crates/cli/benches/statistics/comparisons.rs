//! How often the sequential comparison of two builds is wrong, and how many runs it takes.

use pacegate_analysis::Traits;
use pacegate_analysis::shift::{self, Direction, LEAST_PAIRS, Samples, Shift};

use crate::metrics::{DEFINITIONS, METRICS, SECONDS, bare_traits};
use crate::runs::{self, Fault, Host, Scene, mean, percent, target};

const SIMULATIONS: usize = 5000;
const SPIKE_CHANCE: f64 = 0.05;

type Test = fn(&[Samples]) -> Vec<Shift>;

pub(crate) fn run() -> bool {
    println!("Comparisons: {SIMULATIONS} simulations a row, {METRICS} metrics");
    println!("  {:<48}{:>10}{:>10}{:>8}", "", "different", "all same", "pairs");
    let scenes = runs::scenes();
    let row = |name, test, spike_chance, fault| row(&scenes, name, test, spike_chance, fault);
    let identical: fn(usize) -> Fault = |_| Fault::None;
    let shifted: fn(usize) -> Fault = |seed| Fault::Metric(seed % METRICS);
    let uncorrected: Test = |metrics| metrics.iter().map(shift::once).collect();
    let calm = row("identical builds", shift::look, 0.0, identical);
    let spiky = row("  5% of runs spike", shift::look, SPIKE_CHANCE, identical);
    row("  with each metric's least change", with_least_changes, 0.0, identical);
    row("  peer: a t-test at 95% at every look", uncorrected, 0.0, identical);
    let [found, _] = row("one metric 3 deviations worse", shift::look, 0.0, shifted);
    let [found_in_spikes, _] = row("  5% of runs spike", shift::look, SPIKE_CHANCE, shifted);
    row("every frame's work 3 deviations longer", shift::look, 0.0, |_| Fault::Slower);
    row("every frame's work tripled, 5% of runs spike", shift::look, SPIKE_CHANCE, |_| Fault::Tripled);
    target("identical builds differ in at most 1%", calm[0].max(spiky[0]) <= 1.0)
        & target("identical builds are the same in at least 95%", calm[1] >= 95.0)
        & target("a shift in one metric is found in at least 90%", found.min(found_in_spikes) >= 90.0)
}

/// As the service looks.
fn with_least_changes(metrics: &[Samples]) -> Vec<Shift> {
    let told = metrics.iter().zip(DEFINITIONS.iter()).map(|(samples, definition)| Samples {
        traits: Traits::of(definition, mean(samples.before.iter().copied()), SECONDS),
        ..samples.clone()
    });
    shift::look(&told.collect::<Vec<_>>())
}

/// The percentages called different, and the same. With a fault, only `Worse` counts, and only in a metric that has it.
fn row(scenes: &[Scene], name: &str, test: Test, spike_chance: f64, fault: fn(usize) -> Fault) -> [f64; 2] {
    let simulate = |seed: usize| {
        let host = Host::new(&scenes[seed % scenes.len()], seed as u64, spike_chance);
        let (shifts, pairs) = compare(host, test, fault(seed));
        let count = |direction| shifts.iter().filter(|shift| shift.direction == direction).count();
        let is_different = match fault(seed) {
            Fault::None => count(Direction::Better) + count(Direction::Worse) > 0,
            Fault::Metric(metric) => shifts[metric].direction == Direction::Worse,
            Fault::Slower | Fault::Tripled => count(Direction::Worse) > 0,
        };
        (is_different, count(Direction::Same) == METRICS, pairs)
    };
    let results: Vec<_> = (0..SIMULATIONS).map(simulate).collect();
    let (different, same) = (percent(&results, |it| it.0), percent(&results, |it| it.1));
    let pairs = mean(results.iter().map(|it| it.2 as f64));
    println!("  {name:<48}{different:9.2}%{same:9.2}%{pairs:8.1}");
    [different, same]
}

fn compare(mut host: Host, test: Test, fault: Fault) -> (Vec<Shift>, usize) {
    let empty = |metric| Samples { before: vec![], after: vec![], traits: bare_traits(metric) };
    let mut metrics: Vec<_> = (0..METRICS).map(empty).collect();
    let mut pairs = 0;
    loop {
        let [before, after] = host.pair(pairs, [Fault::None, fault]);
        pairs += 1;
        for (metric, samples) in metrics.iter_mut().enumerate() {
            samples.before.push(before[metric]);
            samples.after.push(after[metric]);
        }
        if pairs >= LEAST_PAIRS {
            let shifts = test(&metrics);
            if shift::is_settled(&shifts, pairs) {
                return (shifts, pairs);
            }
        }
    }
}
