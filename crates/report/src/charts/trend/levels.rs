//! A trend's noise bands and change points.

use pacegate_analysis::diff::Row;
use pacegate_analysis::shift::Direction;
use pacegate_api::{HostEffect, Trend, TrendPoint};
use pacegate_frames::metric::Definition;
use pacegate_plan::git::Sha;

use crate::charts::rounded;

pub(crate) struct Band {
    pub x: f64,
    pub width: f64,
    pub y: f64,
    pub height: f64,
}

pub(crate) struct ChangePoint<'a> {
    pub at: f64,
    pub is_rise: bool,
    pub is_worse: bool,
    pub story: String,
    /// The measured commit before it, if that is shown, and the one after.
    pub before: Option<&'a TrendPoint>,
    pub after: &'a TrendPoint,
    /// The id and subject of the commit that did it, if it is proven or the only one between those two.
    pub cause: Option<(&'a Sha, &'a str)>,
}

/// Each column is one series' runs of one commit, with its left and right edges.
pub(super) fn of<'a>(
    trend: &'a Trend,
    columns: &[(&'a TrendPoint, f64, f64)],
    y: impl Fn(f64) -> f64,
) -> (Vec<Band>, Vec<ChangePoint<'a>>) {
    let (definition, mut bands, mut steps) = (trend.definition(), Vec::new(), Vec::new());
    for stretch in &trend.stretches {
        let own = columns.iter().filter(|it| it.0.series_id == stretch.series_id);
        let mut inside = own.clone().filter(|it| (stretch.first..=stretch.last).contains(&it.0.position));
        let Some(&(first, left, first_right)) = inside.next() else { continue };
        let right = inside.next_back().map_or(first_right, |it| it.2);
        let (top, bottom) = (y(stretch.high), y(stretch.low));
        bands.push(Band {
            x: rounded(left),
            width: rounded(right - left),
            y: top,
            height: rounded(bottom - top),
        });
        if let Some(from) = stretch.changed_from.filter(|_| first.position == stretch.first) {
            let (is_rise, is_worse) =
                (stretch.typical > from, !definition.better.meets(stretch.typical, from));
            let [from, to] = [from, stretch.typical].map(|value| definition.format(value));
            let story = format!("{} from {from} to {to}", if is_rise { "Rose" } else { "Fell" });
            let before = own.clone().rfind(|it| it.0.position < first.position).map(|it| it.0);
            let proven = trend
                .culprits
                .iter()
                .find(|it| (it.series_id, it.first) == (stretch.series_id, stretch.first));
            let is_alone = before.is_some_and(|it| it.position + 1 == first.position);
            let cause = proven
                .map(|it| (&it.sha, it.subject.as_str()))
                .or(is_alone.then_some((&first.sha, &first.subject)));
            steps.push(ChangePoint {
                at: rounded(left),
                is_rise,
                is_worse,
                story,
                before,
                after: first,
                cause,
            });
        }
    }
    (bands, steps)
}

/// Describes the effect, worded to follow the account of what changed in the host.
pub(super) fn tell_effect(effect: &HostEffect, definition: &Definition) -> String {
    let row = Row { name: String::new(), ..Row::of(definition, effect.shift) };
    let verdict = match effect.shift.direction {
        Direction::Better | Direction::Worse => "the host's own doing",
        Direction::Same => "within the noise",
        Direction::Inconclusive => "too few runs to tell from noise",
    };
    format!(". Measured again, the same commit{} ({verdict})", row.tell())
}
