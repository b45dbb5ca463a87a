//! Which commit made a metric worse: reproduce the change, search for it, and verify it.
//!
//! Commit 0 is the last known good one, and the candidates are `1..=commits`.

mod belief;

use itertools::Itertools;
use serde::{Deserialize, Serialize};

use self::belief::Belief;
use crate::Traits;
use crate::shift::fit::Fit;
use crate::shift::{self, Direction, MOST_PAIRS, Samples, Shift, levels};

/// This risk is lenient, since a change that is reproduced by chance only costs more runs.
const REPRODUCTION_RISK: f64 = 0.05;
/// The chance that one look at identical builds finds a change, in either direction.
const VERIFICATION_RISK: f64 = 0.004;
const FEWEST_PAIRS: usize = 3;
/// These pairs verify most shifts of three deviations. With fewer, a change is never ruled out.
const AMPLE_PAIRS: usize = 5;
/// A search that takes more probes than this for each halving is going nowhere.
const MOST_PROBES_A_HALVING: usize = 3;
/// The probability at which a suspect is worth two clean builds.
const WORTH_VERIFYING: f64 = 0.9;
const MOST_ACQUITTALS: usize = 5;
/// This limit ends a search whose own budget is very large.
const MOST_RUNS: usize = 400;
/// A change that is so many widths of its band is followed in the fewest runs, so none is better to follow.
const AMPLE_CLARITY: f64 = 2.0;

#[derive(Debug, Clone, PartialEq)]
pub struct Search {
    pub commits: usize,
    /// These have no build, so no step is spent on them. In order.
    pub unbuilt: Vec<usize>,
    pub traits: Traits,
    /// The metric was chosen among so many, by the runs of the opening steps. It is 1 if someone named it.
    pub candidates: usize,
    /// The budget counts the runs that were asked for, whatever came of them.
    pub most_runs: usize,
    pub done: Vec<(Step, Outcome)>,
}

/// One job.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum Step {
    /// Both commits, interleaved.
    Reproduce {
        good: usize,
        bad: usize,
        pairs: usize,
    },
    Probe {
        commit: usize,
        runs: usize,
    },
    /// Both commits, interleaved, from clean builds.
    Verify {
        good: usize,
        bad: usize,
        pairs: usize,
    },
}

impl Step {
    pub fn runs(self) -> usize {
        match self {
            Self::Reproduce { pairs, .. } | Self::Verify { pairs, .. } => pairs.saturating_mul(2),
            Self::Probe { runs, .. } => runs,
        }
    }

    /// Returns the commits whose values are in an outcome's `good` and `bad`.
    pub fn commits(self) -> [usize; 2] {
        match self {
            Self::Reproduce { good, bad, .. } | Self::Verify { good, bad, .. } => [good, bad],
            Self::Probe { commit, .. } => [commit; 2],
        }
    }
}

