//! Reads values out of what tools and the kernel print.

/// The finite number that a text starts with, as in `320.00 W`.
pub(crate) fn number(text: &str) -> Option<f64> {
    text.split_whitespace().next()?.trim_end_matches('%').parse().ok().filter(|value: &f64| value.is_finite())
}

/// The value on the first line of the form `label: value`.
pub(crate) fn field<'a>(text: &'a str, label: &str) -> Option<&'a str> {
    let value = text.lines().find_map(|line| line.trim().strip_prefix(label)?.trim_start().strip_prefix(':'));
    value.map(str::trim).filter(|value| !value.is_empty())
}
