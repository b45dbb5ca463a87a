//! Finds the thread that ends each frame, of a capture that does not name it.

use pacegate_frames::stacks::{Slice, Thread};

use crate::cut::Clock;

/// How far a capture's clock may be off.
const SLACK_US: i64 = 300;

/// It is on a CPU whenever a frame ends, which a thread that is always busy is too. Of those it is the first of
/// its process.
pub(crate) fn find(threads: &[Thread], clock: &Clock, slices: impl Iterator<Item = Slice>) -> Option<u32> {
    let mut seen = vec![(0, 0, 0); threads.len()];
    for slice in slices.filter(|slice| slice.1.state.is_busy()) {
        let (ends, last_end, busy_us) = &mut seen[slice.1.thread as usize];
        let time = slice.time_us();
        let end = clock.frame_at(time.end + SLACK_US);
        if end != *last_end && clock.starts_us[end] >= time.start - SLACK_US {
            (*ends, *last_end) = (*ends + 1, end);
        }
        *busy_us += slice.1.us;
    }
    let time = clock.time_of(&clock.judged);
    let score = |(index, (ends, _, busy_us)): (usize, (usize, usize, u64))| {
        let (on_ends, busy) =
            (ends as f64 / clock.judged.len() as f64, busy_us as f64 / (time.end - time.start) as f64);
        let is_first = threads[index].tid == threads[index].pid;
        (on_ends >= 0.1).then(|| (index as u32, on_ends - busy / 2.0 + if is_first { 0.3 } else { 0.0 }))
    };
    seen.into_iter().enumerate().filter_map(score).max_by(|a, b| a.1.total_cmp(&b.1)).map(|it| it.0)
}

#[cfg(test)]
mod tests {
    use pacegate_frames::stacks::{Cost, State};

    use super::*;
    use crate::Frames;

    /// Each thread is busy from and until so many milliseconds into each 10 ms frame. The first is the main one.
    fn chosen(busy: &[(i64, i64)]) -> Option<u32> {
        let threads =
            Vec::from_iter((1..=busy.len() as u32).map(|tid| Thread { pid: 1, tid, ..Thread::default() }));
        let intervals_ms = vec![10.0; 50];
        let frames = Frames {
            origin_ns: 0,
            is_origin_exact: true,
            intervals_ms,
            judged: 0..50,
            target_ms: 10.0,
            own_tid: None,
        };
        let slices = (0..50).flat_map(|frame| {
            (0..).zip(busy).map(move |(thread, (from, to))| {
                let cost = Cost { thread, stack: 0, state: State::Running, us: (to - from) as u64 * 1000 };
                Slice((frame * 10 + from) * 1000, cost)
            })
        });
        find(&threads, &frames.clock(), slices)
    }

    #[test]
    fn it_is_the_one_that_runs_when_frames_end() {
        assert_eq!(chosen(&[(3, 6), (0, 10), (0, 4)]), Some(2));
        assert_eq!(chosen(&[(0, 10), (0, 10)]), Some(0));
        assert_eq!(chosen(&[(3, 6)]), None);
    }
}
