//! The pixels of a window that are read: every `step`-th, in both directions.

use std::ops::Range;

use x11rb::protocol::xproto::Rectangle;

/// Enough for each pixel of a thumbnail to be the mean of several.
const MAX_SAMPLES_A_SIDE: usize = 960;

pub(super) struct Grid {
    /// The first sample's place in the window.
    pub left: usize,
    pub top: usize,
    pub step: usize,
    pub columns: usize,
    pub rows: usize,
}

impl Grid {
    /// `area` lies within the window, and is not empty.
    pub(super) fn over(area: Rectangle) -> Self {
        let (width, height) = (usize::from(area.width), usize::from(area.height));
        let step = width.max(height).div_ceil(MAX_SAMPLES_A_SIDE);
        let (left, top) = (area.x as usize, area.y as usize);
        Self { left, top, step, columns: width.div_ceil(step), rows: height.div_ceil(step) }
    }

    pub(super) fn len(&self) -> usize {
        self.columns * self.rows
    }

    /// The samples within a part of the window, row by row.
    pub(super) fn within(&self, area: Rectangle) -> impl Iterator<Item = Range<usize>> {
        let span = |from: i16, length: u16, edge: usize, count: usize| {
            let first_at =
                |pixel: i32| (pixel.max(edge as i32) as usize - edge).div_ceil(self.step).min(count);
            first_at(from.into())..first_at(i32::from(from) + i32::from(length))
        };
        let across = span(area.x, area.width, self.left, self.columns);
        span(area.y, area.height, self.top, self.rows)
            .map(move |row| row * self.columns + across.start..row * self.columns + across.end)
    }

    /// Returns the width and the pixels. Each is the mean of those of its samples that are there.
    pub(super) fn shrink(&self, samples: &[Option<[u8; 3]>], side: usize) -> (usize, Vec<Option<[u8; 3]>>) {
        let longest = self.columns.max(self.rows).max(side);
        let [width, height] = [self.columns, self.rows].map(|count| (count * side / longest).max(1));
        let mean = |(sum, count): ([u32; 3], u32)| (count > 0).then(|| sum.map(|it| (it / count) as u8));
        let (mut sums, mut pixels) = (vec![([0u32; 3], 0u32); width], Vec::with_capacity(width * height));
        for (row, samples) in samples.chunks(self.columns).enumerate() {
            for (column, sample) in samples.iter().enumerate() {
                let Some(sample) = sample else { continue };
                let (sum, count) = &mut sums[column * width / self.columns];
                *sum = std::array::from_fn(|channel| sum[channel] + u32::from(sample[channel]));
                *count += 1;
            }
            if (row + 1) * height / self.rows > row * height / self.rows {
                pixels.extend(sums.iter_mut().map(std::mem::take).map(mean));
            }
        }
        (width, pixels)
    }
}
