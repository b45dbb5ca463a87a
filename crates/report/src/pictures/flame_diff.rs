//! The flame graphs of a comparison, with their roots at the top.

use pacegate_analysis::diff::{FlameCall, StackDiff};
use pacegate_analysis::ms;
use pacegate_analysis::shift::Direction;

use super::{Cell, Picture, ROW, WIDTH};

/// A box is as wide as the time that it added. The functions that own that time stand out.
pub(crate) fn added_time(stacks: &StackDiff) -> Picture {
    let describe = |it: &FlameCall| {
        let figure = format!("+{}", ms(it.added_ms));
        match stacks.grown.iter().any(|grown| grown.place.function == it.name) {
            true => ("grew", format!("▲ {}", it.name), figure),
            false => ("c-wait", it.name.clone(), figure),
        }
    };
    draw(&stacks.flame, "A flame graph of the time that was added to a frame", |it| it.added_ms, describe)
}

/// A box is as wide as its time in the second build, and a sign says which way it changed.
pub(crate) fn all_time(stacks: &StackDiff) -> Picture {
    let describe = |it: &FlameCall| {
        let change = ms((it.after_ms - it.before_ms).abs());
        match it.direction {
            Direction::Worse => ("grew", format!("▲ {}", it.name), format!("+{change}")),
            Direction::Better => ("shrank", format!("▼ {}", it.name), format!("−{change}")),
            Direction::Same | Direction::Inconclusive => ("c-wait", it.name.clone(), ms(it.after_ms)),
        }
    };
    draw(&stacks.flame, "A flame graph of the second build, with what changed", |it| it.after_ms, describe)
}

/// `describe` gives a call's class, label and figure.
fn draw(
    calls: &[FlameCall],
    title: &str,
    size: fn(&FlameCall) -> f64,
    describe: impl Fn(&FlameCall) -> (&'static str, String, String),
) -> Picture {
    let shown: Vec<&FlameCall> = calls.iter().filter(|it| size(it) > 0.0).collect();
    let whole: f64 = shown.iter().filter(|it| it.depth == 0).map(|it| size(it)).sum();
    let rows = shown.iter().map(|it| it.depth + 1).max().unwrap_or(0);
    let mut picture = Picture::new(rows as f64 * ROW, title.to_owned());
    // Where the next box of each row begins.
    let mut lefts = vec![0.0; rows + 1];
    for it in shown {
        let (x, width) = (lefts[it.depth], size(it) / whole * WIDTH);
        (lefts[it.depth], lefts[it.depth + 1]) = (x + width, x);
        let (class, label, figure) = describe(it);
        let tip = format!("{}\nFrom {} to {} a frame", it.name, ms(it.before_ms), ms(it.after_ms));
        let cell = Cell::new(x, it.depth as f64 * ROW, width.max(1.0), ROW - 1.0, format!("{class} box"));
        picture.cells.push(Cell { label, figure, tip, ..cell });
    }
    picture
}
