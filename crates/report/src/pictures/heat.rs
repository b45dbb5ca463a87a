//! Entities down, frames across, and the darker the costlier.

use pacegate_analysis::ms;
use pacegate_analysis::view::View;
use pacegate_frames::text::{decimal, excerpt};

use super::{Cell, Picture, ROW, WIDTH};

const LEFT: f64 = 200.0;
const PLOT_WIDTH: f64 = WIDTH - LEFT - 110.0;
const SHADES: f64 = 5.0;

pub(crate) fn heat(view: &View) -> Picture {
    let heat = &view.heat;
    let bottom = heat.rows.len() as f64 * ROW + 18.0;
    let mut picture = Picture::new(bottom + 22.0, format!("Entities by {}", heat.measure));
    let figure = |value: f64| if heat.measure == "time" { ms(value) } else { decimal(value, 1) };
    let most = heat.rows.iter().flat_map(|row| &row.peaks).copied().fold(0.0, f64::max);
    picture.write("end", WIDTH, 12.0, "mean a frame");
    for (row, place) in heat.rows.iter().zip(0u32..) {
        let (y, step) = (18.0 + f64::from(place) * ROW, PLOT_WIDTH / row.peaks.len() as f64);
        let name =
            row.span.as_ref().map_or(String::new(), |span| excerpt(span, 16) + " ") + "#" + &row.entity;
        picture.write("strong", 0.0, y + 15.0, excerpt(&name, 26));
        picture.write("end strong", WIDTH, y + 15.0, figure(row.mean));
        for (&peak, column) in row.peaks.iter().zip(0u32..) {
            let shade = format!("h{}", (peak / most.max(1e-9) * SHADES).ceil());
            let cell = Cell::new(LEFT + f64::from(column) * step, y, step - 1.0, ROW - 1.0, shade);
            picture.cells.push(Cell { tip: figure(peak), ..cell });
        }
    }
    picture.write("", LEFT, bottom + 15.0, format!("frame {}", view.range.from));
    picture.write(
        "middle",
        LEFT + PLOT_WIDTH / 2.0,
        bottom + 15.0,
        format!("a cell is the most in one of its frames; the strongest is {}", figure(most)),
    );
    picture.write("end", LEFT + PLOT_WIDTH, bottom + 15.0, view.range.to.to_string());
    picture
}
