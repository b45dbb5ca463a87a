//! Keeps writes below GitHub's secondary limits of 80 a minute and 500 creations an hour.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

const SPACING: Duration = Duration::from_secs(1);
const HOUR: Duration = Duration::from_secs(3600);
const CREATIONS_AN_HOUR: usize = 480;

#[derive(Default)]
pub(crate) struct Pace {
    next_write: Option<Instant>,
    creations: VecDeque<Instant>,
}

impl Pace {
    /// Books a write and says when to send it. The error is how long the hour's creations stay used up.
    pub(crate) fn book(&mut self, creates: bool, now: Instant) -> Result<Instant, Duration> {
        let turn = self.next_write.map_or(now, |next| next.max(now));
        if creates {
            self.creations.retain(|&made| made + HOUR > now);
            if self.creations.len() >= CREATIONS_AN_HOUR {
                return Err(self.creations[0] + HOUR - now);
            }
            self.creations.push_back(turn);
        }
        self.next_write = Some(turn + SPACING);
        Ok(turn)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_burst_is_spread_out_and_then_held_until_the_hour_is_over() {
        let (mut pace, start) = (Pace::default(), Instant::now());
        let turns: Vec<Instant> = std::iter::from_fn(|| pace.book(true, start).ok()).collect();
        assert_eq!((turns.len(), turns[60] - start), (480, Duration::from_secs(60)));
        assert_eq!(pace.book(true, start + HOUR / 2), Err(HOUR / 2));
        assert!(pace.book(false, start + HOUR / 2).is_ok() && pace.book(true, start + HOUR).is_ok());
    }
}
