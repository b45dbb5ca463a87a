//! How often the sequential comparison of two builds is wrong, and how many runs it takes.

use pacegate_analysis::shift::{self, Direction, LEAST_PAIRS, Samples, Shift};

use crate::runs::{self, Fault, Host, METRICS, Scene, mean, percent, target};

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
    let false_alarms = row("identical builds", shift::look, 0.0, identical);
    row("  5% of runs spike", shift::look, SPIKE_CHANCE, identical);
    row("  peer: a t-test at 95% at every look", uncorrected, 0.0, identical);
    let found = row("one metric 3 deviations worse", shift::look, 0.0, shifted);
    row("  5% of runs spike", shift::look, SPIKE_CHANCE, shifted);
    row("every frame's work 3 deviations longer", shift::look, 0.0, |_| Fault::Slower);
    row("every frame's work tripled, 5% of runs spike", shift::look, SPIKE_CHANCE, |_| Fault::Tripled);
    target("identical builds differ in at most 1%", false_alarms <= 1.0)
        & target("a shift in one metric is found in at least 90%", found >= 90.0)
}

/// The percentage called different. With a fault, only `Worse` counts, and only in a metric that has it.
fn row(scenes: &[Scene], name: &str, test: Test, spike_chance: f64, fault: fn(usize) -> Fault) -> f64 {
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
    different
}

fn compare(mut host: Host, test: Test, fault: Fault) -> (Vec<Shift>, usize) {
    // With no least change, nothing but the test holds back false alarms.
    let empty = |metric| Samples {
        before: vec![],
        after: vec![],
        least_change: 0.0,
        step: runs::step(metric),
        can_snap: true,
    };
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
