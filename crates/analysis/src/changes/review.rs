//! Which of the cuts are changes, and how sure their places are.

use std::ops::Range;

use itertools::Itertools;

use super::{LEAST_RUN, Noise};

/// A cut is judged by so many points on each side, which keeps the cost linear.
const REACH: usize = 100;
/// A place is plausible if it is at least a twentieth as likely as the best.
const PLAUSIBLE: f64 = 0.05;

pub(super) fn keep_proven(noise: &impl Noise, segments: Vec<Range<usize>>) -> Vec<Range<usize>> {
    let mut kept = Vec::<Range<usize>>::new();
    for mut points in segments {
        while let Some(before) = kept.pop_if(|before| !is_proven(noise, before, &points)) {
            points.start = before.start;
        }
        kept.push(points);
    }
    kept
}

/// Moves each cut to the middle of its likely places, which is nearer the truth than the likeliest is.
pub(super) fn centre(noise: &impl Noise, mut segments: Vec<Range<usize>>) -> Vec<Range<usize>> {
    for later in 1..segments.len() {
        let places = places(noise, &segments[later - 1], &segments[later]);
        let mut left = places.iter().map(|it| it.1).sum::<f64>() / 2.0;
        let middle = places.iter().find(|(_, likelihood)| {
            left -= likelihood;
            left <= 0.0
        });
        if let Some(&(index, _)) = middle {
            (segments[later - 1].end, segments[later].start) = (index, index);
        }
    }
    keep_proven(noise, segments)
}

/// The first and last index at which the change between two neighbours is plausible.
pub(super) fn doubt(noise: &impl Noise, before: &Range<usize>, after: &Range<usize>) -> (usize, usize) {
    let plausible = places(noise, before, after).into_iter().filter(|it| it.1 >= PLAUSIBLE);
    plausible
        .fold((after.start, after.start), |(first, last), (index, _)| (first.min(index), last.max(index)))
}

/// What the cut saves against the best single level, in penalties.
pub(super) fn strength(noise: &impl Noise, before: &Range<usize>, after: &Range<usize>) -> f64 {
    let (before, after) = within_reach(before, after);
    let both = before.start..after.end;
    let [old, new, shared] = [&before, &after, &both].map(|points| noise.fit(points.clone()));
    let cost =
        |points: Range<usize>, level: f64| points.map(|index| noise.cost(index, level, level)).sum::<f64>();
    let with_cut =
        cost(before, old) + noise.cost(after.start, new, old) + cost(after.start + 1..after.end, new);
    let without = [old, new, shared].map(|level| cost(both.clone(), level));
    (without.into_iter().fold(f64::INFINITY, f64::min) - with_cut) / noise.penalty()
}

fn is_proven(noise: &impl Noise, before: &Range<usize>, after: &Range<usize>) -> bool {
    let (before, after) = within_reach(before, after);
    let (old, new) = (noise.fit(before.clone()), noise.fit(after.clone()));
    // Spikes among ordinary points are no segment, and those far beyond its level say nothing for it.
    let is_backed = |points: Range<usize>, own: f64, other: f64| {
        let reach = (own - other).abs() * points.len() as f64;
        let alone = points.map(|index| noise.fit(index..index + 1));
        alone.filter(|it| (it - own).abs() < (it - other).abs().min(reach)).nth(LEAST_RUN - 1).is_some()
    };
    noise.matters(before.clone(), after.clone(), [old, new])
        && is_backed(before, old, new)
        && is_backed(after, new, old)
}

/// Where the cut between two neighbours could be, each with its likelihood as a share of the best one's.
fn places(noise: &impl Noise, before: &Range<usize>, after: &Range<usize>) -> Vec<(usize, f64)> {
    let (before, after) = within_reach(before, after);
    let (old, new) = (noise.fit(before.clone()), noise.fit(after.clone()));
    // Only their differences count, so the points that stay on one side are left out.
    let costs = (before.start + LEAST_RUN..=after.end - LEAST_RUN).scan(0.0, |so_far, index| {
        *so_far += noise.cost(index - 1, old, old) - noise.cost(index - 1, new, new);
        Some((index, *so_far + noise.cost(index, new, old) - noise.cost(index, new, new)))
    });
    let costs = costs.collect_vec();
    let least = costs.iter().map(|it| it.1).fold(f64::INFINITY, f64::min);
    costs.into_iter().map(|(index, cost)| (index, (least - cost).exp())).collect()
}

pub(super) fn within_reach(before: &Range<usize>, after: &Range<usize>) -> (Range<usize>, Range<usize>) {
    (
        before.start.max(before.end.saturating_sub(REACH))..before.end,
        after.start..after.end.min(after.start + REACH),
    )
}
