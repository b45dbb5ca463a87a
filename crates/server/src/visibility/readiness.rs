//! Readiness reports. They quote only runs that passed or failed, whose reasons hold nothing but figures.

use pacegate_api::WeeklyReport;
use pacegate_lab::readiness::{Before, Change, Landmark, ListedWaiver, Move, Readiness, Row, Span};

use super::fields;

fields!(Readiness {
    open: project, status, headline, has_more_changes, made_at;
    each: span, rows, changes, waivers;
});

fields!(Span {
    open: to, from, days, commits, parted_at, gate, is_fetched;
    each: end, start;
});

fields!(Landmark {
    open: sha, subject, committed_at;
});

fields!(Row {
    open: part, status, doubts, job_id, measured_at, is_measuring, checks, own_metrics, exceeded, waived_until,
        tightest, other_failure, headroom;
    each: before;
});

// A cause names what changed on a host, as a trend does, and never a tool.
fields!(Before {
    open: values, cause, lost_headroom;
    each: commit;
});

fields!(Change {
    open: is_worse, cause, since, suspects, is_proven, regression_id, is_expected;
    each: commit, undone_at, moves;
});

fields!(Move {
    open: scenario, preset, host, targets, metric, defined_as, before, after;
});

fields!(ListedWaiver {
    open: has_run_out, is_needed;
    each: waiver;
});

fields!(WeeklyReport {
    open: due_at;
    lab: problem;
});
