//! Reads the kernel's records while the game plays.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::io;
use std::os::fd::BorrowedFd;
use std::time::SystemTime;

use pacegate_frames::sampling::{Gap, Sampling};
use pacegate_frames::stacks::{State, Thread};
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::time::{ClockId, clock_gettime};

use crate::events::Events;
use crate::governor::Governor;
use crate::processes::{Processes, own_id};
use crate::record::{Event, Record};
use crate::ring::Ring;
use crate::spool::Spool;
use crate::threads::Threads;
use crate::{INTERVAL_NS, Sampled};

/// A process's files must be opened while it lives.
const LONGEST_SLEEP: Timespec = Timespec { tv_sec: 0, tv_nsec: 500_000_000 };
/// A record that is newer than this may have an older one still on its way from another CPU.
const SETTLING_NS: u64 = 100_000;

pub struct Sampler {
    events: Events,
    reader: Reader,
    /// For each CPU, the time of its last record.
    read_until: Vec<u64>,
    spool: Spool,
    began: SystemTime,
}

struct Reader {
    processes: Processes,
    threads: Threads,
    governor: Governor,
    sampling: Sampling,
    cpus: usize,
}

impl Sampler {
    /// Samples every program that `pid` or its descendants start from now on.
    pub fn attach(pid: u32) -> Result<Self, Gap> {
        let events = Events::open(pid)?;
        let spool = Spool::new().map_err(|error| Gap::Failed { error: error.to_string() })?;
        let (cpus, gaps) = (events.rings.len(), Vec::from_iter(events.gap.clone()));
        let reader = Reader {
            processes: Processes::new(),
            threads: Threads::default(),
            governor: Governor::default(),
            cpus,
            sampling: Sampling { interval_ms: Some(INTERVAL_NS as f64 / 1e6), gaps, ..Sampling::default() },
        };
        Ok(Self { events, reader, read_until: vec![0; cpus], spool, began: SystemTime::now() })
    }

    /// Samples until `stop` can be read. Unless it `may_slow` the game, it pauses while it would.
    pub fn run(mut self, stop: BorrowedFd, may_slow: bool) -> io::Result<Sampled> {
        // A thread of this kind never takes a CPU from the game at the moment that it is woken.
        // SAFETY: the parameters are whole, and are only read.
        unsafe { libc::sched_setscheduler(0, libc::SCHED_BATCH, &libc::sched_param { sched_priority: 0 }) };
        loop {
            let rings = self.events.rings.iter().map(|ring| PollFd::new(ring, PollFlags::IN));
            let mut sources = Vec::from_iter(rings.chain([PollFd::new(&stop, PollFlags::IN)]));
            rustix::io::retry_on_intr(|| poll(&mut sources, Some(&LONGEST_SLEEP)))?;
            // A ring hangs up when the last of the processes has ended.
            let is_over = sources[0].revents().contains(PollFlags::HUP)
                || sources.last().is_some_and(|stop| !stop.revents().is_empty());
            let now = now_ns();
            self.read_until(if is_over { u64::MAX } else { now - SETTLING_NS })?;
            if is_over {
                break;
            } else if self.spool.is_full() || (!may_slow && self.reader.governor.must_stop) {
                self.reader.governor.stop(now);
                break;
            } else if !may_slow && self.reader.governor.review(now) {
                self.events.set_sampling(!self.reader.governor.is_paused);
                self.reader.threads.interrupt(now - SETTLING_NS);
            }
        }
        let Self {
            reader: Reader { processes, mut threads, governor, sampling, .. }, mut spool, began, ..
        } = self;
        threads.interrupt(now_ns());
        threads.spans.iter().try_for_each(|span| spool.push(span))?;
        Ok(Sampled { sampling, processes, threads: threads.all, spool, pauses: governor.pauses, began })
    }

    /// Takes the records of all CPUs in the order of time, since a thread moves between them.
    fn read_until(&mut self, until_ns: u64) -> io::Result<()> {
        let next = |ring: &mut Ring, cpu: usize| {
            let time_ns = Record::parse(ring.peek()?).map_or(0, |record| record.time_ns);
            (time_ns <= until_ns).then_some(Reverse((time_ns, cpu)))
        };
        let rings = &mut self.events.rings;
        let mut order: BinaryHeap<_> =
            rings.iter_mut().enumerate().filter_map(|(cpu, it)| next(it, cpu)).collect();
        while let Some(Reverse((time_ns, cpu))) = order.pop() {
            if let Some(record) = rings[cpu].peek().and_then(Record::parse) {
                self.reader.read(record, cpu, std::mem::replace(&mut self.read_until[cpu], time_ns));
            }
            rings[cpu].pop();
            order.extend(next(&mut rings[cpu], cpu));
            self.reader.threads.spans.drain(..).try_for_each(|span| self.spool.push(&span))?;
        }
        Ok(())
    }
}

impl Reader {
    /// `last_ns` is the time of the record before it from the same CPU.
    fn read(&mut self, Record { pid, tid, time_ns, event }: Record, cpu: usize, last_ns: u64) {
        let (processes, threads) = (&mut self.processes, &mut self.threads);
        match event {
            Event::Named { tid, name, is_exec } => {
                let name = String::from_utf8_lossy(name).into_owned();
                if is_exec {
                    processes.exec(pid);
                    threads.exit(tid, time_ns);
                    threads.add(Thread { name, pid, tid }, own_id(pid, tid));
                } else {
                    threads.rename(tid, name);
                }
            }
            Event::Forked { pid: new_pid, tid: new_tid } => {
                processes.fork(pid, new_pid);
                self.governor.count_new_thread(self.cpus, time_ns);
                let name = threads.name_of(tid).unwrap_or_default().to_owned();
                threads.add(Thread { name, pid: new_pid, tid: new_tid }, own_id(new_pid, new_tid));
            }
            Event::Mapped(mapping) => drop(processes.map(pid, &mapping)),
            Event::Exited => {
                processes.end_thread(pid);
                threads.exit(tid, time_ns);
            }
            Event::Lost(count) => {
                self.sampling.lost_samples += count;
                threads.interrupt(last_ns);
            }
            _ if self.governor.is_paused || !processes.is_games(pid) => {}
            Event::Sample(sample) => {
                self.sampling.samples += 1;
                self.governor.count_sample(cpu, tid, &sample, time_ns);
                let stack = processes.unwind(pid, &sample);
                let is_in_system_call = sample.registers.is_none_or(|it| it.is_in_system_call());
                match (sample.is_wait, sample.is_in_kernel, is_in_system_call) {
                    (true, ..) => threads.sample_wait(tid, stack, is_in_system_call),
                    (false, false, _) => threads.sample(tid, time_ns, stack, State::Running),
                    (false, true, true) => threads.sample(tid, time_ns, stack, State::SystemCall),
                    (false, true, false) => threads.sample(tid, time_ns, stack, State::Fault),
                }
            }
            Event::SwitchedIn => threads.switch_in(tid, time_ns),
            Event::SwitchedOut { is_preempted } => {
                self.governor.count_switch(cpu, tid, is_preempted, time_ns);
                threads.switch_out(tid, time_ns, is_preempted);
            }
            Event::Other => {}
        }
    }
}

fn now_ns() -> u64 {
    let now = clock_gettime(ClockId::Monotonic);
    now.tv_sec as u64 * 1_000_000_000 + now.tv_nsec as u64
}
