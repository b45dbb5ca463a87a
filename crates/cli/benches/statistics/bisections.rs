//! How often bisection names the right commit and what it costs, beside the rule of Chromium's Pinpoint.

use std::collections::{BTreeMap, HashMap};

use pacegate_analysis::bisect::{self, Answer, Next, Outcome, Search, Step};
use pacegate_analysis::shift::Samples;
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};

use crate::metrics::{METRICS, WORK, bare_traits};
use crate::runs::{self, Fault, Host, Scene, mean, normal, percent, target};

const SIMULATIONS: usize = 5000;
const PINPOINT_SIMULATIONS: usize = 1000;
const MOST_RUNS: usize = 120;

type Run = [f64; METRICS];
type Job = (Step, Result<[Vec<Run>; 2], usize>);

#[derive(Clone, Copy)]
struct Case {
    commits: usize,
    fault: fn(usize) -> Fault,
    spike_chance: f64,
    unbuildable_chance: f64,
    /// Otherwise the search must pick its metric among them all.
    is_named: bool,
}

/// One bisection's commits, as a host measures them.
struct Lab<'a> {
    host: Host<'a>,
    metric: usize,
    fault: Fault,
    culprit: usize,
    unbuildable: Vec<usize>,
}

struct Tally {
    blamed: Vec<usize>,
    range: Option<[usize; 2]>,
    runs: usize,
    jobs: usize,
}

pub(crate) fn run() -> bool {
    println!(
        "Bisections of 64 commits: {SIMULATIONS} simulations a row, {PINPOINT_SIMULATIONS} for Pinpoint"
    );
    println!(
        "  {:<40}{:>9}{:>9}{:>10}{:>13}{:>7}{:>7}",
        "", "right", "wrong", "in range", "not in range", "runs", "jobs"
    );
    let scenes = runs::scenes();
    let ours = |name, case| row(&scenes, name, case, SIMULATIONS, |lab| search(lab, case));
    let mut thresholds = HashMap::new();
    let mut peer = |case: Case| {
        row(&scenes, "  peer: Pinpoint's rule", case, PINPOINT_SIMULATIONS, |lab| {
            pinpoint(lab, case.commits, &mut thresholds)
        })
    };
    let shifted = Case {
        commits: 64,
        fault: Fault::Metric,
        spike_chance: 0.0,
        unbuildable_chance: 0.0,
        is_named: true,
    };
    let unchanged = Case { fault: |_| Fault::None, ..shifted };
    let [right, _, runs] = ours("one metric 3 deviations worse", shifted);
    peer(shifted);
    ours("  5% of runs spike", Case { spike_chance: 0.05, ..shifted });
    ours("  10% of commits do not build", Case { unbuildable_chance: 0.1, ..shifted });
    ours("  the metric is not named", Case { is_named: false, ..shifted });
    ours("every frame's work tripled", Case { fault: |_| Fault::Tripled, ..shifted });
    ours("  5% of runs spike", Case { fault: |_| Fault::Tripled, spike_chance: 0.05, ..shifted });
    let [_, blamed, _] = ours("no regression", unchanged);
    peer(unchanged);
    ours("  5% of runs spike", Case { spike_chance: 0.05, ..unchanged });
    ours("  one commit instead of 64", Case { commits: 1, ..unchanged });
    let unnamed = Case { is_named: false, ..unchanged };
    let [_, blamed_by_any, _] = ours("  the metric is not named", unnamed);
    let [_, lone_blamed, _] = ours("  not named, and one commit", Case { commits: 1, ..unnamed });
    let blamed = blamed.max(blamed_by_any).max(lone_blamed);
    target("the right commit in at least 95%", right >= 95.0)
        & target("at most 36 runs on average", runs <= 36.0)
        & target("with no regression, a commit is blamed in at most 1%", blamed <= 1.0)
}

