//! Bisections of made-up histories.

use pacegate_analysis::Traits;
use pacegate_analysis::bisect::{Answer, Next, Outcome, Search, Step, choose, next};
use pacegate_analysis::shift::Samples;
use pacegate_frames::metric::Better;
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};

fn over(commits: usize) -> Search {
    let traits = Traits { can_snap: true, ..Traits::default() };
    Search { commits, unbuilt: vec![], traits, candidates: 1, most_runs: 120, done: vec![] }
}

/// `value` measures one run of a commit, or loses it. This also checks what holds for every search.
fn finish(search: &mut Search, broken: &[usize], mut value: impl FnMut(usize) -> Option<f64>) -> Answer {
    loop {
        let step = match next(search) {
            Next::Run(step) => step,
            Next::Done(answer) => {
                if let Answer::Culprit { commit, .. } = answer {
                    let last = search.done.last().unwrap().0;
                    assert!(matches!(last, Step::Verify { .. }) && last.commits() == [commit - 1, commit]);
                }
                return answer;
            }
        };
        let is_known_broken = |commit| search.done.iter().any(|(_, it)| *it == Outcome::Unusable { commit });
        assert!(!step.commits().into_iter().any(is_known_broken), "{step:?}");
        let mut measure = |commit, runs| (0..runs).filter_map(|_| value(commit)).collect();
        let outcome = match (step.commits().into_iter().find(|commit| broken.contains(commit)), step) {
            (Some(commit), _) => Outcome::Unusable { commit },
            (_, Step::Probe { commit, runs }) => {
                Outcome::Measured { good: vec![], bad: measure(commit, runs) }
            }
            (_, Step::Reproduce { good, bad, pairs } | Step::Verify { good, bad, pairs }) => {
                Outcome::Measured { good: measure(good, pairs), bad: measure(bad, pairs) }
            }
        };
        search.done.push((step, outcome));
        assert!(runs(search) <= search.most_runs);
    }
}

fn runs(search: &Search) -> usize {
    search.done.iter().map(|(step, _)| step.runs()).sum()
}

/// Runs that deviate by 1, and are higher by `rise` from `culprit` on.
fn history(seed: u64, culprit: usize, rise: f64) -> impl FnMut(usize) -> Option<f64> {
    let mut random = StdRng::seed_from_u64(seed);
    move |commit| {
        let noise: f64 = (0..3).map(|_| random.random_range(-1.0..1.0)).sum();
        Some(50.0 + noise + if commit >= culprit { rise } else { 0.0 })
    }
}

fn blamed(answer: Answer) -> Option<usize> {
    if let Answer::Culprit { commit, .. } = answer { Some(commit) } else { None }
}

#[test]
fn three_deviations_are_traced_in_few_runs() {
    let (mut right, mut all_runs) = (0, 0);
    for culprit in 1..=64 {
        let mut search = over(64);
        let answer = finish(&mut search, &[], history(culprit as u64, culprit, 3.0));
        right += usize::from(blamed(answer) == Some(culprit));
        all_runs += runs(&search);
    }
    assert!(right >= 61 && all_runs <= 36 * 64, "{right} right in {all_runs} runs");
}

#[test]
fn a_huge_shift_takes_about_one_job_a_halving() {
    for (commits, culprit, most_jobs) in
        [(1, 1, 1), (2, 1, 3), (8, 5, 5), (8, 8, 5), (64, 1, 8), (5000, 3210, 17)]
    {
        let mut search = over(commits);
        assert_eq!(blamed(finish(&mut search, &[], history(1, culprit, 140.0))), Some(culprit));
        assert!(search.done.len() <= most_jobs, "{:?}", search.done);
    }
}

