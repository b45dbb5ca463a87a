//! The flame graph, with its root at the top.

use pacegate_analysis::ms;
use pacegate_analysis::view::Flame;

use super::{Cell, Picture, ROW, WIDTH, colour};

/// `link` zooms to a key.
pub(crate) fn flame(flame: &Flame, link: impl Fn(&str) -> Option<String>) -> Picture {
    let bottom = flame.boxes.iter().map(|it| f64::from(it.row + 1) * ROW).fold(0.0, f64::max);
    let mut picture = Picture::new(bottom + 26.0, "A flame graph of the shown frames".to_owned());
    for it in &flame.boxes {
        let (figure, width) = (ms(it.ms_per_frame), (it.width * WIDTH).max(1.0));
        let tip = format!("{} {figure} a frame\n{} of its own", it.name, ms(it.self_ms_per_frame));
        let (x, y) = (it.left * WIDTH, f64::from(it.row) * ROW);
        let cell = Cell::new(x, y, width, ROW - 1.0, colour(it.category) + " box");
        let (label, link) = (it.name.clone(), link(&it.key));
        picture.cells.push(Cell { label, figure, tip, link, is_tab_stop: true, ..cell });
    }
    picture.add_legend(0.0, bottom + 20.0, flame.boxes.iter().filter_map(|it| it.category).map(Some));
    picture
}
