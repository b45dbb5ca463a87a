//! The median, and percentiles by nearest rank: the k-th smallest value, with k = ⌈n·p/100⌉.

/// A float's bits rise with its value, and these many of the lowest are ignored in finding its bucket.
const FINE_BITS: u32 = 40;
/// From 0.25 ms to 4 s. The two outer buckets take whatever lies beyond.
const FIRST_BUCKET: u64 = 0.25f64.to_bits() >> FINE_BITS;
const BUCKETS: usize = ((4096f64.to_bits() >> FINE_BITS) - FIRST_BUCKET) as usize;

#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) struct Ranks {
    pub p50: f64,
    pub p95: f64,
    pub p99: f64,
    pub slowest_percent_mean: f64,
}

impl Ranks {
    /// Exact, for positive intervals. Counting them into buckets first leaves only a few to copy and sort.
    pub(crate) fn of(intervals: &[f64]) -> Option<Self> {
        let mut counts = vec![0u32; BUCKETS];
        intervals.iter().for_each(|&ms| counts[bucket(ms)] += 1);
        let locate = |percent: usize| {
            let mut place = index(intervals.len(), percent)?;
            let is_beyond =
                |&count: &u32| place.checked_sub(count as usize).map(|rest| place = rest).is_some();
            let bucket = counts.iter().map(is_beyond).position(|is_beyond| !is_beyond)?;
            Some((bucket, place))
        };
        let (p50, p95, p99) = (locate(50)?, locate(95)?, locate(99)?);

        let is_needed = |bucket: usize| (bucket == p50.0) | (bucket == p95.0) | (bucket >= p99.0);
        let mut kept: Vec<f64> = intervals.iter().copied().filter(|&ms| is_needed(bucket(ms))).collect();
        kept.sort_unstable_by_key(|ms| ms.to_bits());
        let value =
            |(wanted, place): (usize, usize)| kept[kept.partition_point(|&ms| bucket(ms) < wanted) + place];
        let slowest = &kept[kept.len() - intervals.len().div_ceil(100)..];
        Some(Self {
            p50: value(p50),
            p95: value(p95),
            p99: value(p99),
            slowest_percent_mean: slowest.iter().sum::<f64>() / slowest.len() as f64,
        })
    }
}

fn bucket(ms: f64) -> usize {
    ((ms.to_bits() >> FINE_BITS).saturating_sub(FIRST_BUCKET) as usize).min(BUCKETS - 1)
}

/// Always one of the values, and the higher of two in the middle.
pub fn upper_median(values: impl IntoIterator<Item = f64>) -> Option<f64> {
    let mut values = Vec::from_iter(values);
    let middle = values.len() / 2;
    (!values.is_empty()).then(|| *values.select_nth_unstable_by(middle, f64::total_cmp).1)
}

/// Reorders `values`.
pub fn percentile(values: &mut [f64], percent: usize) -> Option<f64> {
    Some(*values.select_nth_unstable_by(index(values.len(), percent)?, f64::total_cmp).1)
}

fn index(count: usize, percent: usize) -> Option<usize> {
    (count * percent).div_ceil(100).checked_sub(1)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    #[test]
    fn of_two_middle_values_the_upper_median_takes_the_higher_and_the_50th_percentile_the_lower() {
        let mut values = [40.0, 1.0, 3.0, 2.0];
        assert_eq!((upper_median(values), percentile(&mut values, 50)), (Some(3.0), Some(2.0)));
        assert_eq!(upper_median([]), None);
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            cases: 60, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default()
        })]

        #[test]
        fn buckets_give_what_sorting_gives(
            mut intervals in prop::collection::vec(prop_oneof![16.66..16.67, 1e-4..0.5, 1.0..9000.0, Just(16.0)], 1..600)
        ) {
            let ranks = Ranks::of(&intervals).unwrap();
            intervals.sort_by(f64::total_cmp);
            let count = intervals.len();
            let at = |percent: usize| intervals[(count * percent).div_ceil(100) - 1];
            let slowest = &intervals[count - count.div_ceil(100)..];
            let slowest_percent_mean = slowest.iter().sum::<f64>() / slowest.len() as f64;
            prop_assert_eq!(ranks, Ranks { p50: at(50), p95: at(95), p99: at(99), slowest_percent_mean });
        }
    }
}
