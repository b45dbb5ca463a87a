//! Slow frames that recur, and those that only seem to.

use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};

use crate::*;

fn period(loaded: &LoadedCapture) -> Option<(usize, f64)> {
    loaded.explanation().findings.iter().find_map(|finding| finding.period_frames.zip(finding.period_ms))
}

#[test]
fn hitches_at_random_times_have_no_rhythm() {
    let claims = (0..1000).filter(|&seed| {
        let mut random = StdRng::seed_from_u64(seed);
        let (frames, usual_ms) = (random.random_range(600..3600), [16.67, 8.33, 12.0][seed as usize % 3]);
        let chance = f64::from(random.random_range(3..60)) / f64::from(frames);
        let interval = |_| {
            if random.random_bool(chance) {
                random.random_range(30.0..90.0)
            } else {
                usual_ms + random.random_range(-0.4..0.4)
            }
        };
        period(&of_intervals((0..frames).map(interval))).is_some()
    });
    let claims = claims.count();
    println!("{claims} of 1000 have a rhythm");
    assert!(claims <= 10, "{claims}");
}

#[test]
fn a_beat_is_found_among_strays_and_with_intervals_only() {
    for seed in 0..40 {
        let mut random = StdRng::seed_from_u64(seed);
        let every = random.random_range(15..130);
        let is_slow = |frame| (frame % every == 7 && random.random_bool(0.95)) || random.random_bool(0.004);
        let loaded = of_intervals((0..1800).map(is_slow).map(|is_slow| if is_slow { 42.0 } else { 16.67 }));
        assert_eq!(period(&loaded).map(|it| it.0), Some(every), "seed {seed}");
        assert_has(&loaded.explanation().headline, "frame 16.7 ms");
        assert_eq!(loaded.explanation().worst_frames[0].interval_ms, 42.0);
    }
}

#[test]
fn a_timer_is_told_in_milliseconds() {
    let (mut random, mut clock_ms, mut due_ms) = (StdRng::seed_from_u64(1), 0.0, 1000.0);
    let loaded = of_intervals((0..3000).map(|frame: i32| {
        let mut interval_ms = 10.0 + 4.0 * (f64::from(frame) / 170.0).sin() + random.random_range(0.0..1.0);
        if clock_ms >= due_ms {
            (interval_ms, due_ms) = (45.0, due_ms + 1000.0);
        }
        clock_ms += interval_ms;
        interval_ms
    }));
    assert!((period(&loaded).unwrap().1 - 1000.0).abs() < 2.0);
    assert_has(&loaded.explanation().findings[0].summary, " ms");
}

#[test]
fn two_jobs_keep_their_own_beats() {
    let ms = |frame: usize, every: usize, spike: u8| if frame % every == 7 { spike } else { 1 };
    let jobs = |frame| format!("path:script:{} gc:script:{}", ms(frame, 45, 30), ms(frame + 20, 64, 60));
    let findings = Game::of(1800, |frame| (jobs(frame), json!({}))).explain().findings;
    let rhythms: Vec<_> =
        findings.iter().filter_map(|it| it.subject.as_deref().zip(it.period_frames)).collect();
    assert_eq!(rhythms, [("gc", 64), ("path", 45)]);
}
