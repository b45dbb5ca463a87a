//! Which of a series' rises each later fall undid.

use pacegate_analysis::changes;
use pacegate_store::regressions::series::Point;

/// A rise is undone once no more than this share of it is left.
const LEFT_AT_RECOVERY: f64 = 0.25;

/// A change of level.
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

/// A series' points, and then those of its host's later epochs, scaled by a commit that both measured.
pub(super) fn continued<'a>(points: &'a [Point], later: &'a [Vec<Point>]) -> Vec<(&'a Point, f64)> {
    let mut all: Vec<_> = points.iter().map(|point| (point, point.value)).collect();
    for epoch in later {
        let scale_at = |&(old, value): &(&Point, f64)| {
            let new = epoch[epoch.binary_search_by_key(&old.position, |it| it.position).ok()?].value;
            Some(if new > 0.0 && value > 0.0 { value / new } else { 1.0 })
        };
        let Some((scale, last)) = all.iter().rev().find_map(scale_at).zip(all.last().map(|it| it.0.position))
        else {
            continue;
        };
        all.extend(
            epoch.iter().filter(|point| point.position > last).map(|point| (point, point.value * scale)),
        );
    }
    all
}

/// The steps of a continued series from `first` on.
pub(super) fn steps_from<'a>(
    first: usize,
    continued: &[(&'a Point, f64)],
    count_step: f64,
) -> Vec<LevelChange<'a>> {
    let values: Vec<f64> = continued.iter().map(|it| it.1).collect();
    let changes =
        changes::detect_with_step(&values, count_step).changes.into_iter().filter(|it| it.index >= first);
    changes
        .map(|it| LevelChange {
            sha: &continued[it.index].0.sha,
            before: it.before.typical,
            after: it.after.typical,
        })
        .collect()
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
