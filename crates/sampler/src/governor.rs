//! Pauses sampling while it would slow the game.
//!
//! The clock's samples cost the same in every game. Each switch of threads costs something too, though, and a game
//! can make any number of those. So every CPU and every thread has a debt, which time pays off.

use std::ops::Range;

use rustc_hash::FxHashMap;

use crate::record::Sample;

/// What the kernel spends, as measured in a virtual machine. Its timers are cheaper on real hardware.
const SAMPLE_NS: u64 = 9000;
const SWITCH_NS: u64 = 3600;
const COPIED_BYTES_PER_NS: u64 = 5;
/// For each CPU, a new thread inherits a set of events. It does so even during a pause.
const NEW_THREAD_NS: u64 = 4000;
/// So many may start at once, as in a load.
const BURST_OF_THREADS: u64 = 1000;
/// Sampling may take one part in so many of a thread's or a CPU's time.
const PARTS: u64 = 100;
/// Lets a burst through, such as a load or the hitch that we are after.
const MAX_DEBT_NS: u64 = 5_000_000;
/// After a pause the debt starts here, so that a game that has not calmed down is slowed in few frames.
const DEBT_AFTER_PAUSE_NS: u64 = MAX_DEBT_NS / 10 * 9;
const PAUSE_NS: u64 = 1_500_000_000;

#[derive(Default)]
pub(crate) struct Governor {
    pub pauses: Vec<Range<u64>>,
    pub is_paused: bool,
    /// For each debtor, the time at which its debt will be paid.
    paid_at: FxHashMap<Debtor, u64>,
    /// The same for one that is not listed.
    others_paid_at: u64,
    is_overdrawn: bool,
    threads_paid_at: u64,
    /// The game starts threads so often that no pause would help.
    pub must_stop: bool,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Debtor {
    Cpu(usize),
    Thread(u32),
}

impl Governor {
    /// The rest of a wait's cost is its switch's.
    pub(crate) fn count_sample(&mut self, cpu: usize, tid: u32, sample: &Sample, now: u64) {
        let cost_ns =
            if sample.is_wait { 0 } else { SAMPLE_NS } + sample.stack.len() as u64 / COPIED_BYTES_PER_NS;
        self.charge(Debtor::Cpu(cpu), cost_ns, now);
        self.charge(Debtor::Thread(tid), cost_ns, now);
    }

    /// A thread that waits for another also waits for that one's switch.
    pub(crate) fn count_switch(&mut self, cpu: usize, tid: u32, is_preempted: bool, now: u64) {
        self.charge(Debtor::Cpu(cpu), SWITCH_NS, now);
        self.charge(Debtor::Thread(tid), if is_preempted { SWITCH_NS } else { 2 * SWITCH_NS }, now);
    }

    pub(crate) fn count_new_thread(&mut self, cpus: usize, now: u64) {
        let payment_ns = NEW_THREAD_NS * cpus as u64 * PARTS;
        self.threads_paid_at = now.max(self.threads_paid_at) + payment_ns;
        self.must_stop |= self.threads_paid_at - now > BURST_OF_THREADS * payment_ns;
    }

    /// Pauses for good.
    pub(crate) fn stop(&mut self, now: u64) {
        self.pauses.extend((!self.is_paused).then_some(now..u64::MAX));
    }

    /// Returns whether `is_paused` changed.
    pub(crate) fn review(&mut self, now: u64) -> bool {
        self.paid_at.retain(|_, paid_at| *paid_at > now);
        match self.pauses.last_mut().filter(|_| self.is_paused) {
            Some(pause) if now - pause.start >= PAUSE_NS => {
                (pause.end, self.others_paid_at) = (now, now + DEBT_AFTER_PAUSE_NS * PARTS);
                self.paid_at.clear();
            }
            None if self.is_overdrawn => self.pauses.push(now..u64::MAX),
            _ => return false,
        }
        (self.is_paused, self.is_overdrawn) = (!self.is_paused, false);
        true
    }

    fn charge(&mut self, debtor: Debtor, cost_ns: u64, now: u64) {
        let paid_at = self.paid_at.entry(debtor).or_insert(self.others_paid_at);
        *paid_at = now.max(*paid_at) + cost_ns * PARTS;
        self.is_overdrawn |= *paid_at - now > MAX_DEBT_NS * PARTS;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The milliseconds of a minute that are sampled, of a thread that waits so often in each.
    fn sampled_ms(waits: impl Fn(u64) -> u64) -> usize {
        let mut governor = Governor::default();
        let is_sampled = |&ms: &u64| {
            let now = ms * 1_000_000;
            (0..if governor.is_paused { 0 } else { waits(ms) })
                .for_each(|_| governor.count_switch(0, 7, false, now));
            governor.review(now);
            !governor.is_paused
        };
        (0..60_000).filter(is_sampled).count()
    }

    #[test]
    fn a_calm_game_is_sampled_throughout_and_so_is_a_burst() {
        assert_eq!(sampled_ms(|_| 1), 60_000);
        assert_eq!(sampled_ms(|ms| if ms % 1000 < 50 { 10 } else { 0 }), 60_000);
    }

    #[test]
    fn a_game_that_always_switches_too_often_is_hardly_sampled() {
        assert!((100..600).contains(&sampled_ms(|_| 10)));
    }

    #[test]
    fn a_thread_for_each_task_ends_sampling_only_where_there_are_many_cpus() {
        let must_stop = |cpus| {
            let mut governor = Governor::default();
            (0..10_000).for_each(|ms| governor.count_new_thread(cpus, ms * 1_000_000));
            governor.must_stop
        };
        assert_eq!([2, 32].map(must_stop), [false, true]);
    }

    #[test]
    fn sampling_is_back_soon_after_a_busy_load() {
        assert_eq!(sampled_ms(|ms| if ms < 6000 { 10 } else { 1 }), 54_000);
    }
}
