//! Which of a series' rises each later fall undid.

use pacegate_analysis::changes::Reading;
use pacegate_store::regressions::series::Point;

/// A rise is undone once no more than this share of it is left.
const LEFT_AT_RECOVERY: f64 = 0.25;

/// A change of level, with the sign that makes higher worse.
#[derive(Debug, Clone, Copy)]
pub(super) struct LevelChange<'a> {
    /// The first commit at the new level.
    pub sha: &'a str,
    pub before: f64,
    pub after: f64,
}

struct OpenRise {
    place: usize,
    size: f64,
    /// How far the series has fallen since, beyond what undid other rises.
    fallen: f64,
}

/// For each step that `is_rise`, the commit that undid it. Being back below a rise is not enough: that may
/// be the undoing of an earlier, larger one.
pub(super) fn recoveries<'a>(
    steps: &[LevelChange<'a>],
    is_rise: impl Fn(&LevelChange) -> bool,
) -> Vec<Option<&'a str>> {
    let (mut found, mut open) = (vec![None; steps.len()], Vec::<OpenRise>::new());
    for (place, step) in steps.iter().enumerate() {
        let size = step.after - step.before;
        if size > 0.0 {
            open.extend(is_rise(step).then_some(OpenRise { place, size, fallen: 0.0 }));
            continue;
        }
        open.iter_mut().for_each(|rise| rise.fallen -= size);
        while let Some(undone) = best_explanation(&open, |rise| step.after - steps[rise.place].before) {
            let undone = open.remove(undone);
            found[undone.place] = Some(step.sha);
            open.iter_mut().for_each(|rise| rise.fallen = (rise.fallen - undone.size).max(0.0));
        }
    }
    found
}

/// `above` is how far the series now is above where a rise began.
fn best_explanation(open: &[OpenRise], above: impl Fn(&OpenRise) -> f64) -> Option<usize> {
    let error = |rise: &OpenRise| (rise.fallen - rise.size).abs();
    let fits = (0..open.len()).rev().filter(|&it| error(&open[it]) <= LEFT_AT_RECOVERY * open[it].size);
    let closest = fits.min_by(|&a, &b| error(&open[a]).total_cmp(&error(&open[b])));
    // A fall that is larger than a rise undoes it too, unless it is mostly that of a still larger one.
    let is_passed = |rise: &OpenRise| rise.fallen > rise.size && above(rise) <= LEFT_AT_RECOVERY * rise.size;
    let is_half_undone = |rise: &OpenRise| (rise.size / 2.0..rise.size).contains(&rise.fallen);
    closest.or_else(|| open.iter().position(is_passed).filter(|&it| !open[..it].iter().any(is_half_undone)))
}

/// A series' points, and then those of its host's later epochs, brought to its level by a commit that both measured.
/// What `is_signed` is shifted there, since a ratio means nothing near zero. Anything else is scaled.
pub(super) fn continued<'a>(
    points: &'a [Point],
    later: &'a [Vec<Point>],
    is_signed: bool,
) -> Vec<(&'a Point, Reading)> {
    let mut all: Vec<_> = points.iter().map(|point| (point, point.reading())).collect();
    for epoch in later {
        let bridge = |(point, reading): &(&Point, Reading)| {
            let new = epoch[epoch.binary_search_by_key(&point.position, |it| it.position).ok()?].value;
            Some((reading.median, new))
        };
        let Some(((old, new), last)) =
            all.iter().rev().find_map(bridge).zip(all.last().map(|it| it.0.position))
        else {
            continue;
        };
        let adjust = |value: f64| match is_signed {
            true => value + old - new,
            false if new > 0.0 && old > 0.0 => value * (old / new),
            false => value,
        };
        all.extend(epoch.iter().filter(|point| point.position > last).map(|point| {
            let [median, low, high] = [point.value, point.low, point.high].map(adjust);
            (point, Reading { median, low, high, ..point.reading() })
        }));
    }
    all
}

#[cfg(test)]
mod tests {
    use super::*;

    /// For each step between `levels`, the number of the step that undid it, or `-`.
    #[track_caller]
    fn check(levels: &[f64], expected: &str) {
        let names = ["1", "2", "3", "4", "5"];
        let steps: Vec<_> = levels
            .windows(2)
            .zip(names)
            .map(|(it, sha)| LevelChange { sha, before: it[0], after: it[1] })
            .collect();
        let found: String = recoveries(&steps, |_| true).into_iter().map(|it| it.unwrap_or("-")).collect();
        assert_eq!(found, expected, "{levels:?}");
    }

    #[test]
    fn a_fall_undoes_only_the_rises_that_it_explains() {
        check(&[10.0, 14.5, 15.5, 11.0], "3--");
        check(&[10.0, 14.5, 15.5, 14.5], "-3-");
        check(&[10.0, 14.5, 16.5, 12.0, 10.0], "34--");
        check(&[10.0, 11.0, 15.5, 14.5], "3--");
        check(&[10.0, 14.5, 15.5, 10.0], "33-");
        check(&[10.0, 14.5, 15.5, 6.0], "33-");
        check(&[10.0, 14.5, 15.5, 12.5], "---");
        check(&[10.0, 14.5, 15.5, 14.0], "-3-");
        check(&[10.0, 14.5, 12.5, 10.5], "3--");
        check(&[10.0, 14.5, 10.0, 14.5], "2--");
    }
}
