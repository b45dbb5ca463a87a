//! Turns each thread's switches and samples into spans.
//!
//! Time off the CPU is known exactly, and has the stack that was taken as the thread left. Time on the CPU belongs
//! to the thread's next sample, even if waits lie between, which favours no part of a frame.

use std::collections::VecDeque;
use std::ops::Range;

use pacegate_frames::stacks::{NO_STACK, State, Thread};
use rustc_hash::FxHashMap;

use crate::INTERVAL_NS;
use crate::spool::Span;

/// A sample stands for no more than this. The rest of a longer gap is time that the hypervisor took, or that
/// passed in a kernel which we may not sample.
const MAX_SAMPLE_NS: u64 = 2 * INTERVAL_NS;

#[derive(Default)]
pub(crate) struct Threads {
    /// Each with the number by which it knows itself.
    pub all: Vec<(Thread, u32)>,
    /// The spans that are complete, for the caller to take.
    pub spans: Vec<Span>,
    living: FxHashMap<u32, Living>,
}

#[derive(Default)]
struct Living {
    index: u32,
    running_since: Option<u64>,
    /// Its time on a CPU since its last sample, and the sum of that.
    unsampled: VecDeque<Range<u64>>,
    unsampled_ns: u64,
    /// Its stack, and whether it is in a system call, if it is about to leave its CPU.
    leaving: Option<(u32, bool)>,
    /// It ends when the thread runs again.
    wait: Option<Span>,
}

impl Threads {
    pub(crate) fn name_of(&self, tid: u32) -> Option<&str> {
        Some(&self.all[self.living.get(&tid)?.index as usize].0.name)
    }

    pub(crate) fn add(&mut self, thread: Thread, own_tid: u32) {
        self.living.insert(thread.tid, Living { index: self.all.len() as u32, ..Living::default() });
        self.all.push((thread, own_tid));
    }

    pub(crate) fn rename(&mut self, tid: u32, name: String) {
        if let Some(living) = self.living.get(&tid) {
            self.all[living.index as usize].0.name = name;
        }
    }

    pub(crate) fn sample(&mut self, tid: u32, now: u64, stack: u32, state: State) {
        let Some(it) = self.living.get_mut(&tid) else { return };
        it.stop_running(now, &mut self.spans);
        it.hand_out(it.unsampled_ns, stack, state, &mut self.spans);
        (it.running_since, it.wait) = (Some(now), None);
    }

    pub(crate) fn sample_wait(&mut self, tid: u32, stack: u32, is_in_system_call: bool) {
        self.living.entry(tid).and_modify(|it| it.leaving = Some((stack, is_in_system_call)));
    }

    pub(crate) fn switch_out(&mut self, tid: u32, now: u64, is_preempted: bool) {
        let Some(it) = self.living.get_mut(&tid) else { return };
        it.stop_running(now, &mut self.spans);
        let (stack, is_in_system_call) = it.leaving.take().unwrap_or((NO_STACK, true));
        let state = match (is_preempted, is_in_system_call) {
            (true, _) => State::Preempted,
            (false, true) => State::Blocked,
            (false, false) => State::Fault,
        };
        it.wait = Some(Span { thread: it.index, stack, state, time_ns: now..now });
    }

    pub(crate) fn switch_in(&mut self, tid: u32, now: u64) {
        let Some(it) = self.living.get_mut(&tid) else { return };
        it.stop_waiting(now, &mut self.spans);
        it.running_since = Some(now);
    }

    pub(crate) fn exit(&mut self, tid: u32, now: u64) {
        if let Some(mut it) = self.living.remove(&tid) {
            it.close(now, &mut self.spans);
        }
    }

    /// Ends what every thread is doing at `known_until`, since nothing is known of the time that follows.
    pub(crate) fn interrupt(&mut self, known_until: u64) {
        self.living.values_mut().for_each(|it| it.close(known_until, &mut self.spans));
    }
}

impl Living {
    fn close(&mut self, now: u64, spans: &mut Vec<Span>) {
        self.stop_waiting(now, spans);
        self.stop_running(now, spans);
        self.hand_out(self.unsampled_ns, NO_STACK, State::Running, spans);
    }

    fn stop_waiting(&mut self, now: u64, spans: &mut Vec<Span>) {
        let wait = self.wait.take().map(|wait| Span { time_ns: wait.time_ns.start..now, ..wait });
        spans.extend(wait.filter(|wait| !wait.time_ns.is_empty()));
    }

    fn stop_running(&mut self, now: u64, spans: &mut Vec<Span>) {
        let Some(since) = self.running_since.take().filter(|&since| since < now) else { return };
        self.unsampled.push_back(since..now);
        self.unsampled_ns += now - since;
        self.hand_out(self.unsampled_ns.saturating_sub(MAX_SAMPLE_NS), NO_STACK, State::Running, spans);
    }

    /// Gives the oldest `ns` of the unsampled time to a stack.
    fn hand_out(&mut self, mut ns: u64, stack: u32, state: State, spans: &mut Vec<Span>) {
        self.unsampled_ns -= ns;
        while let Some(oldest) = self.unsampled.front_mut().filter(|_| ns > 0) {
            let end = oldest.end.min(oldest.start + ns);
            spans.push(Span { thread: self.index, stack, state, time_ns: oldest.start..end });
            (ns, oldest.start) = (ns - (end - oldest.start), end);
            self.unsampled.pop_front_if(|oldest| oldest.is_empty());
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const MS: u64 = 1_000_000;

    fn spans_of(play: impl FnOnce(&mut Threads)) -> Vec<(u64, u64, u32, State)> {
        let mut threads = Threads::default();
        threads.add(Thread { tid: 7, ..Thread::default() }, 7);
        threads.switch_in(7, 0);
        play(&mut threads);
        let mut spans = Vec::from_iter(
            threads.spans.iter().map(|it| (it.time_ns.start / MS, it.time_ns.end / MS, it.stack, it.state)),
        );
        spans.sort();
        spans
    }

    /// ```text
    /// 0     2  3          13  14
    /// |--a--|b-|   sleep   |-b|
    /// ```
    #[test]
    fn a_sample_owns_the_running_time_on_both_sides_of_a_wait() {
        let (a, b, sleep) = (1, 2, 3);
        let spans = spans_of(|threads| {
            threads.sample(7, 2 * MS, a, State::Running);
            threads.sample_wait(7, sleep, true);
            threads.switch_out(7, 3 * MS, false);
            threads.switch_in(7, 13 * MS);
            threads.sample(7, 14 * MS, b, State::Running);
        });
        let running = State::Running;
        assert_eq!(
            spans,
            [(0, 2, a, running), (2, 3, b, running), (3, 13, sleep, State::Blocked), (13, 14, b, running)]
        );
    }

    #[test]
    fn one_sample_does_not_own_the_time_that_a_hypervisor_took() {
        let spans = spans_of(|threads| threads.sample(7, 50 * MS, 1, State::Running));
        assert_eq!(spans, [(0, 45, NO_STACK, State::Running), (45, 50, 1, State::Running)]);
    }

    #[test]
    fn no_wait_lasts_through_records_that_were_lost() {
        let spans = spans_of(|threads| {
            threads.sample_wait(7, 1, true);
            threads.switch_out(7, 0, false);
            threads.interrupt(5 * MS);
            threads.switch_in(7, 90 * MS);
        });
        assert_eq!(spans, [(0, 5, 1, State::Blocked)]);
    }
}
