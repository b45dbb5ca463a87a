//! The resident memory of a process tree, with each shared page counted once.
//!
//! Each reading takes only the kernel's counters. The pages themselves are sampled when the processes could have much
//! in common and that may have changed. Until then, all that could be shared is taken to be, so that a fork never
//! makes a peak.

use std::collections::HashMap;

use pacegate_hardware::timeline::Usage;
use pacegate_processes::{PageSample, Process, Processes, Resident};

use crate::JobUser;

/// A smaller share of the whole is not worth a sample of the pages.
const NOTABLE_SHARE: f64 = 0.01;
/// With a larger share in doubt, there is no figure.
const MAX_DOUBTFUL_SHARE: f64 = 0.05;
/// What samples may cost, in units of about a microsecond: this much at first, and more with each second.
const FIRST_ALLOWANCE: f64 = 15_000.0;
const ALLOWANCE_PER_SECOND: f64 = 200.0;
const LEAST_SECONDS_APART: f64 = 0.45;

#[derive(Default)]
pub(super) struct Memory {
    /// Who runs the game, and so may look at its pages.
    user: JobUser,
    /// The last reading that found any process.
    members: Vec<Member>,
    total_mib: f64,
    sharing: Sharing,
    /// When the next sample of pages may be taken.
    next_seconds: f64,
    cost: f64,
    /// The highest peak of any one process.
    highest_mib: f64,
    /// Some reading lacked the right to look at pages that may have been shared.
    pub is_doubtful: bool,
}

#[derive(Clone)]
struct Member {
    process: Process,
    resident: Resident,
    /// The most anonymous memory that it can have in common with the members before it.
    inheritable_mib: f64,
}

/// What the last sample of pages found.
#[derive(Default)]
struct Sharing {
    members: Vec<Member>,
    /// By pid, the anonymous memory that an earlier member has too.
    inherited_mib: HashMap<i32, f64>,
    /// The mapped memory beyond that of the member that has most.
    more_mapped_mib: f64,
}

impl Memory {
    pub(super) fn new(user: JobUser) -> Self {
        Self { user, ..Self::default() }
    }

    /// Fills in the reading's memory. Parents must come before their children.
    pub(super) fn read(&mut self, game: &[&Process], processes: &Processes, reading: &mut Usage) {
        let mut members = members_of(game, processes);
        let notable_mib = self.sharing.total_mib(&members) * NOTABLE_SHARE;
        if reading.seconds >= self.next_seconds
            && shareable_mib(&members) > 2.0 * notable_mib
            && self.sharing.change_mib(&members) > notable_mib
        {
            members = self.sample_pages(&members, game, processes, reading.seconds);
        }
        if members.is_empty() {
            return;
        }
        let total_mib = self.sharing.total_mib(&members);
        let peak_mib =
            members.iter().filter_map(|it| self.spike_mib(it, total_mib)).fold(total_mib, f64::max);
        self.highest_mib = members.iter().map(|it| it.resident.peak_mib).fold(self.highest_mib, f64::max);
        (reading.memory_mib, reading.spike_mib) = (Some(total_mib), Some(peak_mib));
        reading.file_mib = Some(most(&members, |it| it.file_mib));
        (self.members, self.total_mib) = (members, total_mib);
    }

    /// The tree's peak, if its largest process turns out to have had more than any reading showed. That is usually
    /// the game, which grew until it ended.
    pub(super) fn missed_peak_mib(&self, largest_mib: f64) -> Option<f64> {
        let others_mib = self.total_mib - most(&self.members, Resident::mib);
        (largest_mib > self.highest_mib * (1.0 + NOTABLE_SHARE)).then(|| largest_mib + others_mib.max(0.0))
    }

    /// The least that the tree had when this member reached a new peak between two readings.
    fn spike_mib(&self, member: &Member, total_mib: f64) -> Option<f64> {
        let (now, earlier) = (member.resident, find(&self.members, member).map(|it| it.resident));
        let others_before_mib = match earlier {
            Some(earlier) if earlier.peak_mib == now.peak_mib => return None,
            Some(earlier) => self.total_mib - earlier.mib(),
            // Its peak holds its parent's pages.
            None if member.process.is_forked => 0.0,
            None => self.total_mib,
        };
        Some(now.peak_mib + others_before_mib.min(total_mib - now.mib()).max(0.0))
    }