#[test]
fn new_hitches_are_traced() {
    let mut search =
        Search { traits: Traits { step: 12.0, least_change: 6.0, ..Traits::default() }, ..over(8) };
    let answer = finish(&mut search, &[], |commit| Some(if commit >= 3 { 88.0 } else { 0.0 }));
    assert_eq!(blamed(answer), Some(3));
    assert!(runs(&search) <= 18, "{:?}", search.done);
}

#[test]
fn without_a_regression_nobody_is_blamed() {
    let answers = (0..50).map(|seed| finish(&mut over(64), &[], history(seed, 1, 0.0)));
    assert!(answers.filter(|answer| *answer != Answer::NotReproduced).count() <= 1);
    assert_eq!(finish(&mut over(1), &[], |_| Some(0.0)), Answer::NotReproduced);
    assert_eq!(finish(&mut over(8), &[], history(1, 4, -20.0)), Answer::NotReproduced);
    let mut search = Search { traits: Traits { least_change: 30.0, ..Traits::default() }, ..over(8) };
    assert_eq!(finish(&mut search, &[], history(1, 4, 20.0)), Answer::NotReproduced);
    assert_eq!(next(&over(0)), Next::Done(Answer::NotReproduced));
}

#[test]
fn a_spike_that_misleads_the_search_is_recovered_from() {
    for spiked in 0..14 {
        let (mut value, mut count) = (history(2, 50, 140.0), 0..);
        let answer = finish(&mut over(64), &[], |commit| {
            value(if count.next() == Some(spiked) { 64 } else { commit })
        });
        assert_eq!(blamed(answer), Some(50), "run {spiked}");
    }
}

#[test]
fn broken_commits_are_skipped_or_leave_a_range() {
    let answer = |broken: &[usize]| finish(&mut over(16), broken, history(3, 11, 140.0));
    assert_eq!(blamed(answer(&[0, 7, 8, 9, 12, 16])), Some(11));
    assert_eq!(answer(&[10, 11]), Answer::Range { first: 10, last: 12 });
    assert_eq!(answer(&Vec::from_iter(11..=16)), Answer::Range { first: 11, last: 16 });
    assert_eq!(finish(&mut over(16), &[0, 1], |_| Some(90.0)), Answer::Range { first: 1, last: 2 });
    assert_eq!(answer(&Vec::from_iter(1..16)), Answer::Range { first: 1, last: 16 });
    assert_eq!(answer(&Vec::from_iter(0..=16)), Answer::Range { first: 1, last: 16 });
}

#[test]
fn a_creeping_rise_is_blamed_on_no_commit() {
    let mut value = history(4, 0, 0.0);
    let answer = finish(&mut over(64), &[], |commit| Some(value(commit)? + 0.2 * commit as f64));
    assert!(matches!(answer, Answer::Range { .. }), "{answer:?}");
}

#[test]
fn a_spent_budget_leaves_a_range_with_the_culprit_in_it() {
    for most_runs in 0..18 {
        let answer = finish(&mut Search { most_runs, ..over(64) }, &[], history(5, 23, 140.0));
        assert!(matches!(answer, Answer::Range { first: 1..=23, last: 23..=64 }), "{most_runs}: {answer:?}");
    }
}

#[test]
fn lost_runs_are_made_up_for_but_not_for_ever() {
    let (mut value, mut count) = (history(6, 23, 140.0), 0..);
    let answer = finish(&mut over(64), &[], |commit| value(commit).filter(|_| count.next().unwrap() % 3 > 0));
    assert_eq!(blamed(answer), Some(23));
    let mut endless = Search { most_runs: usize::MAX, ..over(64) };
    assert_eq!(finish(&mut endless, &[], |_| None), Answer::Range { first: 1, last: 64 });
}

#[test]
fn headroom_that_fell_below_zero_is_traced_and_headroom_that_grew_is_not() {
    let traits = Traits { better: Better::Higher, is_signed: true, ..Traits::default() };
    let answer = |fall| {
        let mut value = history(7, 11, fall);
        finish(&mut Search { traits, ..over(16) }, &[], |commit| Some((52.0 - value(commit)?) / 100.0))
    };
    assert_eq!(blamed(answer(20.0)), Some(11));
    assert_eq!(answer(-20.0), Answer::NotReproduced);
}

