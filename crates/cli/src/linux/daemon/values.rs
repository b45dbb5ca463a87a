//! Reads the values of the server's flags.

use std::time::Duration;

use anyhow::{Result, ensure};
use bytesize::ByteSize;

/// Nothing is for ever.
#[derive(Clone)]
pub(super) struct Retention(pub Option<Duration>);

pub(super) fn address(text: &str) -> Result<String> {
    let is_whole = text
        .rsplit_once(':')
        .is_some_and(|(host, port)| !host.is_empty() && !host.contains('/') && port.parse::<u16>().is_ok());
    ensure!(is_whole, "expected an address and a port, such as 127.0.0.1:7260");
    Ok(text.to_owned())
}

pub(super) fn retention(text: &str) -> Result<Retention> {
    if ["forever", "for ever"].contains(&text.trim().to_lowercase().as_str()) {
        return Ok(Retention(None));
    }
    let age = humantime::parse_duration(text)?;
    // `3m` is three minutes, and whoever meant months would lose their files.
    ensure!(
        (86_400..=100 * 366 * 86_400).contains(&age.as_secs()),
        "expected 1d to 100y, such as 90d or 6months, or `forever`"
    );
    Ok(Retention(Some(age)))
}

pub(super) fn store_size(text: &str) -> Result<ByteSize> {
    // A number without its unit is bytes, and would empty the store.
    let size = text.trim().parse().ok().filter(|size| *size >= ByteSize::mib(10));
    size.ok_or_else(|| anyhow::anyhow!("expected at least 10MiB, such as 500GiB"))
}

pub(super) fn time_from(least_seconds: u64) -> impl Fn(&str) -> Result<Duration> + Clone {
    move |text| {
        let time = humantime::parse_duration(text)?;
        ensure!((least_seconds..=86_400).contains(&time.as_secs()), "expected {least_seconds}s to 24h");
        Ok(time)
    }
}
