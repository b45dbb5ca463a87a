//! How long open jobs have to wait, or why no host can take them.

use std::collections::HashMap;

use pacegate_api::{Health, Host, Job, JobState, Outlook};
use pacegate_frames::text::quoted_list;
use pacegate_hardware::needs::Needs;
use pacegate_lab::forecast::{HostQueue, Preference, take_turn};
use pacegate_store::jobs::queue::OpenJob;

use crate::app::App;
use crate::visibility::Audience;

const MOST_HOSTS_NAMED: usize = 3;

/// `audience` is nothing for a project that the reader does not see, whose jobs do not count as ahead.
pub(crate) fn fill_in(
    app: &App,
    jobs: &mut [Job],
    hosts: &[Host],
    open: &[OpenJob],
    audience: impl Fn(&str) -> Option<Audience>,
) {
    let qualified = hosts.iter().filter(|host| host.health == Health::Qualified);
    let mut lanes: Vec<HostQueue> = qualified
        .map(|host| {
            let current = open.iter().find(|job| job.host.as_ref() == Some(&host.name));
            HostQueue {
                name: &host.name,
                offer: host.offer(),
                free_in: current.map_or(0.0, |job| job.seconds_left),
                jobs: usize::from(current.is_some_and(|job| audience(&job.project).is_some())),
            }
        })
        .collect();

    let mut outlooks = HashMap::new();
    for job in open {
        let wait = app.timing.affinity_wait.as_secs_f64();
        let seconds_left =
            job.queued_seconds.map_or(if wait > 0.0 { f64::INFINITY } else { 0.0 }, |queued| wait - queued);
        let preferred = job.preferred_host.as_deref().filter(|_| seconds_left > 0.0 && hosts.len() > 1);
        let preference = preferred.map(|host| Preference { host, seconds_left });
        let outlook = match job.host {
            Some(_) => Some(Outlook { ends_in_seconds: Some(job.seconds_left), ..Outlook::default() }),
            None => take_turn(
                &mut lanes,
                &job.needs,
                preference,
                job.seconds_left,
                audience(&job.project).is_some(),
            )
            .map(|turn| Outlook {
                jobs_ahead: turn.jobs_ahead,
                starts_in_seconds: Some(turn.starts_in),
                ends_in_seconds: Some(turn.ends_in),
                preferred_host: preferred.map(String::from),
                ..Outlook::default()
            }),
        };
        outlooks.insert(job.id, outlook);
    }
    for job in jobs.iter_mut().filter(|job| job.state != JobState::Finished) {
        let blocked = || Outlook {
            blocked: Some(why_blocked(hosts, &job.needs, audience(&job.project).unwrap_or(Audience::Public))),
            ..Outlook::default()
        };
        job.outlook = outlooks.remove(&job.id).map(|outlook| outlook.unwrap_or_else(blocked));
        job.outlook = job.outlook.clone().map(|outlook| Outlook { step: job.work_out_step(), ..outlook });
    }
}

/// Whether the lab has hosts, and waiting for one of them to come back into service would not help.
pub(crate) fn no_host_suits(hosts: &[Host], needs: &Needs) -> bool {
    !hosts.is_empty() && !hosts.iter().any(|host| needs.are_met_by(host.usual_offer()))
}

/// What ails a host is the lab's business.
pub(crate) fn why_blocked(hosts: &[Host], needs: &Needs, audience: Audience) -> String {
    if hosts.is_empty() {
        return "no host has enrolled; `pacegate host enrol NAME` says how".to_owned();
    }
    let mut labelled: Vec<&Host> = hosts.iter().filter(|host| needs.has_its_labels(host.offer())).collect();
    if labelled.is_empty() {
        return format!(
            "no host has the labels {}; start an agent with --label for each",
            quoted_list(&needs.labels)
        );
    }
    labelled.sort_by_key(|host| !needs.are_met_by(host.usual_offer()));
    let state = |host: &&Host| {
        let suits = needs.are_met_by(host.usual_offer());
        match (host.why_not().first().filter(|_| suits), needs.unmet(host.offer()).first()) {
            (Some(_), _) if audience < Audience::Lab => match host.health {
                Health::Maintenance => format!("{} is in maintenance", host.name),
                Health::Unknown => format!("{} has yet to qualify", host.name),
                health => format!("{} is {health}", host.name),
            },
            (Some(why), _) if host.health == Health::Maintenance => {
                format!("{} is in maintenance ({why})", host.name)
            }
            (Some(why), _) if host.health == Health::Unknown => format!("{}: {why}", host.name),
            (Some(why), _) => format!("{} is {} ({why})", host.name, host.health),
            (None, unmet) => format!("{} {}", host.name, unmet.map_or("is ready", String::as_str)),
        }
    };
    format!(
        "no host is ready: {}",
        labelled.iter().take(MOST_HOSTS_NAMED).map(state).collect::<Vec<_>>().join(". ")
    )
}
