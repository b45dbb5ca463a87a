//! Whose job comes next. Projects take turns at a host, and a priority only orders a project's own jobs.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap, VecDeque};

use crate::ids::{JobId, ProjectId};

/// A project's jobs of one priority that have stood still for this long get the next turn, whatever that priority is.
/// Only their first job rises, or an old backfill would hold up new work for days.
pub const RISE_AFTER_SECONDS: f64 = 3600.0;

#[derive(Debug, Clone, Copy)]
pub struct Waiting {
    pub id: JobId,
    pub project_id: ProjectId,
    pub priority: i32,
    pub has_risen: bool,
}

/// For each project that has had a turn, the seconds from now until it is due again: the end of its last job,
/// and then as long again. So projects get about equal time, whatever the lengths of their jobs.
#[derive(Debug, Default)]
pub struct Turns(pub HashMap<ProjectId, f64>);

impl Waiting {
    /// It waits for every project's other work.
    fn is_background(&self) -> bool {
        self.priority < 0 && !self.has_risen
    }

    fn place_in_project(&self) -> impl Ord + use<> {
        (!self.has_risen, Reverse(self.priority), self.id)
    }
}

impl Turns {
    /// The order in which a host tries these jobs.
    pub fn preferring(&self, jobs: Vec<Waiting>) -> Vec<Waiting> {
        Self(self.0.clone()).play(jobs, |_, _| {})
    }

    /// The order in which one host would take all of these jobs.
    pub fn forecast(self, jobs: Vec<Waiting>, seconds_of: impl Fn(JobId) -> f64) -> Vec<Waiting> {
        let mut clock = 0.0;
        self.play(jobs, |turns, job| {
            let seconds = seconds_of(job.id);
            clock += seconds;
            turns.0.insert(job.project_id, clock + seconds);
        })
    }

    fn play(mut self, mut jobs: Vec<Waiting>, mut after: impl FnMut(&mut Self, Waiting)) -> Vec<Waiting> {
        jobs.sort_by_key(Waiting::place_in_project);
        let mut projects: BTreeMap<ProjectId, VecDeque<Waiting>> = BTreeMap::new();
        for job in jobs.drain(..) {
            projects.entry(job.project_id).or_default().push_back(job);
        }
        while let Some(job) = self.first_of(projects.values().filter_map(VecDeque::front)) {
            projects.entry(job.project_id).or_default().pop_front();
            after(&mut self, job);
            jobs.push(job);
        }
        jobs
    }

    fn first_of<'a>(&self, jobs: impl Iterator<Item = &'a Waiting>) -> Option<Waiting> {
        let due = |job: &Waiting| self.0.get(&job.project_id).copied().unwrap_or(f64::NEG_INFINITY);
        jobs.copied().min_by(|a, b| {
            a.is_background().cmp(&b.is_background()).then(due(a).total_cmp(&due(b))).then(a.id.cmp(&b.id))
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each job is its project's letter and its priority, with `^` if it has risen. Those of `L` take three times as long.
    fn order(queue: &str) -> String {
        let names: Vec<&str> = queue.split(' ').collect();
        let jobs = names.iter().zip(0..).map(|(name, id)| Waiting {
            id: JobId(id),
            project_id: ProjectId(name.as_bytes()[0].into()),
            priority: name[1..].trim_end_matches('^').parse().unwrap(),
            has_risen: name.ends_with('^'),
        });
        let seconds_of = |id: JobId| if names[id.0 as usize].starts_with('L') { 31.0 } else { 10.0 };
        let order = Turns::default().forecast(jobs.collect(), seconds_of);
        order.iter().map(|job| names[job.id.0 as usize]).collect::<Vec<_>>().join(" ")
    }

    #[test]
    fn a_priority_counts_only_within_its_project() {
        assert_eq!(order("A0 A100 A100 A100 B0 B0"), "A100 B0 A100 B0 A100 A0");
    }

    #[test]
    fn projects_get_equal_time_and_not_equal_numbers() {
        assert_eq!(order("L0 L0 L0 A0 A0 A0 A0 A0 A0"), "L0 A0 A0 A0 L0 A0 A0 A0 L0");
    }

    #[test]
    fn background_work_waits_for_everyone_until_its_first_job_rises() {
        assert_eq!(order("A-1 A-1 B0 B0"), "B0 B0 A-1 A-1");
        assert_eq!(order("A-1^ A-1 A50 B0 B0"), "A-1^ B0 A50 B0 A-1");
    }
}