/// The percentages right and wrong, and the mean runs. It is right if it names the culprit and no other.
fn row(
    scenes: &[Scene],
    name: &str,
    case: Case,
    simulations: usize,
    mut method: impl FnMut(&mut Lab) -> Tally,
) -> [f64; 3] {
    let simulate = |seed: usize| {
        let mut host = Host::new(&scenes[seed % scenes.len()], seed as u64, case.spike_chance);
        let fault = (case.fault)(seed % METRICS);
        let metric = if matches!(fault, Fault::Tripled) { WORK } else { seed % METRICS };
        let culprit = if matches!(fault, Fault::None) {
            usize::MAX
        } else {
            host.random.random_range(1..=case.commits)
        };
        let unbuildable =
            (1..case.commits).filter(|_| host.random.random_bool(case.unbuildable_chance)).collect();
        (culprit, method(&mut Lab { host, metric, fault, culprit, unbuildable }))
    };
    let results: Vec<_> = (0..simulations).map(simulate).collect();
    let right = percent(&results, |(culprit, tally)| tally.blamed == [*culprit]);
    let wrong = percent(&results, |(culprit, tally)| tally.blamed.iter().any(|commit| commit != culprit));
    let [in_range, astray] = [true, false].map(|is_inside| {
        percent(&results, |(culprit, tally)| {
            tally.range.is_some_and(|[first, last]| (first..=last).contains(culprit) == is_inside)
        })
    });
    let runs = mean(results.iter().map(|it| it.1.runs as f64));
    let jobs = mean(results.iter().map(|it| it.1.jobs as f64));
    println!("  {name:<40}{right:8.2}%{wrong:8.2}%{in_range:9.2}%{astray:12.2}%{runs:7.1}{jobs:7.1}");
    [right, wrong, runs]
}

impl Lab<'_> {
    fn fault_at(&self, commit: usize) -> Fault {
        if commit >= self.culprit { self.fault } else { Fault::None }
    }

    fn run(&mut self, commit: usize) -> f64 {
        self.host.run(self.fault_at(commit))[self.metric]
    }

    /// The runs of the step's two commits, or else the commit that does not build.
    fn job(&mut self, step: Step) -> Result<[Vec<Run>; 2], usize> {
        if let Some(commit) = step.commits().into_iter().find(|commit| self.unbuildable.contains(commit)) {
            return Err(commit);
        }
        self.host.start_job();
        let faults = step.commits().map(|commit| self.fault_at(commit));
        let (good, bad) = match step {
            Step::Probe { runs, .. } => (vec![], (0..runs).map(|_| self.host.run(faults[1])).collect()),
            Step::Reproduce { pairs, .. } | Step::Verify { pairs, .. } => {
                (0..pairs).map(|pair| self.host.pair(pair, faults).into()).unzip()
            }
        };
        Ok([good, bad])
    }
}

/// Picks a metric from all the runs so far, and says how many it was picked among.
fn pick(jobs: &[Job]) -> (usize, usize) {
    let side = |side: usize, metric: usize| {
        jobs.iter().flat_map(|job| &job.1).flat_map(|sides| &sides[side]).map(|run| run[metric]).collect()
    };
    let samples =
        |metric| Samples { before: side(0, metric), after: side(1, metric), traits: bare_traits(metric) };
    let all: Vec<_> = (0..METRICS).map(samples).collect();
    (bisect::choose(&all).unwrap_or(WORK), all.iter().filter(|it| it.can_differ()).count())
}

fn search(lab: &mut Lab, Case { commits, is_named, .. }: Case) -> Tally {
    let (mut jobs, mut chosen) = (Vec::<Job>::new(), is_named.then_some((lab.metric, 1)));
    let answer = loop {
        let (metric, candidates) = chosen.unwrap_or_else(|| pick(&jobs));
        let values = |runs: &[Run]| runs.iter().map(|run| run[metric]).collect();
        let outcome = |(step, runs): &Job| match runs {
            Ok([good, bad]) => (*step, Outcome::Measured { good: values(good), bad: values(bad) }),
            Err(commit) => (*step, Outcome::Unusable { commit: *commit }),
        };
        let done = jobs.iter().map(outcome).collect();
        let search = Search {
            commits,
            unbuilt: vec![],
            traits: bare_traits(metric),
            candidates,
            most_runs: MOST_RUNS,
            done,
        };
        match bisect::next(&search) {
            Next::Run(step) => {
                chosen = chosen.or((!search.is_opening(step)).then_some((metric, candidates)));
                jobs.push((step, lab.job(step)));
            }
            Next::Done(answer) => break answer,
        }
    };
    let (blamed, range) = match answer {
        Answer::Culprit { commit, .. } => (vec![commit], None),
        Answer::Range { first, last } => (vec![], Some([first, last])),
        Answer::NotReproduced => (vec![], None),
    };
    Tally { blamed, range, runs: jobs.iter().map(|(step, _)| step.runs()).sum(), jobs: jobs.len() }
}

/// By the expected shift in tenths of an interquartile range, and the runs a side.
type Thresholds = HashMap<(usize, usize), f64>;