#[test]
fn a_steady_count_is_traced_however_small_its_step_is_beside_poissons_noise() {
    let traits = Traits { step: 1.0, is_count: true, least_change: 1.0, ..Traits::default() };
    for (commits, step, most_runs) in [(64, 2.0, 20), (64, 1.0, 30), (1, 1.0, 20)] {
        let (mut search, culprit) = (Search { traits, candidates: 30, ..over(commits) }, commits / 3 + 1);
        let answer = finish(&mut search, &[], |commit| Some(1000.0 + step * f64::from(commit >= culprit)));
        assert_eq!(blamed(answer), Some(culprit));
        assert!(runs(&search) <= most_runs, "{:?}", search.done);
    }
}

#[test]
fn a_metric_that_was_picked_among_many_needs_more_than_the_runs_that_picked_it() {
    let (good, bad) = (vec![49.0, 50.0, 51.0, 49.5, 50.5], vec![51.5, 52.5, 53.5, 52.0, 53.0]);
    let done = vec![(Step::Verify { good: 0, bad: 1, pairs: 5 }, Outcome::Measured { good, bad })];
    let named = Search { done, ..over(1) };
    assert!(matches!(next(&named), Next::Done(Answer::Culprit { .. })));
    assert!(matches!(next(&Search { candidates: 30, ..named }), Next::Run(Step::Verify { .. })));
}

#[test]
fn the_first_metric_that_is_worse_beyond_doubt_is_followed_or_else_the_clearest() {
    let moved = |by: f64| Samples {
        before: vec![49.0, 50.0, 51.0],
        after: vec![49.0 + by, 50.0 + by, 51.0 + by],
        traits: Traits::default(),
    };
    assert_eq!(choose(&[1.0, -40.0, 40.0, 400.0].map(moved)), Some(2));
    assert_eq!(choose(&[1.0, 5.0, 3.0].map(moved)), Some(1));
}

#[test]
fn one_hitch_in_every_run_is_followed_only_for_want_of_better_and_is_not_given_up() {
    let traits = Traits { step: 240.0, least_change: 0.5, ..Traits::default() };
    let hitches = Samples { before: vec![0.0; 5], after: vec![215.0; 5], traits };
    let longest = Samples { before: vec![16.0; 5], after: vec![70.0; 5], traits: Traits::default() };
    assert_eq!(choose(&[hitches, longest]), Some(1));
    let mut search = Search { traits, candidates: 5, ..over(1) };
    assert_eq!(blamed(finish(&mut search, &[], |commit| Some(215.0 * commit as f64))), Some(1));
}

#[test]
fn commits_without_a_build_cost_no_step_and_leave_a_range() {
    for (built, culprit, expected) in [
        (&[0, 16, 22, 23, 48, 64][..], 23, (23, 23)),
        (&[0, 8, 16, 24, 32, 40, 48, 56, 64], 23, (17, 24)),
        (&[0, 64], 23, (1, 64)),
        (&[30, 40, 64], 23, (1, 30)),
        (&[64], 23, (1, 64)),
    ] {
        let unbuilt: Vec<usize> = (0..=64).filter(|commit| !built.contains(commit)).collect();
        let mut search = Search { unbuilt, ..over(64) };
        let answer = finish(&mut search, &[], history(1, culprit, 140.0));
        match expected {
            (first, last) if first == last => assert_eq!(blamed(answer), Some(first)),
            (first, last) => assert_eq!(answer, Answer::Range { first, last }),
        }
        let mut played = search.done.iter().flat_map(|(step, _)| step.commits());
        assert!(played.all(|commit| built.contains(&commit)) && search.done.len() <= 7, "{:?}", search.done);
    }
}
