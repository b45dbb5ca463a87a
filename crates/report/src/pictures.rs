//! The profiler's drawings. A page and a PNG get the same SVG, so a person and an agent see the same picture.

mod flame;
pub(crate) mod flame_diff;
mod heat;
mod strip;
mod timeline;

use std::collections::BTreeSet;

use askama::Template;
pub(crate) use flame::flame;
pub(crate) use heat::heat;
use pacegate_analysis::calls::Sampled;
use pacegate_frames::category::Category;
use pacegate_frames::text::excerpt;
pub(crate) use strip::{distribution, strip};
pub(crate) use timeline::timeline;

pub(crate) const WIDTH: f64 = 1200.0;
const ROW: f64 = 22.0;
/// Of the monospaced font, at the size that `pictures.css` sets.
const LETTER: f64 = 7.25;

#[derive(Default, Template)]
#[template(path = "parts/picture.svg", escape = "html")]
pub(crate) struct Picture {
    pub width: f64,
    pub height: f64,
    /// The text for screen readers.
    pub title: String,
    /// These lines are drawn behind the cells.
    grid: Vec<Line>,
    cells: Vec<Cell>,
    lines: Vec<Line>,
    texts: Vec<Text>,
}

#[derive(Default)]
struct Cell {
    x: f64,
    y: f64,
    width: f64,
    height: f64,
    class: String,
    /// Cut to what fits.
    label: String,
    /// Follows the label, if there is room.
    figure: String,
    tip: String,
    link: Option<String>,
    /// Hundreds of bars must not lie between a keyboard and the rest of the page.
    is_tab_stop: bool,
}

struct Line {
    class: &'static str,
    /// An SVG path.
    path: String,
}

struct Text {
    class: &'static str,
    x: f64,
    y: f64,
    text: String,
}

impl Picture {
    fn new(height: f64, title: String) -> Self {
        Self { width: WIDTH, height, title, ..Self::default() }
    }

    fn write(&mut self, class: &'static str, x: f64, y: f64, text: impl Into<String>) {
        self.texts.push(Text { class, x, y, text: text.into() });
    }

    /// From `x` rightwards, with `y` as the baseline.
    fn add_legend(&mut self, x: f64, y: f64, categories: impl IntoIterator<Item = Option<Category>>) -> f64 {
        let categories = BTreeSet::from_iter(categories).into_iter();
        categories.fold(x, |x, category| self.add_key(x, y, colour(category), &category_name(category)))
    }

    /// The same, for boxes that come from stacks.
    fn add_stack_legend(&mut self, x: f64, y: f64, kinds: impl IntoIterator<Item = Sampled>) -> f64 {
        BTreeSet::from_iter(kinds).into_iter().fold(x, |x, kind| {
            let (class, sign, name) = look(kind);
            self.add_key(x, y, class.to_owned(), &format!("{sign}{name}"))
        })
    }

    fn add_key(&mut self, x: f64, y: f64, class: String, name: &str) -> f64 {
        self.cells.push(Cell::new(x, y - 10.0, 11.0, 11.0, class));
        self.write("", x + 16.0, y, name);
        x + 34.0 + name.chars().count() as f64 * LETTER
    }
}

impl Cell {
    fn new(x: f64, y: f64, width: f64, height: f64, class: impl Into<String>) -> Self {
        Self { x, y, width, height, class: class.into(), ..Self::default() }
    }

    fn fitting_label(&self) -> String {
        // Wide letters, as in Chinese, take two places.
        let places = ((self.width - 8.0) / LETTER) as usize
            / if self.label.chars().any(|it| it >= '\u{2e80}') { 2 } else { 1 };
        let whole = format!("{} {}", self.label, self.figure);
        match places {
            _ if self.label.is_empty() => String::new(),
            _ if whole.chars().count() <= places => whole,
            _ if self.label.chars().count() <= places => self.label.clone(),
            0..3 => String::new(),
            // The end of a qualified name tells most.
            _ => match self.label.rsplit_once("::") {
                Some((_, last)) => format!("…{}", excerpt(last, places - 2)),
                None => excerpt(&self.label, places - 1),
            },
        }
    }
}

impl Line {
    fn level(class: &'static str, from_x: f64, to_x: f64, y: f64) -> Self {
        Self { class, path: format!("M{from_x:.1} {y:.1}H{to_x:.1}") }
    }

    fn upright(class: &'static str, x: f64, from_y: f64, to_y: f64) -> Self {
        Self { class, path: format!("M{x:.1} {from_y:.1}V{to_y:.1}") }
    }
}

fn colour(category: Option<Category>) -> String {
    category.map_or("c-none".to_owned(), |category| format!("c-{category}"))
}

/// Its class, the sign that leads its label, and its name. The states differ in outline and sign, besides colour.
fn look(kind: Sampled) -> (&'static str, &'static str, &'static str) {
    match kind {
        Sampled::Own => ("s-own", "", "the game's function"),
        Sampled::Library => ("s-library", "", "a library's"),
        Sampled::Running => ("s-running", "▶ ", "running"),
        Sampled::Waiting => ("s-waiting", "‖ ", "waiting"),
        Sampled::Preempted => ("s-preempted", "✕ ", "preempted"),
    }
}

/// The class and the label of a span, a call or a state.
fn box_of(name: &str, category: Option<Category>, sampled: Option<Sampled>) -> (String, String) {
    let (class, sign) = sampled.map(look).map_or((colour(category), ""), |it| (it.0.to_owned(), it.1));
    (class + " box", format!("{sign}{name}"))
}

fn category_name(category: Option<Category>) -> String {
    category.map_or("no span".to_owned(), |category| category.to_string())
}

fn short(value: &f64) -> String {
    pacegate_frames::text::decimal(*value, 2)
}
