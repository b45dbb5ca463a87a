//! The profiler's drawings as PNG, for those who cannot read SVG.

use askama::Template;
use pacegate_analysis::view::View;
use pacegate_frames::{choice, ensure};
use resvg::{tiny_skia, usvg};
use serde::{Deserialize, Serialize};
use utoipa::IntoParams;

use crate::{PICTURE_STYLE, pictures};

const MARGIN: f32 = 12.0;
/// Each scale is tried in turn. At the smallest, labels can only just be read.
const SCALES: [f32; 4] = [1.0, 0.8, 0.65, 0.5];

#[derive(Debug, Clone, Default, Serialize, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct PngQuery {
    /// `strip` by default.
    #[param(inline)]
    pub chart: Option<Chart>,
    /// The picture is shrunk to fit this: 100,000 by default.
    pub max_bytes: Option<usize>,
    /// Draws what a public reader gets: no stacks, and none of the host's programs.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub as_public: bool,
}

choice! {
    #[derive(Default)]
    pub enum Chart {
        #[default]
        Strip,
        /// Of the selected frame.
        Timeline,
        Flame,
        Heat,
        /// The flame graph of the whole run's stacks.
        Profile,
    }
}

pub fn png(view: &View, query: &PngQuery) -> Result<Vec<u8>, String> {
    let mut view = view.clone();
    if query.as_public {
        view.make_public();
    }
    let chart = query.chart.unwrap_or_default();
    ensure!(chart != Chart::Flame || !view.flame.boxes.is_empty(), "those frames have no jobs or spans");
    ensure!(chart != Chart::Heat || !view.heat.rows.is_empty(), "those frames have no entities");
    let picture = match chart {
        Chart::Strip => pictures::strip(&view, |_| None),
        Chart::Timeline => pictures::timeline(&view.timeline),
        Chart::Flame => pictures::flame(&view.flame, |_| None),
        Chart::Heat => pictures::heat(&view),
        Chart::Profile => pictures::flame(view.profile.as_ref().ok_or("the run has no stacks")?, |_| None),
    };
    // What follows is for dark pages, and would only be warned of.
    let light_style = PICTURE_STYLE.split("@media").next().map(String::from);
    let options = usvg::Options { style_sheet: light_style, ..usvg::Options::default() };
    // A server need have no fonts.
    let mut fonts = usvg::fontdb::Database::new();
    fonts.load_font_data(dejavu::sans_mono::regular().to_vec());
    let fonts = usvg::FontdbResolver::new(move || fonts);
    let resolvers = usvg::Resolvers { font: &fonts, ..usvg::Resolvers::default() };
    let svg =
        picture.render().map_err(|error| error.to_string())?.replace(['\u{fffe}', '\u{ffff}'], "\u{fffd}");
    let tree = usvg::Tree::from_str(&svg, &options, &resolvers).map_err(|error| error.to_string())?;

    let (max_bytes, mut least) = (query.max_bytes.unwrap_or(100_000), usize::MAX);
    for scale in SCALES {
        let [width, height] =
            [picture.width, picture.height].map(|side| ((side as f32 + 2.0 * MARGIN) * scale) as u32);
        let mut pixels = tiny_skia::Pixmap::new(width, height).ok_or("the picture is empty")?;
        pixels.fill(tiny_skia::Color::WHITE);
        resvg::render(
            &tree,
            tiny_skia::Transform::from_scale(scale, scale).pre_translate(MARGIN, MARGIN),
            &mut pixels.as_mut(),
        );
        let bytes = pixels.encode_png().map_err(|error| error.to_string())?;
        if bytes.len() <= max_bytes {
            return Ok(bytes);
        }
        least = least.min(bytes.len());
    }
    Err(format!("a legible picture takes {least} bytes, and {max_bytes} were allowed"))
}
