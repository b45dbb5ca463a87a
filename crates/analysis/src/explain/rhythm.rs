//! Whether slow frames recur at a period that chance would not give.

use itertools::Itertools;

use crate::Trace;
use crate::figures::{mean, median};

/// The chance of a false claim in one test. A capture gets up to ten, most on the same frames.
const RISK: f64 = 0.001;
/// Up to this many stray slow frames can lie between two beats.
const MAX_STRAYS: usize = 8;
const PERIODS_TRIED: usize = 12;
const LEAST_REPEATS: usize = 3;
/// The share of its beats that a rhythm must keep, from its first to its last.
const LEAST_KEPT: f64 = 0.6;

pub(super) struct Rhythm {
    /// It counts time, and not frames.
    pub is_timed: bool,
    pub period_frames: usize,
    pub period_ms: f64,
    /// The frames that are on it, in order.
    pub beats: Vec<usize>,
}

/// `slow` is in order. Slow frames in a row are one beat.
pub(super) fn find(trace: &Trace, slow: &[usize], usual_ms: f64) -> Option<Rhythm> {
    let onsets = slow.chunk_by(|a, b| a + 1 == *b).map(|run| run[0]).collect_vec();
    let start_ms = |frame: usize| trace.time_of(frame..frame).start as f64 / 1e6;
    let judged = trace.judged();
    let by_frames =
        repeats(&onsets.iter().map(|&frame| frame as f64).collect_vec(), judged.len() as f64, 0.5);
    // A timer fires in the first frame after it is due, so two firings can be a frame off either way.
    let length_ms = start_ms(judged.end) - start_ms(judged.start);
    let by_time =
        repeats(&onsets.iter().map(|&frame| start_ms(frame)).collect_vec(), length_ms, 1.1 * usual_ms);
    let is_timed = by_time.len() * 4 > by_frames.len() * 5;
    let pairs = if is_timed { by_time } else { by_frames };
    let pairs = pairs.into_iter().map(|(a, b)| (onsets[a], onsets[b])).collect_vec();
    Some(Rhythm {
        is_timed,
        period_frames: median(pairs.iter().map(|(a, b)| (b - a) as f64))? as usize,
        period_ms: mean(pairs.iter().map(|&(a, b)| start_ms(b) - start_ms(a)))?,
        beats: pairs.iter().flat_map(|&(a, b)| [a, b]).sorted().dedup().collect(),
    })
}

/// The pairs of `events`, by index, that lie one period apart. None, if there is no period.
fn repeats(events: &[f64], length: f64, tolerance: f64) -> Vec<(usize, usize)> {
    let gaps = (1..=MAX_STRAYS + 1).flat_map(|step| events.windows(step + 1).map(move |it| it[step] - it[0]));
    let gaps = gaps.sorted_by(f64::total_cmp).collect_vec();
    let near = |gap: f64| {
        &gaps[gaps.partition_point(|&it| it < gap - tolerance)
            ..gaps.partition_point(|&it| it <= gap + tolerance)]
    };
    let bins = gaps.iter().copied().dedup_by(|a, b| (a / tolerance).floor() == (b / tolerance).floor());
    // Moved to the middle of their neighbours, since a bin's first gap is at its edge.
    let periods = bins.filter_map(|gap| mean(near(mean(near(gap).iter().copied())?).iter().copied()));
    let likeliest =
        periods.sorted_by_cached_key(|&period| std::cmp::Reverse(near(period).len())).take(PERIODS_TRIED);
    let proven = likeliest
        .map(|period| (period, pairs_at(events, period, tolerance)))
        .filter(|(period, pairs)| is_proven(events, pairs, *period, tolerance, length))
        .collect_vec();
    // A period's multiples repeat about as often as it does.
    let most = proven.iter().map(|(_, pairs)| pairs.len()).max().unwrap_or(0);
    let rivals = proven.into_iter().filter(|(_, pairs)| pairs.len() * 10 >= most * 7);
    rivals.min_by(|a, b| a.0.total_cmp(&b.0)).map(|(_, pairs)| pairs).unwrap_or_default()
}

fn pairs_at(events: &[f64], period: f64, tolerance: f64) -> Vec<(usize, usize)> {
    let follower = |(index, &at): (usize, &f64)| {
        let next = events.partition_point(|&later| later < at + period - tolerance).max(index + 1);
        (*events.get(next)? <= at + period + tolerance).then_some((index, next))
    };
    events.iter().enumerate().filter_map(follower).collect()
}

/// Tests the rhythm against random events of the same density, allowing for every period that was possible.
fn is_proven(events: &[f64], pairs: &[(usize, usize)], period: f64, tolerance: f64, length: f64) -> bool {
    let Some((&(first, _), &(_, last))) = pairs.first().zip(pairs.last()) else { return false };
    let stretch = events[last] - events[first];
    // One that falls silent for a while is judged by its longest unbroken run.
    let follower = |&index: &usize| pairs.binary_search_by_key(&index, |pair| pair.0).ok();
    let mut run_lengths = vec![1; pairs.len()];
    for (place, pair) in pairs.iter().enumerate().rev() {
        run_lengths[place] += follower(&pair.1).map_or(0, |next| run_lengths[next]);
    }
    let longest_run = run_lengths.into_iter().max().unwrap_or(0);
    let is_kept = pairs.len() as f64 >= LEAST_KEPT * stretch / period || longest_run >= 8;
    // Beats leave no room for another just after them, which makes the rest of the time more crowded.
    let room = (stretch - (last - first) as f64 * tolerance).max(tolerance);
    let chance = ((last - first) as f64 * 2.0 * tolerance / room).min(1.0);
    let periods = (length / LEAST_REPEATS as f64 / tolerance).max(1.0);
    longest_run >= LEAST_REPEATS
        && is_kept
        && binomial_tail(last - first, pairs.len(), chance) * periods < RISK
}

/// Chernoff's bound on the chance of `hits` or more.
fn binomial_tail(trials: usize, hits: usize, chance: f64) -> f64 {
    let rate = hits as f64 / trials as f64;
    let term = |seen: f64, expected: f64| if seen > 0.0 { seen * (seen / expected).ln() } else { 0.0 };
    if rate <= chance {
        1.0
    } else {
        (-(trials as f64) * (term(rate, chance) + term(1.0 - rate, 1.0 - chance))).exp()
    }
}
