//! The flame graph, with its root at the top.

use pacegate_analysis::ms;
use pacegate_analysis::view::Flame;

use super::{Cell, Picture, ROW, WIDTH, box_of};

/// `link` zooms to a key.
pub(crate) fn flame(flame: &Flame, link: impl Fn(&str) -> Option<String>) -> Picture {
    let bottom = flame.boxes.iter().map(|it| f64::from(it.row + 1) * ROW).fold(0.0, f64::max);
    let has_stacks = flame.boxes.iter().any(|it| it.sampled.is_some());
    let subject = if has_stacks { "the whole run's stacks" } else { "the shown frames" };
    let mut picture = Picture::new(bottom + 26.0, format!("A flame graph of {subject}"));
    for it in &flame.boxes {
        let (figure, width) = (ms(it.ms_per_frame), (it.width * WIDTH).max(1.0));
        let tip =
            format!("{} {figure} a frame\n{} of its own\n{}", it.name, ms(it.self_ms_per_frame), it.place);
        let (x, y) = (it.left * WIDTH, f64::from(it.row) * ROW);
        let (class, label) = box_of(&it.name, it.category, it.sampled);
        let cell = Cell::new(x, y, width, ROW - 1.0, class);
        let (tip, link) = (tip.trim_end().to_owned(), link(&it.key));
        picture.cells.push(Cell { label, figure, tip, link, is_tab_stop: true, ..cell });
    }
    picture.add_legend(0.0, bottom + 20.0, flame.boxes.iter().filter_map(|it| it.category).map(Some));
    picture.add_stack_legend(0.0, bottom + 20.0, flame.boxes.iter().filter_map(|it| it.sampled));
    picture
}
