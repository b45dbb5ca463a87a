//! Series that change level, and those that only seem to.

use std::f64::consts::TAU;

use pacegate_analysis::changes::{Change, History, LEAST_POINTS, detect, detect_with_step};
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};

/// Values apart by spaces, with a bar at each change. `16.7*20` repeats a value.
#[track_caller]
fn check(script: &str) {
    let (mut values, mut expected) = (Vec::new(), Vec::new());
    for word in script.split(' ') {
        match word.split_once('*').unwrap_or((word, "1")) {
            ("|", _) => expected.push(values.len()),
            (value, times) => values.extend(vec![value.parse::<f64>().unwrap(); times.parse().unwrap()]),
        }
    }
    assert_eq!(indices(&values), expected, "{script}");
}

#[track_caller]
fn indices(values: &[f64]) -> Vec<usize> {
    sound_history(values).changes.iter().map(|change| change.index).collect()
}

#[track_caller]
fn sound_history(values: &[f64]) -> History {
    let history = detect(values);
    assert!(history.segments.iter().flat_map(|it| it.points.clone()).eq(0..values.len()), "{values:?}");
    assert_eq!(history.changes.len() + 1, history.segments.len());
    for segment in &history.segments {
        let bounds = [f64::MIN, segment.level.low, segment.level.typical, segment.level.high, f64::MAX];
        assert!(bounds.is_sorted() && segment.points.len() >= 3, "{segment:?} in {values:?}");
    }
    for (change, pair) in history.changes.iter().zip(history.segments.windows(2)) {
        assert_eq!(
            (change.before, change.index, change.after),
            (pair[0].level, pair[1].points.start, pair[1].level)
        );
        assert!([1, change.earliest, change.index, change.latest, values.len() - 1].is_sorted());
    }
    history
}

fn normal(random: &mut StdRng) -> f64 {
    (-2.0 * (1.0 - random.random::<f64>()).ln()).sqrt() * (TAU * random.random::<f64>()).cos()
}

fn poisson(random: &mut StdRng, rate: f64) -> f64 {
    let clock = std::iter::successors(Some(0.0), |time| Some(time - (1.0 - random.random::<f64>()).ln()));
    clock.skip(1).take_while(|&time| time < rate).count() as f64
}

/// Makes a point from fresh chance, a drifting normal deviate, and 0 before a change or 1 after it.
type Kind = fn(&mut StdRng, f64, f64) -> f64;

const KINDS: [(&str, Kind); 8] = [
    ("plain", |random, _, moved| 20.0 + 1.6 * moved + 0.4 * normal(random)),
    ("negative", |random, _, moved| -2.0 + 4.0 * moved + normal(random)),
    ("spiky", |random, _, moved| {
        let spike = if random.random_bool(0.06) { random.random_range(2.0..30.0) } else { 0.0 };
        20.0 + 2.0 * moved + 0.4 * normal(random) + spike
    }),
    ("drifting", |_, drift, moved| 20.0 + 2.4 * moved + 0.4 * drift),
    ("bimodal", |random, _, moved| {
        20.0 + 5.0 * moved + 0.2 * normal(random) + 2.0 * f64::from(random.random_bool(0.3))
    }),
    ("snapped", |random, _, moved| 6.944 * (1.3 + moved + 0.25 * normal(random)).round().max(1.0)),
    ("counts", |random, _, moved| poisson(random, 0.4 + 5.0 * moved)),
    ("rates", |random, _, moved| poisson(random, 0.4 + 5.0 * moved) * 60.0 / random.random_range(19.8..20.2)),
];

fn series(kind: Kind, seed: u64, points: usize, change: usize) -> Vec<f64> {
    let (mut random, mut drift) = (StdRng::seed_from_u64(seed), 0.0);
    let point = |index| {
        drift = 0.7 * drift + 0.71 * normal(&mut random);
        kind(&mut random, drift, f64::from(index >= change))
    };
    (0..points).map(point).collect()
}

#[test]
fn too_few_points_have_no_history() {
    for points in 0..LEAST_POINTS {
        assert_eq!(detect(&[17.0, 17.0, 17.0, 60.0, 60.0, 60.0][..points]), History::default());
    }
}

#[test]
fn a_constant_series_is_one_level() {
    for value in [0.0, 1.0, -3.5, 16.67, 4e9] {
        let History { segments, changes } = sound_history(&[value; 40]);
        assert_eq!((segments[0].level.typical, changes.len()), (value, 0));
    }
    check("4000000*20 4000512*20");
}

#[test]
fn a_clear_change_is_found_after_three_points() {
    check("17.1 17.3 16.9 17.2 | 61 58 63");
    check("61 58 63 60 | 17.1 17.3 16.9");
    check("0*4 | 88.1 89.7 88.4");
    check("0*4 | 9 14 7");
    check("16.67*4 | 33.33*3");
    check("16.67*200 | 61 48 73");
    check("0*20 3 0*9 3.1 0*6 | 88.1 89.7 88.4");
    check("4000000*4 | 4200000*3");
    check("-5.1 -5 -4.9 -5 | 3 3.1 2.9");
}

