//! When each waiting job should start and end, if jobs take as long as expected.

use pacegate_hardware::needs::{Needs, Offer};

/// A host that can take jobs.
#[derive(Debug, Clone)]
pub struct HostQueue<'a> {
    pub name: &'a str,
    pub offer: Offer<'a>,
    /// Seconds until its current job should end.
    pub free_in: f64,
    /// Jobs that it has to finish before it is free.
    pub jobs: usize,
}

/// Other hosts leave a job to this one for so long.
#[derive(Debug, Clone, Copy)]
pub struct Preference<'a> {
    pub host: &'a str,
    pub seconds_left: f64,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Turn {
    pub jobs_ahead: usize,
    pub starts_in: f64,
    pub ends_in: f64,
}

/// Gives the next job in the queue to the suitable host that can start it first. Nothing, if none suits.
/// A job that is not counted takes its time all the same.
pub fn take_turn(
    lanes: &mut [HostQueue],
    needs: &Needs,
    preference: Option<Preference>,
    seconds: f64,
    is_counted: bool,
) -> Option<Turn> {
    // A host that cannot take it now is not waited for without end.
    let can_take_it = |host: &str| lanes.iter().any(|lane| lane.name == host && needs.are_met_by(lane.offer));
    let preference = preference.filter(|it| it.seconds_left.is_finite() || can_take_it(it.host));
    let start_on = |lane: &HostQueue| {
        let held_back = preference.filter(|preference| preference.host != lane.name);
        lane.free_in.max(held_back.map_or(0.0, |preference| preference.seconds_left))
    };
    let suitable = lanes.iter_mut().filter(|lane| needs.are_met_by(lane.offer));
    let lane = suitable.min_by(|a, b| start_on(a).total_cmp(&start_on(b)))?;
    let turn = Turn { jobs_ahead: lane.jobs, starts_in: start_on(lane), ends_in: start_on(lane) + seconds };
    lane.free_in = turn.ends_in;
    lane.jobs += usize::from(is_counted);
    Some(turn)
}

#[cfg(test)]
mod tests {
    use super::*;
    use pacegate_hardware::fingerprint::Fingerprint;

    #[test]
    fn a_job_waits_only_for_hosts_that_could_take_it() {
        let (rig, fingerprint) = (["rig".to_owned()], Fingerprint::default());
        let lane = |name, labels, free_in, jobs| HostQueue {
            name,
            offer: Offer {
                labels,
                fingerprint: &fingerprint,
                missing_tools: &[],
                is_builder: false,
                moves_builds: true,
            },
            free_in,
            jobs,
        };
        let mut lanes = [lane("a", &rig[..], 30.0, 1), lane("b", &[], 0.0, 0)];
        let mut turn = |label: Option<&str>, preference, seconds| {
            let needs = Needs { labels: label.into_iter().map(String::from).collect(), ..Needs::default() };
            take_turn(&mut lanes, &needs, preference, seconds, true)
                .map(|turn| (turn.jobs_ahead, turn.starts_in, turn.ends_in))
        };
        assert_eq!(turn(Some("rig"), None, 60.0), Some((1, 30.0, 90.0)));
        assert_eq!(turn(None, None, 10.0), Some((0, 0.0, 10.0)));
        assert_eq!(
            turn(None, Some(Preference { host: "a", seconds_left: 600.0 }), 5.0),
            Some((2, 90.0, 95.0))
        );
        assert_eq!(
            turn(None, Some(Preference { host: "a", seconds_left: 40.0 }), 5.0),
            Some((1, 40.0, 45.0))
        );
        assert_eq!(turn(Some("deck"), None, 5.0), None);
    }
}
