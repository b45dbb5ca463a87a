//! One frame's nested spans and calls, a lane for each track.

use pacegate_analysis::ms;
use pacegate_analysis::view::FrameTimeline;
use pacegate_frames::text::excerpt;

use super::{Cell, Line, Picture, ROW, WIDTH, box_of};
use crate::charts::Axis;

const LEFT: f64 = 130.0;
const PLOT_WIDTH: f64 = WIDTH - LEFT - 12.0;

pub(crate) fn timeline(frame: &FrameTimeline) -> Picture {
    let mut picture = Picture::new(0.0, format!("What ran in frame {}", frame.frame));
    let slices = frame.lanes.iter().flat_map(|lane| &lane.slices);
    let length_ms =
        slices.map(|slice| slice.start_ms + slice.duration_ms).fold(frame.interval_ms, f64::max).max(1e-6);
    let x = |at_ms: f64| LEFT + at_ms / length_ms * PLOT_WIDTH;
    let mut y = 22.0;
    for lane in &frame.lanes {
        picture.grid.push(Line::level("rule", 0.0, WIDTH, y));
        y += 5.0;
        picture.write("strong", 0.0, y + 15.0, excerpt(&lane.name, 16));
        for slice in &lane.slices {
            let name = if slice.count > 1 {
                format!("{} × {}", slice.name, slice.count)
            } else {
                slice.name.clone()
            };
            let figure = ms(slice.duration_ms);
            let what =
                if slice.sampled.is_some() { "sampled".to_owned() } else { slice.category.to_string() };
            let tip = format!("{name} {figure}\n{what}, from {}\n{}", ms(slice.start_ms), slice.detail);
            let (top, width) = (y + f64::from(slice.depth) * ROW, (x(slice.duration_ms) - LEFT).max(1.0));
            let (class, label) = box_of(&name, Some(slice.category), slice.sampled);
            let cell = Cell::new(x(slice.start_ms), top, width, ROW - 1.0, class);
            picture.cells.push(Cell { tip: tip.trim_end().to_owned(), label, figure, ..cell });
        }
        y += lane.slices.iter().map(|slice| f64::from(slice.depth + 1) * ROW).fold(0.0, f64::max);
        if !lane.remark.is_empty() {
            picture.write("halo", LEFT + 4.0, y + 15.0, &lane.remark);
            y += ROW;
        }
        y += 4.0;
    }
    for tick in
        Axis::covering(length_ms, 10.0).ticks("ms", x).into_iter().filter(|tick| tick.at <= WIDTH - 30.0)
    {
        picture.grid.push(Line::upright("rule", tick.at, 18.0, y));
        picture.write("middle", tick.at, 13.0, tick.label);
    }
    let kinds = frame.lanes.iter().flat_map(|lane| &lane.slices).filter_map(|slice| slice.sampled);
    if picture.add_stack_legend(LEFT, y + 16.0, kinds) > LEFT {
        y += ROW;
    }
    Picture { height: y, ..picture }
}