#[test]
fn a_change_stays_found_while_its_recovery_arrives() {
    for (start, recovery) in [
        ("17.1 17.3 16.9 17.2 | 61 58 63", ["17", "17.4", "17.1"]),
        ("17.1 17.3 16.9 17.2 17*60 | 61 58 63", ["17", "17.4", "17.1"]),
        ("0*4 | 88.1 89.7 88.4", ["0"; 3]),
        ("0*60 | 88.1 89.7 88.4", ["0"; 3]),
    ] {
        check(&format!("{start} {}", recovery[0]));
        check(&format!("{start} {}", recovery[..2].join(" ")));
        check(&format!("{start} | {}", recovery.join(" ")));
    }
}

#[test]
fn a_spike_or_two_is_no_change_wherever_it_is() {
    let usual = [[17.1, 17.3, 16.9, 17.2], [16.67; 4], [0.0; 4], [0.0, 1.0, 0.0, 2.0]];
    for (usual, points) in usual.into_iter().flat_map(|usual| [(usual, 7), (usual, 16)]) {
        for (first, second) in
            (0..points).flat_map(|first| (first..points).map(move |second| (first, second)))
        {
            let mut values: Vec<f64> = usual.into_iter().cycle().take(points).collect();
            (values[first], values[second]) = (61.0, 60.0);
            assert!(indices(&values).is_empty(), "{values:?}");
        }
    }
}

#[test]
fn earlier_spikes_do_not_hide_a_change_to_their_level() {
    let slow = [286.0, 304.0, 292.0, 283.0, 297.0, 279.0, 301.0];
    let cases = [("##", 16.7, 0.0, 3), ("#.#", 16.7, 0.0, 9), ("##", 0.0, 12.0, 3), ("#.#", 0.0, 12.0, 9)];
    for (spikes, usual, step, needed) in cases {
        for (lead, gap) in [(2, 5), (2, 20), (40, 5), (40, 20)] {
            let start = ".".repeat(lead) + spikes + &".".repeat(gap);
            for length in needed..30 {
                let shape = start.chars().chain(std::iter::repeat_n('#', length)).zip(slow.iter().cycle());
                let values: Vec<_> =
                    shape.map(|(mark, &slow)| if mark == '#' { slow } else { usual }).collect();
                let last = detect_with_step(&values, step).changes.pop();
                let is_placed = |it: &Change| (it.earliest..=it.latest).contains(&start.len());
                assert!(last.as_ref().is_some_and(is_placed), "{last:?} in {values:?}");
            }
        }
    }
}

#[test]
fn noise_is_seldom_a_change() {
    for (name, kind) in KINDS {
        let alarms: usize = (0..15).map(|seed| indices(&series(kind, seed, 150, 150)).len()).sum();
        assert!(alarms <= 1, "{name}: {alarms}");
    }
}

#[test]
fn a_change_is_placed_in_every_kind_of_noise() {
    for (name, kind) in KINDS {
        let is_placed = |&seed: &u64| match &sound_history(&series(kind, seed, 100, 60)).changes[..] {
            [only] => (only.earliest..=only.latest).contains(&60) && only.after.typical > only.before.typical,
            _ => false,
        };
        let placed = (0..15).filter(is_placed).count();
        assert!(placed >= 13, "{name}: {placed}");
    }
}

#[test]
fn a_clear_change_has_one_place_and_a_faint_one_several() {
    let places = |kind: Kind| {
        let changes = (0..10).flat_map(|seed| detect(&series(kind, seed, 120, 60)).changes);
        changes.map(|change| change.latest - change.earliest + 1).max().unwrap()
    };
    assert_eq!(places(|random, _, moved| (1.0 + moved) * (20.0 + 0.4 * normal(random))), 1);
    assert!(places(|random, _, moved| 20.0 + 0.7 * moved + 0.4 * normal(random)) > 3);
}

#[test]
fn the_band_holds_most_points() {
    for (name, kind) in KINDS {
        let values = series(kind, 1, 600, 300);
        let held = sound_history(&values).segments.into_iter().map(|segment| {
            values[segment.points]
                .iter()
                .filter(|it| (segment.level.low..=segment.level.high).contains(it))
                .count()
        });
        let held: usize = held.sum();
        assert!(held >= 600 * 88 / 100, "{name}: {held}");
    }
}

#[test]
fn extreme_values_get_a_sound_answer() {
    let extremes = [0.0, -0.0, 1.0, 2.0, 17.0, 5e-324, 1e-300, 1e300, f64::MAX, -1.0, -5e-324, f64::MIN];
    let mut random = StdRng::seed_from_u64(1);
    for _ in 0..600 {
        let choices: [f64; 3] = std::array::from_fn(|_| extremes[random.random_range(0..extremes.len())]);
        let run = |_| vec![choices[random.random_range(0..3)]; random.random_range(1..5)];
        sound_history(&(0..LEAST_POINTS).flat_map(run).collect::<Vec<_>>());
    }
}
