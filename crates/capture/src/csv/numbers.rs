//! Numbers as spreadsheets of any locale write them. Where `1,234` could be either of two, it is neither.

use crate::MAX_VALUE;

const MANY_WHOLE_NUMBERS: usize = 10;
const PLAIN: &str = "not a plain number";

/// What one file's numbers so far say about its points and commas.
#[derive(Default)]
pub(super) struct Numbers {
    point: Mark,
    comma: Mark,
    whole: usize,
}

#[derive(Default)]
struct Mark {
    was_decimal: bool,
    /// It was taken for a decimal mark before exactly three digits.
    was_doubtful: bool,
    has_grouped: bool,
}

impl Numbers {
    /// `separator` is the table's. The error is worded to follow the cell.
    pub(super) fn parse(&mut self, cell: &[u8], separator: u8) -> Result<f64, &'static str> {
        let Some(last) = cell.iter().rposition(|byte| b".,".contains(byte)) else {
            self.whole += 1;
            return plain(cell).or_else(|| ungrouped(cell, None)).ok_or(PLAIN);
        };
        let (mark, before, after) = (cell[last], &cell[..last], &cell[last + 1..]);
        let (own, other) = if mark == b',' {
            (&mut self.comma, &mut self.point)
        } else {
            (&mut self.point, &mut self.comma)
        };
        if before.contains(&mark) {
            own.has_grouped = true;
            return ungrouped(cell, Some(mark)).filter(|_| !own.was_doubtful).ok_or(PLAIN);
        }
        let other_mark = if mark == b',' { b'.' } else { b',' };
        let value = (mark == b'.').then(|| plain(cell)).flatten().or_else(|| {
            let whole = if before.iter().all(|byte| byte.is_ascii_digit() || *byte == b'-') {
                before.to_vec()
            } else {
                digits_of(before, Some(other_mark))?
            };
            plain(&[&whole, &b"."[..], after].concat())
        });
        let value = value.ok_or(PLAIN)?;
        let is_doubtful = (1..=3).contains(&before.len()) && after.len() == 3 && cell[0] != b'0';
        let is_out_of_place =
            !own.was_decimal && self.whole >= MANY_WHOLE_NUMBERS && (mark == b',' || separator == b';');
        if other.was_doubtful || (is_doubtful && (other.was_decimal || own.has_grouped || is_out_of_place)) {
            return Err("and the numbers before it show that a mark in this file may group thousands");
        }
        other.has_grouped |= before.contains(&other_mark);
        (own.was_decimal, own.was_doubtful) = (true, own.was_doubtful || is_doubtful);
        Ok(value)
    }
}

fn plain(text: &[u8]) -> Option<f64> {
    fast_float2::parse(text).ok().filter(|value: &f64| !value.is_finite() || value.abs() <= MAX_VALUE)
}

fn ungrouped(text: &[u8], mark: Option<u8>) -> Option<f64> {
    plain(&digits_of(text, mark)?)
}

/// Returns the digits of a whole number whose thousands are grouped by `mark`, a space or an apostrophe.
fn digits_of(text: &[u8], mark: Option<u8>) -> Option<Vec<u8>> {
    let is_gap =
        |sign: char| sign.is_whitespace() || "'’".contains(sign) || mark.map(char::from) == Some(sign);
    let groups: Vec<&str> = str::from_utf8(text).ok()?.split(is_gap).collect();
    let fits = |(place, group): (usize, &&str)| {
        (if place == 0 { 1..=3 } else { 3..=3 }).contains(&group.len())
            && group.bytes().all(|byte| byte.is_ascii_digit())
    };
    groups.iter().enumerate().all(fits).then(|| groups.concat().into_bytes())
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The last of `cells`, which are one file's.
    fn last(cells: &str) -> Option<f64> {
        let mut numbers = Numbers::default();
        cells.split('|').map(|cell| numbers.parse(cell.as_bytes(), b';')).fold(None, |_, value| value.ok())
    }

    #[test]
    fn what_has_one_reading_is_read() {
        let cases = [
            ("16,667|-0,5|1,5E+3", 1500.0),
            ("16.667|7,570,537", 7_570_537.0),
            ("16,667|7.570.537", 7_570_537.0),
            ("7\u{a0}570\u{a0}537", 7_570_537.0),
            ("1,020.617", 1020.617),
            ("16,667|1.020,617", 1020.617),
            ("1 020,5", 1020.5),
            ("16.5|17,25", 17.25),
        ];
        for (cells, expected) in cases {
            assert_eq!(last(cells), Some(expected), "{cells}");
        }
    }

    #[test]
    fn what_has_two_readings_or_none_is_refused() {
        let after_whole_numbers = format!("{}1.234", "16|".repeat(10));
        let cases = [
            "16.5|1,234",
            "1.234|16,5",
            "7,570,537|16,667",
            "16,667|7,570,537",
            &after_whole_numbers,
            "1,2,3",
            "16 5",
            "1e16",
            "1.2,3.4",
        ];
        for cells in cases {
            assert_eq!(last(cells), None, "{cells}");
        }
    }
}