    /// Returns the members as they are afterwards, since one may have ended or become another program meanwhile.
    fn sample_pages(
        &mut self,
        members: &[Member],
        game: &[&Process],
        processes: &Processes,
        seconds: f64,
    ) -> Vec<Member> {
        let mut sample = PageSample::new(most(members, Resident::mib));
        let folders =
            Vec::from_iter(members.iter().map(|it| (it.process.pid, processes.path(it.process.pid, ""))));
        let found: HashMap<_, _> =
            self.user.act(|| folders.iter().map(|(pid, folder)| (*pid, sample.add(folder).ok())).collect());
        self.cost += sample.cost as f64;
        self.next_seconds =
            (seconds + LEAST_SECONDS_APART).max((self.cost - FIRST_ALLOWANCE) / ALLOWANCE_PER_SECOND);

        let members = members_of(game, processes);
        let (mut inherited_mib, mut mapped_mib, mut closed_mib) = (HashMap::new(), 0.0, 0.0);
        for Member { process, resident, .. } in &members {
            match found.get(&process.pid) {
                Some(Some(repeated)) => {
                    inherited_mib.extend(
                        repeated.anonymous.map(|share| (process.pid, share * resident.anonymous_mib)),
                    );
                    mapped_mib += (1.0 - repeated.mapped.unwrap_or(1.0)) * resident.mapped_mib;
                }
                Some(None) => closed_mib += resident.mib(),
                None => {}
            }
        }
        let more_mapped_mib = (mapped_mib - most(&members, |it| it.mapped_mib)).max(0.0);
        self.sharing = Sharing { members: members.clone(), inherited_mib, more_mapped_mib };
        self.is_doubtful |=
            shareable_mib(&members).min(closed_mib) > self.sharing.total_mib(&members) * MAX_DOUBTFUL_SHARE;
        members
    }
}

impl Sharing {
    fn total_mib(&self, members: &[Member]) -> f64 {
        let own_mib = |member: &Member| {
            let inherited_mib = self.inherited_mib.get(&member.process.pid).copied().unwrap_or(f64::MAX);
            member.resident.anonymous_mib - inherited_mib.min(member.inheritable_mib)
        };
        let all_mapped_mib: f64 = members.iter().map(|it| it.resident.mapped_mib).sum();
        members.iter().map(own_mib).sum::<f64>()
            + all_mapped_mib.min(most(members, |it| it.mapped_mib) + self.more_mapped_mib)
    }

    /// How much may have become shared or private since. A fault that adds no memory may have copied a page.
    fn change_mib(&self, members: &[Member]) -> f64 {
        let page_mib = rustix::param::page_size() as f64 / 1_048_576.0;
        let change_mib = |now: &Member| {
            let Some(then) = find(&self.members, now) else { return now.resident.mib() };
            let faulted_mib = now.process.faults.saturating_sub(then.process.faults) as f64 * page_mib;
            (faulted_mib - (now.resident.anonymous_mib - then.resident.anonymous_mib)).abs()
                + (now.resident.mapped_mib - then.resident.mapped_mib).abs()
        };
        let gone = self.members.iter().filter(|then| find(members, then).is_none());
        members.iter().map(change_mib).chain(gone.map(|it| it.resident.mib())).sum()
    }
}

fn members_of(game: &[&Process], processes: &Processes) -> Vec<Member> {
    let (mut members, mut most_anonymous_mib) = (Vec::<Member>::new(), 0.0);
    for &process in game {
        let Some(resident) = Resident::of(processes, process.pid) else { continue };
        // A fork starts with hardly a page of any file. So this is a `vfork`, which shows its parent's counters.
        let is_same_memory =
            |it: &Member| it.process.pid == process.parent && it.resident.mapped_mib == resident.mapped_mib;
        if process.is_forked && process.faults < 100 && members.iter().any(is_same_memory) {
            continue;
        }
        let inheritable_mib =
            if process.is_forked { resident.anonymous_mib.min(most_anonymous_mib) } else { 0.0 };
        most_anonymous_mib = resident.anonymous_mib.max(most_anonymous_mib);
        members.push(Member { process: process.clone(), resident, inheritable_mib });
    }
    members
}

/// The most by which the sum of their counters can exceed what they have together.
fn shareable_mib(members: &[Member]) -> f64 {
    members.iter().map(|it| it.inheritable_mib + it.resident.mapped_mib).sum::<f64>()
        - most(members, |it| it.mapped_mib)
}

fn most(members: &[Member], read: fn(&Resident) -> f64) -> f64 {
    members.iter().map(|member| read(&member.resident)).fold(0.0, f64::max)
}

fn find<'a>(members: &'a [Member], wanted: &Member) -> Option<&'a Member> {
    members.iter().find(|member| member.process.is_same_as(&wanted.process))
}