#[derive(Debug, Clone, PartialEq)]
pub enum Outcome {
    /// A probe's values are in `bad`. A disturbed host gives fewer than were asked for, or none.
    Measured { good: Vec<f64>, bad: Vec<f64> },
    /// It does not build, or it crashes.
    Unusable { commit: usize },
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Answer {
    /// `shift` is against its parent.
    Culprit {
        commit: usize,
        shift: Shift,
    },
    /// Unusable or unbuilt commits, a spent budget or a failed verification leave these. Even a lone one is unproven.
    Range {
        first: usize,
        last: usize,
    },
    NotReproduced,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Next {
    Run(Step),
    Done(Answer),
}

/// Which of `metrics` to follow: the first that is worse beyond doubt, or else the one most clearly worse.
pub fn choose(metrics: &[Samples]) -> Option<usize> {
    let clarity = |samples: &Samples| {
        let (shift, least) = (shift::once(samples), samples.traits.least_change);
        let worsening = samples.traits.better.sign() * (shift.after - shift.before);
        let width = Fit::new(samples)?.expected_width()?;
        let clarity = (worsening - least) / (width + least).max(f64::MIN_POSITIVE);
        Some((shift.direction == Direction::Worse, clarity.min(AMPLE_CLARITY)))
    };
    let known = metrics.iter().enumerate().filter_map(|(place, it)| Some((place, clarity(it)?)));
    known.reduce(|best, next| if next.1 > best.1 { next } else { best }).map(|it| it.0)
}

/// It depends on nothing but `search`, so a bisection survives a restart.
pub fn next(search: &Search) -> Next {
    if search.commits == 0 {
        return Next::Done(Answer::NotReproduced);
    }
    let verified = search.done.iter().filter(|(step, _)| matches!(step, Step::Verify { .. }));
    let mut acquitted = Vec::new();
    for [good, bad] in verified.map(|(step, _)| step.commits()).unique() {
        let risk = search.share_of(VERIFICATION_RISK, Step::Verify { good, bad, pairs: 0 });
        match trial(&search.verification([good, bad]), risk) {
            Trial::Shown(shift) if good + 1 == bad => {
                return Next::Done(Answer::Culprit { commit: bad, shift });
            }
            Trial::Shown(_) => return Next::Done(Answer::Range { first: good + 1, last: bad }),
            Trial::Absent => acquitted.push([good, bad]),
            Trial::Open => {}
        }
    }

    let everything = Answer::Range { first: 1, last: search.commits };
    let unusable = search.unusable();
    let is_usable =
        |commit: &usize| [&unusable, &search.unbuilt].iter().all(|it| it.binary_search(commit).is_err());
    let usable = (0..=search.commits).filter(is_usable).collect_vec();
    let [good, .., bad] = usable[..] else { return Next::Done(everything) };
    // The change can lie in the commits beyond the last usable ones.
    let absent = match (good == 0, bad == search.commits) {
        (true, true) => Answer::NotReproduced,
        (true, false) => Answer::Range { first: bad + 1, last: search.commits },
        (false, true) => Answer::Range { first: 1, last: good },
        (false, false) => everything,
    };
    if usable.len() == 2 && acquitted.contains(&[good, bad]) {
        return Next::Done(absent);
    }
    if usable.len() == 2 {
        return search.afford(Step::Verify { good, bad, pairs: AMPLE_PAIRS }, everything);
    }

    let ends = search.samples(|step| matches!(step, Step::Reproduce { .. }));
    // A failed verification or a search that wanders casts doubt on the change itself.
    let probes = search.measured().filter(|(step, _)| matches!(step, Step::Probe { .. })).count();
    let is_wandering = probes > MOST_PROBES_A_HALVING * (search.commits.ilog2() as usize + 1);
    let risk = if acquitted.is_empty() && !is_wandering { REPRODUCTION_RISK } else { VERIFICATION_RISK };
    let risk = search.share_of(risk, Step::Reproduce { good, bad, pairs: 0 });
    match (trial(&ends, risk), Fit::new(&ends)) {
        (Trial::Shown(_), Some(fit)) => {
            // So few pairs would have verified it with room to spare.
            let is_quick = pairs(&ends) == FEWEST_PAIRS
                && shift::at_risk(&ends, VERIFICATION_RISK / 10.0).direction == Direction::Worse;
            narrow(search, &Belief::new(search, &fit, &acquitted), &usable, &acquitted, is_quick)
        }
        (Trial::Absent, _) => Next::Done(absent),
        _ => search.afford(Step::Reproduce { good, bad, pairs: FEWEST_PAIRS }, everything),
    }
}

fn narrow(
    search: &Search,
    belief: &Belief,
    usable: &[usize],
    acquitted: &[[usize; 2]],
    is_quick: bool,
) -> Next {
    let (first, last) = belief.range();
    let range = Answer::Range { first, last };
    let step = match belief.suspect(usable) {
        _ if acquitted.len() >= MOST_ACQUITTALS => None,
        Some((pair, WORTH_VERIFYING..)) if pairs(&search.verification(pair)) >= MOST_PAIRS => None,
        Some(([good, bad], WORTH_VERIFYING..)) => {
            let is_begun = search.done.iter().any(|(step, _)| step.commits() == [good, bad]);
            Some(Step::Verify {
                good,
                bad,
                pairs: if is_quick || is_begun { FEWEST_PAIRS } else { AMPLE_PAIRS },
            })
        }
        _ => belief.best_probe(usable, &search.unusable()).map(|commit| Step::Probe { commit, runs: 1 }),
    };
    step.map_or(Next::Done(range), |step| search.afford(step, range))
}

enum Trial {
    Shown(Shift),
    Absent,
    Open,
}

fn trial(samples: &Samples, risk: f64) -> Trial {
    let shift = shift::at_risk(samples, risk);
    // Stricter than `Same`, since skewed noise can hide a real shift among few runs.
    let is_faint = || {
        // One more event in every run is small beside Poisson's noise, and yet more runs can prove it.
        let is_in_every_run = |fit: &Fit| fit.gap() > 0.0 && levels::steady_step(samples).is_some();
        Fit::new(samples).is_some_and(|fit| fit.gap() < fit.deviation() && !is_in_every_run(&fit))
    };
    let is_negligible =
        shift.band.is_some_and(|band| samples.traits.most_worsening(band) < samples.traits.least_change);
    match pairs(samples) {
        FEWEST_PAIRS.. if shift.direction == Direction::Worse => Trial::Shown(shift),
        AMPLE_PAIRS.. if is_negligible || is_faint() => Trial::Absent,
        MOST_PAIRS.. => Trial::Absent,
        _ => Trial::Open,
    }
}

fn pairs(samples: &Samples) -> usize {
    samples.before.len().min(samples.after.len())
}

impl Search {
    /// Whether `step` repeats the first step that gave runs. Until another comes, the metric can be chosen again.
    pub fn is_opening(&self, step: Step) -> bool {
        let key = |step: Step| (std::mem::discriminant(&step), step.commits());
        self.measured().next().is_none_or(|(first, _)| key(first) == key(step))
    }

    /// The runs that chose the metric flatter it, so all the candidates share the risk of a test on them.
    fn share_of(&self, risk: f64, step: Step) -> f64 {
        if self.is_opening(step) { risk / self.candidates.max(1) as f64 } else { risk }
    }

    fn measured(&self) -> impl Iterator<Item = (Step, [&[f64]; 2])> {
        self.done.iter().filter_map(|(step, outcome)| match outcome {
            Outcome::Measured { good, bad } => Some((*step, [&good[..], &bad[..]])),
            Outcome::Unusable { .. } => None,
        })
    }

    fn samples(&self, is_wanted: impl Fn(Step) -> bool) -> Samples {
        let [before, after] = [0, 1].map(|side| {
            self.measured().filter(|job| is_wanted(job.0)).flat_map(|job| job.1[side]).copied().collect()
        });
        Samples { before, after, traits: self.traits }
    }

    fn verification(&self, commits: [usize; 2]) -> Samples {
        self.samples(|step| matches!(step, Step::Verify { .. }) && step.commits() == commits)
    }

    /// In order.
    fn unusable(&self) -> Vec<usize> {
        let commits = self.done.iter().filter_map(|(_, outcome)| match outcome {
            Outcome::Unusable { commit } => Some(*commit),
            Outcome::Measured { .. } => None,
        });
        commits.sorted().collect()
    }

    /// Shortens `step` to the runs that are left. If too few are left, the search ends with `otherwise`.
    fn afford(&self, mut step: Step, otherwise: Answer) -> Next {
        let budget = self.most_runs.min(MOST_RUNS);
        let left = self.done.iter().fold(budget, |left, (step, _)| left.saturating_sub(step.runs()));
        let fits = match &mut step {
            Step::Reproduce { pairs, .. } | Step::Verify { pairs, .. } => {
                *pairs = (*pairs).min(left / 2);
                *pairs >= FEWEST_PAIRS
            }
            Step::Probe { runs, .. } => *runs <= left,
        };
        if fits { Next::Run(step) } else { Next::Done(otherwise) }
    }
}
