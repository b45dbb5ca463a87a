//! Two builds compared, one value a run.

use pacegate_analysis::Traits;
use pacegate_analysis::shift::Direction::{self, Better, Inconclusive, Same, Worse};
use pacegate_analysis::shift::{LEAST_PAIRS, MOST_PAIRS, Samples, Shift, is_settled, look, once};
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};

const METRICS: usize = 10;

fn of(before: &[f64], after: &[f64]) -> Samples {
    Samples {
        before: before.to_vec(),
        after: after.to_vec(),
        traits: Traits { can_snap: true, ..Traits::default() },
    }
}

fn hitches(before: &[f64], after: &[f64]) -> Samples {
    Samples { traits: Traits { step: 12.0, ..Traits::default() }, ..of(before, after) }
}

/// As one of ten metrics, and the other way round too.
#[track_caller]
fn check(samples: Samples, expected: Direction) -> Shift {
    let swapped = Samples { before: samples.after.clone(), after: samples.before.clone(), ..samples };
    let mut metrics = vec![of(&[], &[]); METRICS];
    (metrics[0], metrics[1]) = (samples, swapped);
    let shifts = look(&metrics);
    assert_eq!(shifts[0].direction, expected, "{:?}", shifts[0]);
    assert_eq!(shifts[1].direction, if expected == Worse { Better } else { expected }, "{:?}", shifts[1]);
    shifts[0]
}

/// The last look at ten metrics that `value` draws by side and metric, and the pairs that it took.
fn compare(mut value: impl FnMut(bool, usize) -> f64) -> (Vec<Direction>, usize) {
    let mut metrics = vec![of(&[], &[]); METRICS];
    for pairs in 1..=MOST_PAIRS {
        for (metric, samples) in metrics.iter_mut().enumerate() {
            samples.before.push(value(false, metric));
            samples.after.push(value(true, metric));
        }
        let shifts = if pairs < LEAST_PAIRS { vec![] } else { look(&metrics) };
        if is_settled(&shifts, pairs) {
            return (shifts.iter().map(|shift| shift.direction).collect(), pairs);
        }
    }
    panic!("it never settled");
}

/// About normal, with a deviation of 1.
fn noise(random: &mut StdRng) -> f64 {
    (0..3).map(|_| random.random_range(-1.0..1.0)).sum()
}

#[test]
fn identical_builds_are_the_same_and_stop_early() {
    let mut random = StdRng::seed_from_u64(1);
    let results: Vec<_> = (0..100).map(|_| compare(|_, _| 50.0 + noise(&mut random))).collect();
    let different = results.iter().filter(|(seen, _)| seen.contains(&Worse) || seen.contains(&Better));
    assert!(different.count() <= 2);
    assert!(results.iter().map(|(_, pairs)| pairs).sum::<usize>() <= 700);
}

#[test]
fn three_deviations_in_one_metric_are_found() {
    let mut random = StdRng::seed_from_u64(2);
    let mut value = |is_after, metric| noise(&mut random) + if is_after && metric == 0 { 53.0 } else { 50.0 };
    assert!((0..60).filter(|_| compare(&mut value).0[0] == Worse).count() >= 54);
}

#[test]
fn a_constant_series_is_the_same_and_keeps_its_value() {
    check(of(&[0.0; 4], &[0.0; 4]), Same);
    check(hitches(&[0.0; 4], &[0.0; 4]), Same);
    let shift = check(of(&[16.7; 4], &[16.7; 4]), Same);
    assert_eq!([shift.before, shift.after], [16.7; 2]);
}

#[test]
fn many_new_hitches_are_worse_at_once_and_a_stray_one_is_not() {
    let shift = check(hitches(&[0.0; 4], &[88.0, 89.0, 88.0, 90.0]), Worse);
    assert!(shift.band.is_some_and(|[low, high]| 0.0 < low && low < 88.0 && 90.0 < high));
    check(hitches(&[0.0; 4], &[0.0, 12.0, 0.0, 12.0]), Same);
    check(hitches(&[0.0; 4], &[0.0, 240.0, 12.0, 180.0]), Inconclusive);
}

#[test]
fn new_work_is_worse_than_none() {
    check(of(&[0.0; 4], &[4.9, 5.2, 5.0, 5.4]), Worse);
}

#[test]
fn a_spike_neither_hides_a_change_nor_makes_one() {
    let shift = check(of(&[17.0, 17.2, 45.0, 17.1], &[61.0, 58.0, 63.0, 60.0]), Worse);
    assert!((shift.before - 17.1).abs() < 0.01);
    check(of(&[17.0, 17.2, 17.1, 17.1], &[17.1, 45.0, 17.0, 17.2]), Same);
    check(of(&[10.7, 49.3, 11.2, 10.7], &[34.6, 43.7, 32.3, 44.9]), Inconclusive);
}

