//! Pauses sampling while it would slow the game.
//!
//! The clock's samples cost the same in every game. Each switch of threads costs as much as a sample, though, and
//! a game can make any number of those.

use std::ops::Range;

/// On one CPU. Sampling them takes about half a percent of it.
const MAX_SWITCHES_PER_SECOND: u64 = 2000;
/// A burst, such as a load or the hitch that we are after, is sampled whole.
const WINDOW_NS: u64 = 500_000_000;
const FIRST_PAUSE_NS: u64 = 1_000_000_000;

pub(crate) struct Governor {
    pub pauses: Vec<Range<u64>>,
    pub is_paused: bool,
    /// For each CPU, since the window began.
    switches: Vec<u64>,
    window_start: u64,
    next_pause_ns: u64,
}

impl Governor {
    pub(crate) fn new(cpus: usize, now: u64) -> Self {
        let switches = vec![0; cpus];
        Self {
            pauses: Vec::new(),
            is_paused: false,
            switches,
            window_start: now,
            next_pause_ns: FIRST_PAUSE_NS,
        }
    }

    pub(crate) fn count_switch(&mut self, cpu: usize) {
        self.switches[cpu] += 1;
    }

    /// Returns whether `is_paused` changed. Each pause in a row is four times as long as the last.
    pub(crate) fn review(&mut self, now: u64) -> bool {
        let (elapsed_ns, was_paused) = (now - self.window_start, self.is_paused);
        if elapsed_ns < if was_paused { self.next_pause_ns } else { WINDOW_NS } {
            return false;
        }
        let most = self.switches.iter_mut().map(std::mem::take).max().unwrap_or(0);
        self.window_start = now;
        self.is_paused = !was_paused && most * 1000 > MAX_SWITCHES_PER_SECOND * (elapsed_ns / 1_000_000);
        match self.pauses.last_mut() {
            Some(pause) if was_paused => (pause.end, self.next_pause_ns) = (now, self.next_pause_ns * 4),
            _ if self.is_paused => self.pauses.push(now..u64::MAX),
            _ => self.next_pause_ns = FIRST_PAUSE_NS,
        }
        self.is_paused != was_paused
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The pauses in a minute, in tenths of a second, for a game with this many switches in each tenth.
    fn pauses(switches: impl Fn(u64) -> u64) -> Vec<Range<u64>> {
        const TENTH: u64 = 100_000_000;
        let mut governor = Governor::new(2, 0);
        for tenth in 1..=600 {
            (0..if governor.is_paused { 0 } else { switches(tenth) }).for_each(|_| governor.count_switch(1));
            governor.review(tenth * TENTH);
        }
        governor.pauses.iter().map(|it| it.start / TENTH..(it.end / TENTH).min(600)).collect()
    }

    #[test]
    fn a_game_that_always_switches_too_often_is_hardly_sampled() {
        assert_eq!(pauses(|_| 5000), [5..15, 20..60, 65..225, 230..600]);
    }

    #[test]
    fn a_busy_load_costs_one_short_pause_and_a_calm_game_none() {
        assert_eq!(pauses(|tenth| if tenth < 10 { 5000 } else { 50 }), std::slice::from_ref(&(5..15)));
        assert_eq!(pauses(|_| 50), []);
    }
}
