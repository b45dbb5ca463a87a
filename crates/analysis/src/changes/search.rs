//! The cheapest way to cut a series into levels: Viterbi's algorithm, over only the levels in contention.

use std::ops::Range;

use itertools::Itertools;

use super::{LEAST_RUN, Noise};

/// A segment may open at the level of the next so many points.
const LOOKAHEADS: [usize; 3] = [LEAST_RUN, 9, 31];
/// Bounds the work for each point.
const MAX_PATHS: usize = 10;

pub(super) type Leads = Vec<[f64; LOOKAHEADS.len()]>;

/// The cheapest way so far that ends at `level`, where it has been since `start`.
#[derive(Clone, Copy)]
struct Path {
    level: f64,
    start: usize,
    cost: f64,
}

/// For each point, the levels at which a segment may open there.
pub(super) fn leads(noise: &impl Noise) -> Leads {
    let leads = (0..noise.len()).scan([0.0; LOOKAHEADS.len()], |levels, start| {
        for (level, length) in levels.iter_mut().zip(LOOKAHEADS) {
            // The level of many points moves slowly.
            if start % length.div_ceil(8) == 0 {
                *level = noise.fit(start..noise.len().min(start + length));
            }
        }
        Some(*levels)
    });
    leads.collect()
}

/// The levels of the `known` segments are tried too, since a long one's is more exact than any lead.
pub(super) fn cheapest(noise: &impl Noise, leads: &Leads, known: &[Range<usize>]) -> Vec<Range<usize>> {
    let known = known.iter().flat_map(|points| std::iter::repeat_n(noise.fit(points.clone()), points.len()));
    let penalty = noise.penalty();
    let mut paths = Vec::<Path>::new();
    // By the number of points that they cover. None is shorter than a segment.
    let mut bests = vec![Path { level: leads[0][0], start: 0, cost: f64::INFINITY }; LEAST_RUN];
    bests[0].cost = 0.0;
    for (end, (leads, known)) in (LEAST_RUN..=noise.len()).zip(leads.iter().zip(known)) {
        for path in &mut paths {
            path.cost += noise.cost(end - 1, path.level, path.level);
        }
        let start = end - LEAST_RUN;
        let from = bests[start];
        for level in leads.iter().chain([&known]).map(|&level| noise.snap(level)).dedup() {
            let rival = paths.iter_mut().find(|path| path.level == level);
            // No point costs less than nothing, so most openings need not be priced.
            if rival.as_ref().is_some_and(|path| path.cost <= from.cost + penalty) {
                continue;
            }
            let rest: f64 = (start + 1..end).map(|index| noise.cost(index, level, level)).sum();
            let cost = from.cost + penalty + noise.cost(start, level, from.level) + rest;
            match rival {
                Some(path) if cost < path.cost => *path = Path { level, start, cost },
                Some(_) => {}
                None => paths.push(Path { level, start, cost }),
            }
        }
        paths.sort_unstable_by(|a, b| a.cost.total_cmp(&b.cost));
        paths.truncate(MAX_PATHS);
        let best = paths[0];
        // One that is further behind does better to follow the best and change.
        paths.retain(|path| path.cost <= best.cost + 1.5 * penalty);
        bests.push(best);
    }
    trace_back(&bests, penalty)
}

fn trace_back(bests: &[Path], penalty: f64) -> Vec<Range<usize>> {
    let points = bests.len() - 1;
    // The last point or two may begin a recovery that is yet too short. They must not undo a young change.
    let is_young = |end: &usize| bests[*end].start > 0 && end - bests[*end].start < 2 * LEAST_RUN;
    let early_ends = (points + 1 - LEAST_RUN..points).filter(is_young);
    let lasts = early_ends.map(|end| Path { cost: bests[end].cost + penalty, ..bests[end] });
    let last = lasts.fold(bests[points], |best, path| if path.cost < best.cost { path } else { best });
    let earlier = |later: &Range<usize>| (later.start > 0).then(|| bests[later.start].start..later.start);
    let mut segments = std::iter::successors(Some(last.start..points), earlier).collect_vec();
    segments.reverse();
    segments
}
