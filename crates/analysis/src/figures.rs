//! Small sums, and how they are written.

use itertools::Itertools;
pub(crate) use pacegate_frames::statistics::median;
use pacegate_frames::text::{decimal, excerpt};

/// By nearest rank, as the gate's are.
pub(crate) fn percentile(values: impl IntoIterator<Item = f64>, percent: usize) -> Option<f64> {
    pacegate_frames::statistics::percentile(&mut values.into_iter().collect_vec(), percent)
}

pub(crate) fn mean(values: impl IntoIterator<Item = f64>) -> Option<f64> {
    let (sum, count) = values.into_iter().fold((0.0, 0.0), |(sum, count), value| (sum + value, count + 1.0));
    (count > 0.0).then(|| sum / count)
}

/// Ties go to the first, so that an answer does not change from one asking to the next.
pub(crate) fn largest<T>(items: impl IntoIterator<Item = (T, f64)>) -> Option<(T, f64)> {
    items.into_iter().reduce(|best, next| if next.1 > best.1 { next } else { best })
}

pub fn ms(value: f64) -> String {
    match value {
        1.0.. => format!("{value:.1} ms"),
        1e-9..0.01 => format!("{} µs", decimal(value * 1000.0, 1)),
        _ => format!("{} ms", decimal(value + 0.0, if value < 0.1 { 3 } else { 2 })),
    }
}

pub(crate) fn percent(share: f64) -> String {
    format!("{:.0}%", share * 100.0)
}

pub(crate) fn mebibytes(bytes: f64) -> String {
    format!("{} MiB", decimal(bytes / 1_048_576.0, 1))
}

/// A game's name for something, set apart from our words.
pub(crate) fn quoted(name: &str) -> String {
    format!("`{}`", excerpt(name, 80).replace('`', "'"))
}

/// "frame 4", or "frames 4, 8 and 12", or the first few of `total`.
pub(crate) fn frame_list(frames: &[usize], total: usize) -> String {
    const SHOWN: usize = 5;
    match frames {
        [only] if total == 1 => format!("frame {only}"),
        [first @ .., last] if total <= SHOWN => format!("frames {} and {last}", first.iter().join(", ")),
        _ => format!(
            "frames {} and {} more",
            frames.iter().take(SHOWN).join(", "),
            total.saturating_sub(SHOWN)
        ),
    }
}
