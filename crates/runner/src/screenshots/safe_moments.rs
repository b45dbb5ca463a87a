//! When a screenshot can be taken in the warm-up, without reaching a judged frame.

/// For the X server and the game to catch up afterwards. A screenshot takes them some milliseconds.
const MARGIN_SECONDS: f64 = 0.75;
/// As late as is safe, so that it shows what the judged frames will.
const OPENING_SECONDS: f64 = 0.75;

pub(super) struct WarmUp {
    /// It lies before the load's end if the warm-up is too short.
    last_safe_ns: u64,
}

impl WarmUp {
    pub(super) fn new(loaded_ns: u64, warmup_seconds: f64) -> Self {
        Self { last_safe_ns: (loaded_ns + ns(warmup_seconds)).saturating_sub(ns(MARGIN_SECONDS)) }
    }

    /// By when a screenshot must have been read, if one is to be begun now.
    pub(super) fn deadline_ns(&self, now_ns: u64) -> Option<u64> {
        let opening = self.last_safe_ns.saturating_sub(ns(OPENING_SECONDS))..self.last_safe_ns;
        opening.contains(&now_ns).then_some(self.last_safe_ns)
    }
}

pub(super) fn ns(seconds: f64) -> u64 {
    (seconds * 1e9) as u64
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_screenshot_is_read_well_before_the_first_judged_frame_or_not_at_all() {
        let deadline = |warmup, now| WarmUp::new(ns(100.0), warmup).deadline_ns(ns(now));
        assert_eq!(
            [100.0, 103.6, 104.3, 106.0].map(|now| deadline(5.0, now)),
            [None, Some(ns(104.25)), None, None]
        );
        assert_eq!([0.0, 0.5, 0.75].map(|warmup| deadline(warmup, 100.0)), [None; 3]);
    }
}