#[test]
fn spikes_that_keep_to_one_build_are_not_the_same() {
    check(of(&[17.0, 17.2, 17.1, 17.1].repeat(2), &[17.1, 45.0, 17.0, 17.2].repeat(2)), Inconclusive);
}

#[test]
fn a_snapped_percentile_needs_more_runs_than_luck_can_give() {
    let shift = check(of(&[16.7; 4], &[33.3; 4]), Inconclusive);
    assert!(shift.band.is_some_and(|[low, _]| low <= 0.0));
    check(of(&[16.7; 8], &[33.3; 8]), Worse);
}

#[test]
fn work_that_grew_by_half_is_not_taken_for_a_snapped_interval() {
    check(
        Samples { traits: Traits::default(), ..of(&[4.0, 4.02, 3.98, 4.01], &[6.0, 6.03, 5.97, 6.01]) },
        Worse,
    );
}

#[test]
fn a_count_that_is_one_higher_in_every_run_is_never_the_same() {
    check(hitches(&[0.0; 4], &[12.0; 4]), Inconclusive);
    check(hitches(&[0.0; 8], &[12.0; 8]), Worse);
    assert_eq!(once(&hitches(&[12.0, 12.1, 11.9], &[24.0; 3])).direction, Worse);
    assert_eq!(once(&hitches(&[0.0; 2], &[12.0; 2])).direction, Inconclusive);
}

#[test]
fn a_change_too_small_to_matter_is_the_same() {
    let samples = of(&[10.0, 10.01, 10.0, 10.01], &[10.2, 10.21, 10.21, 10.2]);
    check(samples.clone(), Worse);
    check(Samples { traits: Traits { least_change: 0.5, ..samples.traits }, ..samples }, Same);
}

#[test]
fn a_regression_settles_a_comparison_and_an_improvement_does_not() {
    let shifts = |first| {
        [first, Inconclusive].map(|direction| Shift { before: 1.0, after: 1.0, band: None, direction })
    };
    assert!(is_settled(&shifts(Worse), LEAST_PAIRS));
    assert!(!is_settled(&shifts(Worse), LEAST_PAIRS - 1));
    assert!(!is_settled(&shifts(Better), MOST_PAIRS - 1));
    assert!(is_settled(&shifts(Same), MOST_PAIRS));
}

#[test]
fn one_run_tells_against_three_but_not_against_one() {
    assert_eq!(once(&of(&[33.3], &[16.7, 16.8, 16.7])).direction, Better);
    assert_eq!(once(&hitches(&[88.0], &[0.0; 3])).direction, Better);
    assert_eq!(
        once(&of(&[60.0], &[17.0])),
        Shift { before: 60.0, after: 17.0, band: None, direction: Inconclusive }
    );
    assert_eq!(
        once(&of(&[], &[17.0; 3])),
        Shift { before: 0.0, after: 17.0, band: None, direction: Inconclusive }
    );
}

#[test]
fn any_values_give_finite_figures_that_agree_with_the_direction() {
    let mut random = StdRng::seed_from_u64(3);
    let values = [0.0, 5e-324, 1e-9, 1.0, 16.7, 33.4, 1e12, f64::MAX, -3.0, f64::MIN];
    for _ in 0..1000 {
        let [step, least_change, a, b, c] = [(); 5].map(|()| values[random.random_range(0..values.len())]);
        let [before, after] = [[a, a, a, b], [c, c, c, b]]
            .map(|pool| (0..random.random_range(0..14)).map(|_| pool[random.random_range(0..4)]).collect());
        let traits = Traits {
            better: if random.random() {
                pacegate_frames::metric::Better::Higher
            } else {
                Default::default()
            },
            least_change: least_change.abs(),
            step: if random.random() { step.abs() } else { 0.0 },
            can_snap: true,
            is_signed: random.random_bool(0.2),
            is_count: random.random_bool(0.3),
            is_cause: false,
        };
        let samples = Samples { before, after, traits };
        for shift in [once(&samples), look(std::slice::from_ref(&samples))[0]] {
            let [low, high] = shift.band.unwrap_or_default();
            let is_finite = [shift.before, shift.after, low, high].iter().all(|it| it.is_finite());
            assert!(is_finite && low <= high, "{samples:?} {shift:?}");
            assert!(
                shift.direction != Worse || traits.most_worsening([-high, -low]) < 0.0,
                "{samples:?} {shift:?}"
            );
            assert!(
                shift.direction != Better || traits.most_worsening([low, high]) < 0.0,
                "{samples:?} {shift:?}"
            );
        }
    }
}
