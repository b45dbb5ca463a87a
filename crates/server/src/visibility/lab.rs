//! Hosts, deliveries and storage. Only the public is shown less of these, since a project's readers get none.

use pacegate_api::{
    Alert, CalibrationRecord, Delivery, Epoch, Host, HostDetail, HostStatus, Pin, Storage, TrackRecord,
    UsualCulprit,
};

use super::fields;

fields!(Host {
    open: name, labels, is_builder, moves_builds, profile, health, offline, revoked, activity, qualifying, job_id, calibrated_until, last_seen_at;
    each: fingerprint, epoch, calibration;
    reason: failures, drained, recheck;
    lab: missing_tools, phase, agent_version;
} custom { rules } |host, sight| {
    host.failures.dedup();
    if let Some(rules) = &mut host.rules {
        sight.lab(&mut rules.competitors);
        sight.lab(&mut rules.companions);
    }
});

fields!(Epoch {
    open: number, changes, started_at;
    each: fingerprint;
});

fields!(CalibrationRecord {
    open: at, epoch, figures;
    reason: failures;
});

fields!(HostStatus {
    open: queue;
    each: host, record;
});

fields!(TrackRecord {
    open: runs, spoiled_runs, utilisation_day, utilisation_week;
    each: culprits;
});

fields!(UsualCulprit {
    open: cause, runs, last_run_id;
    lab: program;
});

fields!(HostDetail {
    each: status, epochs, calibrations, events;
});

fields!(Alert {
    open: subject;
} custom { message } |alert, _| alert.message = "needs attention".to_owned());

fields!(Delivery {
    open: id, number, event, action, recovered, state, job_ids, received_at;
    lab: repository, message;
});

fields!(Storage {
    open: database_bytes, uses, projects, counted_at, keep_artifacts_seconds, builds;
    each: pins;
});

fields!(Pin {
    open: run_id, job_id, project;
    name: pinned_by;
});
