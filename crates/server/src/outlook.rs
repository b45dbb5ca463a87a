//! How long open jobs have to wait, or why no host can take them.

use std::collections::HashMap;

use pacegate_api::{Health, Host, Job, JobState, Outlook};
use pacegate_core::forecast::{Lane, has_labels, take_turn};
use pacegate_core::text::quoted_list;
use pacegate_store::queue::OpenJob;
use pacegate_store::{PgPool, hosts, queue};

use crate::error::Result;

pub(crate) async fn added_to(db: &PgPool, mut jobs: Vec<Job>) -> Result<Vec<Job>> {
    if jobs.iter().all(|job| job.state == JobState::Finished) {
        return Ok(jobs);
    }
    fill_in(&mut jobs, &hosts::list(db).await?, &queue::open_jobs(db).await?);
    Ok(jobs)
}

/// For a caller that has the hosts and the queue already.
pub(crate) fn fill_in(jobs: &mut [Job], hosts: &[Host], open: &[OpenJob]) {
    let qualified = hosts.iter().filter(|host| host.health == Health::Qualified);
    let mut lanes: Vec<Lane> = qualified
        .map(|host| {
            let current = open.iter().find(|job| job.host.as_ref() == Some(&host.name));
            Lane {
                labels: &host.labels,
                free_in: current.map_or(0.0, |job| job.seconds_left),
                jobs: usize::from(current.is_some()),
            }
        })
        .collect();

    let mut outlooks = HashMap::new();
    for job in open {
        let outlook = if job.host.is_some() {
            Outlook { ends_in_seconds: Some(job.seconds_left), ..Outlook::default() }
        } else if let Some(turn) = take_turn(&mut lanes, &job.labels, job.seconds_left) {
            Outlook {
                blocked: None,
                jobs_ahead: turn.jobs_ahead,
                starts_in_seconds: Some(turn.starts_in),
                ends_in_seconds: Some(turn.ends_in),
            }
        } else {
            Outlook { blocked: Some(why_blocked(hosts, &job.labels)), ..Outlook::default() }
        };
        outlooks.insert(job.id, outlook);
    }
    for job in jobs.iter_mut().filter(|job| job.state != JobState::Finished) {
        job.outlook = outlooks.remove(&job.id);
    }
}

/// Whether the lab has hosts, and none of them has these labels.
pub(crate) fn labels_are_unknown(hosts: &[Host], labels: &[String]) -> bool {
    !hosts.is_empty() && !hosts.iter().any(|host| has_labels(&host.labels, labels))
}

pub(crate) fn why_blocked(hosts: &[Host], labels: &[String]) -> String {
    if hosts.is_empty() {
        return "no host has enrolled; start `pacegate agent` on one".to_owned();
    }
    if labels_are_unknown(hosts, labels) {
        return format!(
            "no host has the labels {}; start an agent with --label for each",
            quoted_list(labels)
        );
    }
    let state = |host: &Host| match host.failures.first().filter(|_| host.health == Health::Unqualified) {
        Some(failure) => format!("{} is unqualified ({failure})", host.name),
        None => format!("{} is {}", host.name, host.health),
    };
    let matching = hosts.iter().filter(|host| has_labels(&host.labels, labels));
    format!("no host is ready: {}", matching.take(3).map(state).collect::<Vec<_>>().join(", "))
}
