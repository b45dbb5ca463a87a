//! When each waiting job should start and end, if jobs take as long as expected.

/// A host that can take jobs.
#[derive(Debug, Clone)]
pub struct Lane<'a> {
    pub labels: &'a [String],
    /// Seconds until its current job should end.
    pub free_in: f64,
    /// Jobs that it has to finish before it is free.
    pub jobs: usize,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Turn {
    pub jobs_ahead: usize,
    pub starts_in: f64,
    pub ends_in: f64,
}

/// Gives the next job in the queue to the matching host that is free first. Nothing, if none matches.
pub fn take_turn(lanes: &mut [Lane], needed_labels: &[String], seconds: f64) -> Option<Turn> {
    let matching = lanes.iter_mut().filter(|lane| has_labels(lane.labels, needed_labels));
    let lane = matching.min_by(|a, b| a.free_in.total_cmp(&b.free_in))?;
    let turn = Turn { jobs_ahead: lane.jobs, starts_in: lane.free_in, ends_in: lane.free_in + seconds };
    lane.free_in = turn.ends_in;
    lane.jobs += 1;
    Some(turn)
}

pub fn has_labels(labels: &[String], needed: &[String]) -> bool {
    needed.iter().all(|label| labels.contains(label))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_job_waits_only_for_hosts_that_could_take_it() {
        let rig = ["rig".to_owned()];
        let mut lanes =
            [Lane { labels: &rig, free_in: 30.0, jobs: 1 }, Lane { labels: &[], free_in: 0.0, jobs: 0 }];
        assert_eq!(
            take_turn(&mut lanes, &rig, 60.0),
            Some(Turn { jobs_ahead: 1, starts_in: 30.0, ends_in: 90.0 })
        );
        assert_eq!(
            take_turn(&mut lanes, &[], 10.0),
            Some(Turn { jobs_ahead: 0, starts_in: 0.0, ends_in: 10.0 })
        );
        assert_eq!(
            take_turn(&mut lanes, &rig, 5.0),
            Some(Turn { jobs_ahead: 2, starts_in: 90.0, ends_in: 95.0 })
        );
        assert_eq!(take_turn(&mut lanes, &["deck".to_owned()], 5.0), None);
    }
}
