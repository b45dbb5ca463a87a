//! The frame times of a block of MangoHud's rows, with every row's cells counted and none of them copied.

use fearless_simd::prelude::*;
use fearless_simd::{Level, dispatch, u8x64};

use crate::MAX_FRAME_MS;

/// How many bytes are looked at in one step. A block needs this many more after it, of any content.
pub(super) const WINDOW: usize = 64;
const EACH_BYTE: u64 = 0x0101_0101_0101_0101;
const POWERS_OF_TEN: [f64; 8] = [1e0, 1e1, 1e2, 1e3, 1e4, 1e5, 1e6, 1e7];

/// `frametime` is the second cell and `elapsed` the last.
#[derive(Clone, Copy)]
pub(super) struct Layout {
    pub separator: u8,
    pub width: usize,
}

impl Layout {
    /// The first and the last `elapsed`, if every row in the first `length` bytes is plain.
    pub(super) fn parse(self, buffer: &[u8], length: usize, frametimes: &mut Vec<f64>) -> Option<(f64, f64)> {
        frametimes.clear();
        dispatch!(Level::new(), simd => self.rows(simd, buffer, length, frametimes))?;
        let elapsed =
            |rows: &[u8]| any_number(rows.rsplit(|&byte| byte == self.separator).next()?.trim_ascii());
        let block = &buffer[..length];
        elapsed(&block[..memchr::memchr(b'\n', block)?]).zip(elapsed(block))
    }

    /// Inlined with all that it calls, so that it is compiled for each kind of processor.
    #[inline(always)]
    fn rows<S: Simd>(self, simd: S, buffer: &[u8], length: usize, frametimes: &mut Vec<f64>) -> Option<()> {
        let mut start = 0;
        while start < length {
            let (frametime, row_length) = self.row(simd, &buffer[start..])?;
            frametimes.push(frametime);
            start += row_length;
        }
        Some(())
    }

    /// A bit for each separator and each line end in the window that `text` starts with, the first lowest.
    #[inline(always)]
    fn signs<S: Simd>(self, simd: S, text: &[u8]) -> Option<(u64, u64)> {
        let window = u8x64::from_slice(simd, text.get(..WINDOW)?);
        Some((window.simd_eq(self.separator).to_bitmask(), window.simd_eq(b'\n').to_bitmask()))
    }

    /// The frame time of the row that `text` starts with, and the row's length.
    #[inline(always)]
    fn row<S: Simd>(self, simd: S, text: &[u8]) -> Option<(f64, usize)> {
        let (first_separators, mut line_ends) = self.signs(simd, text)?;
        let (mut separators, mut passed, mut count) = (first_separators, 0, 0);
        while line_ends == 0 {
            (count, passed) = (count + separators.count_ones(), passed + WINDOW);
            (separators, line_ends) = self.signs(simd, text.get(passed..)?)?;
        }
        count += (separators & (line_ends ^ (line_ends - 1))).count_ones();

        let start = first_separators.trailing_zeros() as usize + 1;
        let end = (first_separators & first_separators.wrapping_sub(1)).trailing_zeros() as usize;
        if count as usize + 1 != self.width || end == WINDOW {
            return None;
        }
        let frametime = match short_decimal(&text[start..], end - start) {
            Some(frametime) => frametime,
            None => any_number(&text[start..end])?,
        };
        (0.0..=MAX_FRAME_MS)
            .contains(&frametime)
            .then_some((frametime, passed + line_ends.trailing_zeros() as usize + 1))
    }
}

#[cold]
#[inline(never)]
fn any_number(cell: &[u8]) -> Option<f64> {
    fast_float2::parse(cell).ok().filter(|number: &f64| number.is_finite())
}

/// A number of two to eight characters, as MangoHud's six digits are, worked out in one machine word. A general
/// parser takes as long as all the rest of a row. The result is exact, being one division of two exact numbers.
#[inline(always)]
fn short_decimal(text: &[u8], length: usize) -> Option<f64> {
    let word = u64::from_le_bytes(*text.first_chunk().filter(|_| (2..=8).contains(&length))?);
    // Each digit becomes its value, and what follows the number makes way for leading zeros.
    let mut digits = (word ^ (EACH_BYTE * u64::from(b'0'))) << (64 - 8 * length);
    let mut places = 0;
    let point = (digits & (EACH_BYTE * 0x10)).trailing_zeros() / 8;
    if point < 8 && (digits >> (8 * point)) as u8 == b'.' ^ b'0' {
        let before = (1 << (8 * point)) - 1;
        digits = (digits & before) << 8 | digits & !(before << 8 | 0xff);
        places = 7 - point as usize;
    }
    if (digits | digits.wrapping_add(EACH_BYTE * 6)) & (EACH_BYTE * 0xf0) != 0 {
        return None;
    }
    let pairs = (digits * 10 + (digits >> 8)) & 0x00ff_00ff_00ff_00ff;
    let fours = (pairs * 100 + (pairs >> 16)) & 0x0000_ffff_0000_ffff;
    Some(f64::from(fours as u32 * 10_000 + (fours >> 32) as u32) / POWERS_OF_TEN[places])
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig {
            cases: 5000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default()
        })]

        #[test]
        fn a_short_decimal_is_what_the_standard_parser_gives(cell in "[0-9]{2,8}|[0-9]{0,3}\\.[0-9]{1,4}|[0-9. e:/,-]{2,8}") {
            let is_plain = cell.bytes().all(|byte| byte.is_ascii_digit() || byte == b'.');
            let expected = cell.parse::<f64>().ok().filter(|_| is_plain);
            prop_assert_eq!(short_decimal(format!("{cell},9.99999").as_bytes(), cell.len()), expected);
        }
    }
}
