//! Hosts as text.

use pacegate_api::{Host, HostDetail, HostStatus};
use pacegate_hardware::calibration::Calibration;
use pacegate_hardware::fingerprint::Fingerprint;
use pacegate_report::{calibration_facts, percent_or_dash, record_facts};

use crate::output::table;

const EVENTS_SHOWN: usize = 10;

pub(crate) fn fleet(hosts: &[HostStatus]) -> String {
    let row = |HostStatus { host, record, .. }: &HostStatus| {
        [
            host.name.clone(),
            host.health.to_string(),
            host.activity.to_string(),
            host.profile_name(),
            host.labels.join(","),
            percent_or_dash(host.smallest_regression_percent()),
            percent_or_dash(record.spoiled_percent()),
            host.why_not().into_iter().next().or_else(|| doing(host)).unwrap_or_default(),
        ]
    };
    let header = ["HOST", "HEALTH", "ACTIVITY", "PROFILE", "LABELS", "DETECTS", "SPOILED", "DETAIL"];
    table(header, hosts.iter().map(row), "No hosts yet; `pacegate host enrol NAME` adds one.")
}

pub(crate) fn state(host: &Host) -> String {
    let doing = doing(host).map_or(String::new(), |doing| format!(" ({doing})"));
    format!("{}: {}, {}{doing}{}", host.name, host.health, host.activity, bullets(&host.why_not()))
}

pub(crate) fn detail(detail: &HostDetail) -> String {
    let HostStatus { host, record, .. } = &detail.status;
    let figures = host.calibration.as_ref().and_then(|latest| latest.figures.as_ref());
    let culprits = record.culprits.iter().map(|culprit| {
        [culprit.cause.to_string(), culprit.program.clone().unwrap_or_default(), culprit.runs.to_string()]
    });
    let epochs = detail.epochs.iter().map(|epoch| {
        [epoch.number.to_string(), epoch.started_at.format("%F %T").to_string(), epoch.changes.join("; ")]
    });
    let events = detail.events.iter().take(EVENTS_SHOWN).map(|event| {
        let health = event.health.map_or(String::new(), |health| health.to_string());
        [event.at.format("%F %T").to_string(), health, event.message.clone()]
    });
    let labels = if host.labels.is_empty() { "none".to_owned() } else { host.labels.join(", ") };
    let sections = [
        format!("{}\nProfile {}; labels: {labels}\n", state(host), host.profile_name()),
        facts(&host.fingerprint),
        figures.map(calibration).unwrap_or_default(),
        pairs("RECORD", record_facts(&detail.status)),
        table(["DISTURBED BY", "PROGRAM", "RUNS"], culprits, ""),
        table(["EPOCH", "SINCE (UTC)", "CHANGES"], epochs, ""),
        table(["WHEN (UTC)", "HEALTH", "EVENT"], events, ""),
    ];
    sections.into_iter().filter(|section| !section.is_empty()).collect::<Vec<_>>().join("\n")
}

pub(crate) fn facts(fingerprint: &Fingerprint) -> String {
    let rows = fingerprint.known_first().map(|(name, fact)| [name.clone(), fact.to_string()]);
    table(["FACT", "VALUE"], rows, "")
}

pub(crate) fn calibration(figures: &Calibration) -> String {
    pairs("CALIBRATION", calibration_facts(figures))
}

pub(crate) fn bullets(lines: &[String]) -> String {
    lines.iter().map(|line| format!("\n  - {line}")).collect()
}

fn pairs(title: &str, pairs: Vec<(&str, String)>) -> String {
    table([title, ""], pairs.into_iter().map(|(name, value)| [name.to_owned(), value]), "")
}

fn doing(host: &Host) -> Option<String> {
    host.job_id.zip(host.phase.as_ref()).map(|(job, phase)| format!("job {job}: {phase}"))
}
