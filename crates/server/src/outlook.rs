//! How long open jobs have to wait, or why no host can take them.

use std::collections::HashMap;

use pacegate_api::{Health, Host, Job, JobState, Outlook};
use pacegate_frames::text::quoted_list;
use pacegate_hardware::needs::Needs;
use pacegate_lab::building::Demand;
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
        let awaited = job.demand.as_ref().filter(|demand| awaits_build(hosts, demand));
        let outlook = match job.host {
            Some(_) if job.is_building => Some(Outlook::default()),
            None if awaited.is_some() => {
                let audience = audience(&job.project).unwrap_or(Audience::Public);
                let blocked = awaited.and_then(|demand| why_not_built(hosts, demand, audience));
                Some(Outlook { awaits_build: true, blocked, ..Outlook::default() })
            }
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
    hosts.iter().any(|host| !host.is_builder)
        && !hosts.iter().any(|host| needs.are_met_by(host.usual_offer()))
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
        let (suits, unmet) = (needs.are_met_by(host.usual_offer()), needs.unmet(host.offer()));
        state_of(host, suits, unmet.first(), audience)
    };
    format!(
        "no host is ready: {}",
        labelled.iter().take(MOST_HOSTS_NAMED).map(state).collect::<Vec<_>>().join(". ")
    )
}

/// Whether a build is all that the job lacks. If no host could measure it, that is the news.
fn awaits_build(hosts: &[Host], demand: &Demand) -> bool {
    let lab = Vec::from_iter(hosts.iter().map(Host::candidate));
    !demand.is_built(&lab) && !demand.builders(&lab).is_empty()
}

/// Nothing, unless the job awaits a build that no host is ready to make.
pub(crate) fn why_not_built(hosts: &[Host], demand: &Demand, audience: Audience) -> Option<String> {
    let lab = Vec::from_iter(hosts.iter().map(Host::candidate));
    let builders = demand.builders(&lab);
    if !awaits_build(hosts, demand) || builders.iter().any(|it| demand.is_ready_to_build(it)) {
        return None;
    }
    let builders = hosts.iter().filter(|host| builders.iter().any(|it| it.name == host.name));
    let states = builders.take(MOST_HOSTS_NAMED).map(|host| {
        let unmet = demand.needs.unmet_for_building(host.offer());
        state_of(host, unmet.is_none(), unmet.as_ref(), audience)
    });
    Some(format!("no host is ready to build it: {}", states.collect::<Vec<_>>().join(". ")))
}

/// Whether waiting for a builder to come back into service would not help.
pub(crate) fn no_builder_suits(hosts: &[Host], demand: &Demand) -> bool {
    let lab = Vec::from_iter(hosts.iter().map(Host::candidate));
    demand.builders(&lab).iter().all(|it| demand.needs.unmet_for_building(it.offer).is_some())
}

fn state_of(host: &Host, suits: bool, unmet: Option<&String>, audience: Audience) -> String {
    match host.why_not().first().filter(|_| suits) {
        Some(_) if audience < Audience::Lab => match host.health {
            Health::Maintenance => format!("{} is in maintenance", host.name),
            Health::Unknown => format!("{} has yet to qualify", host.name),
            health => format!("{} is {health}", host.name),
        },
        Some(why) if host.health == Health::Maintenance => format!("{} is in maintenance ({why})", host.name),
        Some(why) if host.health == Health::Unknown => format!("{}: {why}", host.name),
        Some(why) => format!("{} is {} ({why})", host.name, host.health),
        None => format!("{} {}", host.name, unmet.map_or("is ready", String::as_str)),
    }
}
