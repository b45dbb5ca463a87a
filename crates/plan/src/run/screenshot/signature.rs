//! The little that the rules need of a screenshot, so that they decode no image and outlast its file.
//!
//! It tells which colours there are and not where, since a scene keeps its colours while it moves.

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use utoipa::ToSchema;

const QUANTILES: usize = 16;
/// With more of the window hidden, its colours say little of the scene.
const LEAST_DRAWN_SHARE: f64 = 0.9;
/// Of 255.
const BLACK_LEVEL: u8 = 12;
/// A cursor or a counter of frames may light this much of a window that is otherwise black.
const STRAY_SHARE: f64 = 0.002;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
#[schema(as = ScreenshotSignature)]
pub struct Signature {
    /// In hexadecimal: 16 quantiles each of brightness, of red against green, and of blue against yellow.
    pub colours: String,
    pub is_black: bool,
    /// It is the same only for the same pixels.
    pub digest: String,
}

impl Signature {
    /// A pixel is nothing where the game did not draw.
    pub fn of(pixels: &[Option<[u8; 3]>]) -> Option<Self> {
        let drawn: Vec<[u8; 3]> = pixels.iter().flatten().copied().collect();
        if drawn.is_empty() || (drawn.len() as f64) < LEAST_DRAWN_SHARE * pixels.len() as f64 {
            return None;
        }
        let (mut histograms, mut lit) = ([[0; 256]; 3], 0);
        for &[red, green, blue] in &drawn {
            lit += usize::from(red > BLACK_LEVEL || green > BLACK_LEVEL || blue > BLACK_LEVEL);
            let (red, green, blue) = (red as usize, green as usize, blue as usize);
            histograms[0][(red + 2 * green + blue) / 4] += 1;
            histograms[1][(256 + red - green) / 2] += 1;
            histograms[2][(512 + 2 * blue - red - green) / 4] += 1;
        }
        Some(Self {
            colours: hex::encode(histograms.map(|it| quantiles(&it, drawn.len())).as_flattened()),
            is_black: lit as f64 <= STRAY_SHARE * drawn.len() as f64,
            digest: hex::encode(&Sha256::digest(drawn.as_flattened())[..8]),
        })
    }

    /// How far one's colours must move to become the other's, from 0 to 1. It is a share of how far both lie from
    /// black, so that two dark scenes can differ as much as two bright ones.
    pub(super) fn distance(&self, other: &Self) -> Option<f64> {
        let apart = |a: &[u8], b: &[u8]| a.iter().zip(b).map(|(a, b)| f64::from(a.abs_diff(*b))).sum::<f64>();
        let (own, other, black) = (self.levels()?, other.levels()?, [0, 128, 128].map(|it| [it; QUANTILES]));
        // Without this, a shade of black would be far from the next.
        let floor = f64::from(BLACK_LEVEL) * QUANTILES as f64;
        let reach = apart(&own, black.as_flattened()) + apart(&other, black.as_flattened()) + floor;
        Some(apart(&own, &other) / reach)
    }

    fn levels(&self) -> Option<Vec<u8>> {
        hex::decode(&self.colours).ok().filter(|levels| levels.len() == 3 * QUANTILES)
    }
}

fn quantiles(histogram: &[usize; 256], count: usize) -> [u8; QUANTILES] {
    std::array::from_fn(|place| {
        let (rank, mut seen) = (count * (2 * place + 1) / (2 * QUANTILES), 0);
        let holds_rank = |pixels: &usize| {
            seen += pixels;
            seen > rank
        };
        histogram.iter().position(holds_rank).unwrap_or(255) as u8
    })
}