/// Ten runs a commit; neighbours that differ at 1% are split, and unclear ones get ten more.
/// It is told the shift's true size, and spared the commits that Pinpoint measures on speculation.
fn pinpoint(lab: &mut Lab, commits: usize, thresholds: &mut Thresholds) -> Tally {
    const BATCH: usize = 10;
    const MOST_A_COMMIT: usize = 160;
    let mut measured = BTreeMap::<usize, Vec<f64>>::new();
    let (mut wanted, mut blamed, mut jobs) = (vec![0, commits], vec![], 0);
    while !wanted.is_empty() {
        wanted.dedup();
        for commit in wanted.drain(..) {
            jobs += 1;
            for _ in 0..BATCH {
                // Each of its runs is a task of its own, so they share no job's offset.
                lab.host.start_job();
                measured.entry(commit).or_default().push(lab.run(commit));
            }
        }
        blamed.clear();
        for ((&early, before), (&late, after)) in measured.iter().zip(measured.iter().skip(1)) {
            let chance = mann_whitney(before, after).min(kolmogorov_smirnov(before, after));
            let spread = |side| quantile(side, 0.75) - quantile(side, 0.25);
            let size = lab.host.scene.shift(lab.metric) / spread(before).max(spread(after));
            let key = (((10.0 * size) as usize).clamp(3, 40), (before.len() + after.len()) / 2);
            let (commit, runs) =
                if before.len() <= after.len() { (early, before.len()) } else { (late, after.len()) };
            if chance <= 0.01 && early + 1 == late {
                blamed.push(late);
            } else if chance <= 0.01 {
                wanted.push(early.midpoint(late));
            } else if runs < MOST_A_COMMIT
                && chance <= *thresholds.entry(key).or_insert_with(|| threshold(key))
            {
                wanted.push(commit);
            }
        }
    }
    Tally { blamed, range: None, runs: jobs * BATCH, jobs }
}

/// The p-value that such a shift of normal noise stays under 99 times in 100.
fn threshold((tenths, runs): (usize, usize)) -> f64 {
    let mut random = StdRng::seed_from_u64(0);
    let mut side = |level: f64| (0..runs).map(|_| level + normal(&mut random)).collect::<Vec<_>>();
    let chances: Vec<_> =
        (0..2000).map(|_| mann_whitney(&side(0.0), &side(0.1349 * tenths as f64))).collect();
    quantile(&chances, 0.99)
}

fn mann_whitney(before: &[f64], after: &[f64]) -> f64 {
    let (n, m) = (before.len() as f64, after.len() as f64);
    let lead: i32 = before.iter().flat_map(|a| after.iter().map(move |b| a.total_cmp(b) as i32)).sum();
    let pooled = sorted(&[before, after].concat());
    let ties: usize = pooled.chunk_by(|a, b| a == b).map(|tied| tied.len().pow(3) - tied.len()).sum();
    let variance = n * m / 12.0 * (n + m + 1.0 - ties as f64 / ((n + m) * (n + m - 1.0)));
    let z = (f64::from(lead.abs() - 1) / 2.0 / variance.sqrt()).max(0.0);
    // Craig's integral for the normal distribution's two tails.
    let angles = (0..64).map(|slice| (f64::from(slice) + 0.5) / 64.0 * std::f64::consts::FRAC_PI_2);
    mean(angles.map(|angle| (-z * z / (2.0 * angle.sin().powi(2))).exp()))
}

fn kolmogorov_smirnov(before: &[f64], after: &[f64]) -> f64 {
    let below = |side: &[f64], limit: f64| percent(side, |&value| value <= limit) / 100.0;
    let gaps = before.iter().chain(after).map(|&limit| (below(before, limit) - below(after, limit)).abs());
    let root = ((before.len() * after.len()) as f64 / (before.len() + after.len()) as f64).sqrt();
    let distance = (root + 0.12 + 0.11 / root) * gaps.fold(0.0, f64::max);
    // The series' first term, which is all that counts for a small p-value.
    (2.0 * (-2.0 * distance.powi(2)).exp()).min(1.0)
}

fn quantile(values: &[f64], share: f64) -> f64 {
    sorted(values)[(share * (values.len() - 1) as f64).round() as usize]
}

fn sorted(values: &[f64]) -> Vec<f64> {
    let mut values = values.to_vec();
    values.sort_by(f64::total_cmp);
    values
}
